import random

import pytest
import sympy as sp

import saltus as sl
from saltus.storage.formulas import parse_formula
from saltus.storage.printing import format_formula

x, y, z = sp.symbols("x y z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1/3", 2 * x**2 + sp.Rational(1, 3)),
        ("-x^2", -(x**2)),
        ("2^-x / y / z", 2**-x / y / z),
        ("x - (y - z)", x - y + z),
        ("--x * -(y*z)", -x * y * z),
        ("1e-3*x +\n .5", 0.001 * x + 0.5),
        ("sin(2*pi*time)", sp.sin(2 * sp.pi * sl.time)),
        ("gamma + E + I + lambda + is + None", sum(sp.symbols("gamma E I lambda is None"))),
        ("ϕ + φ + µ", sum(sp.symbols("ϕ φ µ"))),
        ("0 < x <= 1 or not y == z", ((x > 0).reversed & (x <= 1)) | sp.Ne(y, z)),
        ("(x > 0) & ~(y > 0)", (x > 0) & (y <= 0)),
        ("x if y > 0 else -x", sp.Piecewise((x, y > 0), (-x, True))),
        ("Piecewise((x, y > 0), (0, True))", sp.Piecewise((x, y > 0), (0, True))),
        ("abs(x) % max(y, 2) + sqrt(z)", sp.Mod(abs(x), sp.Max(y, 2)) + sp.sqrt(z)),
        ("exp(-10000*x) + 10^300", sp.exp(-10000 * x) + 10**300),
    ],
)
def test_text_means_what_a_mathematician_reads(text, expected):
    assert parse_formula(text) == expected


def test_given_symbols_are_used():
    mass, pi = sp.Symbol("m", positive=True), sp.Symbol("pi")
    assert parse_formula("m*pi", [mass, pi]) == parse_formula("m*pi", {"m": mass, "pi": pi}) == mass * pi


@pytest.mark.parametrize(
    "text",
    [
        *("", "x y", "2x", "x +", "x = 1", "x, y", "x.real", "x[0]", "'x'", "open(x)", "lambda: 1", "2j", "x // y"),
        *("sin()", "sin(x, y)", "sqrt(x, y)", "sin(x=1)", "Piecewise(x)", "x > 0 & y < 1", "(x > 0) + 1", "(x := 1)"),
        *("1/0", "sqrt(-1)", "1e999", "9**9**9", "9.0^9^9^9", "(2*x)^(10^9)", "exp(10^9*log(9))", "9^(x + 10^9)"),
        *("floor(exp(exp(100)))", "(" * 500 + "x" + ")" * 500, "x" + "^x" * 5000, "x # y", "$1"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text):
    with pytest.raises(sl.SaltusError, match="Cannot read the formula"):
        parse_formula(text)


def test_a_misspelt_function_gets_a_suggestion():
    with pytest.raises(sl.SaltusError, match="Did you mean 'tanh'"):
        parse_formula("tanhh(x)")


def random_formula(rng, depth, evaluate):
    if not depth:
        return sp.sympify(rng.choice([x, y, z, x, y, sp.pi, sp.E, 1, -1, 2, sp.Rational(-2, 3), rng.gauss(0, 1)]))
    a, b, c = (random_formula(rng, rng.randrange(depth), evaluate) for _ in range(3))
    power = sp.sympify(rng.choice([-1, -2, 2, sp.S.Half, -sp.S.Half, sp.Rational(-3, 2), 1.5, y]))
    choices = [(sp.Add, a, b, c), (sp.Mul, a, b, c), (sp.Mul, a, b), (sp.Pow, a, power), (sp.sin, a), (sp.exp, a + x)]
    function, *arguments = rng.choice(choices)
    return function(*arguments, evaluate=evaluate)


@pytest.mark.parametrize("evaluate", [True, False])
def test_random_trees_come_back_exactly(evaluate):
    rng = random.Random(1)
    for _ in range(400):
        tree = random_formula(rng, 4, evaluate)
        if not tree.has(sp.I, sp.zoo, sp.nan):
            assert parse_formula(format_formula(tree), evaluate=False) == tree


@pytest.mark.parametrize(
    "tree",
    [
        sp.Mul(2, x + y, z),
        sp.Mul(-1, x + y, 1 / z),
        (0.1 + 0.2) * x - 5e-324 * y + 1.0 * z,
        sp.Float("-0.1", 30) * x + sp.pi.evalf(5),
        sp.Symbol("pi") * sp.pi + sp.Symbol("and") + sp.Symbol("a b") + sp.Symbol("sin") * sp.sin(x),
        sp.Piecewise((x, (x > 0) & ((y < 1) | z)), (sp.Heaviside(y), sp.Xor(z, x >= y)), (sp.Min(x, y, 1), True)),
        sp.ITE(z, x < sp.oo, sp.Eq(x, y)),
        ~z | (x > -sp.oo),
        sp.atan2(y, x) / sp.sqrt(x**2 + y**2) - sp.Mod(x, 2),
        sp.Add(*sp.symbols("a:3500")),
    ],
    ids=lambda tree: type(tree).__name__,
)
def test_awkward_formulas_come_back_either_way(tree):
    text = format_formula(tree)
    assert parse_formula(text) == parse_formula(text, evaluate=False) == tree


def test_shared_parts_do_not_double_the_text():
    tree = x
    for _ in range(40):
        tree = sp.Add(sp.sin(tree, evaluate=False), sp.cos(tree, evaluate=False), evaluate=False)
    text = format_formula(tree)
    assert len(text) < 10_000
    assert hash(parse_formula(text, evaluate=False)) == hash(tree)
