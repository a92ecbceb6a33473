"""The box of `plank_and_box` under tracking control: it lands flat, and is pushed along the plank to rest.

The control structure is that of Rijnen et al. The manoeuvre and the gains are this project's reconstruction.
"""

from functools import cache
from typing import Any

import sympy as sp

import saltus as sl
from saltus.models.plank_and_box import plank_and_box

# The box falls 0.25 m from rest, and lands at this time, this far from the pivot, with this velocity.
IMPACT_TIME, REACH, VELOCITY = 0.5, 1.2, (0.6, -1.0)
# The rate at which the motion after impact dies away, and the PD gains for each unit of mass: a double pole at −4.
DECAY, STIFFNESS, DAMPING = 3, 16, 8


@cache
def plank_manoeuvre(
    a: float = 0.3, b: float = 0.1, withdraw: bool = False, feedback_in_impacts: bool = False
) -> sl.Model:
    """A box of half-sizes `a` and `b` that starts from rest at x = 1.05, y = b + 0.25, with both angles zero.

    With one corner down, feedback is off unless `feedback_in_impacts`, and the feedforward from before the impact
    stays on unless `withdraw`. The controller is tuned to the default parameters, and does not follow a change in them.
    """
    plant = plank_and_box()
    plant = plant.replace(parameters={**plant.parameters, plant.symbols["a"]: a, plant.symbols["b"]: b})
    defaults: dict[str, Any] = {symbol.name: value for symbol, value in plant.parameters.items()}
    m, J, J_p, k, c, g = (defaults[name] for name in ("m", "J", "J_p", "k", "c", "g"))
    t, since = sl.time, sl.time - IMPACT_TIME

    def reference(x: sp.Expr, y: sp.Expr, angle: sp.Expr, push: sp.Expr, **ending: Any) -> sl.Reference:
        """The feedforward is what the box's own equations need, while the plank pushes on its centre line."""
        path = {"x": x, "y": y, "theta": angle}
        forces = {
            "u1": m * x.diff(t, 2) + push * sp.sin(angle),
            "u2": m * (y.diff(t, 2) + g) - push * sp.cos(angle),
            "u3": J * angle.diff(t, 2),
        }
        return sl.Reference(path | {f"d{name}": q.diff(t) for name, q in path.items()}, forces, **ending)

    travel = since + since**2 / (2 * IMPACT_TIME)
    falling = reference(
        REACH + VELOCITY[0] * travel,
        b + VELOCITY[1] * travel,
        sp.S.Zero,
        sp.S.Zero,
        ends=("touchdown_near", "touchdown_far"),
        withdraw=withdraw,
    )
    # The impact keeps the angular momentum about the pivot, and the box's velocity along the plank.
    spin = m * REACH * VELOCITY[1] / (J_p + J + m * REACH**2)
    coasted = (1 - sp.exp(-DECAY * since)) / DECAY
    phi, s = spin * coasted, REACH + (VELOCITY[0] + b * spin) * coasted
    push = -(J_p * phi.diff(t, 2) + c * phi.diff(t) + k * phi) / s
    sliding = reference(s * sp.cos(phi) - b * sp.sin(phi), s * sp.sin(phi) + b * sp.cos(phi), phi, push)

    masses = {"u1": ("x", m), "u2": ("y", m), "u3": ("theta", J)}
    gains = {u: {q: STIFFNESS * mass, f"d{q}": DAMPING * mass} for u, (q, mass) in masses.items()}
    return sl.track(plant, [falling, sliding], gains, feedback_in_impacts=feedback_in_impacts)
