"""Deciding which orbits, at different settings of the parameters, are one attractor, and naming the attractors."""

from collections import Counter
from collections.abc import Iterable
from itertools import count, product
from string import ascii_lowercase

import numpy as np

from saltus.codegen.evaluate import evaluator
from saltus.studies.basins.catalogue import APERIODIC, NONE, Catalogue
from saltus.studies.basins.fates import CONVERGED, Fates
from saltus.studies.basins.walker import Walker
from saltus.studies.grouping import Ints
from saltus.values.kinds import Floats

UNDECIDED = "undecided"

_NEIGHBOURS = 8
# Orbits of neighbouring settings that differ by less than the first share of their size are one without a test. Up
# to the second they are one unless a member that starts on either stays away from the other.
_ALIKE, _SIMILAR = 0.02, 0.5


def name_attractors(fates: Fates) -> tuple[Ints, list[str]]:
    """The attractor of each orbit, and the attractors' names, such as period_1, period_2_a, aperiodic and rest."""
    catalogue, statuses = fates.catalogue, fates.walker.model.statuses
    kinds = np.array(_kinds(fates.walker, catalogue), str)
    features = _features(catalogue)
    group = _link(fates, kinds, features)
    # Each attractor's orbit at its first setting stands for it.
    by_setting = np.argsort(catalogue.setting, kind="stable")
    _, firsts, attractor = np.unique(group[by_setting], return_index=True, return_inverse=True)
    rows = by_setting[firsts]
    period = np.where(catalogue.period > 0, catalogue.period, 1000 + catalogue.period)[rows]
    order = np.lexsort((*features[rows].round(3).T[::-1], catalogue.setting[rows], kinds[rows], period))
    labels = np.empty(len(catalogue), np.int64)
    labels[by_setting] = np.argsort(order)[attractor]
    # An ending's own name is free for the attractor that it is.
    taken = {*statuses, UNDECIDED} - {
        statuses[status] for status in catalogue.status if status not in (NONE, CONVERGED)
    }
    return labels, distinct_names(kinds[rows[order]].tolist(), taken)


def distinct_names(kinds: list[str], taken: Iterable[str]) -> list[str]:
    """Each kind as it is, or with letters after it where it comes twice or is taken."""
    used, times, names = set(taken), Counter(kinds), []
    letters = {kind: ("".join(word) for n in count(1) for word in product(ascii_lowercase, repeat=n)) for kind in times}
    for kind in kinds:
        name = kind if times[kind] == 1 else ""
        while not name or name in used:
            name = f"{kind}_{next(letters[kind])}"
        names.append(name)
        used.add(name)
    return names


def _kinds(walker: Walker, catalogue: Catalogue) -> list[str]:
    statuses, still = walker.model.statuses, _equilibria(walker, catalogue)
    return [
        "aperiodic"
        if period == APERIODIC
        else "rest"
        if rests or status == CONVERGED
        else f"period_{period}"
        if period
        else statuses[status]
        for period, status, rests in zip(catalogue.period.tolist(), catalogue.status.tolist(), still, strict=True)
    ]


def _equilibria(walker: Walker, catalogue: Catalogue) -> np.ndarray:
    """The fixed points of a stroboscopic section at which the flow itself is still, throughout the period."""
    model, found = walker.model, np.zeros(len(catalogue), bool)
    assert model.section
    for number, (mode, flow) in enumerate(model.modes.items()):
        own = np.flatnonzero((catalogue.period == 1) & (catalogue.mode == number))
        if model.section.period is None or walker.still[number] or not len(own):
            continue
        names, numbers = [*walker.varying, *walker.coordinates], [walker.table[catalogue.setting], catalogue.centre]
        values = walker.shared | dict(zip(names, np.hstack(numbers)[own].T, strict=True))
        period, *state = evaluator(model, [model.section.period, *model.section.embed.values()])(values)
        # Phases that no harmonic of a forcing has as its zeros.
        phases = {"time": period * np.array([[0.0], [0.382], [0.764]])}
        rates = evaluator(model, flow.values(), mode)(
            values | dict(zip(map(str, model.states), state, strict=True)) | phases
        )
        fastest = np.abs([np.broadcast_to(rate, (3, len(own))) for rate in rates]).max(axis=(0, 1))
        found[own] = fastest * period < walker.resolution * walker.scale(catalogue.centre[own]).max(axis=1)
    return found


