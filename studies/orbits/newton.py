"""Newton's method for fixed points of the return map, with every member in one batch of the engine."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.studies.orbits.shooting import Shooting, Shots, pick
from saltus.values.kinds import Floats
from saltus.variational.validity import GRAZING

# How a search can end, besides the model's statuses, which say how the guess itself ended.
ENDINGS = ("at_rest", "no_return", "not_converged", "not_closed")
CONVERGED = STATUSES.index("converged")
# Shots at one orbit, halved steps included. From a fair guess it takes five.
MOST_SHOTS = 60
# A step cut to less than this share of Newton's has met a minimum of the residual, or an edge of the map.
SHORTEST_STEP = 2.0**-12
# The computed map jumps by up to this many tolerances where a step is halved, so no smaller residual is promised.
ROUGHNESS = 100.0
# Two points this close, relative to their size, are the same: well above the error of either, short of a fold.
SAME = 1e-6


def statuses(model: Model) -> tuple[str, ...]:
    return (*model.statuses, *(name for name in ENDINGS if name not in model.statuses))


@dataclass
class Orbits:
    """The best `points` found, the `shots` from them, and for each a code of `statuses(model)`.

    `least_crossings` is the orbit's own period, which divides the crossings that were asked for.
    """

    points: Floats
    shots: Shots
    status: Any
    iterations: Any
    residual: Floats
    least_crossings: Any

    @property
    def converged(self) -> Any:
        return self.status == CONVERGED

    def put(self, members: Any, other: "Orbits", chosen: Any) -> None:
        self.shots.put(members, other.shots.take(chosen))
        for name in vars(self).keys() - {"shots"}:
            getattr(self, name)[members] = getattr(other, name)[chosen]


def solve(
    shooting: Shooting, guesses: Floats, constants: Mapping[str, Any], interrupt: threading.Event | None = None
) -> Orbits:
    """Periodic orbits from `guesses` of shape (member, coordinate). No member's result depends on the others.

    A member that lands on an orbit of a shorter period is searched again with that orbit deflated.
    """
    orbits = _search(shooting, guesses, constants, None, interrupt)
    shorter = orbits.converged & (orbits.least_crossings < shooting.settings.crossings)
    if (members := np.flatnonzero(shorter & (_distance(guesses, orbits.points) > 0))).size:
        again = _search(shooting, guesses[members], pick(constants, members), orbits.points[members], interrupt)
        better = again.converged & (again.least_crossings > orbits.least_crossings[members])
        orbits.put(members[better], again, better)
    return orbits


def multipliers(shots: Shots) -> Any:
    """The eigenvalues of each Jacobian by falling modulus, and NaN where there is no Jacobian to trust."""
    count, size = shots.image.shape
    result, known = np.full((count, size), complex(np.nan, np.nan)), shots.returned & (shots.regularity < GRAZING)
    found = np.linalg.eigvals(shots.jacobian[known, :, :size])
    result[known] = np.take_along_axis(found, np.lexsort((-found.imag, -np.abs(found))), axis=1)
    return result


def solve_linear(matrices: Floats, sides: Floats) -> Floats:
    """Each system's solution; or its shortest least-squares one where it is singular, as in a family of orbits."""
    # By Hadamard's inequality this compares the determinant with its largest possible value.
    singular = ~(np.abs(np.linalg.det(matrices)) > 1e-12 * np.linalg.norm(matrices, axis=2).clip(1e-3).prod(axis=1))
    result = np.empty(sides.shape)
    result[~singular] = np.linalg.solve(matrices[~singular], sides[~singular, :, None])[..., 0]
    if singular.any():
        left, values, right = np.linalg.svd(matrices[singular])
        inverse = np.divide(1, values, out=np.zeros_like(values), where=values > 1e-10)
        result[singular] = np.einsum("mji,mj,mkj,mk->mi", right, inverse, left, sides[singular])
    return result


def _distance(a: Floats, b: Any) -> Any:
    return np.abs(a - b).max(axis=-1)


