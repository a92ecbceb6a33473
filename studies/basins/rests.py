"""Attractors at which members come to rest: distinct places, or one continuum for each way of ending."""

import math
from itertools import islice

import numpy as np

from saltus.ensemble.columns import Columns
from saltus.studies.basins.catalogue import NONE, Catalogue, diagonal
from saltus.studies.basins.fates import Fates
from saltus.studies.basins.walker import Walker
from saltus.studies.grouping import Ints, groups_in_turn
from saltus.values.kinds import Floats

# Members rest in distinct places if those are at most so many, this share of their size apart, and each is reached
# by so many members on average, to within a tenth of that distance. Otherwise the places are a continuum.
_MOST_PLACES, _APART, _LEAST_VISITS = 8, 0.01, 4
# A start that is nudged by `_APART` has slid along a continuum if its rest moves by between these multiples of that.
_SLID = (0.1, 10.0)


def with_rests(fates: Fates, starts: Floats, settings: Ints, crossings: int, rows: Ints, columns: Columns) -> Catalogue:
    """The catalogue with the rests that it lacks, given the `rows` and `columns` of members that `fates` followed.

    Members rest alike if they have one status and one mode, unless their last crossings fall in distinct places.
    """
    walker, catalogue, resting = fates.walker, fates.catalogue, (rows == NONE) & fates.at_rest(columns)
    endings, ends = np.column_stack([columns["status"], columns["mode"]]), walker.points(columns)
    for status, mode in np.unique(endings[resting], axis=0).tolist():
        own = np.flatnonzero(resting & (endings == (status, mode)).all(axis=1))
        first, spread = _places(walker, own, ends, settings)
        visited = spread < _APART / 10 and len(own) >= _LEAST_VISITS * len(first) and columns["crossings"][own].all()
        several = visited and len(first) > len(np.unique(settings[own]))
        known = np.any((catalogue.status == status) & (catalogue.mode == mode))
        if (known or several) and not _slide(fates, starts[first], settings[first], crossings, ends[first]):
            where, points, shape = settings[first], ends[first], diagonal(1 / (_APART * walker.scale(ends[first])))
        else:
            where = np.arange(len(walker.table))
            points = np.repeat(ends[own[:1]], len(where), axis=0)
            shape = diagonal(0 * points)  # which holds every point
        catalogue = catalogue.joined(Catalogue.of(where, points, shape, status=status, mode=mode))
    return catalogue


def _places(walker: Walker, members: Ints, points: Floats, settings: Ints) -> tuple[Ints, float]:
    """One member from each cluster at each setting, and how far the others lie from it: inf if there are too many."""

    def apart(some: Ints, leaders: Ints) -> Floats:
        return _distance(walker, points[some], points[leaders])

    found = list(islice(groups_in_turn(members, settings, lambda *pair: apart(*pair) <= _APART), _MOST_PLACES))
    distances = np.concatenate([apart(group.members, group.leaders[group.led]) for group in found])
    spread = float(distances.max()) if len(distances) == len(members) else math.inf
    return np.concatenate([group.leaders for group in found]), spread


def _slide(fates: Fates, starts: Floats, settings: Ints, crossings: int, ends: Floats) -> bool:
    """Whether most of these rests move with their starts. A grid with few values along a coordinate that the motion
    never forgets samples a continuum at a few places, which would otherwise pass for attractors."""
    walker, size = fates.walker, starts.shape[1]
    nudged = starts[:, None] + _APART * diagonal(walker.scale(starts))
    _, columns = fates.follow(nudged.reshape(-1, size), np.repeat(settings, size), crossings)
    moved = _distance(walker, walker.points(columns), np.repeat(ends, size, axis=0)) / _APART
    slid = fates.at_rest(columns) & (moved > _SLID[0]) & (moved < _SLID[1])
    return bool(slid.reshape(-1, size).any(axis=1).mean() > 0.5)


def _distance(walker: Walker, points: Floats, places: Floats) -> Floats:
    return np.asarray(np.linalg.norm((points - places) / walker.scale(places), axis=1))
