"""Free flights between impacts: tables, balls that come to rest, and mechanisms."""

import numpy as np
import sympy as sp

import saltus as sl

from .case import Answer, Case, event, symbols
from .obstacles import FINEST

x, y, dx, dy, X, Y, dX, dY, r, e, g, m, mu, lift, slope = symbols("x y dx dy X Y dX dY r e g m mu lift slope")


def trace(p, t, normals, disc):
    """Unit-speed billiards in complex numbers: inside walls 1 away, or the unit circle, and outside a central disc."""
    z, v = p.x + 1j * p.y, p.dx + 1j * p.dy
    left, count, margin, gain = np.full(z.size, t), np.zeros(z.size), np.full(z.size, np.inf), np.ones(z.size)
    live = np.arange(z.size)
    while live.size:
        at, along, radius = z[live], v[live], p.r[live]
        offset = at * along.conj()  # along the flight, and across it
        if len(normals):
            closing = (along * normals[:, None].conj()).real
            waits = np.where(closing > 0, (1 - (at * normals[:, None].conj()).real) / closing, np.inf)
            wait, normal = waits.min(0), normals[waits.argmin(0)]
            near = np.where(waits > wait, waits, np.inf).min(0) - wait  # to a corner
        else:
            wait, near = np.sqrt(1 - offset.imag**2) - offset.real, np.inf
            normal = at + along * wait
        if disc:
            depth, chord = radius - abs(offset.imag), np.sqrt(abs(radius**2 - offset.imag**2))
            hits = (depth > 0) & (offset.real < 0)
            near = np.minimum(near, np.where(offset.real < 0, abs(depth) / (radius + FINEST), np.inf))
            wait = np.where(hits, -offset.real - chord, wait)
            normal = np.where(hits, at + along * wait, normal)
        bounces = wait < left[live]
        # `gain` bounds how far the disc has spread the start's rounding: 1e-13, which is 1e-7 of the precision.
        margin[live] = np.minimum(margin[live], np.minimum(near, abs(wait - left[live]) / t) / (1 + 1e-7 * gain[live]))
        if disc:
            spread = np.where(hits & bounces, 2 * (1 + left[live] - wait) / chord, 0)
            gain[live] += spread * (gain[live] if len(normals) else 1)  # a ring keeps angular momentum: no chaos
        wait = np.minimum(wait, left[live])
        z[live] = at + along * wait
        v[live] = np.where(bounces, -along.conj() * normal / normal.conj(), along)
        left[live] -= wait
        count[live] += bounces
        live = live[bounces]
    span = 2 + 1e-7 * gain
    numbers = {"x": (z.real, span), "y": (z.imag, span), "dx": (v.real, span), "dy": (v.imag, span)}
    return Answer(numbers, count, margin=margin)


def reflection(nx, ny):
    twice = 2 * (dx * nx + dy * ny) / (nx**2 + ny**2)
    return {dx: dx - twice * nx, dy: dy - twice * ny}


def outside(draw, a, b, radius):
    return draw.pick([sp.sqrt(a**2 + b**2) - radius, a**2 + b**2 - radius**2, sp.sqrt((a**2 + b**2) / radius**2) - 1])


