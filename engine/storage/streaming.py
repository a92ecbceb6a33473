"""A result written to its netCDF file a range of members at a time, so that it never has to fit in memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from saltus.storage.files import write_netcdf

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Layout:
    """A result without its members' numbers.

    `frame` holds the attributes, the coordinates and whatever else is known beforehand. `columns` gives the `dims`,
    `attrs`, `dtype` and one member's `shape` for each variable to come. Their dimensions start with those of `shape`.
    """

    frame: xr.Dataset
    shape: dict[str, int]
    columns: dict[str, dict[str, Any]]

    @property
    def size(self) -> int:
        return math.prod(self.shape.values())

    @property
    def member_bytes(self) -> int:
        return sum(np.dtype(item["dtype"]).itemsize * math.prod(item["shape"]) for item in self.columns.values())

    def to_data(self) -> dict[str, Any]:
        frame = self.frame.drop_attrs(deep=False).to_dict(data="array") | {"attrs": self.frame.attrs}  # arrays stay so
        return {"frame": frame, "shape": self.shape, "columns": self.columns}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Layout":
        return cls(xr.Dataset.from_dict(data["frame"]), data["shape"], data["columns"])


def write_members(path: Path, layout: Layout, ranges: Iterable[tuple[int, Columns]]) -> None:
    """Write a new file. Each range is its first flat member and its columns, and together they cover all members."""
    import netCDF4
    from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK  # netCDF's library takes one thread at a time

    write_netcdf(layout.frame, path)
    with NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path, "a") as file:
        for name, item in layout.columns.items():
            for dimension, length in zip(item["dims"], [*layout.shape.values(), *item["shape"]], strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, length)
            # Filling would write the whole file twice.
            variable = file.createVariable(name, item["dtype"], item["dims"], fill_value=False, contiguous=True)
            variable.setncatts(item["attrs"])
        file.set_auto_maskandscale(False)
        for start, columns in ranges:
            done = 0
            for box in boxes(start, start + len(columns["status"]), list(layout.shape.values())):
                lengths = [side.stop - side.start for side in box]
                first, done = done, done + math.prod(lengths)
                for name in layout.columns:
                    file[name][box] = columns[name][first:done].reshape(*lengths, *columns[name].shape[1:])


def boxes(start: int, stop: int, shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """A flat range of a C-ordered array as rectangular pieces, in order."""
    while start < stop:
        corner = [int(index) for index in np.unravel_index(start, shape)]
        # The outermost axis along which at least one whole step fits.
        axis = next(
            a for a in range(len(shape)) if not any(corner[a + 1 :]) and math.prod(shape[a + 1 :]) <= stop - start
        )
        inner = math.prod(shape[axis + 1 :])
        lengths = [*[1] * axis, min(shape[axis] - corner[axis], (stop - start) // inner), *shape[axis + 1 :]]
        yield tuple(slice(first, first + length) for first, length in zip(corner, lengths, strict=True))
        start += math.prod(lengths)
