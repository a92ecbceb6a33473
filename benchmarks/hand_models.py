"""Hand-derived forms of the shipped mechanisms, with the fewest states and products: what the peers are given."""

import dataclasses
import functools

import sympy as sp
from hand_biped import Definitions, c1, c2, dtheta1, dtheta2, hand_biped, mu, s1, s2, theta, theta1, theta2

from saltus import Event, Model, Section, models

# A slide starts from rest with no acceleration, so a solver that lacks a rule for guards at zero would see it stop
# at once. This speed is above the rounding of such a start, and far below the error that is measured.
FIRST_SLIDING_SPEED = 1e-13
FIRST_TIPPING_SPEED = 1e-16  # less, since rocking magnifies it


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
def hand_block() -> Model:
    """The shipped block, which starts to tip with a speed too small to matter: heyoka cannot resolve a triple root."""
    model, speeds = models.rocking_block(), {"right": FIRST_TIPPING_SPEED, "left": -FIRST_TIPPING_SPEED}
    omega = model.symbols["omega"]
    tipping = [dataclasses.replace(e, reset={omega: speeds[e.target]}) for e in model.events if e.name == "uplift"]
    return model.replace(events=[*tipping, *(e for e in model.events if e.name != "uplift")])


@functools.cache
def hand_rod() -> Model:
    """Painlevé's rod, with its end on the floor and sliding at the start. Forces are for a unit mass.

    The end's acceleration is ((1 + 3s²)λt − 3sc λn + l c θ'², (1 + 3c²)λn − 3sc λt + l s θ'² − g), with s = sin θ and
    c = cos θ. `drag` is μ with the sign of the slide. None of the benchmark's rods leaves the floor.
    """
    x, dx, dtheta, drag, half, g = sp.symbols("x dx dtheta drag l g")
    named = Definitions()
    s, c = sp.sin(theta), sp.cos(theta)
    whirl, cross, pivoting = named.add(whirl=half * dtheta**2, cross=3 * s * c, pivoting=-3 * g / (4 * half) * c)
    load, resistance = named.add(load=g - s * whirl, resistance=1 + 3 * c**2 + drag * cross)
    sliding_normal, tangential, normal = named.add(
        sliding_normal=load / resistance, tangential=-half * s * pivoting - c * whirl, normal=load + half * c * pivoting
    )
    (turning,) = named.add(turning=-3 / half * sliding_normal * (drag * s + c))
    events = [
        Event("painleve", "slide", when=resistance <= 0, terminal=True),
        Event("painleve", "slide", resistance, -1, terminal=True),
        Event("lift_off", "slide", load, -1, terminal=True),
        Event("stop", "slide", drag * dx, -1, reset={dx: 0}, target="stick"),
        *[Event("fall", mode, s, -1, terminal=True) for mode in ("slide", "stick")],
    ]
    for sign in (1, -1):
        margin, onset = mu * normal + sign * tangential, {drag: sign * mu, dx: sign * FIRST_SLIDING_SPEED}
        events += [
            Event("slip", "stick", when=(margin < 0) & (sign * tangential < 0), reset=onset, target="slide"),
            Event("slip", "stick", margin, -1, reset=onset, target="slide"),
        ]
    stick = {x: 0, theta: dtheta, dx: 0, dtheta: pivoting, drag: 0}
    slide = {**stick, x: dx, dx: c * whirl - drag * sliding_normal + half * s * turning, dtheta: turning}
    return Model(
        "hand_rod",
        states=list(slide),
        parameters=models.painleve_rod().parameters,
        modes={"slide": slide, "stick": stick},
        events=events,
        definitions=named,
        section=Section(
            period=1,
            coordinates={q.name: q for q in (x, theta, dx, dtheta)},
            embed={drag: sp.Piecewise((mu, dx > 0), (-mu, True))},
        ),
    )


