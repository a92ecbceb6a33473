"""A result's members as flat columns, a range at a time, so that a large result can stay on the disk."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.chunks import Chunk
from saltus.ensemble.columns import Columns
from saltus.storage.streaming import boxes

# Statistics take this many members at a time, whatever the chunks were, so that their rounding is always the same.
BLOCK = 2**19
# Quantiles need all their numbers at once. Those of a larger ensemble come from about this many members.
MOST_SORTED = 2**20


def read(result: xr.Dataset, names: Iterable[str], start: int, stop: int) -> Columns:
    shape, columns = result["status"].shape, {}
    for name in names:
        variable = result.variables[name]
        pieces = [variable[box].compute(scheduler="synchronous").values for box in boxes(start, stop, shape)]
        columns[name] = np.concatenate([piece.reshape(-1, *variable.shape[len(shape) :]) for piece in pieces])
    return columns


def blocks(result: xr.Dataset, names: list[str]) -> Iterator[tuple[Columns, Any]]:
    """Each block's columns, and which of its members are in the sample for quantiles."""
    size, chance = result["status"].size, np.random.default_rng(0)
    for start, stop in Chunk(0, size, BLOCK).pieces():
        yield read(result, names, start, stop), chance.random(stop - start) < MOST_SORTED / size


def count_together(result: xr.Dataset, lengths: dict[str, int]) -> Any:
    """How many members have each combination of some codes, each of which is below its length."""
    shape = tuple(lengths.values())
    flat = (np.ravel_multi_index(tuple(block.values()), shape) for block, _ in blocks(result, list(lengths)))
    return np.sum([np.bincount(codes, minlength=np.prod(shape)) for codes in flat], axis=0).reshape(shape)
