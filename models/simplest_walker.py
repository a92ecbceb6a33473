"""The simplest walker of Garcia, Chatterjee, Ruina and Coleman (1998)."""

from functools import cache

import sympy as sp

import saltus as sl


@cache
def simplest_walker() -> sl.Model:
    """A heavy hip on light feet, on the slope `gamma`, with time in units of √(l/g).

    `theta` is the stance leg's angle from the slope's normal, and `phi` the angle between the legs.
    """
    theta, phi, dtheta, dphi, gamma = sp.symbols("theta phi dtheta dphi gamma")
    lean, kept = sp.sin(theta - gamma), sp.cos(2 * theta)
    swing = lean + (dtheta**2 - sp.cos(theta - gamma)) * sp.sin(phi)
    strike = {theta: -theta, phi: -2 * theta, dtheta: kept * dtheta, dphi: kept * (1 - kept) * dtheta}
    return sl.Model(
        "simplest_walker",
        states=[theta, phi, dtheta, dphi],
        parameters={gamma: 0.009},
        modes={"swing": {theta: dtheta, phi: dphi, dtheta: lean, dphi: swing}},
        events=[
            sl.Event("heel_strike", "swing", guard=phi - 2 * theta, direction=1, when=theta < 0, reset=strike),
            sl.Event("fall", "swing", guard=sp.cos(theta), direction=-1, terminal=True),
        ],
        domain={"swing": sp.cos(theta) >= 0},
        section=sl.Section(
            event="heel_strike",
            coordinates={"theta": theta, "dtheta": dtheta},
            embed={phi: 2 * theta, dphi: (1 - kept) * dtheta},
        ),
        units=dict.fromkeys(["theta", "phi", "gamma"], "rad") | dict.fromkeys(["time", "dtheta", "dphi"], "1"),
    )
