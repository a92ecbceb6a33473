"""Narrow features in guards, with exact hits and misses."""

import numpy as np
import sympy as sp

import saltus as sl

from .case import Answer, Case, event, symbols
from .shapes import BUMPS, FRACTIONS, carrier

x, y, c, w, sink, cos, sin, period, level, mark = symbols("x y c w sink cos sin period level mark")

# A margin is relative to the obstacle, but no finer than the digits that coordinates near 1 have for it.
FINEST = 1e-5


def stopped(path, p, t, place, hits, margin, numbers):
    """The answer where the members in `hits` end at a place on their path."""
    arrival = path.reaches(p, place)
    hit = hits & (arrival < t)
    end = np.where(hit, arrival, t)
    margin = np.minimum(margin, np.where(hits, abs(arrival / t - 1), np.inf))
    return Answer({"time": (end, end), **path.numbers(p, end), **numbers(end)}, hit * 1, {"hit": hit}, margin=margin)


def peg(draw):
    """A straight flight past a round, square or diamond peg at the origin, of radius w."""
    path = carrier(draw)
    distance, name = sp.sqrt(x**2 + y**2), draw.pick(BUMPS)
    guards = {
        "sqrt": distance - w,
        "squared": x**2 + y**2 - w**2,
        "log": sp.log(distance / w),
        "reciprocal": 1 / w - 1 / distance,
        "cbrt": sp.cbrt(x**2 + y**2) - sp.cbrt(w**2),
        "square": sp.Max(abs(x), abs(y)) - w,
        "diamond": abs(x) + abs(y) - w,
        name: sp.S.Half - BUMPS[name].formula(distance / w * float(BUMPS[name].rise(np.array(0.5)))),
    }
    kind = draw.pick([*guards, "sqrt", name, name])
    angle = draw.each(0, 2 * np.pi) * (kind not in ("square", "diamond"))
    radius, ahead = draw.widths(), draw.each(0.2, 1.1)
    aside = draw.each(-1.5, 1.5) * radius
    values = path.values | {"w": radius, "ahead": ahead, "aside": aside, "cos": np.cos(angle), "sin": np.sin(angle)}
    values["x"] = -ahead * values["cos"] - aside * values["sin"]
    values["y"] = -ahead * values["sin"] + aside * values["cos"]

    def exact(p, t):
        depth = p.w - abs(p.aside)
        half_chord = {"square": p.w, "diamond": depth}.get(kind, np.sqrt(abs(p.w**2 - p.aside**2)))

        def numbers(end):
            gone = path.at(p, end)
            return {"x": (p.x + p.cos * gone, gone), "y": (p.y + p.sin * gone, gone)}

        return stopped(path, p, t, p.ahead - half_chord, depth > 0, abs(depth) / (p.w + FINEST), numbers)

    flow = path.flow | {x: cos * path.rate, y: sin * path.rate}
    events = [event("hit", guards[kind], -1, terminal=True)]
    return Case(f"peg of {kind}, {path.name}", values, exact, 40, {"flow": flow}, events)


def hill(draw):
    """A shot at a hill of height 1. Each hit is chosen first, and the start follows from it."""
    path, name, other = carrier(draw), draw.pick(BUMPS), draw.pick(BUMPS)
    ground, about = BUMPS[name].formula((path.position - c) / w), f"hill of {name}, {path.name}"
    if draw.chance():  # a second hill, too low for any member
        ground = sp.Max(ground, BUMPS[other].formula((path.position - c / 2) / w) / 20)
        about += f", behind one of {other}"
    height, centre, width = draw.each(0.3, 1.3), draw.each(0.4, 1.1), draw.widths()
    place = centre + width * BUMPS[name].rise(np.minimum(height, 0.999999999))
    # A shot that sinks onto a rising slope meets it once. Those that pass fly level, and so pass for ever.
    sinking = draw.each(0, 0.5) * (height < 1) * draw.chance()
    values = {"c": centre, "w": width, "height": height, "place": place, "sink": sinking, "y": height + sinking * place}

    def exact(p, t):
        def numbers(end):
            fallen = p.sink * path.at(p, end)
            return {"y": (p.y - fallen, fallen)}

        return stopped(path, p, t, p.place, p.height < 1, abs(p.height - 1) / (1 + FINEST / p.w), numbers)

    flow = path.flow | {y: -sink * path.rate}
    events = [event("hit", y - ground, draw.pick([-1, 0]), terminal=True)]
    return Case(about, path.values | values, exact, 45, {"flow": flow}, events)


