"""Painlevé's rod: a uniform rod with one end on a rough floor."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def painleve_rod() -> sl.Model:
    """The lower end is at (x, y), and the rod of length 2l rises from it at `theta` to the x axis.

    Sliding is a paradox where μ|3 sin θ cos θ| ≥ 1 + 3 cos²θ and friction turns the end into the floor, which takes
    μ ≥ 4/3; the run then ends as `painleve`. It ends as `fall` when the upper end reaches the floor.
    """
    x, y, theta, dx, dy, dtheta = sp.symbols("x y theta dx dy dtheta")
    m, l, g, mu, e = sp.symbols("m l g mu e")  # noqa: E741
    rates = {x: dx, y: dy, theta: dtheta}
    centre = (x + l * sp.cos(theta), y + l * sp.sin(theta))
    rod = sl.Mechanism(
        "painleve_rod",
        coordinates=rates,
        parameters={m: 1, l: 1, g: 9.81, mu: 1.5, e: 0},
        kinetic=sl.kinetic_energy(rates, [(m, centre)], inertias=[(m * l**2 / 3, theta)]),
        potential=m * g * centre[1],
        contacts=[sl.Contact("end", gap=y, tangent=x, friction=mu, restitution=e)],
    )
    upper_end = y + 2 * l * sp.sin(theta)
    return rod.model(
        events=[sl.Event("fall", mode, guard=upper_end, direction=-1, terminal=True) for mode in rod.modes],
        units={"time": "s", "x": "m", "y": "m", "theta": "rad", "dx": "m/s", "dy": "m/s", "dtheta": "rad/s"}
        | {"m": "kg", "l": "m", "g": "m/s^2", "mu": "1", "e": "1"},
    )
