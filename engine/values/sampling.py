"""Random numbers that depend on the seed and the member's index alone, so that any chunk can draw its own."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from saltus.values.kinds import Floats, Normal

_BITS = 52
# Joint distributions can only be drawn from in sequence, so they are drawn in blocks of this many members.
_BLOCK = 4096


def key(seed: int, name: str) -> int:
    """64 bits for one name's stream. Other names, and their order, do not change it."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {name}".encode(), digest_size=8).digest(), "little")


def quantiles(sampling: str, seed: int, names: Sequence[str], total: int, start: int, stop: int) -> dict[str, Floats]:
    """For each name, numbers strictly between 0 and 1 for members `start` to `stop` of `total`."""
    if sampling == "sobol" and names:
        return dict(zip(sorted(names), _centres(_sobol(seed, len(names), start, stop)).T, strict=True))
    drawn = {}
    for name in names:
        words = np.random.PCG64(key(seed, name)).advance(start).random_raw(stop - start)
        drawn[name] = _centres(words >> np.uint64(64 - _BITS))
        if sampling == "latin":
            strata = _permute(np.arange(start, stop, dtype=np.uint64), total, key(seed, f"{name} strata"))
            drawn[name] = np.minimum((strata + drawn[name]) / total, 1 - 2.0**-53)
    return drawn


def is_joint_normal(distribution: Any) -> bool:
    return type(distribution).__name__ == "multivariate_normal_frozen"


def joint_normal(distribution: Any, columns: Sequence[Floats]) -> list[Floats]:
    """Correlated normals from quantiles. Sums are written out: a matrix product's rounding depends on its size."""
    variances, directions = np.linalg.eigh(distribution.cov)
    root = directions * np.sqrt(np.maximum(variances, 0)) @ directions.T
    scores = [Normal(0, 1).ppf(column) for column in columns]
    return [sum(map(np.multiply, row, scores), mean) for mean, row in zip(distribution.mean, root, strict=True)]


def joint_draws(distribution: Any, seed: int, names: Sequence[str], start: int, stop: int) -> list[Floats]:
    first, stream = start // _BLOCK, key(seed, " ".join(names))
    blocks = [
        distribution.rvs(size=_BLOCK, random_state=np.random.default_rng([stream, block])).reshape(_BLOCK, -1)
        for block in range(first, max(stop - 1, start) // _BLOCK + 1)
    ]
    return list(np.concatenate(blocks)[start - first * _BLOCK : stop - first * _BLOCK].T.astype(float))


def _centres(cells: Any) -> Floats:
    return np.asarray((cells.view(np.int64) + 0.5) * 2.0**-_BITS)


@lru_cache(maxsize=32)
def _sobol_generator(seed: int, dimensions: int) -> tuple[Any, Any]:
    """SciPy's scrambled direction numbers and shift. Its own fast_forward takes time in proportion to the index."""
    from scipy.stats import qmc

    engine: Any = qmc.Sobol(dimensions, bits=_BITS, rng=np.random.default_rng(seed))
    return engine._sv.T.astype(np.uint64), engine._shift.astype(np.uint64)


def _sobol(seed: int, dimensions: int, start: int, stop: int) -> Any:
    """Each point differs from the one before by the direction number of its index's lowest set bit."""
    directions, shift = _sobol_generator(seed, dimensions)
    index, gray = np.arange(start, stop), start ^ (start >> 1)
    changes = directions[np.bitwise_count((index & -index) - 1)]
    changes[:1] = np.bitwise_xor.reduce([shift, *(directions[bit] for bit in range(_BITS) if gray >> bit & 1)])
    return np.bitwise_xor.accumulate(changes)


def _permute(index: Any, total: int, stream: int) -> Any:
    """A random permutation of range(total) at the given places: a Feistel network, repeated until it lands inside."""
    half = np.uint64(max(1, -(-(total - 1).bit_length() // 2)))
    mask, keys = (np.uint64(1) << half) - np.uint64(1), np.random.PCG64(stream).random_raw(8)
    result, outside = index.copy(), np.arange(len(index))
    while len(outside):
        left, right = result[outside] >> half, result[outside] & mask
        for round_key in keys:
            mixed = (right + round_key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        result[outside] = (left << half) | right
        outside = outside[result[outside] >= total]
    return result