def _features(catalogue: Catalogue) -> Floats:
    """The mean and the range of each orbit's points, which do not depend on the point at which it was met."""
    if not len(catalogue):
        return np.empty((0, 1))
    total, least, most = (f.reduceat(catalogue.points, catalogue.first_point) for f in (np.add, np.minimum, np.maximum))
    size = np.abs(catalogue.points).max(axis=0)
    size = np.maximum(size, size.max() / 100) if size.any() else 1.0
    return np.hstack([total / catalogue.length[:, None] / size, least / size, most / size])


def _link(fates: Fates, kinds: np.ndarray, features: Floats) -> Ints:
    """Join neighbouring orbits of a kind, the nearest first, but never two that coexist at one setting."""
    catalogue = fates.catalogue
    groups = _Groups(catalogue.setting)
    if len(fates.walker.table) == 1:
        return groups.of
    everywhere = ~catalogue.shape.any(axis=(1, 2))
    for ending in np.unique(np.column_stack([catalogue.status, catalogue.mode])[everywhere], axis=0):
        own = np.flatnonzero(everywhere & (catalogue.status == ending[0]) & (catalogue.mode == ending[1]))
        groups.join(np.column_stack([own[:-1], own[1:]]))
    pairs = _neighbours(fates, np.where(everywhere, "", kinds), features)
    apart = np.abs(features[pairs[:, 0]] - features[pairs[:, 1]]).max(axis=1)
    groups.join(pairs[apart <= _ALIKE])

    ends = np.sort(groups.of[pairs], axis=1)
    tested = np.sort(np.unique(ends, axis=0, return_index=True)[1])
    tested = tested[(ends[tested, 0] != ends[tested, 1])]
    pairs, apart = pairs[tested], apart[tested]
    source, target = pairs.ravel(), pairs[:, ::-1].ravel()
    reached, columns = fates.follow(catalogue.centre[source], catalogue.setting[target], fates.walker.crossings)
    # A thin basin can move by more than its width between settings, and then the member falls.
    elsewhere = fates.undecided(reached, columns) | ((reached != NONE) & (kinds[reached] == kinds[target]))
    arrived = (reached == target).reshape(-1, 2)
    groups.join(pairs[arrived.all(axis=1) | ((apart <= _SIMILAR) & (arrived | ~elsewhere.reshape(-1, 2)).all(axis=1))])
    return groups.of


def _neighbours(fates: Fates, kinds: np.ndarray, features: Floats) -> Ints:
    """Pairs of orbits of one kind that are near in parameters and in shape together, the nearest first."""
    from scipy.spatial import KDTree

    table, setting = fates.walker.table, fates.catalogue.setting
    # By rank, so that an uneven axis has neighbours on both sides.
    ranked = np.column_stack([np.unique(column, return_inverse=True)[1] for column in table.T])
    places = np.hstack([(ranked / np.maximum(ranked.max(axis=0), 1))[setting], features / 2])
    pairs, lengths = [np.empty((0, 2), np.int64)], [np.empty(0)]
    for kind in sorted(set(kinds.tolist()) - {""}):
        if len(own := np.flatnonzero(kinds == kind)) > 1:
            distances, others = KDTree(places[own]).query(places[own], k=min(_NEIGHBOURS + 1, len(own)))
            pairs.append(np.column_stack([np.repeat(own, others.shape[1]), own[others.ravel()]]))
            lengths.append(distances.ravel())
    found = np.concatenate(pairs)[np.argsort(np.concatenate(lengths), kind="stable")]
    return found[setting[found[:, 0]] != setting[found[:, 1]]]


class _Groups:
    """Disjoint sets of orbits. A set is named by one of its orbits, and holds at most one of each setting."""

    def __init__(self, settings: Ints) -> None:
        self._of = list(range(len(settings)))
        self._held = [{setting: orbit} for orbit, setting in enumerate(settings.tolist())]

    @property
    def of(self) -> Ints:
        return np.array(self._of, np.int64)

    def join(self, pairs: Ints) -> None:
        of, held, refused = self._of, self._held, set()
        for one, other in pairs.tolist():
            small, large = of[one], of[other]
            if small == large or (small, large) in refused:
                continue
            if not held[small].keys().isdisjoint(held[large].keys()):
                refused.add((small, large))
                continue
            if len(held[small]) > len(held[large]):
                small, large = large, small
            for orbit in held[small].values():
                of[orbit] = large
            held[large].update(held[small])
            held[small] = {}
