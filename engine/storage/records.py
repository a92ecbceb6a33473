"""Nested data with arrays in one checksummed file: a zip of JSON and .npy, which numpy.load can open too."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from saltus.storage.atomic import publishing


class DamagedRecord(Exception):
    """The file is missing, cut short or altered."""


def write_record(path: Path, data: Any) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(item: np.ndarray | np.generic) -> Any:
        if item.dtype.kind in "OU":
            return item.tolist()
        arrays.append(np.asarray(item))
        return {"$array": len(arrays) - 1}

    text = json.dumps(data, default=set_aside)
    with publishing(path, overwrite=True) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("data.json", text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def read_record(path: Path) -> Any:
    """Each entry is read to its end, which is when its CRC is checked."""

    def fetch(item: dict[str, Any]) -> Any:
        if "$array" not in item:
            return item
        return np.load(io.BytesIO(archive.read(f"{item['$array']}.npy")), allow_pickle=False)[()]

    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("data.json"), object_hook=fetch)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # what zipfile raises depends on which byte changed
        raise DamagedRecord(f"{path} is damaged ({error}).") from error
