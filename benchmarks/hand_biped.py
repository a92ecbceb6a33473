"""The compass biped with a sticking foot, derived by hand: the baseline that the generated model is timed against.

Run this file to check it with SciPy against the published gait and friction demands.
"""

import functools
import math

import sympy as sp

from saltus import Event, Model, Section

theta1, theta2, dtheta1, dtheta2, theta = sp.symbols("theta1 theta2 dtheta1 dtheta2 theta")
m, m_h, half_leg, I_c, g, alpha, mu = sp.symbols("m m_h l I_c g alpha mu")
s1, c1, s2, c2 = sp.sin(theta1), sp.cos(theta1), sp.sin(theta2), sp.cos(theta2)

PARAMETERS = {m: 4.0, m_h: 1.8, half_leg: 0.8, I_c: 0.0, g: 10.0, alpha: math.radians(1.5), mu: 0.3}
GAIT = {"theta": -0.166539427, "dtheta1": 0.803329027, "dtheta2": -0.448996222}


class Definitions(dict[sp.Symbol, sp.Expr]):
    def add(self, **formulas: sp.Expr) -> list[sp.Symbol]:
        self.update({sp.Symbol(name): formula for name, formula in formulas.items()})
        return [sp.Symbol(name) for name in formulas]


@functools.cache
def hand_biped() -> Model:
    """Four states; leaving the friction cone, in flow or at an impact, is the ending `slip`.

    With the foot at rest, the momentum is a (cos θ1, −sin θ1) θ1' + b (cos θ2, sin θ2) θ2', and the contact force is
    its rate less the weight. An impulse at the new stance foot leaves the momenta of both angles unchanged.
    """
    named = Definitions()
    mass, a, b, m11, m22, coupling = named.add(
        mass=2 * m + m_h,
        moment1=(3 * m + 2 * m_h) * half_leg,
        moment2=m * half_leg,
        m11=(5 * m + 4 * m_h) * half_leg**2 + I_c,
        m22=m * half_leg**2 + I_c,
        coupling=2 * m * half_leg**2,
    )
    gx, gy = named.add(gravity_x=g * sp.sin(alpha), gravity_y=g * sp.cos(alpha))
    m12, whirl = named.add(m12=coupling * (c1 * c2 - s1 * s2), whirl=coupling * (s1 * c2 + c1 * s2))
    f1, f2, inverse = named.add(
        torque1=whirl * dtheta2**2 + a * (s1 * gy + c1 * gx),
        torque2=whirl * dtheta1**2 + b * (c2 * gx - s2 * gy),
        inverse_determinant=1 / (m11 * m22 - m12**2),
    )
    dd1, dd2 = named.add(ddtheta1=(m22 * f1 - m12 * f2) * inverse, ddtheta2=(m11 * f2 - m12 * f1) * inverse)
    tangential, normal = named.add(
        tangential_force=a * (c1 * dd1 - s1 * dtheta1**2) + b * (c2 * dd2 - s2 * dtheta2**2) - mass * gx,
        normal_force=b * (s2 * dd2 + c2 * dtheta2**2) - a * (s1 * dd1 + c1 * dtheta1**2) + mass * gy,
    )

    # The impact, in relabelled coordinates: the legs' angles are −θ2 and −θ1, and the foot's velocity w drops to 0.
    wx, wy = named.add(
        foot_vx=2 * half_leg * (c1 * dtheta1 + c2 * dtheta2), foot_vy=2 * half_leg * (s2 * dtheta2 - s1 * dtheta1)
    )
    p1, p2 = named.add(kick1=a * (c2 * wx + s2 * wy), kick2=b * (c1 * wx - s1 * wy))
    jump1, jump2 = named.add(jump1=(m22 * p1 - m12 * p2) * inverse, jump2=(m11 * p2 - m12 * p1) * inverse)
    impulse_t, impulse_n, after1, after2 = named.add(
        tangential_impulse=a * c2 * jump1 + b * c1 * jump2 - mass * wx,
        normal_impulse=a * s2 * jump1 - b * s1 * jump2 - mass * wy,
        dtheta1_after=jump1 - dtheta2,
        dtheta2_after=jump2 - dtheta1,
    )

    strike, ahead = theta2 - theta1, theta1 > 0
    relabel = {theta1: -theta2, theta2: -theta1, dtheta1: after1, dtheta2: after2}
    events = [
        Event("lift_off", "stick", when=normal <= 0, terminal=True),
        Event("slip", "stick", when=abs(tangential) > mu * normal, terminal=True),
        Event("fall", "stick", c1, -1, terminal=True),
        Event("lift_off", "stick", normal, -1, terminal=True),
        Event("slip", "stick", mu * normal - tangential, -1, terminal=True),
        Event("slip", "stick", mu * normal + tangential, -1, terminal=True),
        # The impulse is known only before the reset, so the impact's two checks share the strike's guard.
        Event("slip", "stick", strike, -1, when=ahead & (abs(impulse_t) > mu * impulse_n), terminal=True),
        Event("double_support", "stick", strike, -1, when=ahead & (after1 <= after2), terminal=True),
        Event("heel_strike", "stick", strike, -1, when=ahead, reset=relabel),
    ]
    return Model(
        "hand_biped",
        states=[theta1, theta2, dtheta1, dtheta2],
        parameters=PARAMETERS,
        modes={"stick": {theta1: dtheta1, theta2: dtheta2, dtheta1: dd1, dtheta2: dd2}},
        events=events,
        outputs={"normal_force": normal, "force_ratio": tangential / normal},
        section=Section(
            event="heel_strike",
            coordinates={"theta": theta1, "dtheta1": dtheta1, "dtheta2": dtheta2},
            embed={theta1: theta, theta2: theta},
        ),
        definitions=named,
        units={
            **dict.fromkeys(["theta", "theta1", "theta2", "alpha"], "rad"),
            **dict.fromkeys(["dtheta1", "dtheta2"], "rad/s"),
            "normal_force": "N",
        },
    )


def check() -> None:
    """Walk one stride from the published gait, and print what comes out beside the published figures."""
    import numpy as np
    from scipy.integrate import solve_ivp

    model = hand_biped()

    def function(*formulas: sp.Expr):
        bindings = [*model.parameters.items(), *model.definitions.items()]
        return sp.lambdify([model.states], list(formulas), cse=lambda given: (bindings, given))

    def strike(_, x):
        return x[1] - x[0] if x[0] > 0.1 else 1.0  # the legs pass each other at θ1 near 0.01

    strike.terminal, strike.direction = True, -1
    flow, start = function(*model.modes["stick"].values()), [GAIT["theta"], *GAIT.values()]
    run = solve_ivp(lambda _, x: flow(x), (0, 2), start, "DOP853", events=strike, rtol=1e-12, atol=1e-12)
    before, names = run.y[:, -1], model.symbols
    rows = [
        *zip(GAIT, function(*model.events[-1].reset.values())(before)[1:], GAIT.values(), strict=True),
        ("period", run.t[-1], 0.737461162),
        ("demand in flow", np.abs(function(model.outputs["force_ratio"])(run.y)).max(), 0.19995315),
        ("demand at impact", *function(abs(names["tangential_impulse"]) / names["normal_impulse"])(before), 0.15804854),
    ]
    for name, found, published in rows:
        print(f"{name:17}{found:13.9f}  published {published:12.9f}")
    if any(abs(found - published) > 1e-8 for _, found, published in rows):
        raise SystemExit("The hand-derived biped does not match the published gait.")


if __name__ == "__main__":
    check()
