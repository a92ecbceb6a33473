"""What one event does to a perturbation, as formulas.

A perturbation δx, taken at a fixed time, meets the guard g earlier or later by τ, and leaves the reset R as δx⁺:

    τ = −δg / ġ        δx⁺ = δR + (Ṙ − f⁺(R)) τ

δ is the derivative along the perturbation of states and parameters, the dot is the time derivative along the flow
before the event, and f⁺ is the flow after it. Eliminating τ gives the saltation matrix.
"""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from saltus.description.definitions import needed
from saltus.description.derivatives import Tangent
from saltus.description.events import Event
from saltus.description.expressions import ByMode, symbols_in, time
from saltus.description.model import Model


class Saltation:
    """The pieces of a model's saltation matrices. Close the model's input laws first, with `close_loop`.

    Every formula is to be evaluated just before the event, in the event's mode, with `definitions`: the model's own
    and those added here. They may also read `input_rates`, which are {symbol of an input's time derivative: input}.
    `rate` takes the time derivative of any formula along the flow, and `tag` is in every name made here.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.tag = model, "tan"
        while any(f"_{self.tag}" in name for name in model.symbols):
            self.tag += "n"
        self.definitions: dict[sp.Symbol, ByMode] = dict(model.definitions)
        self.input_rates = {self.symbol(symbol, "rate"): symbol for symbol in model.inputs}
        self._named: dict[Any, sp.Symbol] = {}
        self._flows_after: dict[Any, dict[sp.Symbol, sp.Expr]] = {}
        self._uses: dict[sp.Basic, list[sp.Symbol]] = {}
        rates = {time: sp.S.One, **{symbol: rate for rate, symbol in self.input_rates.items()}}
        for state in model.states:
            by_mode = {mode: flow[state] for mode, flow in model.modes.items() if flow[state] != 0}
            if by_mode:
                rates[state] = self.symbol(state, "rate")
                self.definitions[rates[state]] = by_mode
        self.rate = self.tangent(rates, "rate")

    def symbol(self, name: object, suffix: object) -> sp.Symbol:
        return sp.Symbol(f"{name}_{self.tag}{suffix}")

    def tangent(self, seeds: Mapping[sp.Symbol, sp.Expr], suffix: object) -> Tangent:
        """The derivative δ along a perturbation, given as {state or parameter: its change}."""
        return Tangent(self.definitions, seeds, f"{self.tag}{suffix}")

    def let(self, formula: sp.Basic) -> sp.Basic:
        """A formula as one symbol, so that what is built on it stays small."""
        if formula.is_Atom:
            return formula
        if formula not in self._named:
            self._named[formula] = self.symbol(f"part{len(self._named)}", "")
            self.definitions[self._named[formula]] = formula
        return self._named[formula]

    def guard_rate(self, event: Event) -> sp.Expr:
        """ġ, which is zero where the motion grazes the guard."""
        return self.let(self.rate(event.guard))

    def time_shift(self, event: Event, tangent: Tangent) -> sp.Expr:
        """τ = −δg / ġ, for an event with a guard. One without shares the shift of the event that set it off."""
        return -self.let(tangent(event.guard)) / self.guard_rate(event)

    def gain(self, event: Event) -> dict[sp.Symbol, sp.Expr]:
        """Ṙ − f⁺(R): what each state gains by a delay of the event. No flow follows a terminal event."""
        before = self.model.modes[event.mode]
        after = dict.fromkeys(before, sp.S.Zero) if event.terminal else self.flow_after(event)
        return {
            state: self.let((self.rate(event.reset[state]) if state in event.reset else before[state]) - after[state])
            for state in before
        }

    def jump(self, event: Event, tangent: Tangent, shift: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        """δx⁺ for each state, where the event comes later by `shift`."""
        return {state: tangent(event.reset.get(state, state)) + g * shift for state, g in self.gain(event).items()}

    def flow_after(self, event: Event) -> dict[sp.Symbol, sp.Expr]:
        """f⁺(R): the target mode's flow at the state that the reset gives, in terms of the state before."""
        key = (event.target, frozenset(event.reset.items()))
        if key not in self._flows_after:
            swaps = {state: self.let(value) for state, value in event.reset.items()}
            flow = self.model.modes[event.target]
            for symbol, value in needed(self.model.definitions, flow.values(), event.target).items():
                if (formula := self._swapped(value, swaps)) is not self.model.definitions[symbol]:
                    swaps[symbol] = self.let(formula)
            self._flows_after[key] = {state: self._swapped(rate, swaps) for state, rate in flow.items()}
        return self._flows_after[key]

    def _swapped(self, formula: sp.Basic, swaps: dict[sp.Symbol, sp.Basic]) -> sp.Basic:
        if formula not in self._uses:
            self._uses[formula] = list(symbols_in([formula]))
        own = {symbol: swaps[symbol] for symbol in self._uses[formula] if symbol in swaps}
        for symbol, value in own.items():
            # SymPy would evaluate 1/0 in a branch that is never taken, so even a number keeps a name.
            if not value.is_Symbol:
                own[symbol] = self._named.setdefault(value, self.symbol(f"part{len(self._named)}", ""))
                self.definitions.setdefault(own[symbol], value)
        return formula.xreplace(own) if own else formula