@functools.cache
def hand_plank(controlled: bool = False) -> Model:
    """The box in the plank's frame: `s` along it, `n` above it and `psi` turned from it, so that flat is n = b, ψ = 0.

    The first corner's impact is plastic, and the second leaves the box flat. No corner lifts again in the benchmarks.
    `controlled` adds the laws of `plank_manoeuvre`.
    """
    shipped = models.plank_manoeuvre() if controlled else models.plank_and_box()
    states = s, n, psi, phi, ds, dn, dpsi, dphi = sp.symbols("s n psi phi ds dn dpsi dphi")
    m, J, J_p, k, c, g, a, b = sp.symbols("m J J_p k c g a b")
    named, cos, sin = Definitions(), sp.cos(phi), sp.sin(phi)
    along, up = ds - n * dphi, dn + s * dphi
    place = {"x": s * cos - n * sin, "y": s * sin + n * cos, "theta": phi + psi, "phi": phi}
    world = place | {"dx": along * cos - up * sin, "dy": along * sin + up * cos, "dtheta": dphi + dpsi, "dphi": dphi}
    spring, flat = -k * phi - c * dphi, {n: b, psi: 0, dn: 0, dpsi: 0}

    def applied(mode: str) -> tuple[sp.Expr, ...]:
        """The forces on the box, along and across the plank, and the torque, in one of the shipped model's modes."""
        known = {shipped.symbols[name]: formula for name, formula in world.items()} | dict.fromkeys(shipped.inputs, 0)
        laws = [shipped.definitions[sp.Symbol(f"applied_{u}")][mode] if controlled else u for u in shipped.inputs]
        u1, u2, u3 = (law.xreplace(known) + sp.S.Zero for law in laws)
        return u1 * cos + (u2 - m * g) * sin, (u2 - m * g) * cos - u1 * sin, u3

    def flow(force_s: sp.Expr, force_n: sp.Expr, torque: sp.Expr, ddphi: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        dds, ddn = force_s / m + n * ddphi + (dn + up) * dphi, force_n / m - s * ddphi - (ds + along) * dphi
        return dict(zip(states, (ds, dn, dpsi, dphi, dds, ddn, torque / J - ddphi, ddphi), strict=True))

    inertia = J_p + J + m * s**2
    spin = (J_p * dphi + J * (dphi + dpsi) + m * s * up) / inertia
    lands_flat = flat | {dphi: spin, ds: along + b * spin}
    force_s, force_n, torque = (f.xreplace(flat) for f in applied("near+far@1"))
    lift = m * (2 * ds - b * dphi) * dphi - force_n
    (ddphi,) = named.add(ddphi_flat=(spring + torque - s * lift) / inertia)
    modes = {
        "open": flow(*applied("open"), spring / J_p),
        "flat": {q: 0 if q in flat else f.xreplace(flat) for q, f in flow(force_s, 0, 0, ddphi).items()},
    }
    events = []
    for corner, side, mode in (("near", -1, "near@0.01"), ("far", 1, "far@0.10")):
        depth, lever = b * sp.cos(psi) - side * a * sp.sin(psi), b * sp.sin(psi) + side * a * sp.cos(psi)
        other_gap = n - b * sp.cos(psi) - side * a * sp.sin(psi)
        force_s, force_n, force_torque = applied(mode)
        free, mobility = (
            flow(force_s, force_n, force_torque, spring / J_p),
            1 / m + lever**2 / J + (s + lever) ** 2 / J_p,
        )
        (push,) = named.add(**{f"push_{corner}": -(free[dn] + lever * free[dpsi] + depth * dpsi**2) / mobility})
        modes[corner] = flow(force_s, force_n + push, force_torque + lever * push, (spring - (s + lever) * push) / J_p)
        impulse = -(dn + lever * dpsi) / mobility
        kick = -(s + lever) * impulse / J_p
        lands = {ds: ds + n * kick, dn: dn + impulse / m - s * kick, dpsi: dpsi + lever * impulse / J - kick}
        events += [
            Event("touchdown", "open", n - depth, -1, reset=lands | {dphi: dphi + kick}, target=corner),
            Event("touchdown", corner, other_gap, -1, reset=lands_flat, target="flat"),
            Event("lift_off", corner, push, -1, terminal=True),
            Event("lift_off", "flat", m * s * ddphi + lift + side * (J * ddphi - torque) / a, -1, terminal=True),
        ]
    x, y, dx, dy, dtheta = sp.symbols("x y dx dy dtheta")
    embed = {s: x * cos + y * sin, n: y * cos - x * sin, psi: theta - phi, dpsi: dtheta - dphi}
    embed |= {ds: dx * cos + dy * sin + embed[n] * dphi, dn: dy * cos - dx * sin - embed[s] * dphi}
    return Model(
        "hand_plank",
        states=states,
        parameters={p: shipped.parameters[p] for p in (m, J, J_p, k, c, g, a, b)},
        modes=modes,
        events=events,
        definitions=named,
        section=Section(period=1, coordinates=world, embed=embed),
    )
