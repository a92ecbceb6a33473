"""Files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from saltus.errors import RunError

# A write that fails with less than this free has met a full disk, even if the library that failed does not say so.
_NO_ROOM = 1 << 20


class StorageError(RunError):
    """A file could not be written. Nothing that was finished before it is lost."""


@contextmanager
def publishing(path: Path, *, overwrite: bool, scratch: Path | None = None) -> Iterator[Path]:
    """A temporary path to write, which takes the name `path` once it is whole and on the disk.

    It lies beside `path`, or in the folder `scratch` of the same file system.
    """
    temporary = (scratch or path.parent) / f".{secrets.token_hex(8)}{path.suffix[:8]}.tmp"
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if overwrite:
            temporary.replace(path)
        else:
            _rename_if_absent(temporary, path)
    except (OSError, RuntimeError) as error:
        # netCDF reports every failed write as a RuntimeError.
        if isinstance(error, OSError) or str(error).startswith("NetCDF"):
            raise write_failure(path, error) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_failure(path: Path, error: Exception) -> StorageError:
    code = getattr(error, "errno", None)
    if code == errno.EEXIST:
        return StorageError(f"{path} appeared during the run, and was left alone. Move it, or overwrite it.")
    if code in (errno.ENOSPC, errno.EDQUOT) or free_space(path) < _NO_ROOM:
        return StorageError(f"The disk is full, or over its quota, so {path} could not be written. Free some space.")
    return StorageError(f"{path} could not be written ({error}). Check the folder's permissions, space and quota.")


def nearest_folder(path: Path) -> Path:
    """The closest ancestor that exists."""
    return next(parent for parent in path.absolute().parents if parent.exists())


def free_space(path: Path) -> int:
    return shutil.disk_usage(nearest_folder(path)).free


def _rename_if_absent(source: Path, path: Path) -> None:
    try:
        os.link(source, path)  # unlike a rename, it fails if the name is taken
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        if path.exists():  # a file system without hard links
            raise FileExistsError(errno.EEXIST, "File exists") from None
        source.replace(path)


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} PB"
