"""From random starts to the distinct extremals of one route, and from those to its local minima."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from saltus.studies.control.admissible import admissible
from saltus.studies.control.newton import polish
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets
from saltus.studies.control.second_order import descent_directions
from saltus.studies.control.seeds import MOST_UNKNOWNS, draw_nodes, pace, tightened
from saltus.studies.control.segments import NU, H, T
from saltus.studies.control.shooting import Scales, Shooting
from saltus.studies.control.survey import Route
from saltus.values.kinds import Floats

STARTS, TOLERANCE = 2048, 1e-11
# Starts share their reset times in groups of this many, of which the one that misses least goes on to be polished.
VARIANTS = 32
# The search only has to tell extremals apart: its integration tolerance, the residual it stops at, and its steps.
ROUGH, NEAR, ITERATIONS = 1e-7, 1e-5, 60
# Low, as the first step is exact for linear dynamics with the resets' times held.
DAMPING = 1e-5
# Further rounds of starts, as multiples of the first, are shot while a new extremal is likelier than this.
ROUNDS, UNSEEN = np.array([1, 1, 2]), 0.08
# Extremals whose scaled states and times agree to this are one.
SAME = 1e-3
# A polished residual is integration error, summed over some dozens of steps and grown along a segment.
RESIDUAL_PER_TOLERANCE = 1e3
# Each polish gains ten digits or so on a scale that was too large, and floats span some three hundred.
RESCALINGS = 30
# The most numbers in one batch of Jacobians, which bounds the memory however many starts there are.
BATCH = 2_000_000


@dataclass(frozen=True)
class Extremal:
    shooting: Shooting
    nodes: Floats
    cost: float
    residual: float

    def repeats(self, other: "Extremal") -> bool:
        """Whether another route found this motion too, by way of different events within the same instants."""
        mine, theirs = self.shooting, other.shooting
        if mine.route.modes != theirs.route.modes or not np.isclose(self.cost, other.cost, rtol=NEAR, atol=0):
            return False
        starts = self.nodes[mine.firsts[:-1]] - other.nodes[theirs.firsts[:-1]]
        return bool((np.abs(starts / mine.columns[0])[:, mine.point] <= SAME).all())


@dataclass
class Findings:
    """`tally` counts starts that were `polished`, `converged` or `failed`, and extremals that are `saddles`."""

    minima: list[Extremal]
    crossing: list[Extremal]
    tally: Counter[str]


def search(
    resets: Resets, route: Route, scales: Scales, segments: list[int], found: Findings, random: np.random.Generator
) -> None:
    """Add what one route has to `found`."""
    problem = resets.problem
    equations, draw = partial(Shooting, problem, route), partial(draw_nodes, resets, route, segments, random)
    if not (result := extremals(problem, equations, draw, scales, segments, found.tally, random)):
        return
    shooting, nodes, residuals = result
    ends = shooting.shoot(nodes)
    last = np.append(ends[:, -1, shooting.x], np.full((len(nodes), 1), problem.until), axis=1)
    costs = ends[..., -1].sum(axis=1) + problem.target(route.modes[-1]).values(last, problem.constants)[:, -1]
    items = [Extremal(shooting, *item) for item in zip(nodes, costs, residuals, strict=True)]
    passed = admissible(shooting, nodes)
    found.crossing += [items[i] for i in np.flatnonzero(~passed)]
    if passed.any():
        minimal = descent_directions(shooting, nodes[passed]) == 0
        fresh = [items[i] for i in np.flatnonzero(passed)[minimal]]
        found.minima += [item for item in fresh if not any(map(item.repeats, found.minima))]
        found.tally["saddles"] += int((~minimal).sum())


def extremals(
    problem: Problem,
    equations: Callable[[Scales, list[int], Floats, float], Shooting],
    draw: Callable[[tuple[int, int]], Floats],
    scales: Scales,
    segments: list[int],
    tally: Counter[str],
    random: np.random.Generator,
) -> tuple[Shooting, Floats, Floats] | None:
    """The distinct solutions that drawn nodes lead to, on a finer mesh, and their residuals."""
    width, groups = 2 * len(problem.start) + 3, -(-(problem.settings.samples or STARTS) // VARIANTS)
    batch = max(BATCH // ((sum(segments) + 1) * width * max(width, VARIANTS)), 1)
    reached, hits = np.empty((0, sum(segments) + 1, width)), np.empty(0)
    for wanted in groups * ROUNDS:
        for first in range(0, wanted, batch):
            nodes = draw((min(batch, wanted - first), VARIANTS))
            shooting = equations(scales, segments, nodes[:, 0], ROUGH)
            nodes, errors = polish(shooting, _shot(shooting, nodes, random), NEAR, ITERATIONS, DAMPING)
            tally.update(polished=len(nodes), converged=int((errors <= NEAR).sum()), failed=int(np.isnan(errors).sum()))
            if len(nodes := nodes[errors <= NEAR]):
                reached = np.concatenate([reached, nodes])
                kept, hits = _distinct(shooting, reached, np.append(hits, np.ones(len(nodes))))
                reached = reached[kept]
        # The share of extremals that were reached just once estimates the chance that a further start finds a new one
        # (Good and Turing). One more is counted, so that a handful of hits is never enough.
        if (hits == 1).sum() + 1 <= UNSEEN * hits.sum():
            break
    if not len(reached):
        return None
    segments, nodes = _refined(shooting, reached)
    for _ in range(RESCALINGS):
        shooting = equations(scales, segments, nodes, problem.settings.tolerance)
        nodes, errors = polish(shooting, nodes, 10 * problem.settings.tolerance, ITERATIONS, damping=1e-12)
        if not (tighter := tightened(shooting, nodes)):
            break
        scales = tighter
    good = errors <= RESIDUAL_PER_TOLERANCE * problem.settings.tolerance
    tally["unpolished"] += int((~good).sum())
    if not good.any():
        return None
    best = np.flatnonzero(good)[_distinct(shooting, nodes[good], hits[good])[0]]
    return shooting, nodes[best], errors[best]


def _shot(shooting: Shooting, nodes: Floats, random: np.random.Generator) -> Floats:
    """Give the variants co-states, of all sizes but constant along each arc, shoot them, and keep each group's best."""
    groups, variants = nodes.shape[:2]
    draws = random.normal(size=(groups, variants, len(shooting.segments), shooting.n))
    draws *= 10 ** random.uniform(-2, 1, (groups, variants, 1, 1)) * shooting.scales.phase[shooting.p]
    nodes[:, :, :-1, shooting.p] = draws.repeat(shooting.segments, axis=2)
    defects = shooting.defects(nodes.reshape(-1, *nodes.shape[2:])).reshape(groups, variants)
    return nodes[np.arange(groups), defects.argmin(axis=1)]


