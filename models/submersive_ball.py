"""The controlled ball of "Optimal Control of Hybrid Systems with Submersive Resets", in dimensionless units."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def submersive_ball() -> sl.Model:
    """Height `x`, velocity `y` and an internal state `z`, which each bounce sets to 1 and so forgets.

    The input `u` accelerates the ball, and `v` is the rate of z.
    """
    x, y, z, u, v, g = sp.symbols("x y z u v g")
    return sl.Model(
        "submersive_ball",
        states=[x, y, z],
        parameters={g: 1},
        inputs=[u, v],
        modes={"flight": {x: y, y: u - g, z: v}},
        events=[sl.Event("bounce", "flight", guard=x, direction=-1, reset={y: -y, z: 1})],
        domain={"flight": x >= 0},
        units=dict.fromkeys(["time", "x", "y", "z", "u", "v", "g"], "1"),
    )
