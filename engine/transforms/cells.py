"""A switch, and the cell between two of its thresholds in which its argument is held to lie."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from saltus.description.definitions import Definitions, dependencies, in_order, needed

PREFIX = "saltus_switch"
# Beyond the last threshold, a cell ends here.
FAR = sp.Float(1e300)
# The phases of a switch.
SLIDING, LOCATED, STALE = -1, 0, 1


class Formulas:
    """A model's definitions, and those that are added to them. SymPy is never asked to decide a condition."""

    def __init__(self, definitions: Mapping[sp.Symbol, Any]) -> None:
        self.definitions: Definitions = dict(definitions)
        self._names: dict[sp.Basic, sp.Symbol] = {}

    def let(self, formula: Any) -> sp.Basic:
        if (formula := sp.sympify(formula, strict=True)).is_Atom:
            return formula
        if formula not in self._names:
            self._names[formula] = sp.Symbol(f"{PREFIX}_part{len(self._names)}")
            self.definitions[self._names[formula]] = formula
        return self._names[formula]

    def above(self, left: Any, right: Any, or_equal: bool = False) -> sp.Basic:
        return self.let((sp.Ge if or_equal else sp.Gt)(self.let(left), self.let(right), evaluate=False))

    def choose(self, condition: sp.Basic, then: Any, otherwise: Any) -> sp.Expr:
        if condition == sp.true or then == otherwise:
            return self.let(then)
        pieces = (self.let(then), self.let(condition)), (self.let(otherwise), True)
        return self.let(sp.Piecewise(*pieces, evaluate=False))

    def if_finite(self, value: sp.Expr, otherwise: Any) -> sp.Expr:
        return self.choose(self.above(FAR, sp.Abs(self.let(value), evaluate=False)), value, otherwise)

    def used(self, formulas: Iterable[sp.Basic], mode: str) -> Definitions:
        """The definitions that the formulas need in a mode, each after those that it uses."""
        return in_order(needed(self.definitions, formulas, mode))

    def swapped(self, formulas: list[sp.Basic], swaps: Mapping[sp.Basic, sp.Basic], mode: str) -> list[sp.Basic]:
        """The formulas with some parts replaced, in them and in copies of the definitions that they use."""
        swaps = dict(swaps)
        for symbol, value in self.used(formulas, mode).items():
            if symbol not in swaps and (there := _swapped(value, swaps)) is not value:
                swaps[symbol] = self.let(there)
        return [_swapped(formula, swaps) for formula in formulas]

    def reads(self, formulas: Iterable[sp.Basic], mode: str) -> set[sp.Symbol]:
        return dependencies(self.definitions, formulas, mode)


def _swapped(formula: sp.Basic, swaps: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """Like xreplace, but SymPy is not asked to decide any condition."""
    if formula.is_Atom or formula in swaps:
        return swaps.get(formula, formula)
    args = [_swapped(arg, swaps) for arg in formula.args]
    if all(new is old for new, old in zip(args, formula.args, strict=True)):
        return formula
    return formula.func(*args, evaluate=False) if formula.is_Relational or formula.is_Piecewise else formula.func(*args)


@dataclass(eq=False)
class Switch:
    """All the kinks and steps on one `argument`, or with `stairs` those at each of its whole numbers.

    The states `low` and `high` are the thresholds on either side of the argument. They are equal where it starts
    exactly on one, so that a formula has its own value there for as long as the argument stays.
    """

    index: int
    argument: sp.Expr
    stairs: bool
    formulas: Formulas
    thresholds: list[sp.Expr] = field(default_factory=list)
    comparisons: set[tuple[sp.Expr, str]] = field(default_factory=set)  # thresholds, with the signs written at them
    jumps: bool = False  # whether any formula is discontinuous across it

    def __post_init__(self) -> None:
        self.phase, self.low, self.high = (sp.Symbol(f"{PREFIX}{self.index}_{end}") for end in ("phase", "low", "high"))

    def has_own_piece(self) -> bool:
        """Whether a formula is written so as to have a piece for a threshold itself, as static friction is."""
        written = self.comparisons
        return any(sign in ("==", "!=") or {(at, "<"), (at, ">")} <= written for at, sign in written)

    def is_above(self, threshold: sp.Expr) -> sp.Basic:
        return self.formulas.above(self.high, threshold)

    def is_below(self, threshold: sp.Expr) -> sp.Basic:
        return self.formulas.above(threshold, self.low)

    def is_stale(self) -> sp.Basic:
        return self.formulas.above(self.phase, LOCATED)

    def is_sliding(self) -> sp.Basic:
        return self.formulas.above(LOCATED, self.phase)

    def margins(self, argument: sp.Expr) -> list[sp.Expr]:
        """How far the argument is above the cell's lower end, and below its upper end."""
        if self.stairs:
            return [argument - self.low, self.high - argument]
        above, choose = self.formulas.above, self.formulas.choose
        return [
            choose(above(self.low, -FAR), argument - self.low, 1),
            choose(above(FAR, self.high), self.high - argument, 1),
        ]

    def cell_of(self, argument: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        return {self.low: self._next(argument, -1, True), self.high: self._next(argument, 1, True)}

    def cell_above(self, argument: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        """The next cell up, or a later one if the argument has jumped there."""
        low = self._next(self.formulas.choose(self.formulas.above(argument, self.high), argument, self.high), -1, True)
        return {self.low: low, self.high: self._next(low, 1, False)}

    def cell_below(self, argument: sp.Expr | None = None) -> dict[sp.Symbol, sp.Expr]:
        high = self.low
        if argument is not None:
            high = self._next(
                self.formulas.choose(self.formulas.above(self.low, argument), argument, self.low), 1, True
            )
        return {self.low: self._next(high, -1, False), self.high: high}

    def _next(self, value: sp.Expr, way: int, inclusive: bool) -> sp.Expr:
        """The first threshold from a value, upward or downward."""
        formulas = self.formulas
        if self.stairs:
            whole = (sp.ceiling if way > 0 else sp.floor)(formulas.let(value), evaluate=False)
            return formulas.let(whole if inclusive else value + way)
        found = way * FAR
        for threshold in self.thresholds:
            beyond, nearer = (
                ((threshold, value), (found, threshold)) if way > 0 else ((value, threshold), (threshold, found))
            )
            found = formulas.choose(formulas.above(*beyond, inclusive) & formulas.above(*nearer), threshold, found)
        return found