def table(draw):
    sides, disc = draw.pick([0, 0, 3, 4, 4, 4]), draw.chance(0.6)
    normals = np.exp(2j * np.pi * np.arange(sides) / max(sides, 1))
    if sides == 0:
        events = [event("rim", outside(draw, x, y, 1), 1, reset=reflection(x, y))]
    elif sides == 4 and draw.chance(0.8):
        events = [
            event(f"wall_{q}", draw.pick([abs(q) - 1, q**2 - 1, sp.Max(q - 1, -1 - q)]), 1, reset={rate: -rate})
            for q, rate in ((x, dx), (y, dy))
        ]
    else:
        walls = [(sp.cos(2 * sp.pi * i / sides), sp.sin(2 * sp.pi * i / sides)) for i in range(sides)]
        events = [event(f"wall{i}", 1 - a * x - b * y, -1, reset=reflection(a, b)) for i, (a, b) in enumerate(walls)]
    if disc:
        events.append(event("disc", outside(draw, x, y, r), -1, reset=reflection(x, y)))
    radius, start = 3 * draw.widths(-4), draw.each(0.4, 0.8) * np.exp(1j * draw.each(0, 2 * np.pi))
    # Half are aimed at the disc, or few would meet a small one.
    turn = np.where(draw.signs() > 0, draw.each(-3, 3) * radius, draw.each(-np.pi, np.pi))
    velocity = -start / abs(start) * np.exp(1j * turn)
    values = {"x": start.real, "y": start.imag, "dx": velocity.real, "dy": velocity.imag, "r": radius}
    about = (f"{sides} walls" if sides else "circle") + " round a disc" * disc
    flow = {x: dx, y: dy, dx: 0, dy: 0}
    return Case(about, values, lambda p, t: trace(p, t, normals, disc), 150, {"flow": flow}, events, until=5, longest=2)


def ball(draw):
    """A ball dropped on a floor that is still, rises or accelerates. Seen from the floor, the three are alike."""
    order, rests = draw.pick([0, 1, 2]), draw.chance(0.7)
    floor = lift * sl.time**order
    floor_speed, floor_push = floor.diff(sl.time), floor.diff(sl.time, 2)

    def exact(p, t):
        gravity = p.g + 2 * p.lift * (order == 2)
        fall = np.sqrt(2 * p.drop / gravity)
        limit = fall * (1 + p.e) / (1 - p.e)
        over = t > limit
        end = t if rests else np.minimum(t, limit)
        count = np.where(t < fall, 0, 1 + np.floor(np.log((limit - t) / (limit - fall)) / np.log(p.e)))
        half = fall * p.e**count
        since_top = t - (limit - half * (1 + p.e) / (1 - p.e))
        height = np.where(over, 0, gravity * (half**2 - since_top**2) / 2) + p.lift * end**order
        speed = np.where(over, 0, -gravity * since_top) + order * p.lift * end ** max(order - 1, 0)
        numbers = {"y": (height, p.drop + p.lift * end**order), "dy": (speed, 2 * gravity * fall), "time": (end, end)}
        # A hop lower than the precision cannot be told from rest.
        margin = np.where(over, t / limit - 1, np.minimum((half - abs(since_top)) / t, (half / fall) ** 2))
        margin = np.where(t < fall, 1 - t / fall, margin)
        count = np.where(over, -1, count)
        if not rests:
            return Answer(numbers, count, {"zeno": over}, margin=margin)
        numbers["zeno_time"] = (np.where(over, limit, np.nan), limit)
        return Answer(numbers, count, modes={"rest": over}, margin=margin)

    values = {"drop": draw.each(0.5, 2), "g": draw.each(5, 15), "e": draw.each(0.1, 0.8), "lift": draw.each(0, 0.3)}
    values |= {"y": values["drop"] + values["lift"] * (order == 0), "dy": values["lift"] * (order == 1)}
    modes = {"flow": {y: dy, dy: -g}} | ({"rest": {y: floor_speed, dy: floor_push}} if rests else {})
    reset = {dy: floor_speed - e * (dy - floor_speed)}
    events = [event("bounce", y - floor, -1, reset=reset, zeno="rest" if rests else None)]
    return Case(f"ball on a floor of degree {order}", values, exact, 120, modes, events, until=3, longest=10)


