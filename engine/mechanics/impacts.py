"""The impact law of a single contact."""

from dataclasses import dataclass

import sympy as sp

from saltus.mechanics.algebra import Vector
from saltus.mechanics.constraints import Constraints, Row
from saltus.mechanics.contacts import Contact

# A model defines this as true. Overriding it with false enforces sticking at impacts.
MAY_SLIP = sp.Symbol("contacts_may_slip")


@dataclass(frozen=True)
class Impact:
    """An impact's results, as functions of the state before it."""

    normal_impulse: sp.Expr
    tangential_impulse: sp.Expr
    jump: Vector  # the change in q̇
    after: dict[Row, sp.Expr]  # the contact's velocities, exactly zero where the law makes them so


def chatterjee_ruina(constraints: Constraints, contact: Contact, normal: Row, tangent: Row | None) -> Impact:
    """The impulse Λ = (1 + eₙ)Λ¹ + κ(Λ² − Λ¹) of Chatterjee and Ruina (J. Appl. Mech. 65, 1998).

    Λ¹ is the frictionless plastic impulse and Λ² the one that stops the contact point. κ is 1 + eₜ if Λ then lies
    in the friction cone, and otherwise puts Λ on its edge. A point that is not approaching gets no impulse.
    """
    steps, zero = constraints.steps, sp.S.Zero
    let, choose = steps.let, steps.choose
    approaching = steps.above(0, normal.velocity)
    a_nn = constraints.coupling(normal, normal)
    plastic = let(-normal.velocity / a_nn)
    push = let((1 + contact.restitution) * plastic)
    after = {normal: choose(approaching, -contact.restitution * normal.velocity, normal.velocity)}
    drag, sideways = zero, [zero] * len(normal.jacobian)
    if tangent:
        a_nt, a_tt = constraints.coupling(normal, tangent), constraints.coupling(tangent, tangent)
        lean, slide = let(a_nt / a_nn), let(tangent.velocity + a_nt * plastic)
        # Λ² − Λ¹ is a multiple of (1, −lean), which leaves the normal velocity alone.
        mobility = let(a_tt - a_nt * lean)
        stop = let(-(1 + contact.tangential_restitution) * slide * steps.reciprocal(mobility, a_tt))
        support = let(push - lean * stop)
        sticks = let(~steps.above(abs(stop), contact.friction * support) | (~MAY_SLIP & steps.above(support)))
        signed = choose(steps.above(stop), contact.friction, -contact.friction)
        drag = choose(sticks, stop, let(signed * push / (1 + signed * lean)))
        push = let(push - lean * drag)
        bounced = slide + contact.restitution * a_nt * plastic
        slid = choose(sticks, bounced - (1 + contact.tangential_restitution) * slide, bounced + mobility * drag)
        after[tangent] = choose(approaching, slid, tangent.velocity)
        drag, sideways = choose(approaching, drag, zero), constraints.response(tangent.jacobian)
    push = choose(approaching, push, zero)
    responses = zip(constraints.response(normal.jacobian), sideways, strict=True)
    return Impact(push, drag, [let(a * push + b * drag) for a, b in responses], after)
