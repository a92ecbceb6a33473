"""A first look at a problem: the model under thousands of random inputs, as one batch.

It shows which resets there are, where they happen, and how large each state gets. The search starts from that.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from saltus.description.expressions import in_mode, time
from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.errors import SaltusError
from saltus.studies.control.boundaries import Transition
from saltus.studies.control.hamiltonian import COST, TAG, Hamiltonian
from saltus.studies.control.problem import Problem
from saltus.values.kinds import Floats

MEMBERS = 1024
# Each input is a sum of this many half waves over the horizon, with a size anywhere in these powers of ten.
WAVES, SIZES = 4, (-4, 6)
# How many runs set the scales, and how many points each pool of starts holds.
BEST = 48
SAMPLES = 17
# The firings of each run that are looked at: several instants, each of several events.
LOGGED = 24
# Loose, but tight enough that a closed contact's drift stays inside a mechanism's domain.
TOLERANCE, MOST_STEPS = 1e-7, 1000
# A reset that moves no state by more than this share of its size only sheds drift.
DRIFT = 1e-5
# The place of the latest event in the model's list.
LATEST = sp.Symbol(f"{TAG}latest")


class Route(NamedTuple):
    """The mode and state once the first instant is over, and the resets that follow."""

    mode: str
    state: tuple[float, ...]
    transitions: tuple[Transition, ...] = ()

    def then(self, transition: Transition) -> "Route":
        return Route(self.mode, self.state, (*self.transitions, transition))

    @property
    def modes(self) -> list[str]:
        return [self.mode, *(transition.target for transition in self.transitions)]


class Survey:
    """Runs are in order of merit. `paths` holds their states at `times`, and `ends` their last points (x, t).

    `before` has the points at which each transition was seen, and `followers` the runs that began with each route,
    each with the points of its resets. `starts` are the routes of no resets, and `openings` the events of their first
    instant that move the state.
    """

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        self.problem, model = problem, problem.model
        self.times = np.linspace(problem.start_time, problem.until, SAMPLES)
        levels = random.uniform(*SIZES, MEMBERS)
        self._columns = columns = self._run(levels, random)
        if (columns["time"] == problem.start_time).all():
            raise SaltusError(
                f"Whatever the inputs, a run of {model.name!r} ends at its start, as "
                f"{model.statuses[columns['status'][0]]}. Correct the start in the values."
            )
        ends = np.stack([columns[name] for name in (*map(str, model.states), "time")], axis=-1)
        finished = columns["status"] == STATUSES.index("finished")
        misses = problem.target(next(iter(model.modes))).values(ends, problem.constants)
        misses, costs = misses[:, :-1], misses[:, -1] + columns[COST.name]
        typical = _typical(levels, misses, costs, finished)
        self.scale = self._scale(typical)
        sizes = np.median(np.abs(misses[typical]), axis=0) + np.finfo(float).tiny
        merit = 2 * _ranks(np.linalg.norm(misses / sizes, axis=1)) * bool(problem.equations) + _ranks(costs)
        order = np.lexsort((merit, -ends[:, -1], ~finished))
        self._columns = {name: column[order] for name, column in columns.items()}
        self.ends, self.paths = ends[order], self._states("trajectory")
        self.modes = self._columns["trajectory_mode"]
        self.before: dict[Transition, list[Floats]] = defaultdict(list)
        self.followers: dict[Route, list[tuple[int, list[Floats]]]] = defaultdict(list)
        self.openings: dict[Route, tuple[int, ...]] = {}
        self._read_logs()

    def _run(self, levels: Floats, random: np.random.Generator) -> dict[str, np.ndarray]:
        problem, model = self.problem, self.problem.model
        values = dict(zip(map(str, model.states), problem.start, strict=True))
        values |= {COST.name: 0, LATEST.name: 0, f"{TAG}start": problem.start_time, f"{TAG}span": problem.span}
        for u, share in zip(model.inputs, self._shares(), strict=True):
            low, high = problem.bounds.get(u, (-math.inf, math.inf))
            size = share * 10 ** (levels + random.uniform(-1, 0, MEMBERS))
            size = np.minimum(size, (high - low) * random.uniform(0, 1, MEMBERS))
            for wave in range(WAVES):
                values[f"{TAG}{u}_{wave}"] = size * random.normal(size=MEMBERS) + np.clip(0, low, high) * (wave == 0)
        return problem.run(
            _driven(problem.hamiltonian),
            values,
            **{name: getattr(problem, name) for name in ("start_time", "until", "start_mode")},
            **{"tolerance": TOLERANCE, "step": problem.span / (SAMPLES - 1), "max_steps": MOST_STEPS},
            **{"times": self.times, "record_events": LOGGED, "max_events": 8 * LOGGED},
        )

    def _shares(self) -> Floats:
        """The inputs' sizes relative to each other: those at which they cost the same at the start."""
        problem = self.problem
        curvatures = problem.curvatures(problem.start_mode, problem.start[None], self.times[:1])[0]
        powers = np.nan_to_num(-0.5 * np.log(np.diag(curvatures)), posinf=0, neginf=0)
        return np.exp(powers - powers.mean())

    def _states(self, prefix: str) -> Floats:
        return np.stack([self._columns[f"{prefix}_{state}"] for state in self.problem.model.states], axis=-1)

    def _scale(self, runs: np.ndarray) -> Floats:
        """How far each state moves in these runs, or has to move to reach the target."""
        problem = self.problem
        n, start = len(problem.start), np.append(problem.start, 0 * problem.start)[None]
        plant = problem.flow_jacobian(problem.start_mode, start, self.times[:1], np.ones(2 * n))[0, :n, :n]
        # A solution holds an unstable plant in check, so a run counts only until it has grown by e³.
        growth = np.linalg.eigvals(plant).real.max() * (self.times - problem.start_time)
        moves = (
            np.nan_to_num(self._states("trajectory")[runs] - problem.start) * np.exp(np.minimum(3 - growth, 0))[:, None]
        )
        scale = np.median(np.sqrt(np.mean(moves**2, axis=1)), axis=0)
        if problem.equations:
            target, even = problem.target(next(iter(problem.model.modes))), np.ones(len(scale))
            start = np.append(problem.start, problem.until)[None]
            aim = target.nearest(start, problem.constants, even)[0, :-1]
            scale = np.fmax(scale, np.abs(aim - problem.start))
        # A state that stays still in those runs, or nearly, is taken to be like the others.
        moves = scale > DRIFT * scale.max()
        return np.where(moves, scale, np.median(scale[moves]) if moves.any() else 1.0)

    def _read_logs(self) -> None:
        problem, model, columns = self.problem, self.problem.model, self._columns
        modes, before, after = list(model.modes), self._states("before"), self._states("after")
        points = np.concatenate([before, columns["event_time"][..., None]], axis=-1)
        changes: Any = (np.abs(after - before) > DRIFT * self.scale).any(axis=-1).tolist()
        finite: Any = np.isfinite(after).all(axis=-1).tolist()
        places = np.nan_to_num(columns[f"after_{LATEST}"]).astype(int).tolist()
        steered = {i for i, event in enumerate(model.events) if reads_inputs(model, event.reset.values(), event.mode)}
        first = Route(problem.start_mode, tuple(problem.start.tolist()))
        times, entered = columns["event_time"].tolist(), columns["event_mode"].tolist()
        limits = columns.get("zeno_time", np.full(MEMBERS, np.nan)).tolist()
        for member, count in enumerate(columns["events"].tolist()):
            route = first
            passed: list[Floats] = []
            for moment, entries in _instants(times[member], count):
                events = [places[member][k] for k in entries]
                if model.events[events[-1]].terminal or not finite[member][entries[-1]]:
                    break
                mode = modes[entered[member][entries[-1]]]
                if moment == limits[member]:  # a plastic bounce, which goes straight on to its zeno mode
                    mode = model.events[events[-1]].zeno or mode
                acting = [place for place, k in zip(events, entries, strict=True) if changes[member][k]]
                if moment == problem.start_time:
                    if steered.intersection(acting):
                        break
                    route = Route(mode, tuple(after[member, entries[-1]]) if acting else first.state)
                    self.openings[route] = tuple(acting)
                    continue
                self.followers[route].append((member, passed))
                transition = Transition((events[0], *acting[changes[member][entries[0]] :]), mode)
                self.before[transition].append(point := points[member, entries[0]])
                route, passed = route.then(transition), [*passed, point]
            else:
                self.followers[route].append((member, passed))
        self.starts = [route for route in self.followers if not route.transitions] or [first]


