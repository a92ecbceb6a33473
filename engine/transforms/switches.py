"""A model's kinks and steps as hidden states and events, so that they are located like any other.

Each switch holds the cell in which its argument lies, and the flows and guards read only that. They are then smooth
within every step, and derivatives get their saltation terms from the ordinary rules for events.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from saltus.description.definitions import Definitions, dependencies, in_order
from saltus.description.events import Event
from saltus.description.expressions import ByMode, branches, in_mode, nodes, symbols_in, time
from saltus.description.model import Model
from saltus.transforms.cells import LOCATED, PREFIX, SLIDING, STALE, Formulas, Switch
from saltus.transforms.freezing import Frozen, Register, is_switched
from saltus.transforms.sliding import Flow, Sliding

# What an event of a switch does: find the cell afresh, cross to the next one, begin to slide, or stop.
RELOCATE, RISE, FALL, SLIDE, LEAVE = range(1, 6)
# Why an event with a guard fires: that came to zero, or it jumped there with an earlier event, or with an input.
CROSSED, FOLLOWED, CLOCKED = range(3)


@dataclass(frozen=True)
class Switches:
    """What is hidden in a model, by name. It is plain data, which a model's metadata can hold."""

    phases: list[str] = field(default_factory=list)  # each switch's state of that name
    cells: list[list[str]] = field(default_factory=list)  # and its states `low` and `high`
    timed: list[bool] = field(default_factory=list)  # whether each is a matter of time alone
    events: dict[str, list[int]] = field(default_factory=dict)  # each one's switch and role
    kinks: list[str] = field(default_factory=list)  # the events across which no formula jumps
    modes: dict[str, str] = field(default_factory=dict)  # for each sliding mode, the mode that it slides in
    cause: str | None = None  # a state to which the kernel writes why a guard fires


@dataclass(frozen=True)
class Located:
    """The parts of a model that locating changes. `input_rates` are further inputs: the rates of the model's own."""

    modes: Mapping[str, Mapping[sp.Symbol, sp.Expr]]
    events: list[Event]
    definitions: Definitions
    outputs: Mapping[str, ByMode]
    switches: Switches
    input_rates: dict[sp.Symbol, sp.Symbol] = field(default_factory=dict)

    @property
    def states(self) -> list[sp.Symbol]:
        return list(next(iter(self.modes.values())))


def locate(model: Model, laws: Mapping[str, ByMode] | None = None) -> Located:
    """With `laws`, which are further definitions, no input moves but through them. Without, it is for
    derivatives: any input may move, and any threshold.
    """
    closing = {model.symbols.get(name, sp.Symbol(name)): law for name, law in (laws or {}).items()}
    definitions = {**model.definitions, **closing}
    if "switches" in model.metadata:
        switches = Switches(**model.metadata["switches"])
        return Located(model.modes, list(model.events), definitions, model.outputs, switches)
    steady = set(model.metadata.get("steady", ()))
    followed = [formula for mode in model.modes for formula in _followed(model, mode)]
    used = [symbol for symbol in dependencies(definitions, followed) if symbol in definitions]
    followed += [formula for symbol in used if symbol.name not in steady for formula in branches(definitions[symbol])]
    if not any(map(is_switched, nodes(sp.Tuple(*followed, sympify=False)))):
        return Located(model.modes, list(model.events), definitions, model.outputs, Switches())
    input_rates = {sp.Symbol(f"{u}_{PREFIX}_rate"): u for u in (model.inputs if laws is None else ())}
    return _Locator(model, definitions, steady, input_rates, apart=laws is None).located()


def with_switches_located(model: Model) -> Model:
    """The same motion as an ordinary model, whose metadata says what is hidden. It has a state for the `cause` of
    each firing wherever a guard can jump.
    """
    located = locate(model)
    guards = [event.guard for event in model.events if event.guard is not None]
    if "switches" in model.metadata or (
        not located.switches.phases and model.dependencies(guards).isdisjoint(model.inputs)
    ):
        return model
    cause, switches = sp.Symbol(f"{PREFIX}_cause"), dataclasses.replace(located.switches, cause=f"{PREFIX}_cause")
    added = dict.fromkeys([*located.states[len(model.states) :], cause], sp.S.Zero)
    rates = {rate.name: symbol.name for rate, symbol in located.input_rates.items()}
    return model.replace(
        states=[*model.states, *added],
        inputs=[*model.inputs, *located.input_rates],
        modes={mode: {**flow, **added} for mode, flow in located.modes.items()},
        events=located.events,
        definitions=in_order(located.definitions),
        outputs=located.outputs,
        section=model.section and dataclasses.replace(model.section, embed={**model.section.embed, **added}),
        metadata={
            **model.metadata,
            "switches": vars(switches),
            "input_rates": model.metadata.get("input_rates", {}) | rates,
        },
    )