def stops(draw):
    def exact(p, t):
        count, beyond = np.divmod(p.x + p.dx * t + 1, 2)
        turn = 1 - 2 * (count % 2)
        margin = np.minimum(beyond, 2 - beyond) / abs(p.dx * t)
        return Answer({"x": (turn * (beyond - 1), 2), "dx": (turn * p.dx, 2 * abs(p.dx))}, abs(count), margin=margin)

    gaps = draw.pick([[1 - x, 1 + x], [(1 - x**2) / 2], [sp.cos(sp.pi * x / 2)]])
    contacts = [{"name": f"stop{i}", "gap": gap, "restitution": 1} for i, gap in enumerate(gaps)]
    mechanism = {"coordinates": {x: dx}, "kinetic": m * dx**2 / 2, "potential": 0, "contacts": contacts}
    values = {"x": draw.each(-0.9, 0.9), "dx": draw.each(0.5, 2) * draw.signs(), "m": draw.each(0.5, 2)}
    return Case("elastic stops", values, exact, 50, mechanism=mechanism, until=6, longest=3)


def pool(draw):
    """A ball of unit mass, shot along x at a resting one of mass m. Their centres touch r apart."""

    def exact(p, t):
        depth, chord = p.r - abs(p.y), np.sqrt(abs(p.r**2 - p.y**2))
        arrival = (p.X - chord) / p.dx
        hit = (depth > 0) & (arrival < t)
        impulse = hit * (1 + p.e) * p.m / (1 + p.m) * p.dx * chord / p.r**2
        kicks = {"x": -impulse * chord, "y": impulse * p.y, "X": impulse * chord / p.m, "Y": -impulse * p.y / p.m}
        # A glancing blow turns an error of 1e-13 in a position into one of that over the chord in its direction.
        numbers, span = {}, p.dx * (1 + hit * 1e-7 / chord)
        for name, kick in kicks.items():
            start, speed = getattr(p, name), getattr(p, f"d{name}")
            numbers[name] = (start + speed * t + kick * (t - arrival), span * t)
            numbers[f"d{name}"] = (speed + kick, span)
        return Answer(numbers, hit * 1, margin=np.minimum(abs(depth) / (p.r + FINEST), abs(arrival / t - 1)))

    radius = draw.widths(-5)
    values = {"x": 0.0, "y": draw.each(-1.3, 1.3) * radius, "X": draw.each(0.2, 1.1), "Y": 0.0, "r": radius}
    values |= {"dx": draw.each(1, 2), "dy": 0.0, "dX": 0.0, "dY": 0.0, "m": draw.each(0.5, 2), "e": draw.each(0.3, 1)}
    mechanism = {
        "coordinates": {x: dx, y: dy, X: dX, Y: dY},
        "kinetic": (dx**2 + dy**2 + m * (dX**2 + dY**2)) / 2,
        "potential": 0,
        "contacts": [{"name": "balls", "gap": outside(draw, x - X, y - Y, r), "restitution": e}],
    }
    return Case("pool balls", values, exact, 80, mechanism=mechanism)


def block(draw):
    """A block sent up a slope. It stops, and then sticks or slides back."""

    def exact(p, t):
        braking = p.g * (p.slope + p.mu)
        up = np.minimum(t, p.dx / braking)
        back = p.g * np.maximum(p.slope - p.mu, 0) * (t - up)
        climbed, descended = (p.dx - braking * up / 2) * up, back * (t - up) / 2
        numbers = {
            "x": (climbed - descended, np.maximum(climbed, descended)),
            "dx": (p.dx - braking * up - back, p.dx + back),
            "y": (0, climbed),
        }
        margin = np.minimum(abs(p.slope / p.mu - 1), abs(p.dx / braking / t - 1))
        return Answer(numbers, -1, modes={"stick": (up < t) & (p.slope < p.mu)}, margin=margin)

    values = {"x": 0.0, "y": 0.0, "dx": draw.each(1, 3), "dy": 0.0, "m": draw.each(0.5, 2), "g": 9.81}
    values |= {"mu": draw.each(0.1, 0.6), "slope": draw.each(0, 0.5) * draw.chance(0.7)}
    mechanism = {
        "coordinates": {x: dx, y: dy},
        "kinetic": m * (dx**2 + dy**2) / 2,
        "potential": m * g * (y + slope * x),
        "contacts": [{"name": "floor", "gap": y, "tangent": x, "friction": mu}],
    }
    return Case("sliding block", values, exact, 50, mechanism=mechanism, longest=10)