def _typical(levels: Floats, misses: Floats, costs: Floats, finished: np.ndarray) -> np.ndarray:
    """The runs whose inputs have about the size that the problem calls for.

    That is the size in the cheapest runs, or the least that most of the way closes each of the target's equations.
    """
    cheapest = np.lexsort((costs, ~finished))[: BEST // 4]
    wanted = [np.median(levels[cheapest])]
    calm = np.median(misses[np.argsort(levels)[:BEST]], axis=0)
    for closed in (misses * calm < 0.25 * calm**2).T:
        if (closed := closed & finished).any():
            wanted.append(np.sort(levels[closed])[: BEST // 4].mean())
    return np.argsort(np.abs(levels - max(wanted)))[:BEST]


def _ranks(numbers: Floats) -> np.ndarray:
    return np.argsort(np.argsort(numbers, kind="stable"))


def _instants(times: Sequence[float], count: int) -> Iterator[tuple[float, list[int]]]:
    """Each instant of a log with its entries, but for the last of a log that overflowed, which may be cut short."""
    for moment, entries in groupby(range(min(count, len(times))), times.__getitem__):
        if count <= len(times) or moment != times[-1]:
            yield moment, list(entries)


def reads_inputs(model: Model, formulas: Iterable[sp.Basic], mode: str) -> bool:
    return not model.dependencies(formulas, mode).isdisjoint(model.inputs)


@lru_cache(maxsize=64)
def _driven(hamiltonian: Hamiltonian) -> Model:
    """The model under sums of waves, with its cost, and with a state that tells which event fired."""
    model = hamiltonian.model
    start, span = sp.symbols([f"{TAG}start", f"{TAG}span"])
    weights = {u: sp.symbols([f"{TAG}{u}_{wave}" for wave in range(WAVES)]) for u in model.inputs}
    cosine, laws = sp.cos(sp.pi * (time - start) / span), {}
    for u in model.inputs:
        low, high = hamiltonian.limits.get(u, (None, None))
        law = sum(weight * sp.chebyshevt(wave, cosine) for wave, weight in enumerate(weights[u]))
        law = law if low is None else sp.Max(law, low, evaluate=False)
        laws[u] = law if high is None else sp.Min(law, high, evaluate=False)
    return model.replace(
        states=[*model.states, COST, LATEST],
        parameters=hamiltonian.parameters | dict.fromkeys([start, span, *(w for u in weights for w in weights[u])]),
        inputs=(),
        definitions={**laws, **model.definitions},
        modes={
            mode: {**flow, COST: in_mode(hamiltonian.running_cost, mode), LATEST: 0}
            for mode, flow in model.modes.items()
        },
        events=[dataclasses.replace(e, reset={**e.reset, LATEST: place}) for place, e in enumerate(model.events)],
        outputs={},
        section=None,
    )
