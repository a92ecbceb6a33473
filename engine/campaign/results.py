"""Columns of members as an xarray Dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.storage.provenance import attributes

_TIMES = ("time", "until", "start_time", "zeno_time", "event_time", "output_time")
_PREFIXES = ("initial_", "trajectory_", "before_", "after_", "min_", "max_")


def to_dataset(ensemble: Ensemble, columns: Columns) -> xr.Dataset:
    """The whole result, from the columns of all members. With no columns, its attributes and coordinates alone."""
    shape = ensemble.shape
    variables = {
        name: ((*shape, *own_dimensions(ensemble, name, column)), column.reshape(*shape.values(), *column.shape[1:]))
        for name, column in columns.items()
    }
    coordinates = {}
    for name, axis in ensemble.members.axes.items():
        dimension = ensemble.variable(name)
        numbers = np.arange(len(axis)) if axis.holds_signals else axis.values
        coordinates[dimension] = (dimension, numbers if axis.labels is None else np.array(axis.labels))
        if axis.labels is not None and not axis.holds_signals:
            coordinates[f"{dimension}_value"] = (dimension, numbers)
    return _dataset(ensemble, variables, coordinates)


def members_dataset(ensemble: Ensemble, columns: Columns, start: int) -> xr.Dataset:
    """A range of members from `start` on, along `member` alone, whose coordinate is their flat index."""
    variables = {
        name: (("member", *own_dimensions(ensemble, name, column)), column) for name, column in columns.items()
    }
    flat = start + np.arange(len(columns["status"]))
    coordinates = {"member": ("member", flat)}
    places = np.unravel_index(flat, tuple(ensemble.shape.values()))
    for (name, axis), place in zip(ensemble.members.axes.items(), places, strict=False):
        signals = np.arange(len(axis)) if axis.labels is None else np.array(axis.labels)
        coordinates[ensemble.variable(name)] = ("member", (signals if axis.holds_signals else axis.values)[place])
    return _dataset(ensemble, variables, coordinates)


def own_dimensions(ensemble: Ensemble, name: str, column: np.ndarray) -> tuple[str, ...]:
    """A variable's dimensions after `member`."""
    if (own := ensemble.dimensions(name)) is not None:
        return own
    if column.ndim == 1:
        return ()
    if not name.startswith("trajectory_"):
        return ("event",)
    return ("crossing",) if ensemble.settings.keep else ("output_time",)


def variable_attributes(ensemble: Ensemble, name: str) -> dict[str, Any]:
    model = ensemble.model
    if (own := ensemble.describe(name)) is not None:
        return own
    if name == "status":
        return flag_attributes(model.statuses)
    if name in ("mode", "event_mode", "trajectory_mode"):
        return flag_attributes(list(model.modes))
    if name == "event_name":
        return flag_attributes(model.event_names)
    bare = next((name.removeprefix(p) for p in _PREFIXES if name.startswith(p) and name not in model.symbols), name)
    unit = model.units.get("time" if bare in _TIMES else bare)
    return {} if unit is None else {"units": unit}


def flag_attributes(meanings: Sequence[str]) -> dict[str, Any]:
    return (
        {"flag_values": np.arange(len(meanings), dtype=FLAG), "flag_meanings": " ".join(meanings)} if meanings else {}
    )


def _dataset(ensemble: Ensemble, variables: dict[str, Any], coordinates: dict[str, Any]) -> xr.Dataset:
    settings = ensemble.settings
    if settings.times is not None:
        coordinates["output_time"] = ("output_time", settings.times)
    if settings.keep:
        coordinates["crossing"] = ("crossing", np.arange(1 - settings.keep, 1))  # counted back from the last

    def described(items: dict[str, Any]) -> dict[str, Any]:
        return {name: (*item, variable_attributes(ensemble, name)) for name, item in items.items()}

    study = "return_map" if settings.crossings else "simulate"
    attrs = {"study": study, **attributes(ensemble.model, ensemble.values, settings)}
    return ensemble.annotate(xr.Dataset(described(variables), described(coordinates), attrs))
