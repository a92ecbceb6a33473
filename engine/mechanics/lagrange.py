"""Lagrange's equations, with products of sines and cosines turned into sums so that they cancel."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

import sympy as sp

from saltus.description.arguments import as_mapping
from saltus.description.derivatives import partial
from saltus.description.expressions import as_formula, time

Rates = Mapping[sp.Symbol, sp.Expr]


def drift(expression: sp.Expr, rates: Rates) -> sp.Expr:
    """The rate of change of an expression through time and the coordinates, with the velocities held."""
    return sp.Add(partial(expression, time), *[partial(expression, q) * rate for q, rate in rates.items()])


def with_rates(relabel: Rates, rates: Rates) -> dict[sp.Symbol, sp.Expr]:
    """A change of coordinates, together with the change of rates that follows from it."""
    return {**relabel, **{rates[q]: drift(value, rates) for q, value in relabel.items()}}


def kinetic_energy(
    coordinates: Rates, masses: Iterable[tuple[Any, Iterable[Any]]] = (), inertias: Iterable[tuple[Any, Any]] = ()
) -> sp.Expr:
    """Σ m|ṗ|²/2 + Σ I φ̇²/2, for `masses` [(m, position p)] and `inertias` [(I, angle φ)].

    >>> theta, omega, m = sp.symbols("theta omega m")
    >>> kinetic_energy({theta: omega}, [(m, (sp.sin(theta), -sp.cos(theta)))])
    m*omega**2/2
    """
    rates = as_mapping(coordinates, "coordinates, which maps each coordinate to its rate,")
    terms = [(mass, component) for mass, position in masses for component in position] + list(inertias)
    moving = {str(symbol): symbol for symbol in (time, *rates, *rates.values())}

    def checked(value: Any, what: str) -> sp.Expr:
        """Symbols go by name here too, or a position in another `x` would seem to stand still."""
        formula = as_formula(value, what)
        return formula.xreplace({symbol: moving.get(symbol.name, symbol) for symbol in formula.free_symbols})

    squares = [checked(m, "A mass") * drift(checked(p, "A position"), rates) ** 2 / 2 for m, p in terms]
    return tidy(sp.Add(*squares), moving.values())


def mass_and_bias(kinetic: sp.Expr, rates: Rates) -> tuple[sp.Matrix, sp.Matrix]:
    """M and B in d/dt ∂T/∂q̇ − ∂T/∂q = M q̈ + B."""
    moving = {time, *rates, *rates.values()}
    kinetic = tidy(kinetic, moving)
    momenta = [partial(kinetic, rate) for rate in rates.values()]
    mass = [[tidy(partial(momentum, rate), moving) for rate in rates.values()] for momentum in momenta]
    bias = [tidy(drift(p, rates) - partial(kinetic, q), moving) for p, q in zip(momenta, rates, strict=True)]
    return sp.Matrix(mass), sp.Matrix(bias)


def tidy(expression: sp.Expr, moving: Collection[sp.Symbol]) -> sp.Expr:
    """The same expression as a Fourier sum in the moving angles, with each term's constant factor gathered.

    This is the only simplification that linkages need, and it is thousands of times quicker than sympy.simplify.

    >>> a, b, m = sp.symbols("a b m")
    >>> tidy(m * (sp.cos(a) + sp.cos(b)) ** 2 + m * (sp.sin(a) + sp.sin(b)) ** 2, {a, b})
    2*m*cos(a - b) + 2*m
    """
    waves: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for (wave, monomial), constant in _series(expression, frozenset(moving)).items():
        waves[wave].append(constant * monomial)
    return sp.Add(*[wave * sp.Add(*terms) for wave, terms in waves.items()])


# {(sine, cosine or 1; the other moving factors): the constant that multiplies them}
Series = dict[tuple[sp.Expr, sp.Expr], sp.Expr]


def _series(expression: sp.Expr, moving: frozenset[sp.Symbol]) -> Series:
    one = sp.S.One
    if moving.isdisjoint(expression.free_symbols):
        return {(one, one): expression}
    if isinstance(expression, sp.sin | sp.cos):
        return {(expression, one): one}
    if expression.is_Add:
        return _gathered([item for term in expression.args for item in _series(term, moving).items()])
    if expression.is_Mul:
        factors = [_series(factor, moving) for factor in expression.args]
    elif expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        factors = [_series(expression.base, moving)] * int(expression.exp)
    else:
        return {(one, expression): one}
    product = factors[0]
    for factor in factors[1:]:
        product = _gathered(
            [
                ((wave, left_rest * right_rest), share * left * right)
                for (left_wave, left_rest), left in product.items()
                for (right_wave, right_rest), right in factor.items()
                for share, wave in _wave_product(left_wave, right_wave)
            ]
        )
    return product


def _gathered(terms: list[tuple[tuple[sp.Expr, sp.Expr], sp.Expr]]) -> Series:
    constants = defaultdict(list)
    for key, constant in terms:
        constants[key].append(constant)
    sums = {key: sp.Add(*items) for key, items in constants.items()}
    return {key: total for key, total in sums.items() if total != 0}


@cache
def _wave_product(left: sp.Expr, right: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """A product of two waves as [(coefficient, wave)], by the product-to-sum formulas."""
    if left == 1 or right == 1:
        return [(sp.S.One, left * right)]
    if isinstance(left, sp.cos) and isinstance(right, sp.sin):
        left, right = right, left
    total, difference = left.args[0] + right.args[0], left.args[0] - right.args[0]
    if left.func != right.func:
        waves = [sp.sin(total), sp.sin(difference)]
    else:
        waves = [sp.cos(difference), sp.cos(total) if isinstance(left, sp.cos) else -sp.cos(total)]
    split = [wave.as_independent(sp.sin, sp.cos, as_Add=False) for wave in waves if wave != 0]
    return [(share / 2, wave) for share, wave in split]
