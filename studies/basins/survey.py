"""Finding the attractors that a sample of members goes to."""

import math

import numpy as np

from saltus.studies.basins import clouds, cycles
from saltus.studies.basins.catalogue import NONE, Catalogue, ranks
from saltus.studies.basins.fates import FINISHED, Fates
from saltus.studies.basins.rests import with_rests
from saltus.studies.basins.walker import MOST_SETTINGS, Walker
from saltus.studies.grouping import Ints, gap_to_cycle, groups_in_turn
from saltus.values.kinds import Floats

# The sample finds a basin of 0.2% of the members 98 times in 100. Smaller ones are found among the undecided.
_SAMPLE, _LEAST_PER_SETTING = 2048, 32
# Attractors at one setting. More than this are a continuum, or an angle that the section should have wrapped.
MOST_ATTRACTORS = 64
# Each round walks this many unexplained members on, for as many of these crossings as they take to repeat.
_FIRST_SCOUTS, _SCOUTS = 4, 64
_WALKS = (128, 512, 4096)
# The points of all clouds together stay near this number, and those of one between these two.
_ALL_POINTS, _CLOUD_POINTS = 2**22, (256, 2048)


def sample_of(walker: Walker) -> Ints:
    """The flat indices of members from all over every setting."""
    count = len(walker.table)
    others = np.where(walker.is_setting, 1, walker.shape)
    if not walker.members.arrays:  # any draws will do, and the first ones are the cheapest to make
        others[-1] = min(others[-1], 2**16)
    each = min(math.prod(others.tolist()), max(_SAMPLE // count, _LEAST_PER_SETTING), MOST_SETTINGS // count)
    chosen = np.random.default_rng(walker.settings.seed).choice(math.prod(others.tolist()), each, replace=False)
    places = zip(
        np.unravel_index(np.arange(count), walker.setting_shape), np.unravel_index(chosen, others), strict=True
    )
    return np.ravel_multi_index(tuple((own[:, None] + other).ravel() for own, other in places), walker.shape)


def sample_among(walker: Walker, flat: Ints) -> Ints:
    """As many of the given members as a survey takes."""
    shuffled = np.random.default_rng(walker.settings.seed).permutation(flat)
    chosen = ranks(walker.settings_of(shuffled)) < max(_SAMPLE // len(walker.table), _LEAST_PER_SETTING)
    return shuffled[chosen][:MOST_SETTINGS]


def survey(walker: Walker, flat: Ints, catalogue: Catalogue) -> Catalogue:
    """The catalogue, followed by the further attractors that the given members lead to."""
    starts, settings = walker.starts(flat), walker.settings_of(flat)
    # The first walk only sheds the members that end soon.
    crossings, scouts = 16, _FIRST_SCOUTS
    for _ in range(MOST_ATTRACTORS):
        fates, known = Fates(walker, catalogue), len(catalogue)
        rows, columns = fates.follow(starts, settings, crossings)
        if crossings < _WALKS[0]:  # the quickest rests alone could hide that there are others
            left = fates.undecided(rows, columns)
        else:
            catalogue = with_rests(fates, starts, settings, crossings, rows, columns)
            left = (rows == NONE) & (columns["status"] == FINISHED)
        room = np.bincount(catalogue.setting, minlength=len(walker.table)) < MOST_ATTRACTORS
        left &= room[settings]
        starts, settings = starts[left], settings[left]
        sent = ranks(settings) < max(scouts // len(walker.table), 2)
        catalogue, to_rest = _scout(walker, catalogue, starts[sent], settings[sent])
        if to_rest > crossings:  # it takes the whole sample to tell distinct rests from a continuum
            crossings = to_rest
            continue
        starts, settings = starts[~sent], settings[~sent]
        if not len(starts) or (len(catalogue) == known and scouts == _SCOUTS):
            break
        crossings, scouts = max(crossings, _WALKS[0]), _SCOUTS
    return catalogue


def _scout(walker: Walker, catalogue: Catalogue, starts: Floats, settings: Ints) -> tuple[Catalogue, int]:
    """Also returns within how many crossings members came to a rest that the catalogue lacks, or 0."""
    to_rest = 0
    for crossings in _WALKS:
        if not len(starts):
            break
        keep = cycles.LONGEST_PERIOD + 1
        if last := crossings == _WALKS[-1]:
            keep = int(np.clip(_ALL_POINTS // len(starts), *_CLOUD_POINTS))
        fates = Fates(walker, catalogue)
        columns = walker.walk(starts, settings, crossings, traps=fates.traps, keep=keep, until=math.inf)
        if np.any((fates.rows_of(columns, settings, crossings) == NONE) & fates.at_rest(columns)):
            to_rest = crossings
        going = columns["status"] == FINISHED
        starts, settings, modes = starts[going], settings[going], columns["mode"][going]
        tails = walker.points(columns, "trajectory_")[going]
        period = cycles.periods(walker, tails)
        catalogue, explained = _with_cycles(walker, catalogue, tails, settings, modes, period)
        if last:
            catalogue = _with_clouds(walker, catalogue, *(item[period == 0] for item in (tails, settings, modes)))
        starts, settings = starts[~explained], settings[~explained]
    return catalogue, to_rest


def _with_cycles(
    walker: Walker, catalogue: Catalogue, tails: Floats, settings: Ints, modes: Ints, period: Ints
) -> tuple[Catalogue, np.ndarray]:
    """Also returns which tails are on a stable cycle."""
    tails, explained = tails[:, -cycles.LONGEST_PERIOD :], np.zeros(len(tails), bool)

    def alike(members: Ints, leaders: Ints) -> np.ndarray:
        gaps = gap_to_cycle(tails[members, -1], tails[leaders], walker.scale(tails[members, -1]))
        return np.asarray((gaps < walker.resolution) & ((period[members] > 1) | (modes[members] == modes[leaders])))

    for first, members, led in groups_in_turn(np.flatnonzero(period), settings, alike):
        found, stable = cycles.stable_cycles(walker, tails[first], settings[first], modes[first], period[first])
        catalogue, explained[members] = catalogue.joined(found), stable[led]
    return catalogue, explained


def _with_clouds(walker: Walker, catalogue: Catalogue, tails: Floats, settings: Ints, modes: Ints) -> Catalogue:
    known, found = Fates(walker, catalogue).clouds, dict[int, list[Catalogue]]()
    for tail, setting, mode in zip(tails, settings.tolist(), modes.tolist(), strict=True):
        own = found.setdefault(setting, [])
        others = [*((catalogue, row) for row in known[setting] if row != NONE), *((cloud, 0) for cloud in own)]
        # Of a long tail, some stretches stray into thin parts of its own cloud. Most do not.
        stretches = tail[len(tail) % clouds.WINDOW :].reshape(-1, clouds.WINDOW, tail.shape[1])
        inside = (np.isfinite(clouds.remoteness(*one, clouds.tree_of(*one), stretches)).mean() for one in others)
        if all(share < 0.25 for share in inside) and (cloud := clouds.attracting_cloud(walker, tail, setting, mode)):
            own.append(cloud)
    return catalogue.joined(*(cloud for own in found.values() for cloud in own))
