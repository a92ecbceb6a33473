"""The variational model: a model together with its tangents, as one larger model."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.events import Event, Section
from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.transforms.cells import PREFIX
from saltus.transforms.switches import CLOCKED, CROSSED, Switches, with_switches_located
from saltus.values.kinds import Floats, as_count
from saltus.variational.saltation import Saltation

# The sharpness of a crossing with no speed at all. Dividing by zero instead would end the member as diverged.
SHARPEST = 1e30
# Another guard is crossed at the same instant, as far as the integrator can tell, if it is within these shares of its
# largest value and of the time.
TIE, TIE_IN_TIME = 1e-11, 1e-13


def variational(model: Model, wrt: Sequence[Any] | int, *, parameters: Sequence[Any] = ()) -> "Variational":
    """A model with its tangents, derived once and kept. Close the model's input laws first, with `close_loop`.

    `wrt` names one direction for each of some states, section coordinates, parameters or constant inputs. Or it is
    a number of free directions, each of which is given in the values of a run, and may also move `parameters`.
    """
    directions = tuple(map(str, wrt)) if isinstance(wrt, Sequence) else as_count(wrt, "The number of directions")
    return _variational(model, directions, tuple(map(str, parameters)))


class Variational:
    """`model` has the modes, events, statuses and outputs of `base`, whose states come first among its own.

    `name(x, k)` is the state that holds the derivative of x along direction k at a fixed time, and
    `name("time", k)` that of the time of the latest event. After a terminal event, they are the derivatives of the
    final state and time. In a return map, the same names are coordinates: the derivatives of the crossing and of
    its time. With free directions, `name(p, k)` is also the parameter that says how far direction k moves p.

    Two more states tell whether the derivatives hold. `sharpness` is the largest of any guard as it fired: its
    range over ġ²/2|g̈|, the depth to which it would have been crossed. `ties` counts the firings at which another guard
    was at zero too. A member's tangents also mean nothing from its `zeno_time` on.
    """

    def __init__(self, base: Model, wrt: tuple[str, ...] | int, parameters: tuple[str, ...]) -> None:
        self.base, self.parameters, self._located = base, parameters, with_switches_located(base)
        self.saltation, self._switches = (
            Saltation(self._located),
            Switches(**self._located.metadata.get("switches", {})),
        )
        # A cell's ends move with the parameters. Its phase, and the cause of a firing, are only labels.
        labels = {*self._switches.phases, self._switches.cause}
        self._varied = [state for state in self._located.states if state.name not in labels]
        self.wrt, self.count = ((), wrt) if isinstance(wrt, int) else (wrt, len(wrt))
        self._check(parameters)
        symbol = self.saltation.symbol
        self.sharpness, self.ties = symbol("sharpness", "").name, symbol("ties", "").name
        self._free = {symbol(name, k): 0.0 for k in range(self.count) for name in parameters}
        self._moved = [{base.symbols[name]: symbol(name, k) for name in parameters} for k in range(self.count)]
        for k, name in enumerate(self.wrt):
            if base.symbols.get(name) in (*base.parameters, *base.inputs):
                self._moved[k][base.symbols[name]] = sp.S.One
        self._tangents = [
            self.saltation.tangent({state: symbol(state, k) for state in self._varied} | moved, k)
            for k, moved in enumerate(self._moved)
        ]
        self._shifts = [symbol("time", k) for k in range(self.count)]
        self._records = [sp.Symbol(self.sharpness), sp.Symbol(self.ties)]
        self._scales: dict[str, str] = {}
        self.model = self._assemble()

    def name(self, of: object, direction: int) -> str:
        return self.saltation.symbol(of, direction).name

    def is_own(self, name: str) -> bool:
        """Whether a result's variable is one of those that the base model has too."""
        return f"_{self.saltation.tag}" not in name and PREFIX not in name

    def starts(self) -> dict[str, float]:
        """The values that `simulate` needs for the added states: each named state's own direction, and zeros.

        A return map needs none: they are the defaults of the section.
        """
        return {state.name: 0.0 for state in self.model.states[len(self.base.states) :]} | self._identity(
            [state.name for state in self.base.states]
        )

    def matrix(self, result: Mapping[Any, Any], of: Sequence[object], prefix: str = "") -> Floats:
        """The derivatives of `of` from a dataset or from columns, as an array that ends in (of, direction)."""
        rows = [[np.asarray(result[prefix + self.name(name, k)]) for k in range(self.count)] for name in of]
        return np.moveaxis(np.array(rows), (0, 1), (-2, -1))

    def _identity(self, starts: Sequence[str]) -> dict[str, float]:
        return {self.name(name, k): 1.0 for k, name in enumerate(self.wrt) if name in starts}

    def _check(self, parameters: Sequence[str]) -> None:
        base = self.base
        constants = [symbol.name for symbol in (*base.parameters, *base.inputs)]
        known = [*map(str, base.states), *(base.section.coordinates if base.section else ()), *constants]
        for names, choices in ((self.wrt, known), (parameters, constants)):
            for name in names:
                if name not in choices:
                    raise SaltusError(f"There is no {name!r} to differentiate by. {suggest(name, choices)}")
                if names.count(name) > 1:
                    raise SaltusError(f"{name} is named twice among the derivatives. Name it once.")
        if not self.count:
            raise SaltusError(f"No derivative is asked for. {suggest(None, known)}")

    def _assemble(self) -> Model:
        base, saltation = self._located, self.saltation
        modes = {mode: dict(flow) for mode, flow in base.modes.items()}
        for flow in modes.values():
            for k, tangent in enumerate(self._tangents):
                flow |= {saltation.symbol(state, k): tangent(flow[state]) for state in self._varied}
            flow |= dict.fromkeys([*self._shifts, *self._records], sp.S.Zero)
        events = [self._event(event) for event in base.events]
        section = base.section and self._section(base.section, modes)
        rates = {rate.name: symbol.name for rate, symbol in saltation.input_rates.items()}
        rates = base.metadata.get("input_rates", {}) | rates
        return base.replace(
            states=list(next(iter(modes.values()))),
            parameters={**base.parameters, **self._free},
            inputs=[*base.inputs, *saltation.input_rates],
            modes=modes,
            events=events,
            section=section,
            definitions=saltation.definitions,
            metadata={**base.metadata, "input_rates": rates, "scales": base.metadata.get("scales", {}) | self._scales},
        )

    def _event(self, event: Event) -> Event:
        """An event with no guard fires only in the instant of the event before it, whose shift is still stored."""
        saltation, reset, shifts = self.saltation, dict(event.reset), self._shifts
        if event.name in self._switches.kinks:  # the flow is the same on both sides, so only the cell changes
            shifts = [sp.S.Zero] * self.count
        elif event.guard is not None:
            shifts, sharpness = self._crossing(event)
            reset |= dict(zip(self._shifts, shifts, strict=True))
            reset |= {self._records[0]: sp.Max(self._records[0], sharpness, evaluate=False)}
            reset |= {self._records[1]: self._records[1] + self._tied(event)}
        for k, (tangent, shift) in enumerate(zip(self._tangents, shifts, strict=True)):
            after = saltation.jump(event, tangent, shift)
            jump = {saltation.symbol(state, k): after[state] for state in self._varied}
            reset |= {symbol: new for symbol, new in jump.items() if new != symbol}
        return dataclasses.replace(event, reset=reset)

    def _crossing(self, event: Event) -> tuple[list[sp.Expr], sp.Expr]:
        """The time shifts at a guard, and the sharpness of the crossing."""
        saltation, let = self.saltation, self.saltation.let
        rate, hidden = saltation.guard_rate(event), event.name in self._switches.events
        stuck = self._shifts if hidden else [sp.S.Zero] * self.count
        if rate == 0:
            shifts, sharpness = stuck, sp.Float(SHARPEST)
        else:
            crosses = let(_above(_size(rate), self._largest(event, of_rate=True) / SHARPEST))
            pairs = zip(self._tangents, stuck, strict=True)
            shifts = [_choose(crosses, saltation.time_shift(event, tangent), kept) for tangent, kept in pairs]
            fall = let(2 * _size(let(saltation.rate(rate))) * self._largest(event, of_rate=False))
            fastest = sp.Max(fall, self._largest(event, of_rate=True) ** 2, evaluate=False)
            sharpness = _choose(crosses, let(fastest) / rate**2, SHARPEST)
        if hidden:
            sharpness = self._sharpness_of_switch(event, let(sharpness))
        if self._switches.cause:
            # A guard that jumps past zero does so with the event before it, or at a time that no perturbation moves.
            cause = self._located.symbols[self._switches.cause]
            crossed, clocked = (let(sp.Eq(cause, code, evaluate=False)) for code in (CROSSED, CLOCKED))
            pairs = zip(shifts, self._shifts, strict=True)
            shifts = [_choose(crossed, let(own), let(_choose(clocked, 0, shared))) for own, shared in pairs]
            sharpness = _choose(crossed, let(sharpness), 0)
        return [let(shift) for shift in shifts], let(sharpness)

    def _largest(self, event: Event, of_rate: bool) -> sp.Symbol:
        """The largest size that the guard of this name, or its rate, has had at any instant. The kernel keeps it."""
        saltation, word = self.saltation, f"guard{self._located.event_names.index(event.name)}"
        source, scale = (saltation.symbol(word, f"{'speed' if of_rate else 'size'}{end}") for end in ("", "_most"))
        if scale.name not in self._scales:
            named = [other for other in self._located.events if other.name == event.name and other.guard is not None]
            formulas = {other.mode: saltation.guard_rate(other) if of_rate else other.guard for other in named}
            saltation.definitions |= {source: formulas, scale: sp.S.One}
            self._scales[scale.name] = source.name
        return scale

    def _sharpness_of_switch(self, event: Event, sharpness: sp.Expr) -> sp.Expr:
        """A switch matters only if the flow jumps and a perturbation moves it. A start on it then has no side."""
        saltation, let, symbols = self.saltation, self.saltation.let, self._located.symbols
        gains = [gain for state, gain in saltation.gain(event).items() if state in self.base.states]
        moves = [let(tangent(event.guard)) for tangent in self._tangents]
        matters = let(_above(let(sp.Add(*map(_size, gains)) * sp.Add(*map(_size, moves))), 0))
        low, high = (symbols[name] for name in self._switches.cells[self._switches.events[event.name][0]])
        return _choose(matters, let(_choose(let(_above(high, low)), sharpness, SHARPEST)), 0)

    def _tied(self, event: Event) -> sp.Expr:
        let, hidden = self.saltation.let, self._switches.events
        others = [
            ~let(_above(_size(let(other.guard)), self._nearness(other))) & let(other.when)
            for other in (self._located.events if event.name not in hidden else ())
            if other.mode == event.mode
            and other.name not in hidden
            and other.guard not in (None, event.guard, -event.guard)
        ]
        return _choose(let(sp.Or(*others)), 1, 0)

    def _nearness(self, event: Event) -> sp.Expr:
        moved = _size(self.saltation.let(self.saltation.guard_rate(event) * time))
        return self.saltation.let(TIE * self._largest(event, of_rate=False) + TIE_IN_TIME * moved)

    def _section(self, section: Section, modes: dict[str, dict[sp.Symbol, sp.Expr]]) -> Section:
        saltation, coordinates, embed = self.saltation, dict(section.coordinates), dict(section.embed)
        on_section = {name: self.base.symbols.get(name, sp.Symbol(name)) for name in coordinates}
        for k, tangent in enumerate(self._tangents):
            seeds = {symbol: saltation.symbol(name, k) for name, symbol in on_section.items()}
            lifted = saltation.tangent(seeds | self._moved[k], f"embed{k}")
            embed |= {saltation.symbol(state, k): lifted(section.embed[state]) for state in self._varied}
            shift = self._shifts[k]
            if section.period is not None:
                shift = lifted(section.period) / section.period
                if shift != 0:  # every strobe since the start has come later
                    origin = saltation.symbol("origin", "")
                    embed[origin], shift = time, shift * (time - origin)
                    for flow in modes.values():
                        flow[origin] = sp.S.Zero
            for name, value in section.coordinates.items():
                coordinates[self.name(name, k)] = tangent(value) + saltation.rate(value) * shift
            coordinates[self._shifts[k].name] = shift
        coordinates |= {record.name: record for record in self._records}
        added = dict.fromkeys(list(coordinates)[len(on_section) :], 0.0) | self._identity(list(on_section))
        return dataclasses.replace(
            section,
            coordinates=coordinates,
            embed=embed | dict.fromkeys(self._shifts, sp.S.Zero),
            defaults={**section.defaults, **added},
        )


_variational = lru_cache(maxsize=64)(Variational)


def _above(larger: Any, smaller: Any) -> sp.Basic:
    return sp.Gt(larger, smaller, evaluate=False)


def _size(value: sp.Expr) -> sp.Expr:
    return abs(value) if value.is_number else sp.Abs(value, evaluate=False)


def _choose(condition: sp.Basic, chosen: Any, otherwise: Any) -> sp.Expr:
    return sp.Piecewise((chosen, condition), (otherwise, True))
