"""Working on formulas that rest on a growing dictionary of definitions, without ever substituting them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from saltus.codegen.evaluate import evaluator
from saltus.description.definitions import Definitions, in_order, needed
from saltus.description.expressions import ByMode, in_mode, symbols_in
from saltus.description.model import Model
from saltus.values.kinds import Floats

# {name: number or array} -> the formulas' values, along a new last axis.
Function = Callable[[Mapping[str, Any]], Floats]


def resting_on(definitions: Definitions, formulas: Iterable[sp.Basic], mode: str | None = None) -> Definitions:
    """The definitions that the formulas use, each after those that it uses. With `mode`, as they are in that mode."""
    return in_order(needed(definitions, formulas, mode))


def restated(
    definitions: Definitions, formulas: Sequence[sp.Basic], mode: str, swaps: Mapping[sp.Symbol, Any], suffix: str
) -> list[sp.Basic]:
    """The formulas as they are in `mode`, with some symbols swapped. Definitions that this changes are copied."""
    swaps = dict(swaps)
    for symbol, value in resting_on(definitions, formulas, mode).items():
        if (changed := in_mode(value, mode).xreplace(swaps)) is not definitions[symbol]:
            swaps[symbol] = define(definitions, f"{symbol.name}_{suffix}", changed)
    return [formula.xreplace(swaps) for formula in formulas]


def define(definitions: Definitions, name: str, value: ByMode) -> sp.Symbol:
    definitions[symbol := sp.Symbol(name)] = value
    return symbol


def degree(definitions: Definitions, formula: sp.Basic, variables: Iterable[sp.Symbol], mode: str) -> float:
    """The formula's degree as a polynomial in the variables, or infinity if it is not one."""
    known: dict[sp.Basic, float] = dict.fromkeys(variables, 1)

    def of(node: sp.Basic) -> float:
        if node not in known:
            inner = [of(argument) for argument in node.args]
            if node.is_Mul:
                known[node] = sum(inner)
            elif node.is_Add or isinstance(node, sp.Piecewise | sp.functions.elementary.piecewise.ExprCondPair):
                known[node] = max(inner)
            elif node.is_Pow and node.exp.is_Number and node.exp > 0 and float(node.exp).is_integer():
                known[node] = inner[0] * float(node.exp)
            else:
                known[node] = math.inf if any(inner) else 0
        return known[node]

    for symbol, value in resting_on(definitions, [formula], mode).items():
        known[symbol] = of(value)
    return of(formula)


def function(model: Model, definitions: Definitions, formulas: Sequence[Any], mode: str) -> Function:
    """Formulas as one NumPy function. Whatever they use beyond the model's own symbols is an argument too."""
    formulas = [sp.sympify(formula, strict=True) for formula in formulas]
    kept = resting_on(definitions, formulas, mode)
    free = symbols_in([*formulas, *kept.values()]) - kept.keys() - set(model.symbols.values())
    scope = Model(
        model.name,
        model.states,
        {**model.parameters, **dict.fromkeys(free)},
        {mode: dict.fromkeys(model.states, 0)},
        inputs=[symbol for symbol in model.inputs if symbol not in kept],
        definitions=kept,
    )
    evaluate = evaluator(scope, formulas)

    def stacked(values: Mapping[str, Any]) -> Floats:
        shape = np.broadcast_shapes(*(value.shape for value in values.values() if isinstance(value, np.ndarray)))
        result = np.empty((len(formulas), *shape))
        for row, column in enumerate(evaluate(values)):
            result[row] = column
        return np.moveaxis(result, 0, -1)

    return stacked


def named(symbols: Iterable[sp.Symbol], columns: Floats) -> dict[str, Floats]:
    """The leading columns of an array, under the symbols' names."""
    return {symbol.name: columns[..., i] for i, symbol in enumerate(symbols)}
