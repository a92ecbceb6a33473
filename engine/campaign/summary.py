"""Summary-only results: what the option `summary` asks for, and the dataset that a tally becomes."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.campaign.tally import TallyPlan, Total
from saltus.description.names import NUMERICAL_FAILURES
from saltus.errors import SaltusError, suggest
from saltus.storage.streaming import Layout
from saltus.values.kinds import as_count, as_numbers

_OPTIONS = ("variables", "outcomes", "bins", "worst", "pooled")
# The total, a chunk's share of it, and the dataset are all held at once.
_COPIES = 4


def plan_summary(layout: Layout, summary: Any) -> tuple[Layout, TallyPlan]:
    """Check the option. The layout that comes back has the plan among its attributes."""
    if summary is not True and not isinstance(summary, Mapping):
        raise SaltusError(f"summary is {summary!r}. Give True, or a dictionary with any of: {', '.join(_OPTIONS)}.")
    options = {} if summary is True else dict(summary)
    _chosen(list(options), _OPTIONS, "option")
    if histories := [name for name, item in layout.columns.items() if item["shape"]]:
        raise SaltusError(
            f"A summary keeps no histories, such as {histories[0]}. Drop times, keep and record_events, and replay "
            "the members that the summary points to."
        )
    numeric = [name for name, item in layout.columns.items() if "flag_meanings" not in item["attrs"]]
    variables = _chosen(options.get("variables", numeric), numeric, "variable")
    statuses = _meanings(layout, "status")
    outcomes = _chosen(
        options.get("outcomes", [s for s in statuses if s not in NUMERICAL_FAILURES]), statuses, "outcome"
    )
    if not isinstance(bins := options.get("bins", {}), Mapping):
        raise SaltusError(
            f"The summary's bins are {bins!r:.80}. Give the edges by variable, as in {{'time': [0, 1, 2]}}."
        )
    pooled = options.get("pooled", layout.shape["member"] == 1)
    plan = TallyPlan(
        size=layout.size,
        per_cell=layout.size if pooled else layout.shape["member"],
        variables=variables,
        whole_numbers=[name for name in variables if np.dtype(layout.columns[name]["dtype"]).kind in "iu"],
        edges={name: _edges(name, bins[name]) for name in _chosen(list(bins), variables, "variable")},
        counted=[status in outcomes for status in statuses],
        modes=len(_meanings(layout, "mode")),
        worst=min(as_count(options.get("worst", 10), "The summary's worst"), layout.size),
    )
    cells = plan.size // plan.per_cell
    check_memory(
        _COPIES * (cells * plan.cell_bytes + 8 * plan.worst * (len(statuses) + 4 * len(variables))),
        f"A summary of {cells:,} cells",
        "Name fewer variables, or pool the cells with summary={'pooled': True}.",
    )
    asked = {"variables": variables, "outcomes": outcomes, "worst": plan.worst, "pooled": bool(pooled)}
    asked["bins"] = {name: edges.tolist() for name, edges in plan.edges.items()}
    layout = dataclasses.replace(layout, frame=layout.frame.assign_attrs(summary=json.dumps(asked)))
    summary_dataset(layout, Total(plan))  # a name that collides is refused now, and not after the run
    return layout, plan


@np.errstate(all="ignore")
def summary_dataset(layout: Layout, total: Total) -> xr.Dataset:
    plan = total.plan
    axes = {} if plan.per_cell == plan.size else {n: k for n, k in layout.shape.items() if n != "member"}
    counted = np.array(plan.counted)

    def by_cell(values: np.ndarray, *inner: str, **attrs: Any) -> xr.Variable:
        return xr.Variable([*axes, *inner], values.reshape((*axes.values(), *values.shape[1:])), attrs)

    found = {
        "members": by_cell(total.members, "outcome", long_name="members with each outcome"),
        "members_by_mode": by_cell(total.modes, "final_mode", long_name="counted members that ended in each mode"),
        "example_member": xr.Variable(("outcome", "rank"), np.where(total.examples < plan.size, total.examples, -1)),
    }
    for number, name in enumerate(plan.variables):
        units = {key: value for key, value in layout.columns[name]["attrs"].items() if key == "units"}
        count, shift, sums, squares, least, most = (
            array[:, number].reshape(total.members.shape)
            for array in (total.count, total.shift, total.sum, total.squares, total.min, total.max)
        )
        mean, squares = shift + sums / count, np.maximum(squares - sums**2 / count, 0)
        used = counted & (count > 0)
        whole = count.sum(axis=1, where=used)
        lowest, highest = (f.reduce(a, 1, where=used, initial=np.nan) for f, a in ((np.fmin, least), (np.fmax, most)))
        centre = np.clip((count * mean).sum(axis=1, where=used) / whole, lowest, highest)
        spread = (squares + count * (mean - centre[:, None]) ** 2).sum(axis=1, where=used)
        counts, edges = total.histograms[name].result()
        found |= {
            f"{name}_count": by_cell(whole.astype(np.int64)),
            f"{name}_mean": by_cell(centre, **units),
            f"{name}_std": by_cell(np.where(whole > 1, np.sqrt(spread / (whole - 1)), np.nan), **units),
            f"{name}_min": by_cell(lowest, **units),
            f"{name}_max": by_cell(highest, **units),
            f"{name}_mean_by_outcome": by_cell(mean, "outcome", **units),
            f"{name}_std_by_outcome": by_cell(
                np.where(count > 1, np.sqrt(squares / (count - 1)), np.nan), "outcome", **units
            ),
            f"{name}_histogram": by_cell(counts, f"{name}_bin"),
            f"{name}_edges": xr.Variable(f"{name}_edge", edges, units),
        }
        for word, sign, (values, members) in zip(("lowest", "highest"), (1, -1), total.extremes[name], strict=True):
            spare = (0, plan.worst - len(values))
            found[f"{name}_{word}"] = xr.Variable("rank", np.pad(sign * values, spare, constant_values=np.nan), units)
            found[f"{name}_{word}_member"] = xr.Variable("rank", np.pad(members, spare, constant_values=-1))
    labels = {"outcome": _meanings(layout, "status"), "final_mode": _meanings(layout, "mode")}
    for name in {*found, *labels, "rank"} & {*layout.frame.variables, *layout.shape}:
        raise SaltusError(f"A summary has its own {name!r}, and so does this ensemble. Rename it in the model.")
    return layout.frame.assign(found).assign_coords(labels)


def _meanings(layout: Layout, flag: str) -> list[str]:
    return layout.columns[flag]["attrs"]["flag_meanings"].split()


def _chosen(given: Any, known: Any, what: str) -> list[str]:
    names = list(given) if isinstance(given, list | tuple) else [given]
    for name in names:
        if name not in known:
            raise SaltusError(f"The summary has no {what} {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(names))


def _edges(name: str, given: Any) -> np.ndarray:
    edges = as_numbers(given, f"The summary's bins for {name}")
    if len(edges) < 2 or (np.diff(edges) <= 0).any():
        raise SaltusError(f"The summary's bins for {name} must be two or more edges that increase.")
    return edges
