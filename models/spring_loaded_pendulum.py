"""The spring-loaded inverted pendulum, the simplest model of running."""

import math
from functools import cache

import sympy as sp

import saltus as sl


@cache
def spring_loaded_pendulum() -> sl.Model:
    """A point mass at (x, y) on a massless leg, in units of its mass, the leg's rest length and gravity.

    The leg has `stiffness` kl/(mg) and lands at `angle` ahead of the vertical; x is measured from the latest foothold.
    The section is the `apex` of a flight, at the total `energy` E/(mgl). A flight too low for the leg ends in `fall`.
    An apex above `energy` has no real speed, and ends as `diverged`.
    """
    x, y, dx, dy, stiffness, angle, energy = sp.symbols("x y dx dy stiffness angle energy")
    length, flight = sp.sqrt(x**2 + y**2), {x: dx, y: dy, dx: 0, dy: -1}
    push = stiffness * (1 / length - 1)
    return sl.Model(
        "spring_loaded_pendulum",
        states=[x, y, dx, dy],
        parameters={stiffness: 10.7, angle: math.radians(30), energy: 1.61},
        modes={"descent": flight, "stance": {x: dx, y: dy, dx: push * x, dy: push * y - 1}, "ascent": flight},
        events=[
            sl.Event("touchdown", "descent", y - sp.cos(angle), -1, reset={x: -sp.sin(angle)}, target="stance"),
            sl.Event("take_off", "stance", x**2 + y**2 - 1, 1, target="ascent"),
            sl.Event("apex", "ascent", dy, -1, target="descent"),
            *[sl.Event("fall", mode, y, -1, terminal=True) for mode in ("descent", "stance", "ascent")],
        ],
        section=sl.Section(event="apex", coordinates={"y": y}, embed={x: 0, dx: sp.sqrt(2 * (energy - y)), dy: 0}),
        domain={"descent": y >= 0},
        units=dict.fromkeys(["time", "x", "y", "dx", "dy", "stiffness", "energy"], "1") | {"angle": "rad"},
    )
