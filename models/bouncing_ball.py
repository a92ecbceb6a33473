"""A ball that bounces on a floor until it rests."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def bouncing_ball() -> sl.Model:
    """Height `y` and velocity `v`, with restitution `e`. Dropped from h, it rests after √(2h/g)(1 + e)/(1 − e)."""
    y, v, g, e = sp.symbols("y v g e")
    return sl.Model(
        "bouncing_ball",
        states=[y, v],
        parameters={g: 9.8, e: 0.5},
        modes={"flight": {y: v, v: -g}, "rest": {y: 0, v: 0}},
        events=[sl.Event("bounce", "flight", guard=y, direction=-1, reset={v: -e * v}, zeno="rest")],
        domain={"flight": y >= 0},
        units={"time": "s", "y": "m", "v": "m/s", "g": "m/s^2", "e": "1"},
    )
