"""Aperiodic attractors, chaotic or quasi-periodic, as clouds of crossings."""

from typing import Any

import numpy as np

from saltus.description.names import STATUSES
from saltus.studies.basins.catalogue import APERIODIC, Catalogue, diagonal
from saltus.studies.basins.walker import Walker
from saltus.values.kinds import Floats

# A member belongs to a cloud if this many crossings in a row lie in it.
WINDOW = 48
# Test members start this many typical gaps off the cloud, and have this many crossings to come back.
_PUSH, _RETURN = 8, 512
_PUSHES = 8


def tree_of(cloud: Catalogue, row: int) -> Any:
    from scipy.spatial import KDTree

    return KDTree(cloud.points_of(row) * cloud.shape[row].diagonal())


def remoteness(catalogue: Catalogue, row: int, tree: Any, tails: Floats) -> Floats:
    """The median distance of each tail's last crossings from a cloud, in its reach; inf if the tail is not in it."""
    typical, largest = catalogue.reach[row]
    scaled = np.nan_to_num(tails[:, -WINDOW:] * catalogue.shape[row].diagonal(), nan=1e150, posinf=1e150, neginf=1e150)
    distances, _ = tree.query(scaled, distance_upper_bound=largest)
    middle = np.median(distances, axis=1) / typical
    return np.where((middle <= 1) & np.isfinite(distances).all(axis=1), middle, np.inf)


def attracting_cloud(walker: Walker, tail: Floats, setting: int, mode: int) -> Catalogue | None:
    """The orbit of a long tail, if it keeps coming back to where it has been and draws its neighbours in."""
    from scipy.spatial import KDTree

    size = walker.scale(np.abs(tail).max(axis=0))
    if np.all(np.ptp(tail, axis=0) < 10 * walker.resolution * size):
        return None
    # Small clouds are measured by their own extent, down to a hundredth of their distance from the origin.
    extent = np.maximum(np.ptp(tail, axis=0), size / 100)
    early, late = np.array_split(tail / extent, 2)
    tree = KDTree(early)
    gaps, own = tree.query(late)[0], tree.query(early, k=[2])[0]
    # A drifting or shrinking tail lies further from its past than that lies from itself.
    if np.median(gaps) > 3 * np.median(own) + walker.resolution:
        return None
    reach = np.maximum([np.quantile(gaps, 0.9), 3 * gaps.max()], 10 * walker.resolution)
    fields: dict[str, Any] = {"period": APERIODIC, "mode": mode, "length": len(tail), "points": tail}
    cloud = Catalogue.of(np.array([setting]), tail[-1:], diagonal(1 / extent[None]), reach=reach[None], **fields)
    return cloud if _attracts(walker, cloud, extent) else None


def _attracts(walker: Walker, cloud: Catalogue, extent: Floats) -> bool:
    """In a conservative system, members that are pushed off a curve stay off it."""
    size = len(extent)
    signs = np.resize([1, -1], _PUSHES)[:, None]
    pushes = _PUSH * cloud.reach[0, 0] * signs * np.diag(extent)[:, None, :]
    starts = (cloud.points[-_PUSHES:] + pushes).reshape(-1, size)
    same = np.ones(len(starts), np.int64)
    columns = walker.restart(starts, same * cloud.setting[0], same * cloud.mode[0], same * _RETURN, keep=WINDOW)
    lasted = (columns["status"] == STATUSES.index("finished")).reshape(size, _PUSHES)
    tails = walker.points(columns, "trajectory_")
    back = np.isfinite(remoteness(cloud, 0, tree_of(cloud, 0), tails)).reshape(size, _PUSHES) & lasted
    return bool(back.any() and np.all(2 * back.sum(axis=1) >= lasted.sum(axis=1)))
