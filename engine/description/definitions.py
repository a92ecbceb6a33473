"""Which definitions some formulas rest on."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Any

import sympy as sp

from saltus.description.expressions import ByMode, branches, in_mode, symbols_in

# Each value is a formula, or one for each mode.
Definitions = dict[sp.Symbol, Any]


def dependencies(
    definitions: Mapping[sp.Symbol, ByMode], formulas: Iterable[sp.Basic], mode: str | None = None
) -> set[sp.Symbol]:
    """Every symbol that the formulas use, directly or through definitions, in one mode or in any."""
    found = set(fresh := symbols_in(formulas))
    while values := [_within(definitions[symbol], mode) for symbol in fresh if symbol in definitions]:
        fresh = symbols_in(formula for value in values for formula in branches(value)) - found
        found |= fresh
    return found


def needed(
    definitions: Mapping[sp.Symbol, ByMode], formulas: Iterable[sp.Basic], mode: str | None = None
) -> Definitions:
    """Those that the formulas use, in their present order. With `mode`, as they are in that mode."""
    used = dependencies(definitions, formulas, mode)
    return {symbol: _within(value, mode) for symbol, value in definitions.items() if symbol in used}


def in_order(definitions: Mapping[sp.Symbol, ByMode]) -> Definitions:
    """Each after those that it uses. Raises graphlib's CycleError where there is no such order."""
    uses = {
        symbol: sorted((used for used in symbols_in(branches(value)) if used in definitions), key=lambda s: s.name)
        for symbol, value in definitions.items()
    }
    return {symbol: definitions[symbol] for symbol in TopologicalSorter(uses).static_order()}


def _within(value: ByMode, mode: str | None) -> ByMode:
    return value if mode is None else in_mode(value, mode)
