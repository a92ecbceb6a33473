"""Piecewise linear systems with their switches in the formulas. None has an event."""

import numpy as np
import sympy as sp

import saltus as sl

from .case import Answer, Case, side_by_side, symbols
from .shapes import RAMPS, STEPS


def signum(draw, z):
    return sp.sign(z) if draw.chance() else 2 * draw.pick(STEPS)(z) - 1


def swing(x, v, t, edges, stiffness, force):
    """Solve x'' = force - stiffness x, with one row of each for the regions between the rows of `edges`."""
    x, v, left, live = x.copy(), v.copy(), np.full(x.size, t), np.arange(x.size)
    region = (x > edges).sum(0) - 1
    while live.size:
        i, at, speed = region[live], x[live], v[live]
        k, f, heading = stiffness[i, live], force[i, live], np.where(speed > 0, 1, -1)
        ahead, behind = edges[i + (heading > 0), live], edges[i + (heading < 0), live]
        squares = [speed**2 + (edge - at) * (2 * f - k * (edge + at)) for edge in (ahead, behind)]
        onward = squares[0] > 0
        heading, edge = np.where(onward, heading, -heading), np.where(onward, ahead, behind)
        leaving = heading * np.sqrt(np.where(onward, *squares))  # NaN where it stays in the region
        omega, centre = np.sqrt(k), f / k
        angle = np.arctan2(speed, omega * (at - centre)) - np.arctan2(leaving, omega * (edge - centre))
        wait = np.where(
            k > 0, angle % (2 * np.pi) / omega, np.where(f == 0, (edge - at) / speed, (leaving - speed) / f)
        )
        crosses, h = wait < left[live], left[live]
        cos, sin = np.cos(omega * h), np.sin(omega * h)
        end = np.where(k > 0, centre + (at - centre) * cos + speed / omega * sin, at + (speed + f * h / 2) * h)
        end_speed = np.where(k > 0, speed * cos - (at - centre) * omega * sin, speed + f * h)
        x[live], v[live] = np.where(crosses, edge, end), np.where(crosses, leaving, end_speed)
        left[live] -= wait
        region[live] += heading
        live = live[crosses]
    return x, v


def spring(draw, n):
    names = [f"{name}{n}" for name in "xvka"]
    x, v, k, a = symbols(names)
    ramp, step = draw.pick(RAMPS), draw.pick(STEPS)
    clip = draw.pick([sp.Max(-a, sp.Min(a, x)), (abs(x + a) - abs(x - a)) / 2, x - ramp(x - a) + ramp(-x - a)])
    # The acceleration; then the edges, and each region's stiffness and force.
    laws = {
        "bilinear spring": (-x - k * ramp(x - a), lambda k, a: ([a], [1, 1 + k], [0, k * a])),
        "saturation": (-k * clip, lambda k, a: ([-a, a], [0, k, 0], [k * a, 0, -k * a])),
        "dead zone": (-k * (x - clip), lambda k, a: ([-a, a], [k, 0, k], [-k * a, 0, k * a])),
        "relay": (-k * signum(draw, x), lambda k, a: ([0], [0, 0], [k, -k])),
        "preload": (-k * x - a * signum(draw, x), lambda k, a: ([0], [k, k], [a, -a])),
        "relay with a gap": (k * (step(-x - a) - step(x - a)), lambda k, a: ([-a, a], [0, 0, 0], [k, 0, -k])),
    }
    kind = draw.pick(laws)

    def exact(p, t):
        x0, v0, k, a = (getattr(p, name) for name in names)
        edges, stiffness, force = laws[kind][1](k, a)
        rows = [np.array([item + 0 * k for item in items]) for items in ([-1e3, *edges, 1e3], stiffness, force)]
        end, speed = swing(x0, v0, t, *rows)
        many = 10 if t > 8 else 1  # oscillations, over which the error in phase grows
        return Answer({x.name: (end, many * np.maximum(v0**2 / k, abs(v0))), v.name: (speed, many * 2 * abs(v0))})

    values = [draw.each(-0.1, 0.1), draw.each(0.7, 2) * draw.signs(), draw.each(1, 3), draw.each(0.2, 0.8)]
    return Case(kind, dict(zip(names, values, strict=True)), exact, 130, {"flow": {x: v, v: laws[kind][0]}})


