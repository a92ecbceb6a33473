"""Newton's method for fixed points of the return map, with every member in one batch of the engine."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.studies.orbits.shooting import FORGOTTEN, Shooting, Shots, pick
from saltus.values.kinds import Floats
from saltus.variational.validity import GRAZING, ORDER_DEPENDENT, TIED, differ

# How a search can end, besides the model's statuses, which say how the guess itself ended.
ENDINGS = ("at_rest", "no_return", "not_converged", "not_closed")
CONVERGED = STATUSES.index("converged")
# Shots at one orbit, halved steps included. From a fair guess it takes five.
MOST_SHOTS = 60
# A residual that this many shots do not cut to this share has met a minimum, or an edge of the map.
PATIENCE, PROGRESS = 12, 0.99
# The computed map jumps by up to this many tolerances where a step is halved, so no smaller residual is promised.
ROUGHNESS = 100.0
# Two points this close, relative to their size, are the same: well above the error of either, short of a fold.
SAME = 1e-6
# The search stalls on its way to a Zeno point, with laps shorter than this share of the integrator's step.
STALLED_LAP = 1e-3
# A share below the first is rounding. The second times the tolerance is about the engine's least error.
ROUNDING, SMALLEST_SIZE = 1e-14, 1e-4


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
    orbits = search(shooting, guesses, constants, interrupt)
    shorter = orbits.converged & (orbits.least_crossings < shooting.settings.crossings)
    if (members := np.flatnonzero(shorter & (distance(guesses, orbits.points) > 0))).size:
        again = search(shooting, guesses[members], pick(constants, members), interrupt, orbits.points[members])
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


def branch_sides(orbits: Orbits) -> Floats:
    """The sign of det(I − J). It changes along a branch only at a multiplier of 1, and neighbouring branches, such as
    the two that meet at a fold, have opposite signs."""
    size = orbits.points.shape[1]
    return np.sign(np.linalg.det(np.eye(size) - np.nan_to_num(orbits.shots.jacobian[:, :, :size])))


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


def distance(a: Floats, b: Any) -> Any:
    return np.abs(a - b).max(axis=-1)


def iterate(
    shoot: Callable[[Floats, Any], Shots],
    guesses: Floats,
    tolerance: float,
    most: int = MOST_SHOTS,
    avoided: Floats | None = None,
    shortest: float = 0.0,
) -> tuple[Floats, Shots, Any, Any]:
    """Damped Newton steps towards fixed points of `shoot(points, members)`, and away from the `avoided` ones.

    A search whose lap is below `shortest` ends at its first failed step: shots into a Zeno point are slow, and fail.
    Returns the best points, the shots from them, whether each is solved, and the steps that each took.
    """
    count, size = guesses.shape
    points, shots = guesses.copy(), shoot(guesses, np.arange(count))
    share, steps, solved = np.ones(count), np.zeros(count, np.int16), np.zeros(count, bool)

    def merit(at: Floats, image: Floats, members: Any) -> Any:
        """The residual, times the deflation factor 1 + 1/‖z − avoided‖ of Farrell, Birkisson and Funke (2015)."""
        residual = np.linalg.norm(image - at, axis=1)
        return residual if avoided is None else residual * (1 + 1 / np.linalg.norm(at - avoided[members], axis=1))

    active = np.flatnonzero(shots.returned)
    earlier = np.full(count, np.inf)
    for shot in range(most + 1):
        here, image, jacobian = points[active], shots.image[active], shots.jacobian[active, :, :size]
        step, residual = solve_linear(np.eye(size) - jacobian, image - here), distance(image, here)
        # Once a step has failed to help, the residual may be the map's own roughness, times its instability.
        scale = _size(here, guesses[active])
        rough = (distance(step, 0) <= tolerance * scale) & (residual <= SAME * scale) & step.any(axis=1)
        rough |= residual <= ROUGHNESS * tolerance * scale
        solved[active] = (residual <= tolerance * scale) | (rough & (share[active] < 1))
        going = ~solved[active] & ~((shots.time[active] < shortest) & (share[active] < 1))
        if shot % PATIENCE == 0:
            now = merit(here, image, active)
            going, earlier[active] = going & (now < PROGRESS * earlier[active]), now
        active, here, image, jacobian, step = active[going], here[going], image[going], jacobian[going], step[going]
        if not active.size or shot == most:
            break
        with np.errstate(all="ignore"):
            if avoided is not None:
                away = here - avoided[active]
                gap = np.linalg.norm(away, axis=1)
                step /= (1 + (away * step).sum(axis=1) / (gap**2 * (1 + gap)))[:, None]
            trial = here + share[active, None] * step
            # A coordinate that the map sets outright, such as a foot's speed after it sticks, keeps its exact value.
            set_outright = (distance(jacobian, 0) < FORGOTTEN) & (share[active, None] == 1)
            exact = np.where(np.abs(image) < ROUNDING * distance(image, 0)[:, None], 0.0, image)
            trial = np.where(np.isfinite(trial), np.where(set_outright, exact, trial), here)
            tried = shoot(trial, active)
            better = tried.returned & (merit(trial, tried.image, active) < merit(here, image, active))
        moved = active[better]
        points[moved], steps[moved] = trial[better], steps[moved] + 1
        shots.put(moved, tried.take(better))
        share[active] = np.where(better, np.minimum(4 * share[active], 1), share[active] / 2)
    return points, shots, solved, steps


def search(
    shooting: Shooting,
    guesses: Floats,
    constants: Mapping[str, Any],
    interrupt: threading.Event | None = None,
    avoided: Floats | None = None,
) -> Orbits:
    """As `solve`, but content with an orbit of a shorter period."""
    settings, code = shooting.settings, statuses(shooting.model).index
    points, shots, solved, steps = iterate(
        lambda at, members: shooting(at, pick(constants, members), interrupt),
        guesses,
        settings.tolerance,
        avoided=avoided,
        shortest=STALLED_LAP * (settings.step or 0.0),
    )
    status = np.where(shots.returned, np.where(solved, CONVERGED, code("not_converged")), shots.status)
    status[~shots.returned & (shots.status == CONVERGED)] = code("at_rest")
    status[~shots.returned & (shots.status == code("finished"))] = code("no_return")
    # Laps that shrink to nothing close in on a Zeno point, which is a fixed point of the map and no orbit.
    status[shots.returned & (shots.time <= np.where(solved, SAME, STALLED_LAP) * settings.step)] = code("at_rest")
    residual = np.where(shots.returned, distance(shots.image, points), np.nan)
    orbits = Orbits(points, shots, status.astype(np.int16), steps, residual, np.zeros(len(points), np.int64))
    if (found := np.flatnonzero(orbits.converged)).size:
        own, size = pick(constants, found), _size(points[found], guesses[found])
        closed, orbits.least_crossings[found] = _two_laps(shooting, points[found], shots.take(found), own, size)
        orbits.status[found[~closed]] = code("not_closed")
    if (tied := np.flatnonzero(orbits.converged & (shots.regularity == TIED))).size:
        other = shooting.reordered()(points[tied], pick(constants, tied), interrupt)
        shots.regularity[tied[differ(shots.jacobian[tied], other.jacobian, settings.tolerance)]] = ORDER_DEPENDENT
    return orbits


def _size(points: Floats, guesses: Floats) -> Any:
    """What errors are relative to. An orbit at the origin has no size of its own, so its guess lends one."""
    return np.maximum(distance(points, 0), distance(guesses, 0).clip(SMALLEST_SIZE, 1))


def _two_laps(
    shooting: Shooting, points: Floats, shots: Shots, constants: dict[str, Any], size: Floats
) -> tuple[Any, Any]:
    """Whether each orbit repeats without a restart, as the coordinates may miss a mode or the phase of a forcing,
    and after how few crossings it does.
    """
    settings = shooting.settings
    laps, start = settings.crossings or 1, constants.get("start_time", settings.start_time)
    if np.all(np.isfinite(until := constants.get("until", settings.until))):
        constants = {**constants, "until": 2 * until - start}
    columns = shooting.with_crossings(2 * laps).run(shooting.model, points, constants, keep=2 * laps)
    gaps = distance(shooting.points(columns, "trajectory_"), points[:, None]) / size[:, None]
    error = ROUGHNESS * settings.tolerance * (1 + np.abs(shots.jacobian).sum(axis=2).max(axis=1))
    on_time = np.abs(columns["time"] - start - 2 * shots.time) <= (1e-3 + error) * shots.time
    repeats = (gaps[:, :laps] <= (SAME + error)[:, None]) & (laps % np.arange(1, laps + 1) == 0)
    return (gaps[:, -1] <= SAME + error) & on_time, np.where(repeats.any(axis=1), 1 + repeats.argmax(axis=1), laps)
