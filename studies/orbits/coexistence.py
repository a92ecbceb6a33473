"""Telling apart the attractors that the starts of a bifurcation diagram reach at each value of the parameters."""

from itertools import islice

import numpy as np
import xarray as xr

from saltus.studies.grouping import Ints, gap_to_cycle, groups_in_turn, places_by_value
from saltus.values.kinds import Floats

# Points within this share of an orbit's size are the same.
ALIKE = 1e-4
# Each attractor is compared with every member that is left. More than this are a continuum, as without damping.
MOST_ATTRACTORS = 1000
# Numbers of history that are read at once, 32 MB, unless one value of the first parameter has more.
_HELD = 4_000_000


def coexisting(result: xr.Dataset, coordinates: list[str], settled: xr.DataArray) -> dict[str, xr.DataArray]:
    """`attractor` numbers those of the `settled` members, over all the starts, and `attractors` counts them."""
    pooled = [name for name in settled.dims if name in ("member", *(f"initial_{c}" for c in coordinates))]
    periods = result["least_crossings"].where(settled, -1).transpose(..., *pooled).compute()
    starts, labels = int(np.prod([result.sizes[name] for name in pooled])), np.where(periods < 0, -1, 0).astype("i4")
    tails = [result[f"trajectory_{name}"].transpose(*periods.dims, "crossing") for name in coordinates]
    length = len(periods)
    stride = length if periods.ndim == len(pooled) else max(_HELD * length // (tails[0].size * len(tails)), 1)
    for block in (slice(first, first + stride) for first in range(0, length if starts > 1 else 0, stride)):
        clouds = np.stack([tail[block].values.reshape(-1, tail.shape[-1]) for tail in tails], axis=-1)
        labels[block] = _told_apart(clouds, periods.values[block].ravel(), starts).reshape(labels[block].shape)
    attractor = xr.DataArray(labels, dims=periods.dims)
    return {"attractor": attractor.transpose(*settled.dims), "attractors": attractor.max(pooled) + 1}


def _told_apart(clouds: Floats, periods: Ints, starts: int) -> Ints:
    """A cell is `starts` members in a row."""
    cells = np.arange(len(periods)) // starts
    sizes = np.where(periods >= 0, np.abs(clouds).max(axis=(1, 2)), 0).reshape(-1, starts).max(axis=1)
    slack = (ALIKE * sizes + 1e-12)[cells]

    def alike(members: Ints, leaders: Ints) -> np.ndarray:
        same = periods[members] == periods[leaders]
        own = np.flatnonzero(same & (periods[members] > 0))
        same[own] = gap_to_cycle(clouds[members[own], -1], clouds[leaders[own]], slack[members[own], None]) <= 1
        wandering = np.flatnonzero(same & (periods[members] == 0) & (members != leaders))
        for leader, places in places_by_value(leaders[wandering]):
            own = wandering[places]
            same[own] = _lie_among(clouds[members[own]], clouds[leader], slack[leader])
        return same

    labels = np.full(len(periods), -1)
    for number, found in enumerate(islice(groups_in_turn(np.flatnonzero(periods >= 0), cells, alike), MOST_ATTRACTORS)):
        labels[found.members] = number
    return labels


def _lie_among(tails: Floats, cloud: Floats, slack: float) -> np.ndarray:
    """Whether the crossings of each tail lie among those of a cloud, about as densely as its own do."""
    from scipy.spatial import KDTree

    tree = KDTree(cloud)
    reach = 3 * np.quantile(tree.query(cloud, k=[2])[0], 0.75) + slack
    return np.asarray(np.median(tree.query(tails, distance_upper_bound=2 * reach)[0], axis=1) <= reach)
