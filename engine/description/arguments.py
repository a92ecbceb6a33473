"""Checks on plain arguments, and storing them once they are checked."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.errors import SaltusError


def as_mapping(value: Any, what: str) -> dict[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise SaltusError(f"{what} must be a dictionary, not a {type(value).__name__}.")
    return dict(value or {})


def as_number(value: Any, what: str) -> float:
    try:
        if not isinstance(value, str | complex) and np.ndim(value) == 0 and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise SaltusError(f"{what} is {value!r:.80}. Give a finite number.")


def assign(instance: object, **fields: Any) -> None:
    """Store checked fields on a frozen dataclass while it is being built."""
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