def _distinct(shooting: Shooting, nodes: Floats, hits: Floats) -> tuple[list[int], Floats]:
    """One of each, and its sum of hits. Co-states are not compared: those of states beyond control are free."""
    halves = nodes.copy()
    halves[..., H] /= 2
    states = np.concatenate([nodes[:, :-1, shooting.x], shooting.shoot(halves)[..., shooting.x]], axis=1)
    marks = np.hstack(
        [(states / shooting.scales.state).reshape(len(nodes), -1), nodes[:, :-1, T] / shooting.problem.span]
    )
    left, kept, sums = np.flatnonzero(np.isfinite(marks).all(axis=1)), [], []
    while len(left):
        same = np.abs(marks[left] - marks[left[0]]).max(axis=1) <= SAME
        kept.append(left[0])
        sums.append(hits[left[same]].sum())
        left = left[~same]
    return kept, np.array(sums)


def _refined(shooting: Shooting, nodes: Floats) -> tuple[list[int], Floats]:
    """Split the segments, in two at least, until they are short for these very extremals."""
    problem, need = shooting.problem, np.zeros(len(shooting.modes))
    for mode, places in shooting.by_mode():
        flat = nodes[:, places].reshape(-1, nodes.shape[-1])
        paces = pace(problem.flow_jacobian(mode, flat, flat[:, T], shooting.scales.phase))
        need[places] = (paces * flat[:, H]).reshape(len(nodes), -1).max(axis=0)
    most = MOST_UNKNOWNS // (len(shooting.modes) * nodes.shape[-1])
    splits = np.clip(np.ceil(np.maximum.reduceat(need, shooting.firsts[:-1])), 2, most).astype(int)
    parts = splits.repeat(shooting.segments)
    shares, modes = np.concatenate([np.arange(count) / count for count in parts]), shooting.modes.repeat(parts)
    fine = nodes.repeat([*parts, 1], axis=1)
    leads = fine[:, :-1].copy()
    leads[..., H] *= shares
    for mode in set(modes):
        inner = np.flatnonzero((modes == mode) & (shares > 0))
        ends = shooting.integrator.ends(mode, leads[:, inner])[..., :-1]
        fine[:, inner, shooting.z], fine[:, inner, NU] = np.nan_to_num(ends), 0
    fine[:, :-1, T] += leads[..., H]
    fine[:, :-1, H] /= parts.repeat(parts)
    return (splits * shooting.segments).tolist(), fine
