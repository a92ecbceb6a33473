"""Elementary functions without branches or library calls, either of which would leave the lanes scalar.

Each is accurate to a few units in 1e-16, of its value or (near the zeros of sine and cosine) of 1.
Polynomial coefficients are Chebyshev fits, made with mpmath.chebyfit. On NumPy values, NumPy does the work.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, wraps

import numpy as np

from saltus.codegen.lanes import Lanes, Value, floor, fma, maximum, minimum, shortcut, sqrt, tracer_of, where

# Adding this rounds to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_SIGN_BIT = 1 << 63
_PI_LOW = 1.2246467991473532e-16  # π − math.pi
_LN2, _LN2_LOW = math.log(2), 2.3190468138462996e-17

# (sin r / r − 1) / r² and (cos r − 1) / r² in r², for |r| up to just over π/2.
_SINE = (
    *(-0.16666666666666666, 0.00833333333333331, -0.00019841269841251003, 2.7557319218112503e-06),
    *(-2.5052107485885176e-08, 1.6058968982311192e-10, -7.643709637264542e-13, 2.728258980834901e-15),
)
_COSINE = (
    *(-0.5, 0.04166666666666623, -0.0013888888888853189, 2.480158729045569e-05),
    *(-2.755731751894638e-07, 2.0876615087202926e-09, -1.1464196112342106e-11, 4.621641148112785e-14),
)
# The same for |r| up to just over π/4.
_SHORT_SINE = (
    *(-0.16666666666666666, 0.008333333333330887, -0.0001984126983666588),
    *(2.755731605459391e-06, -2.5051121875169608e-08, 1.5917412836707387e-10),
)
_SHORT_COSINE = (
    *(-0.49999999999999967, 0.041666666666630006, -0.0013888888881989066),
    *(2.48015825514946e-05, -2.7555840574058695e-07, 2.0664431405001693e-09),
)
# (atan r / r − 1) / r² in r², for |r| up to tan(π/8).
_ARCTANGENT = (
    *(-0.3333333333333333, 0.1999999999999548, -0.14285714284657894, 0.11111111014561013),
    *(-0.09090904549884611, 0.07692182535116648, -0.06664502215671447, 0.058580687568615106),
    *(-0.05085030492810941, 0.03921955253255129, -0.019162068915902577),
)
# Taylor series of (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2, and of (atanh s / s − 1) / s² for |s| ≤ 0.172.
_EXPONENTIAL = tuple(1 / math.factorial(k) for k in range(2, 14))
_LOGARITHM = tuple(1 / k for k in range(3, 23, 2))


def _or_numpy(fallback: Callable[..., Value]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def decorate(function: Callable[..., Value]) -> Callable[..., Value]:
        return wraps(function)(lambda *values: (function if tracer_of(*values) else fallback)(*values))

    return decorate


def _horner(x: Value, *polynomials: Sequence[float]) -> list[Value]:
    """Polynomials of one degree, side by side, so that the processor overlaps their chains."""
    totals: list[Value] = [polynomial[-1] for polynomial in polynomials]
    for k in reversed(range(len(polynomials[0]) - 1)):
        totals = [fma(total, x, polynomial[k]) for total, polynomial in zip(totals, polynomials, strict=True)]
    return totals


def _bits(instruction: str, x: Lanes, other: Lanes | int) -> Lanes:
    return x.tracer.on_bits(instruction, x, other)


def _with_sign(magnitude: Lanes, x: Value) -> Value:
    return (
        _bits("xor", magnitude, _bits("and_", x, _SIGN_BIT))
        if isinstance(x, Lanes)
        else magnitude * math.copysign(1, x)
    )


def _reduced(x: Lanes, parts: int) -> tuple[Lanes, Lanes]:
    """x less the nearest multiple of π / `parts`, and a number whose lowest bits count that multiple."""
    shifted = fma(x, parts / math.pi, _ROUNDER)
    count, large = shifted - _ROUNDER, 2.0**978 / parts
    # Past 2e14, floats are a thirtieth of a radian apart. The scaling overflows there, so the result is not finite.
    return fma(count, -_PI_LOW / parts, fma(count * large, -math.pi / parts / large, x)), shifted


def _near_zero(r: Lanes, sine: Sequence[float], cosine: Sequence[float]) -> list[Lanes]:
    square = r * r
    odd, even = _horner(square, sine, cosine)
    return [fma(r * square, odd, r), fma(square, even, 1.0)]


@_or_numpy(lambda x: (np.sin(x), np.cos(x)))
def sincos(x: Lanes) -> Sequence[Lanes]:
    """With both polynomials at hand, a quarter turn is enough to cover, and they are shorter."""

    def by_quadrant() -> list[Lanes]:
        r, count = _reduced(x, 2)
        sine, cosine = _near_zero(r, _SHORT_SINE, _SHORT_COSINE)
        quadrant = _bits("shl", count, 62)  # 0, 2, −0 or −2
        pair = where(quadrant == 0.0, sine, cosine), where(quadrant == 0.0, cosine, -sine)
        return [_with_sign(value, quadrant) for value in pair]

    return shortcut(x * x < 0.999 * (math.pi / 4) ** 2, lambda: _near_zero(x, _SHORT_SINE, _SHORT_COSINE), by_quadrant)


def _by_half_turn(x: Lanes, which: int) -> list[Lanes]:
    r, count = _reduced(x, 1)
    return [_bits("xor", _near_zero(r, _SINE, _COSINE)[which], _bits("shl", count, 63))]


def _wave(which: int, x: Lanes, often_small: bool) -> Lanes:
    if not often_small:
        return _by_half_turn(x, which)[0]
    small = x * x < 0.999 * (math.pi / 2) ** 2
    return shortcut(small, lambda: [_near_zero(x, _SINE, _COSINE)[which]], lambda: _by_half_turn(x, which))[0]


sin = _or_numpy(lambda x, _: np.sin(x))(partial(_wave, 0))
cos = _or_numpy(lambda x, _: np.cos(x))(partial(_wave, 1))


def _exponential_parts(x: Lanes) -> tuple[Value, Value, Value]:
    """(a, b, m) with eˣ = a·b·(1 + m). The power of two comes in halves, so that it can overflow and underflow."""
    x = minimum(750.0, maximum(-750.0, x))
    whole = fma(x, 1 / _LN2, _ROUNDER) - _ROUNDER
    r = fma(whole, -_LN2_LOW, fma(whole, -_LN2, x))
    half = fma(whole, 0.5, _ROUNDER) - _ROUNDER
    first, second = (_bits("shl", part + (_ROUNDER + 1023), 52) for part in (half, whole - half))
    return first, second, fma(r * r, _horner(r, _EXPONENTIAL)[0], r)


@_or_numpy(np.exp)
def exp(x: Lanes) -> Value:
    first, second, rest = _exponential_parts(x)
    return fma(first, rest, first) * second


def _expm1(x: Lanes) -> Value:
    first, second, rest = _exponential_parts(x)
    return fma(first * second, rest, fma(first, second, -1.0))


@_or_numpy(np.log)
def log(x: Lanes) -> Value:
    tiny = x < 2.0**-1000
    normal = where(tiny, x * 2.0**100, x)
    exponent = _bits("or_", _bits("lshr", normal, 52), 0x433 << 52) - where(tiny, 2.0**52 + 1123, 2.0**52 + 1023)
    mantissa = _bits("or_", _bits("and_", normal, (1 << 52) - 1), 1023 << 52)
    high = mantissa > math.sqrt(2)
    mantissa, exponent = where(high, mantissa * 0.5, mantissa), where(high, exponent + 1.0, exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    value = fma(exponent, _LN2, 2.0 * fma(s * (s * s), _horner(s * s, _LOGARITHM)[0], s))
    return where(x > 0.0, where(x < math.inf, value, x), where(x == 0.0, -math.inf, math.nan))


def _log1p(x: Lanes) -> Value:
    near = 1.0 + x
    return log(near) + where((near > 0.0) & (near < math.inf), (x - (near - 1.0)) / near, 0.0)


@_or_numpy(np.power)
def power(base: Value, exponent: Value) -> Value:
    size = where(exponent == 0.0, 1.0, exp(exponent * log(abs(base))))
    parity = exponent - 2.0 * floor(exponent * 0.5)
    return size * where(base < 0.0, where(parity == 0.0, 1.0, where(parity == 1.0, -1.0, math.nan)), 1.0)


@_or_numpy(np.arctan2)
def atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    low, high = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    far = low > math.tan(math.pi / 8) * high
    r = where(far, low - high, low) / where(far, low + high, where(high == 0.0, 1.0, high))
    angle = fma(r * (r * r), _horner(r * r, _ARCTANGENT)[0], r) + where(far, math.pi / 4, 0.0)
    angle = where(steep, math.pi / 2 - angle, angle)
    return _with_sign(where(x < 0.0, math.pi - angle, angle), y)


def asin(x: Value) -> Value:
    return atan2(x, sqrt((1.0 - x) * (1.0 + x)))


def acos(x: Value) -> Value:
    return atan2(sqrt((1.0 - x) * (1.0 + x)), x)


def cosh(x: Value) -> Value:
    grown = exp(abs(x))
    return 0.5 * (grown + 1.0 / grown)


@_or_numpy(np.sinh)
def sinh(x: Lanes) -> Value:
    grown = _expm1(abs(x))
    return _with_sign(where(abs(x) < 40.0, 0.5 * (grown + grown / (grown + 1.0)), cosh(x)), x)


@_or_numpy(np.tanh)
def tanh(x: Lanes) -> Value:
    shrunk = _expm1(-2.0 * abs(x))
    return _with_sign(abs(shrunk / (shrunk + 2.0)), x)


# Past this, √(x² ± 1) is x to rounding, and x² could overflow.
_LARGE = 1e9


@_or_numpy(np.arcsinh)
def asinh(x: Lanes) -> Value:
    size = abs(x)
    return _with_sign(_log1p(size + where(size > _LARGE, size - 1.0, x * x / (1.0 + sqrt(fma(x, x, 1.0))))), x)


@_or_numpy(np.arccosh)
def acosh(x: Lanes) -> Value:
    return _log1p(x - 1.0 + where(x > _LARGE, x, sqrt(x - 1.0) * sqrt(x + 1.0)))


@_or_numpy(np.arctanh)
def atanh(x: Lanes) -> Value:
    return _with_sign(0.5 * _log1p(2.0 * abs(x) / (1.0 - abs(x))), x)
