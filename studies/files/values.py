"""The `[values]` of a study file, as the objects that Python users write."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.storage.formulas import parse_formula
from saltus.studies.files.names import as_table, as_text, find_name, located, match_keys, match_name
from saltus.studies.files.recorded import read_signal, value_names
from saltus.values.kinds import Axis, Floats, Grid, Noise, Normal, PerEvent, Signal, Uniform, as_number, as_numbers

# Each of these is written `{ kind = [its arguments in order] }` or `{ kind = { argument = ..., ... } }`.
_PLAIN_KINDS = {"grid": Grid, "uniform": Uniform, "normal": Normal, "noise": Noise}
_KINDS = (*_PLAIN_KINDS, "axis", "distribution", "per_event", "signal", "modes")


def read_number(value: Any) -> float:
    """A number, or a formula of constants such as "1.5 * pi / 180"."""
    if isinstance(value, str):
        if not (formula := parse_formula(value)).is_number:
            raise SaltusError(f"{value!r} is not a number. Give one, or a formula of numbers such as 'pi / 60'.")
        value = float(formula)
    if isinstance(value, bool):
        raise SaltusError(f"{str(value).lower()} is not a number. Give one.")
    return as_number(value, "The value")


def read_numbers(value: Any) -> Floats:
    """A list of numbers, or `{ grid = [start, stop, count] }`."""
    if isinstance(value, Mapping):
        return _plain_kind("grid", match_keys(value, ["grid"]).get("grid")).values
    if not isinstance(value, list):
        raise SaltusError(f"{value!r:.80} is not a list. Write [a, b, ...] or {{ grid = [start, stop, count] }}.")
    return as_numbers([read_number(item) for item in value], "The list")


def each_leaf(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert whatever nested lists and tables hold."""
    if isinstance(value, Mapping):
        return {key: each_leaf(convert, item) for key, item in value.items()}
    return [each_leaf(convert, item) for item in value] if isinstance(value, list) else convert(value)


def keywords_of(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [item.name for item in parameters if item.kind is item.KEYWORD_ONLY]


@dataclass(frozen=True)
class ValueReader:
    """Reads values for one model, with file names relative to `folder`."""

    model: Model
    folder: Path

    def values(self, table: Any) -> dict[Any, Any]:
        read = {}
        for key, value in as_table(table).items():
            with located(key):
                read[key] = self._value(value)
        # A name that a law uses is its own, even where the model has the same in another letter case.
        known = [*value_names(self.model), *names_in_laws(read)]
        values: dict[Any, Any] = {}
        given: set[str] = set()
        for key, value in read.items():
            names = [find_name(typed, known) or typed.strip() for typed in key.split(",")]
            if twice := given.intersection(names):
                raise SaltusError(f"{min(twice)!r} is given twice. Remove one.")
            given.update(names)
            values[names[0] if len(names) == 1 else tuple(names)] = value
        return values

    def formula(self, value: Any) -> sp.Basic:
        if isinstance(value, bool):
            return sp.true if value else sp.false
        return parse_formula(value, self.model.symbols) if isinstance(value, str) else sp.Float(read_number(value))

    def path(self, value: Any) -> Path:
        # A backslash is how Windows users write a folder.
        return self.folder / Path(as_text(value, "The file name").replace("\\", "/")).expanduser()

    def _value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._kind(value)
        if isinstance(value, list):
            return read_numbers(value)
        if isinstance(value, str) and not (formula := self.formula(value)).is_number:
            return formula
        return read_number(value)

    def _kind(self, table: Mapping[str, Any]) -> Any:
        kinds = {kind: key for key in table if (kind := find_name(key, _KINDS))}
        if not kinds:
            raise SaltusError(f"The table names no kind of value. {suggest(next(iter(table), ''), _KINDS)}")
        kind = "per_event" if "per_event" in kinds else next(iter(kinds))
        given, rest = table[kinds[kind]], {key: item for key, item in table.items() if key != kinds[kind]}
        if kind == "per_event":
            event = match_name(as_text(given, "per_event"), self.model.event_names, "event")
            if not rest:
                raise SaltusError("per_event needs a distribution beside it, such as normal = [0, 0.01].")
            return PerEvent(self._kind(rest), event)
        if kind == "distribution":
            return _scipy_distribution(as_text(given, "distribution"), rest)
        if kind == "signal":
            return self._signal(given, rest)
        if kind == "axis":
            return self._axis(given, **match_keys(rest, ["labels"]))
        if rest:
            raise SaltusError(f"{kind} takes no {next(iter(rest))!r} beside it. Remove one of them.")
        if kind == "modes":
            return {mode: self.formula(law) for mode, law in match_keys(given, self.model.modes, "mode").items()}
        return _plain_kind(kind, given)

    def _signal(self, given: Any, options: Mapping[str, Any]) -> Signal:
        if isinstance(given, Mapping):
            match_keys(options, [])
            return Signal(*map(read_numbers, _arguments("signal", given, ["times", "values"])))
        options = match_keys(options, keywords_of(read_signal))
        options.update({name: read_number(options[name]) for name in ("interval", "scale") if name in options})
        return read_signal(self.path(given), **options)

    def _axis(self, items: Any, labels: Any = None) -> Axis:
        if labels is not None and not (isinstance(labels, list) and all(np.isscalar(item) for item in labels)):
            raise SaltusError(f"labels is {labels!r:.80}. Give a list of names.")
        if isinstance(items, list) and any(isinstance(item, Mapping) for item in items):
            return Axis([self._value(item) for item in items], labels)
        return Axis(read_numbers(items), labels)


def names_in_laws(values: Mapping[Any, Any]) -> Iterator[str]:
    for value in values.values():
        for law in value.values() if isinstance(value, Mapping) else [value]:
            yield from sorted(map(str, getattr(law, "free_symbols", ())))


def _plain_kind(kind: str, given: Any) -> Any:
    build = _PLAIN_KINDS[kind]
    return build(*map(read_number, _arguments(kind, given, list(inspect.signature(build).parameters))))


def _arguments(kind: str, given: Any, names: Sequence[str]) -> list[Any]:
    if isinstance(given, Mapping):
        named = match_keys(given, names)
        given = [named[name] for name in names if name in named]
    if not isinstance(given, list) or len(given) != len(names):
        raise SaltusError(f"{kind} is {given!r:.80}. Write {kind} = [{', '.join(names)}], with decimal points.")
    return given


def _scipy_distribution(typed: str, arguments: Mapping[str, Any]) -> Any:
    from scipy import stats

    single = [name for name, item in vars(stats).items() if isinstance(item, stats.rv_continuous | stats.rv_discrete)]
    joint = ["multivariate_normal", "multivariate_t", "dirichlet"]
    family = getattr(stats, name := match_name(typed, [*single, *joint], "distribution in scipy.stats"))
    if name in joint:
        known = [key for key in inspect.signature(family).parameters if key not in ("seed", "allow_singular")]
    else:
        known = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    arguments = each_leaf(read_number, match_keys(arguments, known, f"argument of {name} called"))
    try:
        frozen = family(**arguments)
        if name in single and np.isnan(frozen.support()).any():
            raise ValueError("they are outside its domain")
    except (TypeError, ValueError) as error:
        raise SaltusError(f"{name} cannot take {arguments}: {error}. Its arguments are {', '.join(known)}.") from None
    return frozen
