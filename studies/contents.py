"""What the variables of an ensemble's result are, from its attributes and without rebuilding its model."""

import json

import numpy as np
from xarray import DataArray, Dataset

_PER_MEMBER_KINDS = ("uniform", "normal", "scipy", "custom", "per_member")


def swept_dimensions(result: Dataset) -> list[str]:
    """The dimensions that come from a Grid or an Axis of more than one value."""
    return [str(name) for name, length in result.status.sizes.items() if name != "member" and length > 1]


def drawn_names(result: Dataset) -> list[str]:
    """The variables that hold a start or a parameter which differs between members."""
    names: list[str] = []
    for entry in json.loads(result.attrs.get("saltus_values", "[]")):
        if isinstance(entry["value"], dict) and entry["value"]["kind"] in _PER_MEMBER_KINDS:
            names += [entry["name"]] if isinstance(entry["name"], str) else entry["name"]
    variables = [f"initial_{name}" if f"initial_{name}" in result.variables else name for name in names]
    return [name for name in variables if name in result.variables]


def final_names(result: Dataset) -> list[str]:
    """The variables that hold a member's last states or section coordinates, then its outputs' extremes."""
    model = json.loads(result.attrs.get("saltus_model", "{}"))
    mapped = "crossings" in result.variables and model.get("section")
    names = [*(model["section"]["coordinates"] if mapped else model.get("states", ()))]
    names += [f"{end}_{name}" for name in model.get("outputs", ()) for end in ("min", "max")]
    return [name for name in names if name in result.variables]


def is_even(values: np.ndarray) -> bool:
    """Whether an axis holds evenly spaced numbers."""
    if values.dtype.kind not in "iuf" or len(values) < 2 or values[0] == values[-1]:
        return False
    # Gaps within a thousandth of each other look the same.
    return bool(np.allclose(np.diff(values), (values[-1] - values[0]) / (len(values) - 1), rtol=1e-3, atol=0))


def spread_members(size: int, most: int) -> np.ndarray:
    """The flat indices of at most `most` members. They are drawn at random, as a stride would alias with a grid."""
    return np.arange(size) if size <= most else np.sort(np.random.default_rng(0).choice(size, most, replace=False))


def pick_members(result: Dataset, flat: np.ndarray, names: list[str]) -> Dataset:
    """The named variables of some members, given by flat index, along the one dimension `picked`."""
    status = result.status
    places = dict(zip(status.dims, np.unravel_index(flat, status.shape), strict=True))
    picked = result[list(dict.fromkeys(["status", *names]))]
    return picked.isel({name: DataArray(place, dims="picked") for name, place in places.items()}).compute()
