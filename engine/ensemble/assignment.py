"""The dictionary of values, checked against the model and sorted into numbers, laws and sources."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import sympy as sp

from saltus.description.expressions import ByMode, as_formula, as_identifier, branches, map_modes, symbols_in, time
from saltus.description.model import Model, bind
from saltus.description.names import check_result_names
from saltus.ensemble.settings import Settings
from saltus.ensemble.sources import held_polynomial, is_source, source_of
from saltus.errors import SaltusError, suggest
from saltus.kernel import job as at
from saltus.kernel.chunk import Source
from saltus.values.kinds import Axis, PerEvent, is_distribution


def by_name(values: Any) -> dict[Any, Any]:
    """Values keyed by text, or by a tuple of texts for a joint distribution."""
    if not hasattr(values, "items"):
        raise SaltusError(f"values is a {type(values).__name__}. Give a dictionary, such as {{'y': 1.0, 'v': 0.0}}.")
    named = [(tuple(map(str, name)) if isinstance(name, tuple) else str(name), value) for name, value in values.items()]
    names = _flat([name for name, _ in named])
    for name in {name for name in names if names.count(name) > 1}:
        raise SaltusError(f"{name} is given twice in the values. Give it once.")
    return dict(named)


def _flat(keys: Any) -> list[str]:
    return [name for key in keys for name in (key if isinstance(key, tuple) else [key])]


def _is_law(value: Any) -> bool:
    return isinstance(value, Mapping) or (isinstance(value, sp.Basic) and not value.is_number)


class Assignment:
    """`starts` are the names that fix the initial state: the states, or a return map's section coordinates.

    `numbers` go to the members, `laws` and the rows named in `constants` and `held` to the program, and `sources` to
    the kernel.
    """

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings) -> None:
        section = model.section if settings.crossings else None
        if settings.crossings and section is None:
            raise SaltusError(
                f"The model {model.name!r} has no section. Give it one: model.replace(section=Section(...))."
            )
        self.starts = list(section.coordinates) if section else [state.name for state in model.states]
        parameters = {symbol.name: default for symbol, default in model.parameters.items()}
        inputs, given = [symbol.name for symbol in model.inputs], _flat(values)
        further = [name for name in given if name not in (*self.starts, *parameters, *inputs)]

        self.laws: dict[str, ByMode] = {name: sp.S.Zero for name in inputs if name not in given}
        self.sources: list[Source] = []
        self.held: list[str] = []
        self.numbers: dict[Any, Any] = {}
        scope = {name: sp.Symbol(name) for name in further} | model.symbols
        for name, value in values.items():
            self._check_kind(name, value, parameters, inputs)
            if _is_law(value):
                self.laws[name] = _law(model, name, value, scope)
            elif is_source(value):
                self.sources.append(source := source_of(model, name, value, settings.seed))
                if source.kind != at.PER_EVENT:
                    rows, self.laws[name] = held_polynomial(name, source)
                    self.held += rows
            if isinstance(value, Axis) or not (_is_law(value) or is_source(value)):
                self.numbers[name] = value

        # A variational model reads the slopes of signals and noises, where its guards read them.
        for rate, name in model.metadata.get("input_rates", {}).items():
            if name in self.laws and not _is_law(values.get(name)):
                self.laws[rate] = sp.diff(self.laws[name], time)

        used = {symbol.name for symbol in symbols_in(f for law in self.laws.values() for f in branches(law))}
        for name in further:
            if name in model.symbols or name not in used:
                raise SaltusError(_unknown(model, name, [*self.starts, *parameters, *inputs], section is not None))
            as_identifier(name, "The value")
        check_result_names(self.starts, model.outputs, further)

        defaults = {**parameters, **(section.defaults if section else {})}
        absent = [name for name in (*self.starts, *parameters) if name not in given]
        if missing := [name for name in absent if defaults.get(name) is None]:
            raise SaltusError(f"No value is given for {', '.join(missing)}. Add each to the values.")
        if section:
            embedded = model.dependencies([*section.embed.values(), section.period or sp.S.Zero])
            for name in {source.parameter for source in self.sources} & set(map(str, embedded)):
                raise SaltusError(
                    f"{name} is drawn at events, but the section's embed or period needs it before the run. "
                    "Use a second parameter there, or start from the states with simulate."
                )
        self.numbers |= {name: defaults[name] for name in absent}
        self.constants = [name for name in (*parameters, *inputs, *sorted(further)) if name not in self.laws]

    def _check_kind(self, name: Any, value: Any, parameters: Mapping[str, Any], inputs: list[str]) -> None:
        moving = _is_law(value) or is_source(value)
        if moving and (isinstance(name, tuple) or name in self.starts):
            raise SaltusError(f"{name} takes a number, an array, an axis or a distribution, and not {value!r:.80}.")
        if moving and name in parameters and not isinstance(value, PerEvent):
            raise SaltusError(
                f"{name} is a parameter, which is constant between events, so it cannot be {value!r:.80}. "
                "Give it a number, an array, an axis or a distribution, or declare it among the model's inputs."
            )
        if name in inputs and callable(value) and not moving:
            raise SaltusError(
                f"The input {name} is given {value!r:.80}, which cannot be compiled. "
                "Write a SymPy expression in the states and saltus.time, or sample it as Signal(times, values)."
            )
        if name in inputs and (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0):
            raise SaltusError(
                f"The input {name} is given an array, which could be a signal or one value for each member. Write "
                f"Signal(times, values), or give {name} as a symbol whose own value is the array."
            )


def _law(model: Model, name: str, value: Any, scope: Mapping[str, sp.Symbol]) -> ByMode:
    where = f"The law for {name}"
    for mode in value if isinstance(value, Mapping) else ():
        if mode not in model.modes:
            raise SaltusError(f"{where} names the mode {mode!r}, which the model lacks. {suggest(mode, model.modes)}")
        if is_source(value[mode]) or isinstance(value[mode], Axis) or is_distribution(value[mode]):
            raise SaltusError(f"{where} holds {value[mode]!r:.80}. Put a symbol there, and give that name the value.")
    bound = partial(bind, where=where, scope=scope, remedy="Add it to the values.")
    return map_modes(bound, map_modes(partial(as_formula, where=where), value))


def _unknown(model: Model, name: str, known: list[str], on_section: bool) -> str:
    if on_section and name in map(str, model.states):
        return f"{name} is a state, and a return map starts from the section's coordinates. {suggest(None, known)}"
    if name in ("time", "start_time", "until"):
        return f"{name} is not among the values. Use the options start_time= and until=."
    if name in model.symbols or name in model.outputs:
        return f"{name} is computed by the model, and cannot be given a value. {suggest(None, known)}"
    return f"The model {model.name!r} has nothing called {name!r}, and no input law uses it. {suggest(name, known)}"
