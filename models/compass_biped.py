"""The compass biped on a slope, with Coulomb friction at the stance foot.

x runs downhill and y is normal to the slope; (x, y) is the stance foot. Each leg has length 2l, with its mass m and
inertia I_c at the middle, and the hip is a point mass m_h.
"""

import math
from functools import cache

import sympy as sp

import saltus as sl

x, y, theta1, theta2, dx, dy, dtheta1, dtheta2 = sp.symbols("x y theta1 theta2 dx dy dtheta1 dtheta2")
m, m_h, l, I_c, g, alpha, mu, torque, step_height = sp.symbols("m m_h l I_c g alpha mu torque step_height")  # noqa: E741

UNITS = {
    **dict.fromkeys(["x", "y", "l", "step_height", "swing_height"], "m"),
    **dict.fromkeys(["theta", "theta1", "theta2", "alpha"], "rad"),
    **{"time": "s", "dx": "m/s", "dy": "m/s", "dtheta1": "rad/s", "dtheta2": "rad/s"},
    **{"m": "kg", "m_h": "kg", "I_c": "kg m^2", "g": "m/s^2", "mu": "1", "torque": "N m"},
}


def points() -> tuple[sp.Matrix, ...]:
    """The stance foot, the hip and the swing foot."""
    foot = sp.Matrix([x, y])
    hip = foot + 2 * l * sp.Matrix([sp.sin(theta1), sp.cos(theta1)])
    return foot, hip, hip + 2 * l * sp.Matrix([sp.sin(theta2), -sp.cos(theta2)])


@cache
def mechanism(rough: bool = False) -> sl.Mechanism:
    """The biped's mechanics, with its matrices M, B, G and W and its impact map."""
    rates = {x: dx, y: dy, theta1: dtheta1, theta2: dtheta2}
    foot, hip, swing = points()
    masses = [(m, (foot + hip) / 2), (m_h, hip), (m, (hip + swing) / 2)]
    relabel = {x: swing[0], y: swing[1], theta1: -theta2, theta2: -theta1}
    parameters = {m: 4, m_h: 1.8, l: 0.8, I_c: 0, g: 10, alpha: math.radians(1.5), mu: 0.3}
    if rough:
        # The swing foot scuffs the ground while the legs open, and lands ahead while they close.
        ahead = (theta1 > 0) & (theta2 > 0) & (dtheta2 < dtheta1)
        strike = sl.Strike("heel_strike", "foot", relabel | {y: swing[1] - step_height}, when=ahead)
        parameters[step_height] = 0
    else:
        strike = sl.Strike("heel_strike", "foot", relabel, guard=theta2 - theta1, when=theta1 > 0)
    return sl.Mechanism(
        "compass_biped",
        coordinates=rates,
        parameters=parameters,
        kinetic=sl.kinetic_energy(rates, masses, inertias=[(I_c, theta1), (I_c, theta2)]),
        potential=sum(mass * g * (p[1] * sp.cos(alpha) - p[0] * sp.sin(alpha)) for mass, p in masses),
        inputs=[torque],
        forces={theta1: torque, theta2: torque},  # the angle between the legs is theta1 + theta2
        contacts=[sl.Contact("foot", gap=y, tangent=x, friction=mu, opens=False)],
        strikes=[strike],
    )


def compass_biped(slip: bool = True, rough: bool = False) -> sl.Model:
    """The walker. It ends by `fall`, `lift_off`, `double_support` or `painleve`; its input is the hip `torque`.

    With `slip=False` the foot sticks whatever friction that takes. With `rough=True` the next foothold lies
    `step_height` above the present one, which `saltus.PerEvent` can draw afresh at each `heel_strike`.
    """
    return _walker(bool(rough)) if slip else sl.without_slip(_walker(bool(rough)))


@cache
def _walker(rough: bool) -> sl.Model:
    biped, (_, hip, swing), theta = mechanism(rough), points(), sp.Symbol("theta")
    angles = {"theta1": theta1, "theta2": theta2} if rough else {"theta": theta1}
    return biped.model(
        events=[sl.Event("fall", mode, guard=hip[1], direction=-1, terminal=True) for mode in biped.modes],
        outputs={"swing_height": swing[1]},
        section=sl.Section(
            event="heel_strike",
            coordinates={**angles, "dtheta1": dtheta1, "dtheta2": dtheta2, "dx": dx},
            embed={x: 0, y: 0, dy: 0} | ({} if rough else {theta1: theta, theta2: theta}),
            defaults={"dx": 0},
        ),
        units=UNITS,
    )
