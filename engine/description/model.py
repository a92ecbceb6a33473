"""The model: the one source from which kernels, derivatives and results are derived."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy as sp

from saltus.description.arguments import as_mapping, as_number, assign
from saltus.description.definitions import dependencies
from saltus.description.events import Event, Section
from saltus.description.expressions import (
    as_condition,
    as_definition,
    as_formula,
    as_identifier,
    as_label,
    bare_symbols,
    branches,
    is_condition,
    map_modes,
    symbols_in,
    time,
)
from saltus.description.names import STATUSES, check_result_names
from saltus.errors import SaltusError, suggest


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A hybrid system: smooth flow in each mode, interrupted by events. A run starts in the first mode.

    `parameters` maps symbols to defaults (None where a user must give one), and `inputs` are zero unless given.
    `definitions` name intermediate formulas, in order; they can be used anywhere and are never substituted. A
    definition or an output may be `{mode: formula}`, which is zero in the modes left out. `domain` is checked at
    the start and after resets. `units` maps names to text for results and figures, and `metadata` is JSON data
    that travels with the model.

    >>> y, v, g, e = sp.symbols("y v g e")
    >>> bounce = Event("bounce", "flight", guard=y, direction=-1, reset={v: -e * v})
    >>> ball = Model("ball", [y, v], {g: 9.8, e: 0.5}, {"flight": {y: v, v: -g}}, [bounce])
    >>> ball.replace(parameters={g: 1.6, e: 0.5}).parameters[g]
    1.6
    """

    name: str
    states: Sequence[sp.Symbol]
    parameters: Mapping[sp.Symbol, float | None] = field(default_factory=dict)
    modes: Mapping[str, Mapping[sp.Symbol, Any]] = field(default_factory=dict)
    events: Sequence[Event] = ()
    inputs: Sequence[sp.Symbol] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    domain: Mapping[str, Any] = field(default_factory=dict)
    section: Section | None = None
    definitions: Mapping[sp.Symbol, Any] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._declare()
        scope = {symbol.name: symbol for symbol in (time, *self.states, *self.parameters, *self.inputs)}
        definitions = {}
        for symbol, value in self.definitions.items():
            definitions[symbol] = self._by_mode(value, f"The definition of {symbol}", as_definition, scope)
            scope[symbol.name] = symbol
        assign(self, definitions=definitions)
        assign(
            self,
            modes={mode: self._flow(mode, flow, scope) for mode, flow in self.modes.items()},
            events=tuple(self._event(event, scope) for event in self.events),
            outputs={n: self._by_mode(v, f"The output {n}", as_formula, scope) for n, v in self.outputs.items()},
            domain=self._by_mode(as_mapping(self.domain, "domain"), "The domain", as_condition, scope),
        )
        for mode, condition in self.domain.items():
            self._check_condition(condition, f"The domain of mode {mode!r}")
        assign(self, section=self.section and self._section(self.section, scope))

    def replace(self, **changes: Any) -> "Model":
        """A variant of this model, with the given arguments in place of its own."""
        known = [item.name for item in dataclasses.fields(self)]
        for name in changes.keys() - set(known):
            raise SaltusError(f"A Model has no argument {name!r}. {suggest(name, known)}")
        return dataclasses.replace(self, **changes)

    @cached_property
    def symbols(self) -> dict[str, sp.Symbol]:
        """Time, states, parameters, inputs and definitions, by name."""
        return {s.name: s for s in (time, *self.states, *self.parameters, *self.inputs, *self.definitions)}

    @cached_property
    def event_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(event.name for event in self.events))

    @cached_property
    def statuses(self) -> tuple[str, ...]:
        """The ways in which a member can end, in the order of their codes."""
        return (*STATUSES, *dict.fromkeys(event.name for event in self.events if event.terminal))

    def dependencies(self, expressions: Iterable[sp.Basic], mode: str | None = None) -> set[sp.Symbol]:
        """Every symbol that the expressions use, directly or through definitions, in one mode or in any."""
        return dependencies(self.definitions, expressions, mode)

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {len(self.states)} states, {len(self.modes)} modes, {len(self.events)} events>"

    def _declare(self) -> None:
        parameters = as_mapping(self.parameters, "parameters")
        assign(
            self,
            name=str(self.name),
            states=_symbols(self.states, "state"),
            parameters={symbol: _default(symbol, parameters[symbol]) for symbol in _symbols(parameters, "parameter")},
            inputs=_symbols(self.inputs, "input"),
            modes={as_label(mode, "The mode"): flow for mode, flow in as_mapping(self.modes, "modes").items()},
            outputs={as_identifier(n, "The output"): v for n, v in as_mapping(self.outputs, "outputs").items()},
            definitions=as_mapping(self.definitions, "definitions"),
            units={str(name): str(unit) for name, unit in as_mapping(self.units, "units").items()},
            metadata=as_mapping(self.metadata, "metadata"),
        )
        if not isinstance(self.events, Iterable):
            raise SaltusError(f"events is a {type(self.events).__name__}. Give a list of saltus.Event.")
        if not self.states or not self.modes:
            raise SaltusError("A model needs at least one state and one mode, such as modes={'flow': {x: -x}}.")
        # An output may show the definition of the same name; nothing else shares a name.
        defined = [s.name for s in _symbols(self.definitions, "definition") if s.name not in self.outputs]
        others = [*map(str, (*self.parameters, *self.inputs)), *defined]
        check_result_names(map(str, self.states), self.outputs, others)

    def _mode(self, mode: str, where: str) -> str:
        if mode not in self.modes:
            raise SaltusError(f"{where} names the mode {mode!r}, which the model lacks. {suggest(mode, self.modes)}")
        return mode

    def _check_condition(self, condition: sp.Basic, where: str) -> None:
        """A parameter or a definition may be a switch, but a bare state is a guard in the wrong place."""
        for symbol in bare_symbols(condition):
            if symbol == time or symbol in self.states:
                raise SaltusError(f"{where} uses {symbol}, which is not a condition. Write one such as {symbol} > 0.")

    def _by_mode(self, value: Any, where: str, convert: Any, scope: Mapping[str, sp.Symbol]) -> Any:
        if isinstance(value, Mapping):
            for mode in value:
                self._mode(mode, where)
        return map_modes(lambda item: bind(convert(item, where), where, scope), value)

    def _by_state(self, formulas: Mapping[Any, Any], where: str, scope: Mapping[str, sp.Symbol]) -> dict[Any, Any]:
        states = {state.name: state for state in self.states}
        for key in formulas:
            if str(key) not in states:
                raise SaltusError(f"{where} sets {key}, which is not a state. {suggest(key, states)}")
        bound = {states[str(key)]: bind(value, where, scope) for key, value in formulas.items()}
        if len(bound) < len(formulas):
            raise SaltusError(f"{where} sets {Counter(map(str, formulas)).most_common(1)[0][0]} twice. Keep one.")
        return bound

    def _flow(self, mode: str, flow: Any, scope: Mapping[str, sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
        where = f"The flow of mode {mode!r}"
        rates = {key: as_formula(rate, f"{where} for {key}") for key, rate in as_mapping(flow, where).items()}
        rates = self._by_state(rates, where, scope)
        if missing := [state.name for state in self.states if state not in rates]:
            raise SaltusError(f"{where} has no rate for {', '.join(missing)}. Give 0 for a state that stays still.")
        return {state: rates[state] for state in self.states}

    def _event(self, event: Event, scope: Mapping[str, sp.Symbol]) -> Event:
        if not isinstance(event, Event):
            raise SaltusError(f"events holds a {type(event).__name__}. Give a list of saltus.Event.")
        where = f"The event {event.name!r}"
        for mode in (event.mode, event.target, event.zeno or event.mode):
            self._mode(mode, where)
        if event.terminal and event.name in STATUSES:
            raise SaltusError(f"{where} is terminal, and {event.name!r} is already a status. Rename the event.")
        bound: dict[str, Any] = {
            "guard": None if event.guard is None else bind(event.guard, where, scope),
            "when": bind(event.when, where, scope),
            "reset": self._by_state(event.reset, f"The reset of event {event.name!r}", scope),
        }
        self._check_condition(bound["when"], f"The `when` of event {event.name!r}")
        for formula in branches(self.definitions.get(bound["guard"], {})):
            if is_condition(formula):
                as_formula(formula, f"The guard {event.guard} of event {event.name!r}")  # which refuses it
        unchanged = all(getattr(event, name) == value for name, value in bound.items())
        return event if unchanged else dataclasses.replace(event, **bound)

    def _section(self, section: Section, scope: Mapping[str, sp.Symbol]) -> Section:
        if not isinstance(section, Section):
            raise SaltusError(f"section is {section!r:.80}. Give a saltus.Section, such as Section(event='bounce').")
        if section.event is not None and section.event not in self.event_names:
            raise SaltusError(
                f"The section's event {section.event!r} is unknown. {suggest(section.event, self.event_names)}"
            )
        given = section.coordinates or {state.name: state for state in self.states}
        coordinates = {name: bind(value, f"The section coordinate {name}", scope) for name, value in given.items()}
        check_result_names(coordinates, self.outputs, map(str, (*self.parameters, *self.inputs)))
        # Before a run there is no state yet: only the parameters, and the definitions made of them.
        moving, fixed = {time, *self.states, *self.inputs}, {symbol.name: symbol for symbol in self.parameters}
        for symbol, value in self.definitions.items():
            if isinstance(value, Mapping) or value.free_symbols & moving:
                moving.add(symbol)
            else:
                fixed[symbol.name] = symbol
        on_section = {name: scope.get(name, sp.Symbol(name)) for name in coordinates}
        embed = self._by_state(section.embed, "The section's embed", {**fixed, time.name: time, **on_section})
        embed = {state: embed.get(state, on_section.get(state.name)) for state in self.states}
        if missing := [state.name for state, value in embed.items() if value is None]:
            raise SaltusError(f"The section's embed does not give {', '.join(missing)}. Add a formula for each.")
        return dataclasses.replace(
            section,
            period=None if section.period is None else bind(section.period, "The section's period", fixed),
            coordinates=coordinates,
            embed=embed,
            settled=bind(section.settled, "The section's `settled`", scope),
        )


def as_model(model: Any) -> Model:
    if not isinstance(model, Model):
        hint = "Call it, as in compass_biped()." if callable(model) else "Build one with saltus.Model."
        raise SaltusError(f"The model is a {type(model).__name__}. {hint}")
    return model


def bind(
    expression: sp.Basic,
    where: str,
    scope: Mapping[str, sp.Symbol],
    remedy: str = "Declare it as a state, a parameter, an input or an earlier definition.",
) -> sp.Basic:
    """Refuse unknown symbols. Symbols are matched by name, whatever assumptions they were made with."""
    swaps = {}
    for symbol in symbols_in([expression]):
        if symbol.name not in scope:
            hint = "For time, use saltus.time." if symbol.name == "t" else suggest(symbol, scope)
            raise SaltusError(f"{where} uses {symbol.name}, which is not defined there. {remedy} {hint}")
        if symbol != scope[symbol.name]:
            swaps[symbol] = scope[symbol.name]
    return expression.xreplace(swaps) if swaps else expression


def _symbols(items: Any, what: str) -> tuple[sp.Symbol, ...]:
    if isinstance(items, set) or not isinstance(items, Iterable | sp.Basic | sp.MatrixBase):
        raise SaltusError(f"The {what}s are {items!r:.80}. Give a list of SymPy symbols, in order.")
    symbols = (items,) if isinstance(items, sp.Basic | str) and not getattr(items, "is_Matrix", False) else tuple(items)
    for symbol in symbols:
        if not isinstance(symbol, sp.Symbol) or isinstance(symbol, sp.Dummy):
            raise SaltusError(f"The {what} {symbol!r} is not a SymPy symbol. Make it with sympy.symbols.")
        as_identifier(symbol, f"The {what}")
    return symbols


def _default(parameter: sp.Symbol, value: Any) -> float | None:
    return None if value is None else as_number(value, f"The default of parameter {parameter}")
