"""The attributes that make a result explain itself and let it be run again. All of them are data, never code."""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

import saltus
from saltus.description.model import Model
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.model_data import equations, model_from_data, model_to_data
from saltus.storage.value_data import ValueReader, ValueWriter
from saltus.values.kinds import Floats

if TYPE_CHECKING:
    from xarray import Dataset

FORMAT = 1

_DESCRIPTIONS: WeakKeyDictionary[Model, dict[str, str]] = WeakKeyDictionary()


def attributes(model: Model, values: Mapping[Any, Any], settings: Settings) -> dict[str, Any]:
    """Text, numbers and 1-D arrays, which are the same in memory and after a trip through netCDF."""
    writer = ValueWriter()
    stored_values, stored_settings = writer.values(values), writer.settings(settings)
    # netCDF's integers have 64 bits, and a seed may have more.
    plain = {
        name: str(value) if isinstance(value, int) and value >= 2**63 else value
        for name, value in stored_settings.items()
        if isinstance(value, str | int | float)
    }
    return {
        "saltus_format": FORMAT,
        **_description(model),
        **plain,
        "versions": versions(),
        "saltus_values": _to_json(stored_values, "values"),
        "saltus_settings": _to_json(stored_settings, "The settings"),
        **{name: array.copy() for name, array in writer.arrays.items()},
    }


def fingerprint(model: Model) -> str:
    """Equal for two models that are written alike, in any process. A result holds it as `model_fingerprint`."""
    return _description(model)["model_fingerprint"]


def model_text(model: Model) -> str:
    """The model's data, as JSON."""
    return _description(model)["saltus_model"]


def restore(dataset: "Dataset", given: Mapping[Any, Any] | None = None) -> tuple[Model, dict[Any, Any], Settings]:
    """The model, the values and the settings that made a result. `given` replaces values by name.

    A distribution of the user's own is code, and is not stored. Unless it is given, its draws come back as arrays.
    """
    check_format(dataset.attrs, "This dataset")
    reader = ValueReader(dataset.attrs, lambda name: _column(dataset, name))
    try:
        model, values, settings = (json.loads(dataset.attrs[f"saltus_{n}"]) for n in ("model", "values", "settings"))
        return model_from_data(model), reader.values(values, given or {}), reader.settings(settings)
    except SaltusError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise SaltusError(
            f"This result's record of its run is missing or damaged ({error!r}). Use it as Saltus wrote it."
        ) from None


def check_format(attrs: Mapping[Any, Any], what: str) -> None:
    if "saltus_format" not in attrs:
        raise SaltusError(f"{what} has no attribute saltus_format, so it is not a result of Saltus. Give one that is.")
    if not np.array_equal(attrs["saltus_format"], FORMAT):
        raise SaltusError(
            f"{what} has format {attrs['saltus_format']}, and this version reads format {FORMAT}. Upgrade Saltus."
        )


@cache
def versions() -> str:
    libraries = ("numpy", "scipy", "sympy", "numba", "llvmlite")
    listed = ", ".join(f"{name} {version(name)}" for name in libraries)
    return f"saltus {saltus.__version__}, Python {platform.python_version()}, {listed}"


def _description(model: Model) -> dict[str, str]:
    if model not in _DESCRIPTIONS:
        data = model_to_data(model)
        text = _to_json(data, "The model's metadata")
        _DESCRIPTIONS[model] = {
            "model": model.name,
            "equations": equations(data),
            "model_fingerprint": hashlib.sha256(text.encode()).hexdigest(),
            "saltus_model": text,
        }
    return _DESCRIPTIONS[model]


def _to_json(data: Any, what: str) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        if isinstance(item, sp.Number):
            return float(item)
        raise SaltusError(f"{what} cannot be stored: {item!r:.80} is in it. Use numbers, text, lists and dictionaries.")

    return json.dumps(data, default=plain)


def _column(dataset: "Dataset", name: str) -> Floats:
    for candidate in (f"initial_{name}", name):
        if candidate in dataset.variables:
            variable = dataset[candidate]
            return variable.isel({dim: 0 for dim in variable.dims if dim != "member"}).values
    raise SaltusError(f"This result does not hold each member's {name}. Give your own distributions again, in values=.")
