"""Narrow features made from every primitive, and the motions that carry a member across them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import special

import saltus as sl

from .case import symbols


class Bump(NamedTuple):
    """A function that rises to 1 at zero and falls again, over a width near 1."""

    formula: Callable
    integral: Callable  # any antiderivative
    rise: Callable  # where it rises through a level between 0 and 1


def box(formula):
    return Bump(formula, lambda u: np.clip(u, -1, 1), lambda h: -np.ones_like(h))


def sech_squared(formula):
    return Bump(formula, np.tanh, lambda h: -np.arccosh(h**-0.5))


def clipped(formula, half_integral, rise):
    """An even bump that is zero beyond 1."""
    return Bump(formula, lambda u: np.sign(u) * half_integral(np.minimum(abs(u), 1)), rise)


def triangle(formula):
    return clipped(formula, lambda u: u - u * u / 2, lambda h: h - 1)


def atan_window(formula):
    def integral(u):
        logarithm = np.log((1 + (u + 1) ** 2) / (1 + (u - 1) ** 2))
        return (u * np.arctan2(2, u * u) + np.arctan(u + 1) + np.arctan(u - 1) - logarithm / 2) * 2 / np.pi

    return Bump(formula, integral, lambda h: -np.sqrt(2 / np.tan(h * np.pi / 2)))


def alpha_integral(u):
    s = np.clip(u + 1, 0, 50)
    return -(1 + s) * np.exp(1 - s)


def tanh_window_integral(u):
    u = np.clip(u, -30, 30)
    return np.log(np.cosh(u + 1) / np.cosh(u - 1)) / (2 * np.tanh(1))


def log_integral(u):
    return (u * np.log1p(1 / (1 + u * u)) + 8**0.5 * np.arctan(u / 2**0.5) - 2 * np.arctan(u)) / np.log(2)


def hump(u):
    """Above 1 where |u| < 1. It is bounded, as floor(u) itself would switch a million times on the way."""
    return 3 / (2 + u**2)


BUMPS = {
    "gaussian": Bump(
        lambda u: sp.exp(-(u**2)), lambda u: np.pi**0.5 / 2 * special.erf(u), lambda h: -np.sqrt(-np.log(h))
    ),
    "cusp": Bump(lambda u: sp.exp(-abs(u)), lambda u: -np.sign(u) * np.expm1(-abs(u)), np.log),
    "alpha": Bump(
        lambda u: sp.Max(0, u + 1) * sp.exp(1 - sp.Max(0, u + 1)),
        alpha_integral,
        lambda h: -special.lambertw(-h / np.e).real - 1,
    ),
    "tanh window": Bump(
        lambda u: (sp.tanh(u + 1) - sp.tanh(u - 1)) / (2 * sp.tanh(1)),
        tanh_window_integral,
        lambda h: -np.arccosh((1 + np.cosh(2)) / h - np.cosh(2)) / 2,
    ),
    "logistic": sech_squared(lambda u: 4 / (1 + sp.exp(-2 * u)) * (1 - 1 / (1 + sp.exp(-2 * u)))),
    "sech²": sech_squared(lambda u: sp.cosh(u) ** -2),
    "1 - tanh²": sech_squared(lambda u: 1 - sp.tanh(u) ** 2),
    "lorentzian": Bump(lambda u: 1 / (1 + u**2), np.arctan, lambda h: -np.sqrt(1 / h - 1)),
    "atan window": atan_window(lambda u: (sp.atan(u + 1) - sp.atan(u - 1)) * 2 / sp.pi),
    "atan2": atan_window(lambda u: sp.atan2(2, u**2) * 2 / sp.pi),
    "sqrt": Bump(lambda u: 1 / sp.sqrt(1 + u**2), np.arcsinh, lambda h: -np.sqrt(h**-2 - 1)),
    "sqrt³": Bump(
        lambda u: sp.sqrt(1 + u**2) ** -3, lambda u: u / np.sqrt(1 + u * u), lambda h: -np.sqrt(h ** (-2 / 3) - 1)
    ),
    "log": Bump(lambda u: sp.log(1 + 1 / (1 + u**2)) / sp.log(2), log_integral, lambda h: -np.sqrt(1 / (2**h - 1) - 1)),
    "asin": Bump(
        lambda u: sp.asin(1 / sp.sqrt(1 + u**2)) * 2 / sp.pi,
        lambda u: (u * np.arctan2(1, abs(u)) + np.sign(u) * np.log1p(u * u) / 2) * 2 / np.pi,
        lambda h: -1 / np.tan(h * np.pi / 2),
    ),
    "Piecewise": box(lambda u: sp.Piecewise((1, (u > -1) & (u < 1)), (0, True))),
    "Piecewise of Abs": box(lambda u: sp.Piecewise((0, abs(u) > 1), (1, True))),
    "Heaviside": box(lambda u: sp.Heaviside(u + 1) - sp.Heaviside(u - 1)),
    "sign": box(lambda u: (1 + sp.sign(1 - u**2)) / 2),
    "floor": box(lambda u: sp.floor(hump(u))),
    "ceiling": box(lambda u: sp.ceiling(1 / (1 + u**2) - sp.S.Half)),
    "Mod": box(lambda u: hump(u) - sp.Mod(hump(u), 1)),
    "Max of Abs": triangle(lambda u: sp.Max(0, 1 - abs(u))),
    "Max of Min": triangle(lambda u: sp.Max(0, sp.Min(1 + u, 1 - u))),
    "Min": clipped(lambda u: 1 - sp.Min(1, u**2), lambda u: u - u * u * u / 3, lambda h: -np.sqrt(1 - h)),
    "Abs": clipped(
        lambda u: 1 / (1 + u**2) - sp.S.Half + abs(1 / (1 + u**2) - sp.S.Half),
        lambda u: 2 * np.arctan(u) - u,
        lambda h: -np.sqrt(2 / (1 + h) - 1),
    ),
    "hertz": clipped(
        lambda u: sp.Max(0, 1 - abs(u)) ** 1.5, lambda u: 0.4 * (1 - (1 - u) ** 2.5), lambda h: h ** (2 / 3) - 1
    ),
    "semicircle": clipped(
        lambda u: sp.sqrt(sp.Max(0, 1 - u**2)),
        lambda u: (u * np.sqrt(1 - u * u) + np.arcsin(u)) / 2,
        lambda h: -np.sqrt(1 - h * h),
    ),
    "raised cosine": clipped(
        lambda u: sp.Piecewise((sp.cos(sp.pi * u / 2) ** 2, u**2 < 1), (0, True)),
        lambda u: (u + np.sin(np.pi * u) / np.pi) / 2,
        lambda h: -np.arccos(h**0.5) * 2 / np.pi,
    ),
}
BOXES = ["Piecewise", "Piecewise of Abs", "Heaviside", "sign", "floor", "ceiling", "Mod"]

# Ways to write the fractional part of z, Heaviside(z) and Max(0, z).
FRACTIONS = [lambda z: sp.Mod(z, 1), lambda z: z - sp.floor(z), lambda z: 1 + z - sp.ceiling(z)]
STEPS = [
    sp.Heaviside,
    lambda z: (1 + sp.sign(z)) / 2,
    lambda z: sp.Piecewise((1, z > 0), (0, True)),
    lambda z: sp.Piecewise((0, z < 0), (1, True)),
]
RAMPS = [
    lambda z: sp.Max(0, z),
    lambda z: -sp.Min(0, -z),
    lambda z: (z + abs(z)) / 2,
    lambda z: z * sp.Heaviside(z),
    lambda z: sp.Piecewise((z, z > 0), (0, True)),
]


class Carrier(NamedTuple):
    """A coordinate that rises from 0 to about 1 in unit time. It is a polynomial in time, so its error is rounding."""

    name: str
    position: sp.Expr
    rate: sp.Expr
    flow: dict
    values: dict
    at: Callable  # (values, time) -> position
    reaches: Callable  # (values, position) -> time

    def numbers(self, p, t):
        return {"s": (self.at(p, t),) * 2} if self.flow else {}


def carrier(draw):
    s, ds, push = symbols("s ds push")
    kind = draw.pick(["time", "coasting", "accelerating"])
    if kind == "time":
        return Carrier(kind, sl.time, sp.S.One, {}, {}, lambda p, t: t, lambda p, s: s)
    values = {"s": 0.0, "ds": draw.each(0.8, 1.2)}
    if kind == "coasting":
        return Carrier(kind, s, ds, {s: ds}, values, lambda p, t: p.ds * t, lambda p, s: s / p.ds)
    return Carrier(
        kind,
        s,
        ds,
        {s: ds, ds: push},
        values | {"push": draw.each(0, 0.3)},
        lambda p, t: (p.ds + p.push * t / 2) * t,
        lambda p, s: 2 * s / (p.ds + np.sqrt(p.ds**2 + 2 * p.push * s)),
    )
