"""Narrow, kinked and fast outputs of an easy motion. Their extremes lie at known points, or at the ends."""

import numpy as np
import sympy as sp

from .case import Answer, Case, symbols
from .shapes import BUMPS, FRACTIONS, carrier

place, c, w, k, y = symbols("place c w k y")


def feature(draw):
    """A name, a formula of `place`, the turning points at which its extremes can lie, and its cost."""
    u, name = (place - c) / w, draw.pick(BUMPS)
    kind = draw.pick([name, name, name, name, "distance", "log distance", "kink", "ringing", "chirp", "sawtooth"])
    if kind == "ringing":
        return kind, sp.exp(-place) * sp.sin(k * place), lambda p: (np.arctan(p.k) + np.c_[[0, np.pi]]) / p.k, 100
    if kind == "chirp":
        return kind, sp.sin(k * place**2), lambda p: np.sqrt(np.array([[0.5], [1.5]]) * np.pi / p.k), 100
    if kind == "sawtooth":  # its extremes are the limits on either side of a jump
        return kind, draw.pick(FRACTIONS)(place / c + sp.S.Half), lambda p: p.c / 2 + [[-1e-12], [1e-12]], 30
    formulas = {
        "distance": sp.sqrt((place - c) ** 2 + w**2),
        "log distance": sp.log(1 + u**2),
        "kink": sp.Max(c - place, k * (place - c)),
        name: draw.pick([-1, 1]) * BUMPS[name].formula(u),
    }
    return kind, formulas[kind], lambda p: [p.c], 60


def extremes(draw):
    path, features = carrier(draw), [feature(draw) for _ in range(draw.pick([1, 1, 2]))]
    functions = [sp.lambdify([place, c, w, k], formula, "numpy") for _, formula, _, _ in features]

    def exact(p, t):
        end = path.at(p, t)
        numbers = {"y": (p.y * np.exp(-t), p.y), **path.numbers(p, t)}
        for i, (function, (_, _, turns, _)) in enumerate(zip(functions, features, strict=True)):
            seen = [function(np.minimum(s + 0 * p.c, end), p.c, p.w, p.k) for s in (0, *turns(p), end)]
            low, high = np.min(seen, axis=0), np.max(seen, axis=0)
            span = np.maximum(high - low, 1)  # a bump that the run never reaches is judged by its height
            numbers |= {f"min_f{i}": (low, span), f"max_f{i}": (high, span), f"f{i}": (seen[-1], span)}
        return Answer(numbers)

    values = {"c": draw.each(0.1, 1.1), "w": draw.widths(), "k": draw.each(10, 60), "y": draw.each(0.5, 2)}
    return Case(
        f"outputs of {' and '.join(f[0] for f in features)}, {path.name}",
        path.values | values,
        exact,
        sum(f[3] for f in features),
        {"flow": path.flow | {y: -y}},
        outputs={f"f{i}": f[1].xreplace({place: path.position}) for i, f in enumerate(features)},
        longest=2,
    )


def ring_down(draw):
    """The peaks of a damped oscillator's own state, which lie between steps."""
    x, v, z = symbols("x v z")
    forms = [(x, lambda a, b: (a, b)), (abs(x), lambda a, b: (0 * a, b)), (sp.Min(x, 0), lambda a, b: (a, 0 * b))]
    forms += [(x**3, lambda a, b: (a**3, b**3)), (sp.exp(x), lambda a, b: (np.exp(a), np.exp(b)))]
    formula, bounds = draw.pick(forms)

    def exact(p, t):
        omega = np.sqrt(1 - p.z**2)

        def position(t):
            return p.v / omega * np.exp(-p.z * t) * np.sin(omega * t)

        peak = np.arctan2(omega, p.z) / omega
        lowest, highest = np.minimum(position(np.minimum(t, peak + np.pi / omega)), 0), position(np.minimum(t, peak))
        low, high = bounds(lowest, highest)
        span = np.maximum(high - low, highest - lowest)
        return Answer({"x": (position(t), highest - lowest), "min_f": (low, span), "max_f": (high, span)})

    values, flow = {"x": 0.0, "v": draw.each(0.5, 2), "z": draw.each(0.02, 0.5)}, {x: v, v: -2 * z * v - x}
    return Case(
        f"ring-down of {formula}", values, exact, 50, {"flow": flow}, outputs={"f": formula}, until=10, longest=4
    )