def comb(draw):
    """A periodic guard that is positive between the phases `up` and `down`: counted, or switching a mode as in PWM."""
    path, kind = carrier(draw), draw.pick(["sawtooth", "sawtooth", "atan2", "sine", "bump", "bump"])
    phase = (path.position + c) / period
    fraction, width = draw.pick(FRACTIONS)(phase), draw.widths(-4 if kind == "sine" else -5)
    values = path.values | {"period": draw.each(0.2, 0.5), "c": draw.each(0, 1), "w": width, "mark": 0.0}
    if kind == "sine":
        values["level"] = np.cos(2 * np.pi * width)
        half = np.arccos(values["level"]) / (2 * np.pi)
        guard, up, down = sp.sin(2 * sp.pi * phase) - level, 0.25 - half, 0.25 + half
    elif kind == "bump":
        kind = draw.pick([name for name in BUMPS if name != "alpha"])  # the others are even
        values["level"] = draw.each(0.3, 0.9)
        half = -width * BUMPS[kind].rise(values["level"])
        guard, up, down = BUMPS[kind].formula((fraction - sp.S.Half) / w) - level, 0.5 - half, 0.5 + half
    else:
        if kind == "atan2":
            fraction = sp.atan2(-sp.sin(2 * sp.pi * phase), -sp.cos(2 * sp.pi * phase)) / (2 * sp.pi) + sp.S.Half
        values["level"] = np.where(draw.signs() > 0, width, 1 - width)
        guard, up, down = fraction - level, values["level"], 1.0
    values |= {"up": up, "down": down}
    direction, switching = draw.pick([-1, 0, 1]), draw.chance(0.3)

    def exact(p, t):
        start, end = p.c / p.period, (path.at(p, t) + p.c) / p.period
        edges = [p.up, p.down] if switching or not direction else [p.up if direction > 0 else p.down]
        count = sum(np.floor(end - edge) - np.floor(start - edge) for edge in edges)
        gaps = [abs(z - edge - np.round(z - edge)) for z in (start, end) for edge in edges]
        margin = np.min(gaps, axis=0) / (end - start)
        if not switching:
            last = np.max([np.floor(end - edge) + edge for edge in edges], axis=0)
            when = path.reaches(p, np.maximum(last - start, 0) * p.period)
            return Answer({"mark": (when, t), **path.numbers(p, t)}, count, margin=margin)

        def covered(z):
            return np.floor(z) * (p.down - p.up) + np.clip(z % 1, p.up, p.down)

        def is_on(z):
            return (z % 1 > p.up) & (z % 1 < p.down)

        total = (covered(end) - covered(start)) * p.period
        numbers = {"mark": (total, total + FINEST), **path.numbers(p, t)}
        return Answer(numbers, count + is_on(start), modes={"on": is_on(end)}, margin=margin)

    modes = {"flow": path.flow | {mark: 0}}
    events = [event("tick", guard, direction, reset={mark: sl.time})]
    if switching:
        modes["on"] = path.flow | {mark: path.rate}
        events = [
            event("start", None, 0, when=guard > 0, target="on"),
            event("close", guard, 1, target="on"),
            event("open", guard, -1, mode="on", target="flow"),
        ]
    about = f"{'PWM' if switching else 'comb'} of {kind}, {path.name}"
    return Case(about, values, exact, 150, modes, events, longest=3)