def coulomb(draw, n):
    """A spring against dry friction, released from rest. Each half swing is shorter by the same length."""
    names = [f"{name}{n}" for name in "xvka"]
    x, v, k, a = symbols(names)

    def exact(p, t):
        x0, _, k, a = (getattr(p, name) for name in names)
        omega, band = np.sqrt(k), a / k
        angle = np.minimum(omega * t, np.pi * np.maximum(np.ceil((x0 - band) / (2 * band)), 0))
        done = np.floor(angle / np.pi)
        amplitude = x0 - (2 * done + 1) * band
        end = (1 - 2 * (done % 2)) * band + amplitude * np.cos(angle)
        return Answer({x.name: (end, 2 * x0), v.name: (-amplitude * omega * np.sin(angle), 2 * x0 * omega)})

    values = [draw.each(0.1, 2), 0.0, draw.each(1, 4), draw.each(0.3, 0.8)]
    flow = {x: v, v: -k * x - a * signum(draw, v)}
    return Case("Coulomb oscillator", dict(zip(names, values, strict=True)), exact, 50, {"flow": flow})


def breakaway(draw, n):
    """A sliding block under a growing push. It may stop and stick, until the push exceeds its friction."""
    names = [f"{name}{n}" for name in "xvka"]
    x, v, k, a = symbols(names)

    def exact(p, t):
        _, v0, k, a = (getattr(p, name) for name in names)
        release, friction = a / k, a * np.sign(v0)
        root = np.sqrt(a**2 - 2 * k * v0)  # NaN where it never stops
        stop = np.nan_to_num((friction - np.sign(v0) * root) / k, nan=np.inf)
        first = np.minimum(t, stop)
        # One that stops after the release sets off at once, under the excess that the push already has.
        second, excess = np.maximum(t - np.maximum(stop, release), 0), k * np.maximum(first - release, 0)
        outward = (v0 + (k * first / 6 - friction / 2) * first) * first
        onward = (excess / 2 + k * second / 6) * second**2
        speed = v0 + (k * first / 2 - friction) * first + (excess + k * second / 2) * second
        return Answer({x.name: (outward + onward, abs(outward) + onward), v.name: (speed, abs(v0) + abs(speed))})

    values = [0.0, draw.each(0.2, 2) * draw.signs(), draw.each(0.2, 0.6), draw.each(0.5, 1.5)]
    flow = {x: v, v: k * sl.time - a * signum(draw, v)}
    return Case("breakaway", dict(zip(names, values, strict=True)), exact, 30, {"flow": flow})


def pursuit(draw, n):
    """A relay that chases a moving point. It slides along with a slower one, and is overtaken by a faster."""
    names = [f"{name}{n}" for name in "xka"]
    x, k, a = symbols(names)

    def exact(p, t):
        x0, k, a = (getattr(p, name) for name in names)
        closing = a + k * np.sign(x0)
        first = np.where(closing > 0, np.minimum(t, abs(x0) / closing), t)
        return Answer({x.name: (x0 - a * np.sign(x0) * first + np.clip(k, -a, a) * (t - first), a * t)})

    values = [draw.each(0.2, 2) * draw.signs(), draw.each(-1.5, 1.5), draw.each(0.5, 1.5)]
    flow = {x: -a * signum(draw, x - k * sl.time)}
    return Case("pursuit", dict(zip(names, values, strict=True)), exact, 20, {"flow": flow})


def springs(draw):
    parts = [spring(draw, 0), *([draw.pick([spring, pursuit])(draw, 1)] if draw.chance(0.4) else [])]
    return side_by_side(parts, until=6, longest=4)


def friction(draw):
    parts = [draw.pick([coulomb, breakaway, pursuit])(draw, n) for n in range(draw.pick([1, 2, 2]))]
    return side_by_side(parts, until=6, longest=10)