def _search(
    shooting: Shooting,
    guesses: Floats,
    constants: Mapping[str, Any],
    avoided: Floats | None,
    interrupt: threading.Event | None,
) -> Orbits:
    count, size = guesses.shape
    points, shots = guesses.copy(), shooting(guesses, constants, interrupt)
    first_time, floor = shots.time.copy(), _distance(guesses, 0).clip(1e-3, 1)
    share, iterations, solved = np.ones(count), np.zeros(count, np.int16), np.zeros(count, bool)

    def allowed(members: Any) -> Any:
        return shooting.settings.tolerance * np.maximum(_distance(points[members], 0), floor[members])

    def merit(at: Floats, image: Floats, members: Any) -> Any:
        """The residual, times Farrell's deflation factor 1 + 1/‖z − avoided‖."""
        residual = np.linalg.norm(image - at, axis=1)
        return residual if avoided is None else residual * (1 + 1 / np.linalg.norm(at - avoided[members], axis=1))

    active = np.flatnonzero(shots.returned)
    for _ in range(MOST_SHOTS):
        here, image, jacobian = points[active], shots.image[active], shots.jacobian[active, :, :size]
        residual = _distance(image, here)
        # Near the roughness of the map, a step that failed to help has nothing left to gain.
        solved[active] = residual <= allowed(active) * np.where(share[active] < 1, ROUGHNESS, 1)
        going = ~solved[active] & (share[active] >= SHORTEST_STEP)
        active, here, image, jacobian = active[going], here[going], image[going], jacobian[going]
        if not active.size:
            break
        step = solve_linear(np.eye(size) - jacobian, image - here)
        with np.errstate(all="ignore"):
            if avoided is not None:
                away = here - avoided[active]
                gap = np.linalg.norm(away, axis=1)
                step /= (1 + (away * step).sum(axis=1) / (gap**2 * (1 + gap)))[:, None]
            trial = here + share[active, None] * step
            # A coordinate that the map sets outright, such as a foot's speed after it sticks, keeps its exact value.
            trial = np.where(~jacobian.any(axis=2) & (share[active, None] == 1), image, trial)
            trial = np.where(np.isfinite(trial), trial, here)
            tried = shooting(trial, pick(constants, active), interrupt)
            better = tried.returned & (merit(trial, tried.image, active) < merit(here, image, active))
        moved = active[better]
        points[moved], iterations[moved] = trial[better], iterations[moved] + 1
        shots.put(moved, tried.take(better))
        share[active] = np.where(better, np.minimum(4 * share[active], 1), share[active] / 2)

    code = statuses(shooting.model).index
    status = np.where(shots.returned, np.where(solved, CONVERGED, code("not_converged")), shots.status)
    status[~shots.returned & (shots.status == CONVERGED)] = code("at_rest")
    status[~shots.returned & (shots.status == code("finished"))] = code("no_return")
    # Laps that shrink to nothing close in on a Zeno point, which is a fixed point of the map and no orbit.
    status[shots.returned & (shots.time <= SAME * first_time)] = code("at_rest")
    residual = np.where(shots.returned, _distance(shots.image, points), np.nan)
    orbits = Orbits(points, shots, status.astype(np.int16), iterations, residual, np.zeros(count, np.int64))
    _confirm(shooting, orbits, constants, floor, interrupt)
    return orbits


def _confirm(
    shooting: Shooting, orbits: Orbits, constants: Mapping[str, Any], floor: Floats, interrupt: threading.Event | None
) -> None:
    """Run two laps without restarting, since the coordinates may miss something: a mode, or a forcing's phase."""
    if not (members := np.flatnonzero(orbits.converged)).size:
        return
    laps, points = shooting.settings.crossings or 1, orbits.points[members]
    twice, own = shooting.with_crossings(2 * laps), pick(constants, members)
    start = own.get("start_time", shooting.settings.start_time)
    if np.all(np.isfinite(until := own.get("until", shooting.settings.until))):
        own["until"] = 2 * until - start
    columns = twice.run(shooting.tangents.model, points, own, interrupt, keep=2 * laps)
    gaps = _distance(shooting.points(columns, "trajectory_"), points[:, None])
    near = SAME * np.maximum(_distance(points, 0), floor[members])
    growth = np.abs(orbits.shots.jacobian[members]).sum(axis=2).max(axis=1)
    lap, error = orbits.shots.time[members], growth * ROUGHNESS * shooting.settings.tolerance
    with np.errstate(invalid="ignore"):
        closed = (gaps[:, -1] <= near + error) & (np.abs(columns["time"] - start - 2 * lap) <= (1e-3 + error) * lap)
    orbits.status[members[~closed]] = statuses(shooting.model).index("not_closed")
    orbits.least_crossings[members] = 1 + np.argmax(
        (gaps[:, :laps] <= near[:, None]) | (np.arange(laps) == laps - 1), 1
    )
