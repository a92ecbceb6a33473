"""A forced linear oscillator that hits a wall."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def impact_oscillator() -> sl.Model:
    """x'' + 2ζx' + x = cos ωt below a wall at `sigma`, with restitution `e`; the section is each forcing period.

    The steady motion grazes the wall at σ = 1/√((1 − ω²)² + 4ζ²ω²). Chatter ends `stuck` to the wall, until the
    forcing pulls the mass away.
    """
    x, v, zeta, omega, sigma, e = sp.symbols("x v zeta omega sigma e")
    forcing = sp.cos(omega * sl.time)
    at_wall = {x: sigma, v: 0}
    return sl.Model(
        "impact_oscillator",
        states=[x, v],
        parameters={zeta: 0.05, omega: 0.8, sigma: 2, e: 0.8},
        modes={"free": {x: v, v: forcing - 2 * zeta * v - x}, "stuck": {x: 0, v: 0}},
        events=[
            sl.Event("impact", "free", guard=x - sigma, direction=1, reset={x: sigma, v: -e * v}, zeno="stuck"),
            sl.Event("release", "stuck", when=forcing < sigma, reset=at_wall, target="free"),
            sl.Event("release", "stuck", guard=forcing - sigma, direction=-1, reset=at_wall, target="free"),
        ],
        domain={"free": x <= sigma},
        section=sl.Section(period=2 * sp.pi / omega),
        units=dict.fromkeys(["time", "x", "v", "zeta", "omega", "sigma", "e"], "1"),
    )
