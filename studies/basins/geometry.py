"""Measures of basins that were mapped on a grid.

Each function takes outcome codes whose last `rank` axes are the grid, and where negative codes are unknown outcomes.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from saltus.studies.statistics import Estimate
from saltus.values.kinds import Floats

# Daza et al. found that 25 starts a box estimate its entropy well.
_BOX_CELLS = 25
# Pairs of cells this far apart give the uncertainty exponent, from those separations that fit 16 times in the grid.
_SEPARATIONS = np.array([1, 2, 4, 8, 16])


def _pairs(rank: int, separation: int) -> Iterator[tuple[Any, ...]]:
    """Along each axis, the index of the first and of the second cell of all pairs."""
    for after in range(rank):
        yield tuple((..., part, *[slice(None)] * after) for part in (slice(-separation), slice(separation, None)))


def grid_share(inside: np.ndarray, unknown: np.ndarray, rank: int) -> Estimate:
    """The share of cells inside a basin. It is bounded below without the cells on the basin's edge, and above with
    their neighbours and the unknown cells: the true share lies between if the grid resolves the basin."""
    core, hull = inside.copy(), (possible := inside | unknown).copy()
    for first, second in _pairs(rank, 1):
        for one, other in ((first, second), (second, first)):
            core[one] &= inside[other]
            hull[one] |= possible[other]
    grid = tuple(range(-rank, 0))
    return Estimate(*(np.mean(cells, axis=grid) for cells in (inside, core, hull)))


def basin_entropy(codes: np.ndarray, rank: int) -> tuple[Floats, Floats] | None:
    """The mean of −Σ p ln p over boxes of cells, where p is each outcome's share of a box; and its mean over the
    boxes with several outcomes (Daza, Wagemakers, Georgeot, Guéry-Odelin and Sanjuán, Sci. Rep. 6, 2016).

    The second passes ln 2 only where three or more basins meet in many boxes, as at a fractal boundary.
    """
    side, grid = math.ceil(_BOX_CELLS ** (1 / rank) - 1e-9), codes.shape[-rank:]
    if min(grid) < side:
        return None
    cut: Any = (..., *(slice(length // side * side) for length in grid))
    whole = codes[cut]
    boxes = whole.reshape(*codes.shape[:-rank], *(n for length in grid for n in (length // side, side)))
    within, across = tuple(range(-1, -2 * rank, -2)), tuple(range(-rank, 0))
    known = (boxes >= 0).sum(axis=within)
    entropy = np.zeros(known.shape)
    for code in np.flatnonzero(np.bincount(whole[whole >= 0])):
        share = (boxes == code).sum(axis=within) / np.maximum(known, 1)
        entropy -= share * np.log(np.where(share > 0, share, 1))
    with np.errstate(invalid="ignore"):
        total = entropy.sum(axis=across)
        return total / (known > 0).sum(axis=across), total / (entropy > 0).sum(axis=across)


@np.errstate(all="ignore")
def uncertainty_exponent(codes: np.ndarray, rank: int) -> tuple[np.ndarray, Floats, Floats, Floats] | None:
    """Separations ε in cells, the share f of pairs so far apart that end differently, and α in f ∝ ε^α with its
    standard error (Grebogi, McDonald, Ott and Yorke, Phys. Lett. A 99, 1983).

    α is 1 at a smooth boundary and less at a fractal one, whose dimension is the grid's less α.
    """
    separations = _SEPARATIONS[min(codes.shape[-rank:]) >= 16 * _SEPARATIONS]
    if len(separations) < 3:
        return None
    grid, known, shares = tuple(range(-rank, 0)), codes >= 0, []
    for separation in separations:
        differing = counted = 0
        for first, second in _pairs(rank, separation):
            both = known[first] & known[second]
            differing += np.count_nonzero(both & (codes[first] != codes[second]), axis=grid)
            counted += np.count_nonzero(both, axis=grid)
        shares.append(np.divide(differing, counted))
    uncertain = np.stack(shares, axis=-1)
    x, y = (values - values.mean(axis=-1, keepdims=True) for values in (np.log(separations), np.log(uncertain)))
    slope = y @ x / (x @ x)
    error = np.sqrt(((y - slope[..., None] * x) ** 2).sum(axis=-1) / (len(x) - 2) / (x @ x))
    return separations, uncertain, slope, error