def _followed(model: Model, mode: str) -> list[sp.Basic]:
    guards = [event.guard for event in model.events if event.mode == mode and event.guard is not None]
    return [*model.modes[mode].values(), *guards]


class _Locator:
    def __init__(
        self, model: Model, definitions: Definitions, steady: set[str], input_rates: dict[Any, Any], apart: bool
    ) -> None:
        self.model, self.formulas, self.input_rates = model, Formulas(definitions), input_rates
        self.clocks = {time: sp.S.One, **{symbol: rate for rate, symbol in input_rates.items()}}
        moving = {mode: {*self.clocks, *(s for s in flow if flow[s] != 0)} for mode, flow in model.modes.items()}
        register = Register(self.formulas, _with_dependents(definitions, set().union(*moving.values())), steady, apart)
        self.frozen = {mode: Frozen(register, mode, moving[mode], _followed(model, mode)) for mode in model.modes}
        self.switches = list(register.switches.values())
        self.hidden = Switches(
            phases=[switch.phase.name for switch in self.switches],
            cells=[[switch.low.name, switch.high.name] for switch in self.switches],
            timed=[dependencies(definitions, [switch.argument]).isdisjoint(model.states) for switch in self.switches],
        )

    def located(self) -> Located:
        model, modes, twins, events = self.model, {}, dict[str, Sliding](), []
        still = {state: sp.S.Zero for switch in self.switches for state in (switch.phase, switch.low, switch.high)}
        for tag, (mode, frozen) in enumerate(self.frozen.items()):
            flow = dict(zip(model.states, frozen.followed, strict=False))
            sliding, twin = Sliding(frozen, flow, self.clocks, tag), f"{PREFIX}.{mode}"
            modes[mode], own = flow | still, [event for event in model.events if event.mode == mode]
            events += [*(self._own_event(event) for event in own), *self._events(sliding, mode, twin)]
            if sliding.switches:
                twins[twin], self.hidden.modes[twin] = sliding, mode
                events += [self._sliding_event(event, sliding, twin) for event in own if event.guard is not None]
                events += self._events(sliding, twin, twin)
        modes |= {twin: sliding.flow | still for twin, sliding in twins.items()}
        outputs = {name: self._output(value, twins) for name, value in model.outputs.items()}
        definitions = {symbol: with_twins(value, self.hidden) for symbol, value in self.formulas.definitions.items()}
        return Located(modes, events, definitions, outputs, self.hidden, self.input_rates)

    def _output(self, value: ByMode, twins: Mapping[str, Sliding]) -> ByMode:
        own = {mode: in_mode(value, mode) for mode in self.model.modes}
        held = {twin: sliding.held(own[sliding.frozen.mode]) for twin, sliding in twins.items()}
        held = {twin: formula for twin, formula in held.items() if formula != own[twins[twin].frozen.mode]}
        return {**with_twins(own, self.hidden), **held} if held else with_twins(value, self.hidden)

    def _own_event(self, event: Event) -> Event:
        frozen = self.frozen[event.mode]
        if not (frozen.arguments or self.frozen[event.target].arguments):
            return event
        when, *values = frozen([event.when, *event.reset.values()])
        guard = None if event.guard is None else frozen([event.guard])[0]
        reset = dict(zip(event.reset, values, strict=True)) | self._unsettling(event, {})
        return dataclasses.replace(event, guard=guard, when=when, reset=reset)

    def _sliding_event(self, event: Event, sliding: Sliding, twin: str) -> Event:
        """While sliding, a cell says nothing about a condition or a reset."""
        guard = sliding.held(sliding.frozen([event.guard])[0])
        enters = any(other.guard is None and other.mode == event.mode for other in self.model.events)
        if event.target == event.mode and not (enters or event.terminal or any(self._unsettled(event))):
            return dataclasses.replace(event, mode=twin, target=twin, guard=guard)  # it slides on
        reset = {**event.reset, **self._unsettling(event, {switch.phase: LOCATED for switch in sliding.switches})}
        return dataclasses.replace(event, mode=twin, guard=guard, reset=reset)

    def _unsettling(self, event: Event, released: Flow) -> Flow:
        return {} if event.terminal else released | {switch.phase: STALE for switch in self._unsettled(event)}

    def _unsettled(self, event: Event) -> Iterator[Switch]:
        """The switches of the next mode whose cells an event may leave wrong. Others keep theirs, rounding or not."""
        before, definitions = self.frozen[event.mode], self.formulas.definitions
        moved = [state for state in event.reset if not self._sheds_drift(event, state)]
        for switch in self.frozen[event.target].arguments:
            reads = self.formulas.reads([switch.argument, *switch.thresholds], event.mode)
            by_mode = event.target != event.mode and any(isinstance(definitions.get(s), Mapping) for s in reads)
            if switch not in before.arguments or switch in before.taken or by_mode or not reads.isdisjoint(moved):
                yield switch

    def _sheds_drift(self, event: Event, state: sp.Symbol) -> bool:
        """Whether a mechanism only puts a position back on its surface. At a corner, that must keep its side."""
        change, rate = event.reset[state] - state, self.model.modes[event.mode][state]
        own = change.is_Symbol and change.name.startswith(self.model.metadata.get("thresholds", ()))
        return bool(own and rate in self.model.states)

    def _events(self, sliding: Sliding, mode: str, twin: str) -> Iterator[Event]:
        arguments = {
            switch: sliding.held(argument) if mode == twin and switch not in sliding.switches else argument
            for switch, argument in sliding.frozen.arguments.items()
        }
        reads = {switch: self.formulas.reads([argument], sliding.frozen.mode) for switch, argument in arguments.items()}
        for switch, argument in arguments.items():
            nested = {outer.phase: STALE for outer in arguments if reads[outer] & {switch.low, switch.high}}
            reset = switch.cell_of(argument) | nested | {switch.phase: LOCATED}
            yield self._event(switch, RELOCATE, mode, when=switch.is_stale(), reset=reset)
            yield from self._crossings(sliding, switch, argument, mode, twin)

    def _crossings(self, sliding: Sliding, switch: Switch, argument: sp.Expr, mode: str, twin: str) -> Iterator[Event]:
        frozen, formulas, cell = sliding.frozen, self.formulas, {switch.low, switch.high}
        guards = switch.margins(argument)
        if switch in frozen.taken:
            guards = [formulas.choose(frozen.taken[switch], formulas.if_finite(guard, 1), 1) for guard in guards]
        stale = {other.phase: STALE for other in frozen.arguments if switch in frozen.jumps[other.argument]}
        stale |= {o.phase: STALE for o, taken in frozen.taken.items() if cell & formulas.reads([taken], frozen.mode)}
        stale.pop(switch.phase, None)
        slides = switch in sliding.switches
        crossing = sp.true
        if slides and mode == twin:
            crossing = ~switch.is_sliding()
            guards = [formulas.choose(crossing, *pair) for pair in zip(guards, sliding.exits[switch], strict=True)]
        down, up = switch.cell_below(argument), switch.cell_above(argument)
        if mode != twin:
            down, up = sliding.crossing(switch, down, -1), sliding.crossing(switch, up, 1)
        yield self._event(switch, FALL, mode, guards[0], when=crossing, reset=down | stale)
        yield self._event(switch, RISE, mode, guards[1], when=crossing, reset=up | stale)
        if not slides:
            return
        others = [other for other in sliding.switches if other is not switch]
        # Where two jumps multiply, Filippov's rule leaves a choice of motions along both.
        unique = ~sp.Or(*[other.is_sliding() for other in others if frozenset([switch, other]) in frozen.mixed])
        reset = {switch.phase: SLIDING} | ({argument: switch.low} if argument in self.model.states else {})
        yield self._event(switch, SLIDE, mode, when=unique, reset=reset, target=twin)
        last = ~sp.Or(*[other.is_sliding() for other in others])
        for guard, change in zip(guards, ({}, switch.cell_below()), strict=True) if mode == twin else ():
            for target, when in ((frozen.mode, last), (twin, ~last)):
                if when != sp.false:
                    reset = sliding.landing | change | {switch.phase: LOCATED}
                    yield self._event(switch, LEAVE, mode, guard, when=~crossing & when, reset=reset, target=target)

    def _event(self, switch: Switch, role: int, mode: str, guard: sp.Expr | None = None, **fields: Any) -> Event:
        name = f"{PREFIX}{switch.index}.{role}"
        if name not in self.hidden.events and role != RELOCATE and not switch.jumps:
            self.hidden.kinks.append(name)
        self.hidden.events[name] = [switch.index, role]
        return Event(name, mode, guard, 0 if guard is None else -1, **fields)


def with_twins(value: ByMode, switches: Switches) -> ByMode:
    """A formula that is given by mode, with the same entries for the modes that slide in those."""
    if not isinstance(value, Mapping):
        return value
    return {**value, **{twin: value[mode] for twin, mode in switches.modes.items() if mode in value}}


def _with_dependents(definitions: Definitions, symbols: set[sp.Symbol]) -> set[sp.Symbol]:
    uses = {symbol: symbols_in(branches(value)) for symbol, value in definitions.items()}
    size = 0
    while size < len(symbols):
        size = len(symbols)
        for symbol, used in uses.items():
            if not symbols.isdisjoint(used):
                symbols.add(symbol)
    return symbols
