"""Derivatives that go through a model's definitions by the chain rule, and never substitute them."""

from collections.abc import Mapping
from functools import lru_cache

import sympy as sp

from saltus.description.expressions import ByMode, is_condition, map_modes, symbols_in


@lru_cache(maxsize=100_000)
def partial(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂expression/∂symbol for real arguments, with steps and kinks differentiated on their smooth pieces."""
    if expression == symbol:
        return sp.S.One
    if symbol not in expression.free_symbols or isinstance(expression, sp.sign | sp.Heaviside | sp.floor | sp.ceiling):
        return sp.S.Zero
    args = expression.args
    if isinstance(expression, sp.Piecewise):
        return sp.Piecewise(*[(partial(value, symbol), condition) for value, condition in args])
    inner = [partial(arg, symbol) for arg in args]
    if expression.is_Add:
        return sp.Add(*inner)
    if expression.is_Mul:
        return sp.Add(*[sp.Mul(*args[:i], d, *args[i + 1 :]) for i, d in enumerate(inner) if d != 0])
    if expression.is_Pow:
        base, power = args
        through_power = expression * sp.log(base) * inner[1] if inner[1] != 0 else 0
        return power * base ** (power - 1) * inner[0] + through_power
    if isinstance(expression, sp.Abs):
        return sp.sign(args[0]) * inner[0]
    if isinstance(expression, sp.Mod):
        return inner[0] - sp.floor(args[0] / args[1]) * inner[1]
    return sp.Add(*[expression.fdiff(i + 1) * d for i, d in enumerate(inner) if d != 0])


class Tangent:
    """The derivative along one direction, given as `seeds`: {symbol: its rate of change}.

    Calling it differentiates an expression. The rate of each definition that it meets becomes a new definition,
    named with `suffix` and appended to the `definitions` dictionary, which is changed in place. Several tangents
    may share that dictionary, and so differentiate each other's results. One seed of 1 gives a column of a
    Jacobian, and a flow as the seeds gives the time derivative.

    >>> x, s = sp.symbols("x s")
    >>> definitions = {s: sp.sin(x)}
    >>> Tangent(definitions, {x: 1}, "dx")(s**2), definitions
    (2*s*s_dx, {s: sin(x), s_dx: cos(x)})
    """

    def __init__(self, definitions: dict[sp.Symbol, ByMode], seeds: Mapping[sp.Symbol, sp.Expr], suffix: str) -> None:
        self.definitions, self.suffix = definitions, suffix
        self._rates = {symbol: sp.sympify(rate, strict=True) for symbol, rate in seeds.items()}

    def __call__(self, expression: ByMode) -> ByMode:
        formulas = expression.values() if isinstance(expression, Mapping) else [expression]
        pending = [(symbol, False) for symbol in sorted(symbols_in(formulas), key=str)]
        while pending:  # depth first, without recursion: chains of definitions run to thousands
            symbol, ready = pending.pop()
            if symbol in self._rates or symbol not in self.definitions:
                continue
            value = self.definitions[symbol]
            if ready:
                self._define(symbol, map_modes(self._chain, value))
            else:
                used = symbols_in(value.values() if isinstance(value, Mapping) else [value])
                pending += [(symbol, True), *((item, False) for item in sorted(used, key=str))]
        return map_modes(self._chain, expression)

    def _chain(self, expression: sp.Basic) -> sp.Expr:
        if is_condition(expression):
            return sp.S.Zero
        moving = [symbol for symbol in expression.free_symbols if self._rates.get(symbol, 0) != 0]
        return sp.Add(*[partial(expression, symbol) * self._rates[symbol] for symbol in moving])

    def _define(self, symbol: sp.Symbol, rate: ByMode) -> None:
        if isinstance(rate, Mapping) and all(item == 0 for item in rate.values()):
            rate = sp.S.Zero
        if isinstance(rate, Mapping) or not rate.is_Atom:
            name = sp.Symbol(f"{symbol.name}_{self.suffix}")
            if self.definitions.setdefault(name, rate) != rate:
                raise ValueError(f"{name} is already defined otherwise: give this Tangent another suffix.")
            rate = name
        self._rates[symbol] = rate
