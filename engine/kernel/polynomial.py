"""Quintic polynomials on [0, 1], given by their six Bernstein coefficients. Tasks and logic both use these."""

from saltus.codegen.lanes import Value, fma

Quintic = tuple[Value, Value, Value, Value, Value, Value]


def powers(b: Quintic) -> Quintic:
    """The same polynomial by its coefficients of 1, θ, θ², ..."""
    d0, d1, d2, d3, d4 = b[1] - b[0], b[2] - b[1], b[3] - b[2], b[4] - b[3], b[5] - b[4]
    e0, e1, e2, e3 = d1 - d0, d2 - d1, d3 - d2, d4 - d3
    f0, f1, f2 = e1 - e0, e2 - e1, e3 - e2
    return b[0], 5.0 * d0, 10.0 * e0, 10.0 * f0, 5.0 * (f1 - f0), (f2 - f1) - (f1 - f0)


def slope_and_bend_at_end(b: Quintic) -> tuple[Value, Value]:
    """The coefficients of θ − 1 and of its square."""
    return 5.0 * (b[5] - b[4]), 10.0 * (b[5] - 2.0 * b[4] + b[3])


def derivative(p: Quintic) -> Quintic:
    return p[1], 2.0 * p[2], 3.0 * p[3], 4.0 * p[4], 5.0 * p[5], 0.0


def value(p: Quintic, x: Value) -> Value:
    square = x * x
    return fma(square, fma(square, fma(p[5], x, p[4]), fma(p[3], x, p[2])), fma(p[1], x, p[0]))
