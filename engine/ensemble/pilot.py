"""Choosing the step: the one with which a few members get through their first stretch in the fewest steps.

Every step is checked against the tolerance whatever its size, so the choice decides the cost and not the accuracy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from saltus.values.kinds import Floats

MEMBERS = 16
# In a large map the few members that live long make most of the cost, so the pilot must meet some of them.
LARGE_MAP, MAP_MEMBERS = 100_000, 128
# Steps that each member takes to show its time scale.
STRETCH = 200
# The stretch is doubled, up to this, while its steps are this far below the first and doubling gains this factor.
LONGEST_STRETCH, CRAWLING, GROWING = 6400, 1e-2, 3.0
# Halving down from a distant horizon would use up the stretch, so the first step is at most this, and grows by it.
FIRST_STEP = 1024.0
# Halved steps are counted in shares of the step, which floats can hold down to about one over its square.
LONGEST_STEP = 1e140
# A run takes at least this many steps, and the pilot begins with steps of the second share of it.
FEWEST_STEPS, FIRST_SHARE = 2, 32
# Multiples of the mean step in that stretch: close together where the best one usually lies.
LADDER = np.array([2.0**-12, 2.0**-5, *(2 ** (np.arange(-1, 7) / 2)), 32, 256])
# The cost falls in stairs, one for each step saved between events, so the best rung's neighbours are tried too.
NEARBY = 2 ** (np.arange(-3, 4) / 8)
# Of steps that cost nearly the same, the shortest is taken, as it is the most accurate.
NEARLY = 1.02
# Members at rest or stuck cost no more with a tiny step. This share of the ensemble, too few for the pilot to meet,
# is taken to move on and to pay for every step, up to this many.
UNSEEN, LONGEST_CRAWL = 0.01, 10_000
# Trying the ladder costs about as much as a run of this many steps. A few members show within a glance whether theirs
# is shorter. They then take 1 / FIRST_SHARE of it, and halve that where they must.
SHORT_RUN, GLANCE = 1000, 48

# (members, their steps, how long each runs at most, the most steps) -> (how long each ran, the steps it took)
Trial = Callable[[Any, Floats, Any, int], tuple[Floats, Floats]]


def choose_step(spans: Floats, trial: Trial, few: bool) -> float:
    """`spans` are the times that the pilot's members may run for. With `few`, there are no other members."""
    members = np.arange(len(spans))
    span = float(np.median(spans[spans > 0])) if spans.any() else float(FIRST_SHARE)
    first, longest = min(span / FIRST_SHARE, FIRST_STEP), min(span / FEWEST_STEPS, LONGEST_STEP)
    if few and spans.all() and np.isfinite(spans).all():
        reached, taken = trial(members, np.full(len(spans), first), spans, GLANCE)
        if np.all(spans * np.maximum(taken, 1) <= SHORT_RUN * reached):
            return first
    reached, taken = trial(members, np.full(len(spans), first), spans, STRETCH)
    # A slow flow takes every step of its stretch whole, and has yet to show its time scale.
    while (
        first < longest and span < np.inf and np.median(reached) > 0.9 * STRETCH * first and np.median(taken) >= STRETCH
    ):
        first = min(longest, first * FIRST_STEP)
        reached, taken = trial(members, np.full(len(spans), first), spans, STRETCH)
    # A start from rest can take very short steps at first, which then grow.
    stretch = STRETCH
    while np.median(taken) >= stretch < LONGEST_STRETCH and np.median(reached) < CRAWLING * stretch * first:
        further, more = trial(members, np.full(len(spans), first), spans, 2 * stretch)
        if np.median(further) < GROWING * np.median(reached) and np.median(more) >= 2 * stretch:
            break
        reached, taken, stretch = further, more, 2 * stretch
    if not (moved := (reached > 0) & (taken > 0)).any():
        return min(first, 1.0)
    # The margin lets a member that ended at an event reach that event again.
    chosen, limits = members[moved], np.minimum(reached * (1 + 1e-6), spans)[moved]
    weights = np.where(taken[moved] >= stretch, 2, 1)  # these go on beyond their stretch

    def best_of(steps: Floats) -> float:
        candidates = np.unique(np.minimum(steps, longest))
        tiled = [np.tile(column, len(candidates)) for column in (chosen, limits)]
        _, cost = trial(tiled[0], np.repeat(candidates, len(chosen)), tiled[1], 2 * int(taken.max()) + FIRST_SHARE)
        crawl = np.minimum(limits, LONGEST_CRAWL * candidates[:, None]) / candidates[:, None]
        totals = (weights * cost.reshape(len(candidates), -1) + UNSEEN * crawl).sum(axis=1)
        return float(candidates[np.argmax(totals <= NEARLY * totals.min())])

    return best_of(best_of(np.median(reached[moved] / taken[moved]) * LADDER) * NEARBY)
