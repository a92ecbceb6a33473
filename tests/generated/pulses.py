"""Narrow pulses in flows. Each is a known derivative, so its effect is its antiderivative."""

import numpy as np
import sympy as sp
from scipy import special

import saltus as sl

from .case import Answer, Case, symbols
from .shapes import BOXES, BUMPS, FRACTIONS, RAMPS, STEPS, carrier

x, v, y, k, w, c, period, level = symbols("x v y k w c period level")


def driven(draw, about, path, pulse, area, values, **options):
    """A drifting or decaying state that takes `pulse`, whose integral along the path is area(values, position)."""
    background = draw.pick(["drift", "decay", "pulsed decay"])
    pulse = pulse * path.rate
    # The weight on the pulse is the decay's integrating factor, which keeps the answer in closed form.
    rate = {"drift": k + pulse, "decay": sp.exp(-k * sl.time) * pulse - k * y, "pulsed decay": -(k + pulse) * y}

    def exact(p, t):
        gained = area(p, path.at(p, t)) - area(p, 0.0)
        if background == "drift":
            end = p.y + p.k * t + gained
            span = end - p.y
        elif background == "decay":
            end = (p.y + gained) * np.exp(-p.k * t)
            span = np.maximum(gained, p.y - end)
        else:
            end = p.y * np.exp(-p.k * t - gained)
            span = p.y - end
        return Answer({"y": (end, span), **path.numbers(p, t)})

    values = values | path.values | {"y": draw.each(0.5, 1), "k": draw.each(0.2, 1)}
    flow = path.flow | {y: rate[background]}
    return Case(f"{about}, {path.name}, on a {background}", values, exact, modes={"flow": flow}, **options)


def kicks(draw):
    path, names = carrier(draw), [draw.pick(BUMPS) for _ in range(draw.pick([1, 1, 2]))]
    pulse, values = 0, {}
    for i, name in enumerate(names):
        centre, width = symbols(f"c{i} w{i}")
        pulse += BUMPS[name].formula((path.position - centre) / width) / width
        values |= {centre.name: draw.each(0.1, 1.1), width.name: draw.widths()}

    def area(p, s):
        return sum(
            BUMPS[name].integral((s - getattr(p, f"c{i}")) / getattr(p, f"w{i}")) for i, name in enumerate(names)
        )

    return driven(draw, " and ".join(names), path, pulse, area, values, steps=60 * len(names))


def train(draw):
    """One pulse in the middle of each period. `part` integrates it from there to a phase between -1/2 and 1/2."""
    path, kind = carrier(draw), draw.pick(["bump", "bump", "sin > c", "cos power", "duty"])
    phase = (path.position + c) / period
    values = {"period": draw.each(0.2, 0.5), "c": draw.each(0, 1), "w": draw.widths(-5)}
    if kind == "bump":
        kind = draw.pick(BUMPS)
        pulse = BUMPS[kind].formula((draw.pick(FRACTIONS)(phase) - sp.S.Half) / w) / w

        def part(p, z):
            return BUMPS[kind].integral(z / p.w)

    elif kind == "cos power":
        power = 2 * round(draw.decades(1, 6))
        pulse = sp.cos(sp.pi * (phase - sp.S.Half)) ** power / w
        values["w"] = special.beta(0.5, (power + 1) / 2) / np.pi

        def part(p, z):
            return np.sign(z) * special.betainc(0.5, (power + 1) / 2, np.sin(np.pi * z) ** 2) / 2

    else:
        gate = w - abs(draw.pick(FRACTIONS)(phase) - sp.S.Half)
        if kind == "sin > c":
            # Any narrower, and the sine's rounding beside its peak moves the edges by more than the precision.
            values["level"] = np.cos(2 * np.pi * draw.widths(-4))
            values["w"] = np.arccos(values["level"]) / (2 * np.pi)
            gate = sp.sin(2 * sp.pi * (phase - sp.Rational(1, 4))) - level
        pulse = draw.pick(STEPS)(gate) / w

        def part(p, z):
            return np.clip(z / p.w, -1, 1)

    def area(p, s):
        whole, z = np.divmod((s + p.c) / p.period, 1)
        return p.period * (whole * (part(p, 0.5) - part(p, -0.5)) + part(p, z - 0.5))

    return driven(draw, f"train of {kind}", path, pulse, area, values, steps=200, longest=3)


def strip(draw):
    """A strip that brakes the motion across it, so the pulse acts on its own argument."""
    name = draw.pick(BOXES)

    def exact(p, t):
        rate, entry = p.k / (2 * p.w), (p.c - p.w) / p.v
        inside = np.clip(t - entry, 0, -np.log1p(-p.k / p.v) / rate)
        speed = p.v * np.exp(-rate * inside)
        end = p.v * np.minimum(t, entry) + (p.v - speed) / rate + speed * np.maximum(t - entry - inside, 0)
        return Answer({"x": (end, end), "v": (speed, p.k)})

    values = {"x": 0.0, "v": draw.each(1, 2), "k": draw.each(0.2, 0.7), "c": draw.each(0.2, 1), "w": draw.widths()}
    flow = {x: v, v: -k / (2 * w) * BUMPS[name].formula((x - c) / w) * v}
    return Case(f"braking strip of {name}", values, exact, 40, {"flow": flow})


def soft_wall(draw):
    """A penalty contact, whose force is a power of the depth. It returns the speed, after a known time."""
    power = draw.pick([1, 1.5, 1.5, 2, 3])

    def exact(p, t):
        depth = p.w * ((power + 1) * p.v**2 / 2) ** (1 / (power + 1))
        entry = p.c / p.v
        leaves = entry + 2 * depth / p.v * special.beta(1 / (power + 1), 0.5) / (power + 1)
        speed = np.select([t < entry, t > leaves], [p.v, -p.v], np.nan)
        end = p.c + speed * (t - np.where(t < entry, entry, leaves))
        return Answer({"x": (end, np.maximum(p.c, p.c - end)), "v": (speed, 2 * p.v)})

    values = {"x": 0.0, "v": draw.each(1, 2), "c": draw.each(0.1, 0.6), "w": draw.widths()}
    # Not z + |z|, which may round to a little below zero, where a root is not real.
    flow = {x: v, v: -(draw.pick(RAMPS[:2])((x - c) / w) ** power) / w}
    return Case(f"soft wall of power {power}", values, exact, 80, {"flow": flow})
