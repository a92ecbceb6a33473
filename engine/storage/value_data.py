"""Values and settings as JSON data. Long arrays are set aside, to be stored as numbers beside the text."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.storage.model_data import formula_from_data, formula_to_data
from saltus.values.kinds import Axis, Floats, Grid, Noise, Normal, PerEvent, Signal, Uniform

_PLAIN_KINDS: dict[str, Any] = {"uniform": Uniform, "normal": Normal, "noise": Noise}
# The joint distributions of scipy.stats that can be rebuilt, and the attributes that rebuild them.
_JOINT_ARGUMENTS = {
    "multivariate_normal": ("mean", "cov", "allow_singular"),
    "multivariate_t": ("loc", "shape", "df"),
    "dirichlet": ("alpha",),
}
# More numbers than this would bury the rest of the text.
_LONGEST_INLINE = 32


class ValueWriter:
    """Turns values into data, and collects in `arrays` the long arrays to which the data refers by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, Floats] = {}

    def values(self, values: Mapping[Any, Any]) -> list[dict[str, Any]]:
        """A list, since order decides the dimensions and a joint distribution has several names."""
        return [
            {"name": [str(item) for item in name] if isinstance(name, tuple) else str(name), "value": self.value(value)}
            for name, value in values.items()
        ]

    def settings(self, settings: Settings) -> dict[str, Any]:
        data = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
        for name in ("until", "start_time"):
            data[name] = None if np.all(data[name] == math.inf) else self.value(data[name])
        return {**data, "times": None if settings.times is None else self._numbers(settings.times)}

    def value(self, value: Any) -> Any:
        for kind, cls in _PLAIN_KINDS.items():
            if type(value) is cls:
                return {"kind": kind, **vars(value)}
        match value:
            case Grid():
                return {"kind": "grid", "start": value.start, "stop": value.stop, "count": value.count}
            case Axis(holds_signals=True):
                return {"kind": "signals", "signals": [self.value(v) for v in value.values], "labels": value.labels}
            case Axis():
                return {"kind": "axis", "values": self._numbers(value.values), "labels": value.labels}
            case Signal():
                return {"kind": "signal", "times": self._numbers(value.times), "values": self._numbers(value.values)}
            case PerEvent():
                return {"kind": "per_event", "distribution": self.value(value.distribution), "event": value.event}
            case Mapping():
                return {"kind": "by_mode", "modes": {mode: self.value(item) for mode, item in value.items()}}
        if isinstance(value, sp.Basic):
            return {"kind": "formula", **formula_to_data(value)}
        if hasattr(value, "ppf") or hasattr(value, "rvs"):
            return _distribution(value)
        if np.ndim(value):  # the digest tells one table of members from another
            return {"kind": "per_member", "sha256": hashlib.sha256(np.ascontiguousarray(value, float).data).hexdigest()}
        return float(value)

    def _numbers(self, numbers: Floats) -> Any:
        if len(numbers) <= _LONGEST_INLINE:
            return numbers.tolist()
        name = next((name for name, known in self.arrays.items() if known is numbers), None)
        self.arrays[name := name or f"saltus_array_{len(self.arrays)}"] = numbers
        return {"attribute": name}


def digest(*values: Any) -> str:
    """Equal for values that would be stored alike."""
    writer = ValueWriter()
    data = [[writer.value(value) for value in values], *writer.arrays.values()]
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=lambda array: array.tolist()).encode()).hexdigest()


def _distribution(value: Any) -> dict[str, Any]:
    from scipy import stats

    family: Any = getattr(value, "dist", None)
    if family is not None and type(getattr(stats, str(getattr(family, "name", "")), None)) is type(family):
        return {"kind": "scipy", "name": value.dist.name, "args": value.args, "kwds": value.kwds}
    name = type(value).__name__.removesuffix("_frozen")
    if name in _JOINT_ARGUMENTS and type(value).__module__.startswith("scipy."):
        keywords = {key: getattr(value, key) for key in _JOINT_ARGUMENTS[name]}
        return {"kind": "scipy", "name": name, "args": [], "kwds": keywords}
    # A distribution of the user's own is code, which is never stored. Its draws tell it from another.
    draws = value.ppf(np.linspace(0.01, 0.99, 15)) if hasattr(value, "ppf") else value.rvs(size=8, random_state=0)
    return {"kind": "custom", "name": type(family or value).__name__, "draws": np.asarray(draws).tolist()}


@dataclasses.dataclass(frozen=True)
class ValueReader:
    """The way back. `column(name)` gives the numbers that each member had for a name."""

    arrays: Mapping[Any, Any]
    column: Callable[[str], Floats]

    def values(self, entries: list[dict[str, Any]], given: Mapping[Any, Any]) -> dict[Any, Any]:
        """`given` takes the place of what is stored under the same names."""
        stored = {e["name"] if isinstance(e["name"], str) else tuple(e["name"]): e["value"] for e in entries}
        for name in given.keys() - stored.keys():
            raise SaltusError(f"The result has no value {name!r}. {suggest(name, stored)}")
        kinds = {name: data["kind"] for name, data in stored.items() if isinstance(data, dict) and name not in given}
        values: dict[Any, Any] = {}
        for name, data in stored.items():
            # Where one distribution cannot be rebuilt, all give way to their draws: Sobol' draws depend on each other.
            if "custom" in kinds.values() and kinds.get(name) in ("custom", "scipy", "uniform", "normal"):
                values |= {item: self.column(item) for item in ([name] if isinstance(name, str) else name)}
            else:
                values[name] = given[name] if name in given else self.value(name, data)
        return values

    def settings(self, data: Mapping[str, Any]) -> Settings:
        limits = {name: self.value(name, data[name]) for name in ("until", "start_time")}
        return Settings.of(**{**data, **limits, "times": self._numbers(data["times"])})

    def value(self, name: Any, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {key: item for key, item in data.items() if key != "kind"}
        match data["kind"]:
            case "per_member":
                return self.column(name)
            case "grid":
                return Grid(**fields)
            case "signals":
                return Axis([self.value(name, item) for item in data["signals"]], _labels(data["labels"]))
            case "axis":
                return Axis(self._numbers(data["values"]), _labels(data["labels"]))
            case "signal":
                return Signal(self._numbers(data["times"]), self._numbers(data["values"]))
            case "per_event":
                return PerEvent(self.value(name, data["distribution"]), data["event"])
            case "by_mode":
                return {mode: self.value(name, item) for mode, item in data["modes"].items()}
            case "formula":
                return formula_from_data(data)
            case "scipy":
                return _frozen(data["name"], data["args"], data["kwds"])
            case "custom":
                raise SaltusError(
                    f"{name} was drawn from {data['name']}, a distribution that is code and so was not stored. "
                    f"Give it again, as values={{{name!r}: ...}}."
                )
        return _PLAIN_KINDS[data["kind"]](**fields)

    def _numbers(self, data: Any) -> Any:
        return self.arrays[data["attribute"]] if isinstance(data, dict) else data


def _labels(labels: list[Any] | None) -> list[Any] | None:
    return labels and [tuple(label) if isinstance(label, list) else label for label in labels]


def _frozen(name: str, arguments: list[Any], keywords: Mapping[str, Any]) -> Any:
    from scipy import stats

    family: Any = getattr(stats, name, None)
    if not (isinstance(family, stats.rv_continuous | stats.rv_discrete) or name in _JOINT_ARGUMENTS):
        raise SaltusError(f"The stored name {name!r} is not a distribution of scipy.stats. The file is damaged.")
    return family(*arguments, **keywords)
