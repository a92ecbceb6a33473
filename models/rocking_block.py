"""Housner's rocking block (1963) on shaking ground."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def rocking_block() -> sl.Model:
    """A uniform block that cannot slide, with half-diagonal `R` at `alpha` from the vertical, tilted by `theta`.

    The input is the ground's `acceleration`; once that passes g tan α, the block tips the other way. It keeps the
    share 1 − 1.5 sin²α of `omega` at each `impact`, can come to `rest` and lift again, and may `overturn`.
    """
    theta, omega, alpha, R, g, acceleration = sp.symbols("theta omega alpha R g acceleration")
    # A squat block would rebound by Housner's formula; on plastic ground it stops.
    slowed = {theta: 0, omega: sp.Max(1 - 3 * sp.sin(alpha) ** 2 / 2, 0) * omega}
    still = {theta: 0, omega: 0}
    modes, events = {"rest": still, "settling": still}, [sl.Event("settle", "settling", reset=still, target="rest")]
    for mode, other, side in (("right", "left", 1), ("left", "right", -1)):
        lever = side * alpha - theta
        modes[mode] = {theta: omega, omega: -3 / (4 * R) * (g * sp.sin(lever) + acceleration * sp.cos(lever))}
        margin, flat = g * sp.tan(alpha) + side * acceleration, sp.Eq(theta, 0)
        events += [
            sl.Event("rock", "rest", when=(side * theta > 0) | (flat & (side * omega > 0)), target=mode),
            sl.Event("uplift", "rest", when=flat & sp.Eq(omega, 0) & (margin < 0), target=mode),
            sl.Event("uplift", "rest", guard=margin, direction=-1, when=flat & sp.Eq(omega, 0), target=mode),
            sl.Event("impact", mode, guard=side * theta, direction=-1, reset=slowed, target=other, zeno="settling"),
            sl.Event("overturn", mode, guard=sp.pi / 2 - side * theta, direction=-1, terminal=True),
        ]
    return sl.Model(
        "rocking_block",
        states=[theta, omega],
        parameters={alpha: 0.2, R: 1, g: 9.81},
        inputs=[acceleration],
        modes=modes,
        events=events,
        domain={"right": theta <= sp.pi / 2, "left": theta >= -sp.pi / 2},
        outputs={"tilt": theta / alpha},
        units={"time": "s", "theta": "rad", "omega": "rad/s", "alpha": "rad", "R": "m", "tilt": "1"}
        | {"g": "m/s^2", "acceleration": "m/s^2"},
    )
