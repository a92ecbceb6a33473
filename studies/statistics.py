"""Confidence intervals for shares, which stay honest at 0 and 1 and under Sobol' sampling, and survival curves."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from saltus.errors import SaltusError
from saltus.values.kinds import Floats, as_number

# The fewest whole blocks of a Sobol' sequence whose spread measures its error; there are fewer than twice as many.
_BLOCKS = 16
# Shorter blocks are hardly more even than random draws.
_SHORTEST_BLOCK = 8
# Blocks can agree by luck, so this variance, in members squared, is always added. It makes the least half-width
# about the 3.7 members of an exact 95% interval at a count of zero.
_LEAST_VARIANCE = 3.0


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


def as_confidence(confidence: Any) -> float:
    if not 0 < (level := as_number(confidence, "confidence")) < 1:
        raise SaltusError(f"confidence is {confidence!r}. Give a number between 0 and 1, such as 0.95.")
    return level


@np.errstate(all="ignore")
def proportion(count: ArrayLike, trials: ArrayLike, confidence: float = 0.95, unknown: ArrayLike = 0) -> Estimate:
    """The share `count / trials` of independent trials, with Clopper and Pearson's exact interval.

    Its ends are the quantiles α/2 of Beta(k, n − k + 1) and 1 − α/2 of Beta(k + 1, n − k), so it covers at least
    as often as it says for every share. `unknown` trials, such as numerical failures, could have gone either way:
    the lower end counts none of them and the upper end all. With no trials the share is NaN, between 0 and 1.

    >>> [round(float(end), 4) for end in proportion(0, 100)]
    [0.0, 0.0, 0.0362]
    """
    tail = (1 - as_confidence(confidence)) / 2
    k, n, most = np.broadcast_arrays(*(np.asarray(a, float) for a in (count, trials, np.add(count, unknown))))
    if not np.all((k >= 0) & (k <= most) & (most <= n)):
        raise SaltusError("A count must lie between 0 and the number of trials, with the unknown ones too.")
    low = np.where(k > 0, _beta_quantile(k, n - k + 1, tail), 0.0)
    high = np.where(most < n, _beta_quantile(most + 1, n - most, 1 - tail), 1.0)
    return Estimate(k / n, low, high)


def _beta_quantile(a: Floats, b: Floats, level: float) -> Floats:
    """Each takes microseconds, and many small cells have few distinct counts."""
    from scipy.special import betaincinv

    places, pairs = pd.factorize(np.ravel(a + 1j * b), use_na_sentinel=False)
    return np.asarray(betaincinv(pairs.real, pairs.imag, level)[places].reshape(np.shape(a)))


def share(hits: Any, sampling: str = "random", confidence: float = 0.95, unknown: Any = None) -> Estimate:
    """The share of true values along the last axis, which holds all of a cell's members in their own order.

    Random and Latin hypercube members get `proportion`'s interval. Sobol' points err far less than that, so their
    interval is the exact one for as many independent trials as would be equally precise (Korn and Graubard, 1998).
    `unknown` marks members that could have gone either way. The arrays may be dask's.
    """
    size = hits.shape[-1]

    def estimate(marked: Any) -> Estimate:
        found = np.asarray(marked.sum(axis=-1)) / size
        trials = _sobol_trials(marked, found, confidence) if sampling == "sobol" else size
        return proportion(found * trials, trials, confidence)._replace(value=found)

    least = estimate(hits)
    if unknown is None or not unknown.any():
        return least
    return least._replace(high=np.maximum(least.high, estimate(hits | unknown).high))


def _sobol_trials(hits: Any, found: Floats, confidence: float) -> Any:
    """Each run of 2^m points is an even net of its own. Runs fill each other's gaps, so their spread overstates the
    error of their mean."""
    from scipy.special import ndtri, stdtrit

    size = hits.shape[-1]
    if size < _BLOCKS * _SHORTEST_BLOCK:
        return size
    length = 1 << (size // _BLOCKS).bit_length() - 1
    blocks = size // length
    counts = np.asarray(hits[..., : blocks * length].reshape(*hits.shape[:-1], blocks, length).sum(axis=-1))
    variance = (counts.var(axis=-1, ddof=1) * -(-size // length) + _LEAST_VARIANCE) / size**2
    level = (1 + confidence) / 2
    return np.maximum(size, found * (1 - found) / variance * (ndtri(level) / stdtrit(blocks - 1, level)) ** 2)


def rate(count: ArrayLike, exposure: ArrayLike, confidence: float = 0.95) -> Estimate:
    """Events per unit of exposure, with the exact interval of a Poisson count (Garwood, 1936)."""
    from scipy.special import gammaincinv

    tail, k = (1 - as_confidence(confidence)) / 2, np.asarray(count, float)
    with np.errstate(all="ignore"):
        ends = k, np.where(k > 0, gammaincinv(k, tail), 0.0), gammaincinv(k + 1, 1 - tail)
        return Estimate(*(end / np.asarray(exposure, float) for end in ends))


@np.errstate(all="ignore")
def survival(durations: Floats, failed: Any, at: Floats, confidence: float = 0.95) -> Estimate:
    """Kaplan and Meier's chance of lasting beyond each time `at`, from members along the last axis.

    A member that has not `failed` is censored: it is known only to have lasted its duration. S(t) = Π (1 − 1/r) over
    the failures up to t, with r members still at risk. The interval is the exact one for the number of trials that
    has Greenwood's variance S² Σ 1/(r(r − 1)), so without censoring it is `proportion`'s. Past the last member that
    was followed the chance is NaN, unless all have failed.
    """
    size, at = durations.shape[-1], np.asarray(at, float)
    durations, failed, at_risk = _in_order(durations, failed)
    passed = _ended_by(durations, at)

    def so_far(terms: Floats) -> Floats:
        return np.take_along_axis(np.insert(np.cumsum(failed * terms, axis=-1), 0, 0, axis=-1), passed, -1)

    # The last member's term would be infinite: its failure takes the chance to zero.
    others = np.maximum(at_risk - 1, 0.5)
    none_left = (passed == size) & failed[..., -1:]
    chance = np.where(none_left, 0.0, np.exp(so_far(np.log(others / at_risk))))
    # At a chance of 0 or 1 there is no variance, and the trials are the members that were not lost before.
    followed = so_far(np.ones(size)) + size - _ended_by(durations, np.nextafter(at, -np.inf))
    followed = np.minimum(followed, np.where(none_left, failed.sum(axis=-1, keepdims=True), size))
    trials = np.where((chance > 0) & (chance < 1), (1 - chance) / (chance * so_far(1 / (at_risk * others))), followed)
    _, low, high = proportion(chance * trials, trials, confidence)
    unseen = (at > durations[..., -1:]) & ~none_left
    return Estimate(np.where(unseen, np.nan, chance), np.where(unseen, 0.0, low), high)


def lives(durations: Floats, failed: Any) -> tuple[Floats, Floats]:
    """The median of `survival`'s curve, which is NaN if it stays above one half, and the area under it."""
    durations, failed, at_risk = _in_order(durations, failed)
    after = np.cumprod(1 - failed / at_risk, axis=-1)
    before = np.insert(after[..., :-1], 0, 1.0, axis=-1)
    halved = after <= 0.5 + 1e-12
    median = np.take_along_axis(durations, halved.argmax(axis=-1, keepdims=True), -1)[..., 0]
    return np.where(halved[..., -1], median, np.nan), (before * np.diff(durations, prepend=0)).sum(axis=-1)


def _in_order(durations: Floats, failed: Any) -> tuple[Floats, Any, Floats]:
    """Members as they end, and how many were at risk then. One that is censored at a failure's time still was."""
    if np.any(durations < 0):
        raise SaltusError("A duration is negative. Count each from its member's start.")
    # Floats that are not negative sort as their bits do, and the sign's bit makes room for the flag.
    keys = np.sort(np.asarray(durations, float).view(np.uint64) << np.uint64(1) | ~np.asarray(failed, bool), axis=-1)
    return (keys >> np.uint64(1)).view(float), keys & np.uint64(1) == 0, np.arange(keys.shape[-1], 0, -1.0)


def _ended_by(durations: Floats, at: Floats) -> Any:
    """How many durations along the last axis are at most each time."""
    times, places = np.unique(at, return_inverse=True)
    rows, width = durations.reshape(-1, durations.shape[-1]), len(times) + 1
    bins = np.searchsorted(times, rows) + width * np.arange(len(rows))[:, None]
    counts = np.bincount(bins.ravel(), minlength=width * len(rows))
    return counts.reshape(*durations.shape[:-1], width).cumsum(axis=-1)[..., places]
