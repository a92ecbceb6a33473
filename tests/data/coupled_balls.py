"""Balls that land together. Each bounce slows the others by its own factor, so the order of the later ones changes."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def coupled_balls(count):
    """Equal balls, coupled by a nonlinear drag on their differences, which is zero while they move as one."""
    heights, speeds = sp.symbols(f"y:{count}"), sp.symbols(f"v:{count}")
    g, e, drag, push = sp.symbols("g e drag push")
    flow = dict(zip(heights, speeds, strict=True))
    for i, v in enumerate(speeds):
        flow[v] = -g + push + drag * sp.sin(speeds[i - 1] - v)
    events = [
        sl.Event(
            f"bounce{i}",
            "flight",
            guard=y,
            direction=-1,
            reset={v: v * (-e if j == i else 0.5 + 0.2 * ((i + 2 * j) % 3)) for j, v in enumerate(speeds)},
        )
        for i, y in enumerate(heights)
    ]
    parameters = {g: 9.8, e: 0.9, drag: 1.5}
    return sl.Model(f"{count} balls", [*heights, *speeds], parameters, {"flight": flow}, events, inputs=[push])


def dropped(count):
    """They land at t = 0.4518."""
    return {f"y{i}": 1.0 for i in range(count)} | {f"v{i}": 0.0 for i in range(count)}
