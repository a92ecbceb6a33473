"""The generated code's arithmetic, against mpmath and SymPy. A guardless reset evaluates it in the kernel."""

import functools
import itertools
import random

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import saltus as sl
from saltus.codegen.evaluate import evaluator
from saltus.description.derivatives import Tangent
from saltus.description.expressions import FUNCTIONS

x, y, k = sp.symbols("x y k", real=True)
CHANCE = np.random.default_rng(0)


def compiled(formulas, values):
    """Through a reset, whose results are kept even where they are not finite."""
    results = sp.symbols(f"result:{len(formulas)}")
    event = sl.Event("done", "still", reset=dict(zip(results, formulas, strict=True)), terminal=True)
    model = sl.Model("calculator", [x, y, *results], {k: 1}, {"still": dict.fromkeys([x, y, *results], 0)}, [event])
    run = sl.simulate(model, {"y": 0, **dict.fromkeys(results, 0), **values}, until=1, step=1)
    return np.array([run[result.name] for result in results]), np.array(evaluator(model, formulas)(values))


def exact(formula, *columns):
    function = sp.lambdify([x, y][: len(columns)], formula, "mpmath")

    def real(*point):
        try:
            value = mpmath.mpc(function(*map(mpmath.mpf, point)))
        except ZeroDivisionError:
            return np.nan
        return np.nan if value.imag else float(value.real)

    with mpmath.workdps(50):
        return np.array(list(map(real, *columns)))


SIZES = np.concatenate(
    [10 ** CHANCE.uniform(-300, 300, 60), 10 ** CHANCE.uniform(-9, 13, 120), CHANCE.uniform(0, 4, 120)]
)
SIZES = np.concatenate(
    [SIZES, 1 + np.outer([-1, 1], 10.0 ** -np.arange(1, 16)).ravel(), [1e-310, 40, 700, 709.7, 745, 1e307]]
)
ARGUMENTS = np.concatenate([SIZES, -SIZES])
WAVES = [sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc]
SINGLE = [f for f in FUNCTIONS if f not in (sp.atan2, sp.Min, sp.Max, sp.Mod, sp.Piecewise)]
SINGLE += [sp.sqrt, sp.cbrt]


@functools.cache
def singles():
    return compiled([function(x) for function in SINGLE], {"x": ARGUMENTS})


@pytest.mark.parametrize("function", SINGLE, ids=lambda function: function.__name__)
def test_functions_of_one_argument(function):
    growing = function in (sp.exp, sp.sinh, sp.cosh)
    within = abs(ARGUMENTS) < (1e14 if function in WAVES or growing else np.inf)
    expected = exact(function(x), ARGUMENTS[within])
    size = abs(expected)
    if function in WAVES:  # sine and cosine are accurate relative to 1
        size = np.maximum(size, 1) * np.clip(size, 1, 1e14)
    if function is sp.cbrt:  # as exp(log(x) / 3)
        size = size * np.maximum(1, abs(np.log(size)))
    for results in singles():
        found = results[SINGLE.index(function), within]
        with np.errstate(invalid="ignore"):
            close = (abs(found - expected) <= 1e-15 * size + 1e-322) | (found == expected)
        assert_array_equal(ARGUMENTS[within][~(close | (np.isnan(found) & np.isnan(expected)))], [])


@pytest.mark.parametrize("formulas", [[sp.sin(x)], [sp.cos(x)], [sp.sin(x), sp.cos(x)]], ids=str)
def test_waves_alone_and_in_pairs_whatever_their_neighbours(formulas):
    """Lanes that all hold small angles skip the range reduction."""
    angles = np.sort(np.r_[np.linspace(-2, 2, 1001), np.pi / 4 * np.arange(-9, 10), 1e3, -1e9, 1e13])
    order = np.random.default_rng(0).permutation(len(angles))
    found = compiled(formulas, {"x": angles})[0]
    assert_allclose(found, [exact(formula, angles) for formula in formulas], rtol=0, atol=1e-15)
    assert_array_equal(compiled(formulas, {"x": angles[order]})[0], found[:, order])


def test_a_sine_too_large_to_reduce_is_not_a_number():
    assert not np.isfinite(singles()[0][SINGLE.index(sp.sin), abs(ARGUMENTS) > 1e15]).any()


def test_functions_of_two_arguments():
    numbers = [-1e9, -7, -2.5, -1, -1e-9, 1e-9, 0.3, 1, 2, 3.7, 50]
    first, second = (grid.ravel() for grid in np.meshgrid([0, *numbers], numbers))
    formulas = [sp.atan2(x, y), sp.atan2(y, x), sp.Min(x, y, 1), sp.Max(x, -y), y**x, x**7 / y**3, abs(y) ** -2.5]
    for results in compiled(formulas, {"x": first, "y": second}):
        for formula, found in zip(formulas, results, strict=True):
            expected = exact(formula, first, second)
            known = np.isfinite(expected)
            assert_allclose(
                found[known], expected[known], rtol=1e-13 if formula == y**x else 1e-15, err_msg=str(formula)
            )
            assert not np.isfinite(found[~known]).any()


def test_a_remainder_lies_between_zero_and_the_divisor():
    first, second = np.tile(np.r_[np.arange(-30, 31) / 10, 1e9 + 0.1, -1e-30], 4), np.repeat([0.1, 0.3, 2, -0.7], 63)
    for (found,) in compiled([sp.Mod(x, y)], {"x": first, "y": second}):
        assert ((found / second >= 0) & (found / second <= 1)).all()
        turns = (found - np.mod(first, second)) / second
        assert_allclose(turns, np.round(turns), atol=1e-5)


