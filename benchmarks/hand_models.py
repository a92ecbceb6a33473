"""Hand-derived forms of the other benchmark models. The peers' equations and guards are all generated from these."""

import functools

import sympy as sp
from hand_biped import Definitions, c1, c2, dtheta1, dtheta2, hand_biped, mu, s1, s2, theta, theta1, theta2

from saltus import Event, Model, Section, time

# A slide starts from rest with no acceleration, so a solver that lacks a rule for guards at zero would see it stop
# at once. This speed is above the rounding of such a start, and far below the error that is measured.
FIRST_SLIDING_SPEED = 1e-13


@functools.cache
def hand_sliding_biped() -> Model:
    """The compass biped under the full stick-slip law; `sense` is the sign of the foot's velocity `dx` in a slide.

    Accelerations and forces are linear in the foot's acceleration, so each is its sticking value plus a correction,
    whose size follows from λt = −sense μ λn. An impact is the same, with velocities and impulses.
    """
    sticking = hand_biped()
    name = sticking.symbols
    dx, sense = sp.symbols("dx sense")
    named = Definitions(sticking.definitions)
    named[name["foot_vx"]] += dx
    a, b, m11, m12, m22 = (name[key] for key in ("moment1", "moment2", "m11", "m12", "m22"))
    tangential, normal = name["tangential_force"], name["normal_force"]
    impulse_t, impulse_n = name["tangential_impulse"], name["normal_impulse"]

    k1, k2 = named.add(
        lag1=(m22 * a * c1 - m12 * b * c2) * name["inverse_determinant"],
        lag2=(m11 * b * c2 - m12 * a * c1) * name["inverse_determinant"],
    )
    along, across = named.add(
        mass_along=name["mass"] - a * c1 * k1 - b * c2 * k2, mass_across=a * s1 * k1 - b * s2 * k2
    )
    resistance, skid_sense = named.add(
        resistance=along + sense * mu * across, skid_sense=sp.Piecewise((1.0, impulse_t < 0), (-1.0, True))
    )
    ddx, skid = named.add(
        ddx=-(tangential + sense * mu * normal) / resistance,
        skid=sp.Piecewise(
            (0.0, abs(impulse_t) <= mu * impulse_n),
            (-(impulse_t + skid_sense * mu * impulse_n) / (along - skid_sense * mu * across), True),
        ),
    )
    sliding_normal, after1, after2 = named.add(
        sliding_normal=normal + across * ddx,
        skid_dtheta1=name["dtheta1_after"] - k1 * skid,
        skid_dtheta2=name["dtheta2_after"] - k2 * skid,
    )

    strike, ahead, skids = theta2 - theta1, theta1 > 0, abs(impulse_t) > mu * impulse_n
    relabel = {theta1: -theta2, theta2: -theta1, dtheta1: after1, dtheta2: after2, dx: skid, sense: skid_sense}
    events = []
    for sign in (1, -1):
        margin, onset = mu * normal + sign * tangential, {sense: sign, dx: sign * FIRST_SLIDING_SPEED}
        events += [
            Event("slip", "stick", when=(margin < 0) & (sign * tangential < 0), reset=onset, target="slide"),
            Event("slip", "stick", margin, -1, reset=onset, target="slide"),
        ]
    events += [
        Event("painleve", "slide", when=resistance <= 0, terminal=True),
        Event("lift_off", "slide", when=sliding_normal <= 0, terminal=True),
        Event("painleve", "slide", resistance, -1, terminal=True),
        Event("stop", "slide", sense * dx, -1, reset={dx: 0}, target="stick"),
    ]
    for mode, force in (("stick", normal), ("slide", sliding_normal)):
        events += [
            Event("fall", mode, c1, -1, terminal=True),
            Event("lift_off", mode, force, -1, terminal=True),
            Event("double_support", mode, strike, -1, when=ahead & (after1 <= after2), terminal=True),
            Event("heel_strike", mode, strike, -1, when=ahead & skids, reset=relabel, target="slide"),
            Event("heel_strike", mode, strike, -1, when=ahead & ~skids, reset=relabel, target="stick"),
        ]
    stick = {**sticking.modes["stick"], dx: 0, sense: 0}
    slide = {**stick, dtheta1: name["ddtheta1"] - k1 * ddx, dtheta2: name["ddtheta2"] - k2 * ddx, dx: ddx}
    return sticking.replace(
        name="hand_sliding_biped",
        states=[*sticking.states, dx, sense],
        modes={"stick": stick, "slide": slide},
        events=events,
        outputs={},
        definitions=named,
        section=Section(
            event="heel_strike",
            coordinates={**sticking.section.coordinates, "dx": dx},
            embed={theta1: theta, theta2: theta, sense: 0},
        ),
    )


@functools.cache
def hand_simplest_walker() -> Model:
    """Garcia, Chatterjee, Ruina and Coleman's walker (1998)."""
    phi, dtheta, dphi, gamma = sp.symbols("phi dtheta dphi gamma")
    lean, kept = theta - gamma, sp.cos(2 * theta)
    flow = {
        theta: dtheta,
        phi: dphi,
        dtheta: sp.sin(lean),
        dphi: sp.sin(lean) + (dtheta**2 - sp.cos(lean)) * sp.sin(phi),
    }
    relabel = {theta: -theta, phi: -2 * theta, dtheta: dtheta * kept, dphi: dtheta * kept * (1 - kept)}
    return Model(
        "hand_simplest_walker",
        states=list(flow),
        parameters={gamma: 0.009},
        modes={"swing": flow},
        events=[
            Event("fall", "swing", sp.cos(theta), -1, terminal=True),
            Event("heel_strike", "swing", phi - 2 * theta, 1, when=theta < 0, reset=relabel),
        ],
        section=Section(
            event="heel_strike",
            coordinates={"theta": theta, "dtheta": dtheta},
            embed={phi: 2 * theta, dphi: dtheta * (1 - kept)},
        ),
    )


@functools.cache
def hand_impact_oscillator() -> Model:
    """x'' + 2ζx' + x = cos ωt below a wall at σ. With these defaults it settles to one impact a period."""
    x, v, zeta, omega, sigma, e = sp.symbols("x v zeta omega sigma e")
    return Model(
        "hand_impact_oscillator",
        states=[x, v],
        parameters={zeta: 0.05, omega: 2.0, sigma: 0.0, e: 0.8},
        modes={"flight": {x: v, v: sp.cos(omega * time) - 2 * zeta * v - x}},
        events=[Event("impact", "flight", x - sigma, 1, reset={v: -e * v})],
        section=Section(period=2 * sp.pi / omega),
    )
