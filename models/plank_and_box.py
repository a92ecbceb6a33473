"""A box that lands on a sprung plank, after the example in Rijnen et al. on simultaneous impacts.

The masses, spring and damper are the paper's. The box's size is this project's reconstruction.
"""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def mechanism() -> sl.Mechanism:
    """The box's centre (x, y) and angle theta, and the plank's angle phi about its pivot at the origin."""
    x, y, theta, phi, dx, dy, dtheta, dphi = sp.symbols("x y theta phi dx dy dtheta dphi")
    m, J, J_p, k, c, g, a, b, u1, u2, u3 = sp.symbols("m J J_p k c g a b u1 u2 u3")
    underside = y * sp.cos(phi) - x * sp.sin(phi) - b * sp.cos(theta - phi)
    return sl.Mechanism(
        "plank_and_box",
        coordinates={x: dx, y: dy, theta: dtheta, phi: dphi},
        parameters={m: 2, J: 0.067, J_p: 4.5, k: 500, c: 500, g: 9.81, a: 0.3, b: 0.1},
        mass=sp.diag(m, m, J, J_p),
        potential=m * g * y + k * phi**2 / 2,
        inputs=[u1, u2, u3],
        forces={x: u1, y: u2, theta: u3, phi: -c * dphi},
        contacts=[
            sl.Contact("near", gap=underside - a * sp.sin(theta - phi)),
            sl.Contact("far", gap=underside + a * sp.sin(theta - phi)),
        ],
    )


@cache
def plank_and_box() -> sl.Model:
    """Two frictionless plastic corners, `near` the pivot and `far` from it, of a box of half-sizes `a` and `b`.

    The inputs are the forces `u1` and `u2` and the torque `u3` on the box. The plank's surface has no end.
    """
    units = {
        **dict.fromkeys(["x", "y", "a", "b"], "m"),
        **{"time": "s", "theta": "rad", "phi": "rad", "dx": "m/s", "dy": "m/s", "dtheta": "rad/s", "dphi": "rad/s"},
        **{"m": "kg", "J": "kg m^2", "J_p": "kg m^2", "k": "N m/rad", "c": "N m s/rad", "g": "m/s^2"},
        **{"u1": "N", "u2": "N", "u3": "N m"},
    }
    return mechanism().model(units=units)
