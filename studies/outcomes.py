"""Reading and counting a result's flags: `status`, `mode`, and any other variable with CF flag attributes."""

from collections.abc import Sequence

import numpy as np
from xarray import DataArray


def is_flag(variable: DataArray) -> bool:
    return "flag_meanings" in variable.attrs


def flag_codes(flags: DataArray) -> dict[str, int]:
    """The code of each meaning, in declared order."""
    codes = np.atleast_1d(flags.attrs.get("flag_values", [])).tolist()
    return dict(zip(flags.attrs.get("flag_meanings", "").split(), codes, strict=True))


def count_flags(flags: DataArray) -> dict[str, int]:
    """How many members have each meaning, for the meanings that occur."""
    codes = flag_codes(flags)
    counts = dict.fromkeys(codes, 0)
    # A large result is on the disk, and is read a block at a time.
    for values in map(np.asarray, flags.data.blocks.ravel() if flags.chunks else [flags]):
        for name, code in codes.items():
            counts[name] += int(np.count_nonzero(values == code))
    return {name: count for name, count in counts.items() if count}


def flag_shares(flags: DataArray, along: Sequence[str]) -> dict[str, DataArray]:
    """The share of each meaning that occurs, in each cell of the dimensions `along`, pooled over the others."""
    flags, codes = flags.compute(), flag_codes(flags)
    pooled = [dimension for dimension in flags.dims if dimension not in along]
    return {name: (flags == codes[name]).mean(pooled).transpose(*along) for name in count_flags(flags)}


def percent(share: float) -> str:
    """A share as a percentage that reads 0% or 100% only when it is exactly that."""
    nearest_end = min(share, 1 - share)
    decimals = 2 if nearest_end <= 0 else max(2, -int(np.floor(np.log10(100 * nearest_end))))
    return f"{share:.{decimals}%}"
