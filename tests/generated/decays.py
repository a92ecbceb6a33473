"""Motions that become small, start from nothing, or differ in size from their neighbours."""

import numpy as np
import sympy as sp

import saltus as sl

from .case import Answer, Case, event, symbols

x, v, k, z, c, heat, target = symbols("x v k z c heat target")


def chain(draw):
    """Compartments that start empty, and each pass on a share as small as 1e-6. Bateman's formula solves them."""
    count = draw.pick([2, 3, 4, 5, 6])
    rates = draw.rng.permutation(1.6 ** np.arange(count)) / 1.6 ** (count - 1) * 5
    shares = [draw.pick([1.0, draw.decades(-6, 0)]) for _ in range(count - 1)]
    states, warm = symbols(f"q:{count}"), draw.chance()
    flow = {q: -k * symbols(f"k{i}") * q for i, q in enumerate(states)}
    values = {"k": draw.each(0.5, 1.5), "heat": 311.0, "q0": draw.each(0.5, 2) * draw.decades(-9, 0)}
    values |= {f"k{i}": rate for i, rate in enumerate(rates)}
    for i, share in enumerate(shares):
        flow[states[i + 1]] += k * symbols(f"share{i}") * states[i]
        values |= {f"share{i}": share, f"q{i + 1}": 0.0}
    if warm:
        flow[heat] = (310 - heat) / 5
    weights = np.zeros((count, count))
    for i, j in zip(*np.tril_indices(count), strict=True):
        weights[i, j] = np.prod(shares[:i]) / np.prod(np.delete(rates[: i + 1], j) - rates[j])

    def amounts(t):
        return weights @ np.exp(-np.outer(rates, t))

    def exact(p, t):
        spans = np.ptp(amounts(t * np.linspace(0, 1, 200) ** 3 * 1.5), axis=1)
        numbers = {f"q{i}": (p.q0 * amount, p.q0 * spans[i]) for i, amount in enumerate(amounts(p.k * t))}
        return Answer(numbers | ({"heat": (310 + np.exp(-t / 5), 1)} if warm else {}))

    return Case(f"chain of {count}", values, exact, 40, {"flow": flow}, until=5, longest=10, movable=False)


def door(draw):
    """Released from rest, it closes if and only if its damping ratio z is below 1."""
    closes = draw.chance()

    def exact(p, t):
        omega = np.sqrt(abs(1 - p.z**2))
        arrival = np.where(p.z < 1, (np.pi - np.arctan2(omega, p.z)) / omega, np.inf)
        end = np.minimum(t, arrival)
        split = np.where(p.z < 1, 1j * omega, omega)
        slow, fast = np.exp((split - p.z) * end), np.exp((-split - p.z) * end)
        speed = -p.x * ((slow - fast) / (2 * split)).real
        position = p.x * (slow + fast).real / 2 - p.z * speed
        # An error in x moves the slam by that error over the speed, and the speed by 2z times as much.
        blur = np.where(arrival < t, p.x / abs(speed), 0)
        overshoot = np.exp(-np.pi * p.z / omega)
        margin = np.where(p.z < 1, np.minimum(overshoot, abs(position) / p.x + abs(speed) / p.x * (t - end)), p.z - 1)
        numbers = {"x": (position, p.x), "v": (speed, p.x * np.where(p.z < 1, 2, 0.4)), "time": (end, end + blur)}
        return Answer(numbers, (arrival < t) * 1, {"slam": arrival < t}, margin=margin)

    damping = draw.each(1.001, 3)
    if closes:
        damping = np.where(draw.signs() > 0, draw.each(0.7, 0.97), damping)
    guard = draw.pick([x, x * (2 + v), x + x**2, sp.sin(x), x / (1 + sl.time)])
    values, flow = {"x": draw.each(0.5, 1.5), "v": 0.0, "z": damping}, {x: v, v: -2 * z * v - x}
    events = [event("slam", guard, draw.pick([-1, 0]), terminal=True)]
    return Case("door", values, exact, 70, {"flow": flow}, events, until=30, longest=10)


def follower(draw):
    """Its gap to a moving target decays far below rounding, and never closes."""
    t = sl.time
    path = draw.pick([c * t, sp.sin(c * t), c * t**2 / 20, 1 - sp.exp(-c * t), sp.log(1 + c * t), sp.atan(c * t)])
    laws = {
        "linear": (lambda gap: gap, lambda gap, fade: gap * fade),
        "quadratic": (lambda gap: gap + gap**2, lambda gap, fade: gap * fade / (1 + gap * (1 - fade))),
        "tanh": (sp.tanh, lambda gap, fade: np.arcsinh(np.sinh(gap) * fade)),
        "sin": (sp.sin, lambda gap, fade: 2 * np.arctan(np.tan(gap / 2) * fade)),
    }
    kind, as_state, position = draw.pick(laws), draw.chance(), sp.lambdify([c, t], path)
    gap = x - (target if as_state else path)
    flow = {x: path.diff(t) - k * laws[kind][0](gap)} | ({target: path.diff(t)} if as_state else {})

    def exact(p, t):
        there = position(p.c, t)
        return Answer({"x": (there + laws[kind][1](p.x, np.exp(-p.k * t)), p.x + abs(there))})

    values = {"x": draw.each(0.5, 1.5), "target": 0.0, "k": draw.each(1, 3), "c": draw.each(0.3, 1)}
    events = [event("caught", gap, draw.pick([-1, 0]), terminal=True)]
    return Case(f"{kind} follower of {path}", values, exact, 100, {"flow": flow}, events, until=20, longest=4)


def regrowth(draw):
    """It falls by as much as e⁻⁴⁰ and returns, so an error made while it is tiny comes back whole."""
    t = sl.time
    shapes = {  # the rate, and its integral, which is -1 at half time and 0 at the end
        "linear": (8 * t - 4, lambda t: 4 * t * (t - 1)),
        "cosine": (-sp.pi * sp.cos(sp.pi * t), lambda t: -np.sin(np.pi * t)),
        "sign": (2 * sp.sign(2 * t - 1), lambda t: abs(2 * t - 1) - 1),
        "cubic": (8 * (2 * t - 1) ** 3, lambda t: (2 * t - 1) ** 4 - 1),
    }
    kind, saturates = draw.pick(shapes), draw.chance()

    def exact(p, t):
        factor = np.exp(p.k * shapes[kind][1](t))
        return Answer({"x": (p.x * factor / (1 + saturates * p.x * (factor - 1)), p.x)})

    values = {"x": draw.each(0.2, 0.8), "k": draw.each(5, 40)}
    flow = {x: k * shapes[kind][0] * x * (1 - x if saturates else 1)}
    events = [event("extinct", x, -1, terminal=True)] if draw.chance() else []
    about = f"{kind} regrowth" + ", logistic" * saturates
    return Case(about, values, exact, 120, {"flow": flow}, events, longest=1, movable=False)