def test_steps_and_conditions_at_their_edges():
    conditions = [x < y, x <= y, x > y, x >= y, sp.Eq(x, y), sp.Ne(x, y), (x < 0) ^ (y < 0), ~((x > 0) & (y > 0))]
    conditions += [sp.ITE(x > 0, y > 0, y < 0), (x > 0) | (y > 0)]
    formulas = [sp.Piecewise((1, condition), (0, True)) for condition in conditions]
    formulas += [sp.sign(x), sp.Heaviside(x), sp.Heaviside(x, 1), sp.floor(x), sp.ceiling(x), x**y]
    points = [(a, b) for a in (-1, 0, 1) for b in (0, 1, 2)]
    expected = [[float(formula.subs({x: a, y: b})) for a, b in points] for formula in formulas]
    for results in compiled(formulas, dict(zip("xy", np.transpose(points), strict=True))):
        assert_array_equal(results, expected)


def random_formula(chance, depth):
    if not depth:
        return chance.choice([x, y, k, x, y, sp.Rational(chance.randint(1, 9), 4), sp.pi, -x])
    a, b = (random_formula(chance, chance.randrange(depth)) for _ in range(2))
    angle = sum(chance.randint(-3, 3) * term for term in (x, y, k)) + chance.choice([0, 1])
    forms = [
        *(lambda: a + b, lambda: a - 2 * b, lambda: a * b, lambda: -k * a * b + a, lambda: a / (2 + b**2)),
        *(
            lambda: a * sp.sin(angle),
            lambda: a - sp.cos(angle),
            lambda: sp.cos(a) ** 3,
            lambda: (1 + a**2) ** sp.sin(b),
        ),
        *(lambda: sp.exp(-(a**2)), lambda: (1 + a**2) ** sp.Rational(-3, 2), lambda: sp.atan2(a, 1 + b**2)),
        *(
            lambda: sp.tanh(a) * abs(b),
            lambda: sp.Max(a, x) - sp.Min(b, y),
            lambda: sp.Piecewise((a, x < y), (b, True)),
        ),
    ]
    return chance.choice(forms)()


@pytest.mark.parametrize("seed", range(3))
def test_random_formulas_agree_with_sympy(seed):
    chance, (first, second) = random.Random(seed), np.random.default_rng(seed).uniform(-2, 2, (2, 12))
    formulas = [random_formula(chance, 5) + random_formula(chance, 4) for _ in range(20)]
    expected = [exact(formula.xreplace({k: sp.Rational(3, 4)}), first, second) for formula in formulas]
    for results in compiled(formulas, {"x": first, "y": second, "k": 0.75}):
        assert_allclose(results, expected, rtol=1e-12, atol=1e-13)


def test_a_flow_agrees_with_a_reset():
    """Only flows hoist their parameters and share their sines."""
    chance, values = random.Random(9), {"x": np.linspace(-2, 2, 9), "y": 0.4, "k": np.linspace(1, 3, 9)}
    formulas = [random_formula(chance, 5) for _ in range(20)]
    rates = {x: 0, y: 0} | dict(zip(sp.symbols("sum:20"), formulas, strict=True))
    run = sl.simulate(
        sl.Model("sums", list(rates), {k: 1}, {"flow": rates}), dict.fromkeys(map(str, rates), 0) | values, until=1
    )
    assert_allclose([run[f"sum{i}"] for i in range(20)], compiled(formulas, values)[0], rtol=1e-13, atol=1e-13)


def slope(formula, point):
    with mpmath.workdps(50):
        function = sp.lambdify([x, y, k], formula, "mpmath")
        return float(mpmath.diff(lambda s: function(point["x"] + s, point["y"] - 2 * s, point["k"]), 0))


def test_a_tangent_goes_through_definitions_and_every_function():
    inner, chance, point = sp.Symbol("inner"), random.Random(4), {"x": 0.3, "y": 0.7, "k": 1.1}
    formulas = [function(inner + int(function is sp.acosh)) for function in SINGLE]
    formulas += [sp.Mod(5 * inner, y), sp.atan2(inner, y), inner**inner, sp.Max(inner, y), sp.Min(inner, y, k)]
    formulas += [random_formula(chance, 4).xreplace({y: inner}) for _ in range(20)]
    definitions = {inner: x * y + sp.sin(k * x)}
    tangent = Tangent(definitions, {x: 1, y: -2}, "d")
    rates = [tangent(formula) for formula in formulas]
    model = sl.Model("point", [x, y], {k: 1}, {"still": {x: 0, y: 0}}, definitions=definitions)
    expected = [slope(formula.xreplace({inner: definitions[inner]}), point) for formula in formulas]
    assert_allclose(evaluator(model, rates)(point), expected, rtol=1e-12, atol=1e-13)


def test_a_tangent_follows_a_long_chain_and_formulas_by_mode():
    links = sp.symbols("link:1500")
    definitions = {links[0]: {"a": x**2}} | {link: before + x for before, link in itertools.pairwise(links)}
    rate = Tangent(definitions, {x: 1}, "d")(links[-1])
    model = sl.Model("chain", [x], {}, {"a": {x: 0}, "b": {x: 0}}, definitions=definitions)
    assert [evaluator(model, [rate], mode)({"x": 3})[0] for mode in "ab"] == [1505, 1499]
