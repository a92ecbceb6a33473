"""Results as netCDF files, which plain xarray and ncdump can read."""

import contextlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from saltus.errors import SaltusError
from saltus.storage.atomic import nearest_folder, publishing
from saltus.storage.provenance import FORMAT, check_format

PathLike = str | os.PathLike[str]

# Up to this many bytes a result is read at once and its file closed, which is what small jobs expect.
LARGEST_EAGER = 128_000_000
# Each thread that works on a larger one holds a few such pieces.
_LAZY_PIECE = "16MiB"
# Its statistics are read at once all the same, so that they behave as those of a small result do.
_SMALL_VARIABLE = 100_000
# An unfinished result has no file, but a folder of its name and this.
PARTS = ".parts"


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SaltusError(f"{path!r:.80} is not a path. Give a file name, such as 'result.nc'.")
    return Path(path).expanduser()


def result_path(path: PathLike) -> Path:
    """The result that a path names, by its file or by its folder of parts."""
    path = as_path(path)
    return path.with_suffix("") if path.suffix == PARTS else path


def check_destination(path: PathLike, overwrite: bool = False) -> Path:
    """Refuse a file that could not be written, or should not be. Nothing is created."""
    path = as_path(path)
    if path.exists() and not path.is_file():
        raise SaltusError(f"{path} is a folder or a device. Give the name of a file, such as {path / 'result.nc'}.")
    if os.path.lexists(path) and not overwrite:
        raise SaltusError(f"{path} already exists. Choose another name, or give overwrite=True (--overwrite).")
    folder = nearest_folder(path)
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise SaltusError(f"{path} cannot be written, since {folder} is not a writable folder. Choose another place.")
    return path


def save(dataset: xr.Dataset, path: PathLike, overwrite: bool = False) -> Path:
    """Write a result, and any folders that it needs. The file appears whole or not at all."""
    path = check_destination(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with publishing(path, overwrite=overwrite) as temporary:
        write_netcdf(dataset.assign_attrs({"saltus_format": FORMAT, **dataset.attrs}), temporary)
    return path


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """Text is stored as characters: netCDF's library crashes on reopening an open file with strings of any length."""
    texts = {name: {"dtype": "S1"} for name, variable in dataset.variables.items() if variable.dtype.kind in "OU"}
    dataset.to_netcdf(path, engine="netcdf4", encoding=texts)


def load(path: PathLike) -> xr.Dataset:
    """Open a result. A large one stays on the disk, as dask arrays that are read a piece at a time."""
    with open_result(path) as dataset:
        if dataset.nbytes <= LARGEST_EAGER:
            return dataset.load()
    import dask

    with dask.config.set({"array.chunk-size": _LAZY_PIECE}):
        dataset = open_result(path, chunks="auto")
    for variable in dataset.variables.values():
        if variable.chunks and "member" not in variable.dims and variable.nbytes <= _SMALL_VARIABLE:
            variable.load(scheduler="synchronous")
    return dataset


def open_result(path: PathLike, chunks: str | None = None) -> xr.Dataset:
    """Open a result without reading its variables."""
    path = as_path(path)
    if not path.is_file():
        if Path(f"{path}{PARTS}").is_dir():
            raise SaltusError(f"{path} is unfinished. See what is done with: saltus status {path}")
        raise SaltusError(f"There is no file {path}. Check the name.")
    try:
        # Times in a result are plain numbers, whatever their units are called.
        dataset = xr.open_dataset(path, engine="netcdf4", chunks=chunks, decode_times=False, decode_timedelta=False)
    except (OSError, RuntimeError) as error:
        raise SaltusError(f"{path} cannot be read as netCDF ({error}). Give a file that Saltus wrote.") from None
    check_format(dataset.attrs, str(path))
    for variable in dataset.variables.values():
        if "flag_values" in variable.attrs:  # netCDF gives back a list of one as a number
            variable.attrs["flag_values"] = np.atleast_1d(variable.attrs["flag_values"])
    return dataset


def stored_attributes(path: Path) -> dict[str, Any]:
    """The attributes of the result at a path, or none if there is no result."""
    with contextlib.suppress(SaltusError), open_result(path) as dataset:
        return {str(name): value for name, value in dataset.attrs.items()}
    return {}
