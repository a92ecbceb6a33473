"""The rimless wheel on a slope."""

import math
from functools import cache

import sympy as sp

import saltus as sl


@cache
def rimless_wheel() -> sl.Model:
    """Spokes of length `l` and 2·`alpha` apart, on the slope `gamma`; `theta` is the stance spoke's from the vertical.

    It rolls, or rocks between two spokes until it ends as `standing`. The section is just after either `strike`.
    """
    theta, omega, alpha, gamma, g, l = sp.symbols("theta omega alpha gamma g l")  # noqa: E741
    rear, front, slowed = gamma - alpha, gamma + alpha, omega * sp.cos(2 * alpha)
    return sl.Model(
        "rimless_wheel",
        states=[theta, omega],
        parameters={alpha: math.pi / 8, gamma: 0.08, g: 9.81, l: 1},
        modes={"rolling": {theta: omega, omega: g / l * sp.sin(theta)}, "standing": {theta: 0, omega: 0}},
        events=[
            sl.Event("strike", "rolling", theta - front, 1, reset={theta: rear, omega: slowed}, zeno="standing"),
            sl.Event("strike", "rolling", theta - rear, -1, reset={theta: front, omega: slowed}, zeno="standing"),
            sl.Event("standing", "standing", terminal=True),
        ],
        domain={"rolling": (theta >= rear) & (theta <= front)},
        section=sl.Section(
            event="strike", coordinates={"omega": omega}, embed={theta: sp.Piecewise((rear, omega > 0), (front, True))}
        ),
        units={"time": "s", "theta": "rad", "omega": "rad/s", "alpha": "rad", "gamma": "rad", "g": "m/s^2", "l": "m"},
    )
