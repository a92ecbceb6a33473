"""Periodic attractors: recognising them in a member's last crossings, and building a trap round each.

A trap is a level set of the Lyapunov function Σ |Aʲ x|² of the map's linear part A. A is only fitted, as it decides no
more than the trap's shape: its size comes from walking members out of it, through whatever events they meet.
"""

import numpy as np

from saltus.description.names import STATUSES
from saltus.studies.basins.catalogue import Catalogue, diagonal
from saltus.studies.basins.walker import Walker
from saltus.studies.grouping import Ints
from saltus.values.kinds import Floats

LONGEST_PERIOD = 64

_FINISHED, _OUTSIDE = STATUSES.index("finished"), STATUSES.index("outside_domain")
# A multiplier nearer the unit circle than this cannot be told from a neutral one, and would take too long to matter.
_SLOWEST = 1 - 1e-3
# Test members on each shell of a trap, for each coordinate. A boundary that cuts the trap itself cuts at least 1% off
# the next shell in ten dimensions, and 17% in three.
_SAMPLES, _GROWTH = 64, 1.5
# They walk until the linear map would have shrunk them to the first share, and must have shrunk to the second.
_EXPECTED, _DEMANDED = 0.3, 0.7
# Shells, as shares of the orbit's size: far apart where the map is surely linear.
_SHELLS = np.concatenate([[1e-3, 4e-3], _GROWTH ** np.arange(-11.0, 2)])


def periods(walker: Walker, tails: Floats) -> Ints:
    """The period with which each tail of shape (crossings, coordinates) ends, or 0."""
    recent = tails[:, : -LONGEST_PERIOD - 2 : -1]
    misses = np.abs((recent[:, 1:] - recent[:, :1]) / walker.scale(recent[:, :1])).max(axis=2)
    # A member that alternates about a fixed point repeats itself after two crossings sooner than after one, but only
    # by the factor 1 − |multiplier|.
    shorter = np.minimum.accumulate(np.insert(misses[:, :-1], 0, np.inf, axis=1), axis=1)
    repeats = (misses < walker.resolution / 100) & (shorter > np.maximum(misses / (1 - _SLOWEST), walker.resolution))
    return np.where(repeats.any(axis=1), repeats.argmax(axis=1) + 1, 0)


def stable_cycles(
    walker: Walker, tails: Floats, settings: Ints, modes: Ints, period: Ints
) -> tuple[Catalogue, np.ndarray]:
    """The orbits, with their traps, of those periodic tails that attract; and which tails those are."""
    centre, size = tails[:, -1], tails.shape[2]
    scale = walker.scale(centre)
    linear, miss = _linear_part(walker, centre, scale, settings, modes, period)
    stable = np.asarray(np.isfinite(linear).all(axis=(1, 2)) & np.isfinite(miss).all(axis=1))
    stable[stable] = np.abs(np.linalg.eigvals(linear[stable])).max(axis=1, initial=0) < _SLOWEST
    step = np.linalg.solve(np.eye(size) - linear[stable], miss[stable, :, None])[..., 0]  # Newton's, to the orbit
    near = np.abs(step).max(axis=1, initial=0) < walker.resolution / 4
    stable[stable] = near
    linear, scale, settings, modes, period = (item[stable] for item in (linear, scale, settings, modes, period))
    centre = centre[stable] + step[near] * scale

    # A coordinate that every crossing sets to one value, as a plastic impact does, gets no width.
    free = np.abs(linear).max(axis=2, initial=0) > 1e-9
    linear = linear * free[:, None, :]
    root = _lyapunov_root(linear)
    radius = np.full(len(centre), walker.resolution)
    # A large trap costs about as much to test as this many members save by it.
    if walker.per_setting >= 8 * _SAMPLES * size and len(centre):
        crossings = period * _periods_to_shrink(root @ linear @ np.linalg.inv(root))
        radius = _largest_radius(walker, centre, root / scale[:, None, :], free, settings, modes, crossings)
    shape = root / np.where(free, radius[:, None], walker.resolution)[:, :, None] / scale[:, None, :]
    last = np.arange(tails.shape[1], 0, -1) <= period[:, None]
    fields = {"period": period, "mode": modes, "length": period, "points": tails[stable][last]}
    return Catalogue.of(settings, centre, shape, **fields), stable


