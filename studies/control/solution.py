"""What a search found, as a dataset; and from that dataset, the problem and its arcs again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes
from saltus.description.expressions import map_modes
from saltus.description.model import Model
from saltus.ensemble.columns import FLAG
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, load
from saltus.storage.formulas import parse_formula
from saltus.storage.printing import format_formula
from saltus.storage.provenance import attributes, restore
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets
from saltus.studies.control.search import Extremal, Findings
from saltus.studies.control.segments import H, Integrator, T
from saltus.values.kinds import Floats

STUDY = "optimal_control"
STATUSES = ("found", "no_sequence", "not_converged", "crosses_guard", "no_minimum")
TALLIES = ("sequences", "polished", "converged", "failed", "unpolished", "saddles")
# A family of equal minima has as many members as there were starts, so only the cheapest are stored.
MOST_MINIMA = 16


@dataclass(frozen=True)
class Arcs:
    """One solution: its nodes, the mode and the arc of each, and the name of the event that ends each arc."""

    problem: Problem
    nodes: Floats
    modes: np.ndarray
    arcs: np.ndarray
    events: Sequence[str]

    @property
    def limits(self) -> Floats:
        """The start, the time of each reset, and the end."""
        return np.append(self.nodes[np.diff(self.arcs, prepend=-1) > 0, T], self.problem.until)

    def places(self, times: Floats, arcs: Any = None) -> np.ndarray:
        """The segment of each time: the one after a reset at that instant, unless `arcs` says which arc to stay in."""
        places = np.maximum(np.searchsorted(self.nodes[:, T], times, side="right") - 1, 0)
        if arcs is None:
            return places
        return np.clip(places, np.searchsorted(self.arcs, arcs), np.searchsorted(self.arcs, arcs, side="right") - 1)

    def at(self, times: Floats, arcs: Any = None) -> Floats:
        """States, co-states, inputs and H, integrated from the nearest node."""
        problem, places = self.problem, self.places(times, arcs)
        integrator = Integrator(problem, problem.settings.tolerance, problem.span / len(self.nodes))
        size, nodes = len(problem.hamiltonian.phase), self.nodes[places]
        nodes[:, H] = np.maximum(times - nodes[:, T], 0)
        samples = np.empty((len(times), size + len(problem.model.inputs) + 1))
        for mode in set(self.modes[places]):
            here, hamiltonian = self.modes[places] == mode, problem.hamiltonian[mode]
            ends = nodes[here]
            ends[:, :size], ends[:, T] = integrator.ends(mode, ends)[:, :size], times[here]
            inputs, energy = integrator.at(hamiltonian.inputs, ends), integrator.at(hamiltonian.rates, ends)[:, -2:-1]
            samples[here] = np.hstack([ends[:, :size], inputs, energy])
        return samples


def sampled_names(problem: Problem) -> list[str]:
    return [*map(str, (*problem.hamiltonian.phase, *problem.model.inputs)), "hamiltonian"]


def to_dataset(model: Model, resets: Resets, found: Mapping[int, Findings], times: Floats, options: Any) -> xr.Dataset:
    problem = resets.problem
    names, modes = sampled_names(problem), list(problem.model.modes)
    rows = [_row(resets, findings, times) for findings in found.values()]
    sizes = {"event": max(max(found), 1), "output_time": len(times)}
    sizes |= {"minimum": min(max(1, *(len(findings.minima) for findings in found.values())), MOST_MINIMA)}
    sizes |= {"node": max(len(row.get("node_time", [0])) for row in rows)}
    layout: dict[str, tuple[str, ...]] = dict.fromkeys(["status", "cost", "residual", "minima", "crossing"], ())
    layout |= dict.fromkeys(["crossing_cost", *TALLIES], ())
    layout |= dict.fromkeys(["event_time", "event_name", "event_mode", "event_rank"], ("event",))
    layout |= {f"{side}_{name}": ("event",) for side in ("before", "after") for name in names}
    layout |= {f"trajectory_{name}": ("output_time",) for name in (*names, "mode")}
    layout |= dict.fromkeys(["minimum_cost", "minimum_residual"], ("minimum",))
    layout |= dict.fromkeys(["minimum_event_time", "minimum_event_name"], ("minimum", "event"))
    layout |= {f"node_{name}": ("node",) for name in ("time", "mode", "arc", *problem.hamiltonian.phase)}
    flags = {"status": STATUSES} | dict.fromkeys(["event_name", "minimum_event_name"], model.event_names)
    flags |= dict.fromkeys(["event_mode", "trajectory_mode", "node_mode"], tuple(modes))
    whole = {*flags, *TALLIES, "minima", "crossing", "event_rank", "node_arc"}

    variables = {}
    for name, dimensions in layout.items():
        shape = (len(rows), *(sizes[dimension] for dimension in dimensions))
        data = np.full(shape, -1, FLAG if name in flags else np.int64) if name in whole else np.full(shape, np.nan)
        for i, value in ((i, np.asarray(row[name])) for i, row in enumerate(rows) if name in row):
            data[i, ...][tuple(slice(length) for length in value.shape)] = value
        variables[name] = (("resets", *dimensions), data, described(model, name, flags.get(name)))
    coordinates = {"resets": list(found), "output_time": ("output_time", times, described(model, "output_time"))}
    posed = {
        "running_cost": map_modes(format_formula, problem.running_cost),
        "terminal_cost": format_formula(problem.terminal_cost),
        "target": list(map(format_formula, problem.equations)),
        "bounds": {u.name: [end if np.isfinite(end) else None for end in pair] for u, pair in problem.bounds.items()},
    }
    attrs = {"study": STUDY, "replay": "impossible", **attributes(model, problem.values, problem.settings)}
    attrs |= {"saltus_problem": json.dumps(posed | options), "avoided_events": " ".join(sorted(resets.avoided))}
    attrs |= {"states": " ".join(map(str, model.states)), "controls": " ".join(map(str, problem.model.inputs))}
    return xr.Dataset(variables, coordinates, attrs)


def read_arcs(solution: xr.Dataset | PathLike, resets: int | None = None) -> Arcs:
    """The stored solution with this many resets, by default the cheapest."""
    solution = solution if isinstance(solution, xr.Dataset) else load(solution)
    if solution.attrs.get("study") != STUDY:
        raise SaltusError("The solution is not a result of optimal_control. Give the dataset or the file that it made.")
    solution = solution if "resets" in solution.dims else solution.expand_dims("resets")
    solved = solution.resets.values[np.isfinite(solution.cost.values)].tolist()
    if not solved or (resets is not None and resets not in solved):
        wanted = "" if resets is None else f" with {resets!r} resets"
        raise SaltusError(f"This result has no solution{wanted}. The numbers of resets that have one are {solved}.")
    best = solution.sel(resets=solution.cost.idxmin().item() if resets is None else resets)
    model, values, settings = restore(solution)
    posed = json.loads(solution.attrs["saltus_problem"])
    problem = Problem(
        model,
        values,
        settings,
        running_cost=map_modes(parse_formula, posed["running_cost"]),
        terminal_cost=parse_formula(posed["terminal_cost"]),
        target=list(map(parse_formula, posed["target"])),
        bounds=posed["bounds"],
    )
    best = best.isel(node=best.node_arc.values >= 0)
    columns = [best[f"node_{name}"].values for name in (*problem.hamiltonian.phase, "time")]
    nodes = np.stack([*columns, *np.zeros((2, best.sizes["node"]))], axis=-1)
    events = [model.event_names[code] for code in best.event_name.values if code >= 0]
    return Arcs(problem, nodes, np.array(list(model.modes))[best.node_mode.values], best.node_arc.values, events)


def _row(resets: Resets, found: Findings, times: Floats) -> dict[str, Any]:
    """One number of resets. What it lacks stays as padding."""
    problem, tally, minima = resets.problem, found.tally, sorted(found.minima, key=lambda item: item.cost)
    reasons = [minima, not tally["sequences"], not (found.crossing or tally["saddles"]), found.crossing, True]
    row: dict[str, Any] = {name: tally[name] for name in TALLIES}
    row |= {"status": list(map(bool, reasons)).index(True), "minima": len(minima), "crossing": len(found.crossing)}
    row["crossing_cost"] = min((item.cost for item in found.crossing), default=np.nan)
    if not minima:
        return row
    minima = minima[:MOST_MINIMA]
    every, modes = [_arcs(item) for item in minima], list(problem.model.modes)
    row |= {
        "minimum_cost": [item.cost for item in minima],
        "minimum_residual": [item.residual for item in minima],
        "minimum_event_time": [arcs.limits[1:-1] for arcs in every],
        "minimum_event_name": [list(map(problem.model.event_names.index, arcs.events)) for arcs in every],
    }
    row |= {name: row[f"minimum_{name}"][0] for name in ("cost", "residual", "event_time", "event_name")}
    arcs, route = every[0], minima[0].shooting.route
    row |= {
        "event_mode": list(map(modes.index, route.modes[1:])),
        "event_rank": list(map(resets.rank, route.transitions)),
    }
    codes, ended = np.array(list(map(modes.index, arcs.modes))), np.arange(len(arcs.events))
    moments = np.concatenate([times, row["event_time"], row["event_time"]])
    samples = arcs.at(moments, np.concatenate([arcs.arcs[arcs.places(times)], ended, ended + 1]))
    parts = np.split(samples, [len(times), len(times) + len(ended)])
    for prefix, part in zip(("trajectory", "before", "after"), parts, strict=True):
        row |= {f"{prefix}_{name}": column for name, column in zip(sampled_names(problem), part.T, strict=True)}
    row |= {f"node_{symbol}": arcs.nodes[:, i] for i, symbol in enumerate(problem.hamiltonian.phase)}
    row |= {"node_time": arcs.nodes[:, T], "node_mode": codes, "node_arc": arcs.arcs}
    return row | {"trajectory_mode": codes[arcs.places(times)]}


def _arcs(extremal: Extremal) -> Arcs:
    shooting = extremal.shooting
    events = [transition.first(shooting.problem.model).name for transition in shooting.route.transitions]
    arcs = np.arange(len(shooting.segments)).repeat(shooting.segments)
    return Arcs(shooting.problem, extremal.nodes[:-1], shooting.modes, arcs, events)


def described(model: Model, name: str, meanings: Sequence[str] | None = None) -> dict[str, Any]:
    if meanings:
        return flag_attributes(meanings)
    prefix, _, bare = name.partition("_")
    timed = name in ("event_time", "minimum_event_time", "output_time")
    unit = model.units.get("time" if timed else bare if prefix in ("trajectory", "before", "after", "node") else "")
    return {} if unit is None else {"units": unit}