def _walk_offsets(
    walker: Walker, centre: Floats, offsets: Floats, settings: Ints, modes: Ints, crossings: Ints
) -> tuple[Floats, np.ndarray]:
    """Where members end, from each centre: NaN if they do not come back. And which are no possible start."""
    count, each, size = offsets.shape
    settings, modes, crossings = (np.repeat(item, each) for item in (settings, modes, crossings))
    columns = walker.restart((centre[:, None] + offsets).reshape(-1, size), settings, modes, crossings)
    ends = np.where((columns["status"] == _FINISHED)[:, None], walker.points(columns), np.nan)
    impossible = (columns["status"] == _OUTSIDE) & (columns["time"] == walker.settings.start_time)
    return ends.reshape(offsets.shape) - centre[:, None], impossible.reshape(count, each)


def _linear_part(
    walker: Walker, centre: Floats, scale: Floats, settings: Ints, modes: Ints, period: Ints
) -> tuple[Floats, Floats]:
    """The scaled matrix of one period, and the centre's own miss. At the domain's edge the fit is one-sided."""
    size = centre.shape[1]
    steps = walker.resolution * diagonal(scale)
    offsets = np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
    ends, impossible = _walk_offsets(walker, centre, offsets, settings, modes, period)
    ends /= scale[:, None]
    moved = np.where(impossible[..., None], 0.0, ends - ends[:, :1])[:, 1:].reshape(-1, 2, size, size)
    sides = np.maximum((~impossible[:, 1:]).reshape(-1, 2, size).sum(axis=1), 1)
    return ((moved[:, 0] - moved[:, 1]) / (walker.resolution * sides[..., None])).swapaxes(1, 2), ends[:, 0]


def _lyapunov_root(linear: Floats) -> Floats:
    """Upper triangular R with RᵀR ∝ Σ (Aᵀ)ʲAʲ, such that the longest semi-axis of |Rx| ≤ 1 is 1 or just under."""
    total = np.broadcast_to(np.eye(linear.shape[1]), linear.shape)
    for _ in range(14):  # each round doubles the terms, and the slowest orbit has died out after 2^14
        total, linear = total + linear.swapaxes(1, 2) @ total @ linear, linear @ linear
    return np.linalg.cholesky(total / np.linalg.eigvalsh(total)[:, :1, None], upper=True)


def _periods_to_shrink(linear: Floats) -> Ints:
    """`linear` is in coordinates where the trap is a ball. Counts grow by halves, so that few walks differ."""
    found, count = np.zeros(len(linear), np.int64), 1
    while not found.all():
        found[(found == 0) & (np.linalg.matrix_norm(np.linalg.matrix_power(linear, count), ord=2) <= _EXPECTED)] = count
        count += -(-count // 2)
    return found


def _largest_radius(
    walker: Walker, centre: Floats, root: Floats, free: np.ndarray, settings: Ints, modes: Ints, crossings: Ints
) -> Floats:
    """Grow shells while every member in them is drawn inward, and keep one shell in hand."""
    size, chance = centre.shape[1], np.random.default_rng(0)
    radius, growing = np.full(len(centre), walker.resolution), np.flatnonzero(free.any(axis=1))
    for inner, outer in zip([0, *_SHELLS], _SHELLS, strict=False):
        if not len(growing):
            break
        directions = chance.normal(size=(_SAMPLES * size, size)) * free[growing, None]
        # Half lie on the shell, and half between it and the one before.
        radii = np.minimum(chance.uniform(inner, 2 * outer - inner, _SAMPLES * size), outer)
        balls = directions / np.linalg.norm(directions, axis=2, keepdims=True) * radii[:, None]
        offsets = balls @ np.linalg.inv(root[growing]).swapaxes(1, 2)
        ends, impossible = _walk_offsets(
            walker, centre[growing], offsets, settings[growing], modes[growing], crossings[growing]
        )
        shrunk = np.linalg.norm(ends @ root[growing].swapaxes(1, 2), axis=2) <= _DEMANDED * radii + walker.resolution
        growing = growing[(shrunk | impossible).all(axis=1) & (impossible.mean(axis=1) <= 0.9)]
        radius[growing] = max(outer / _GROWTH, walker.resolution)
    return radius
