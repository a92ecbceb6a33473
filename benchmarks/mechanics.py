"""The mechanics layer: what a generated biped costs beside a hand-derived one, and a five-link walker's build time.

Run `python benchmarks/mechanics.py`. Times are CPU seconds, so they are per core.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp
from problems import PROBLEMS

import saltus as sl
from saltus.models import compass_biped
from saltus.studies import return_map

MEMBERS, REPEATS, TIGHT = 30_000, 4, 1e-13


def five_link() -> sl.Model:
    """A torso on two kneed legs, in joint angles, with a torque at each joint and a foot that can slip or leave."""
    x, y, dx, dy, g, mu = sp.symbols("x y dx dy g mu")
    joints, torques = sp.symbols("q:5"), sp.symbols("u1:5")
    rates = {x: dx, y: dy, **dict(zip(joints, sp.symbols("dq:5"), strict=True))}
    shin, thigh, torso, m_shin, m_thigh, m_torso = sp.symbols("shin thigh torso m_shin m_thigh m_torso")
    ankle, knee, hip, swing_hip, swing_knee = joints
    angles = [ankle, ankle + knee, ankle + knee + hip, ankle + knee + hip + swing_hip, sum(joints)]
    lengths, masses = [shin, thigh, torso, -thigh, -shin], [m_shin, m_thigh, m_torso, m_thigh, m_shin]
    joint, centres = sp.Matrix([x, y]), []
    for length, angle in zip(lengths, angles, strict=True):
        link = length * sp.Matrix([sp.sin(angle), sp.cos(angle)])
        centres.append(joint + link / 2)
        if length != torso:
            joint = joint + link
    points = list(zip(masses, centres, strict=True))
    inertias = [(m * length**2 / 12, angle) for m, length, angle in zip(masses, lengths, angles, strict=True)]
    mirrored = dict(zip(joints, [sum(joints), -swing_knee, -swing_hip, -hip, -knee], strict=True))
    return sl.Mechanism(
        "five_link",
        coordinates=rates,
        parameters={shin: 0.4, thigh: 0.4, torso: 0.6, m_shin: 3.2, m_thigh: 6.8, m_torso: 12, g: 9.81, mu: 0.6},
        kinetic=sl.kinetic_energy(rates, points, inertias),
        potential=sum(m * g * centre[1] for m, centre in points),
        inputs=torques,
        forces=dict(zip(joints[1:], torques, strict=True)),
        contacts=[sl.Contact("foot", gap=y, tangent=x, friction=mu)],
        strikes=[sl.Strike("heel_strike", "foot", {x: joint[0], y: joint[1], **mirrored}, when=joint[0] > x)],
    ).model()


def timed(work: Callable):
    began = time.process_time()
    return work(), time.process_time() - began


def build_and_compile() -> None:
    _, seconds = timed(compass_biped)
    print(f"compass_biped() builds in {seconds:.2f} s (target: under 0.5 s)")
    model, building = timed(five_link)
    # Starts so varied that they enter every mode, and so compile it.
    values = {state.name: sl.Uniform(-3, 3) for state in model.states} | {"x": 0, "y": 0, "dy": 0}
    values |= {f"q{i}": sl.Uniform(-0.4, 0.4) for i in range(5)}
    result, compiling = timed(lambda: sl.simulate(model, values, until=0.3, samples=256, record_events=20))
    modes = np.array(result.event_mode.flag_meanings.split())[np.unique(result.event_mode.values.clip(0))]
    print(
        f"Five-link walker: built in {building:.1f} s, compiled and run in {compiling:.1f} s "
        f"(target: under 60 s in all), through the modes {', '.join(modes)}"
    )


def against_hand(name: str, target: str) -> None:
    problem = PROBLEMS[name]
    starts, models = problem.starts(MEMBERS), (problem.model(), compass_biped())
    if "dx" in models[0].symbols:
        starts["dx"] = 0.0
    results, best = [None, None], [np.inf, np.inf]
    for _ in range(REPEATS + 1):  # in turn, so that a busy machine slows both; the first round compiles
        for i, model in enumerate(models):
            results[i], seconds = timed(
                partial(return_map, model, starts, crossings=problem.crossings, start_mode="stick")
            )
            best[i] = min(best[i], seconds)
    hand, generated = (1e9 * seconds / int(results[0].crossings.sum()) for seconds in best)
    print(
        f"{problem.title}: generated {generated:.0f} ns a stride, hand-derived {hand:.0f} ns, "
        f"ratio {generated / hand:.2f} ({target})"
    )
    # A walker that nearly balances on its way to a fall magnifies the integrator's error some 100,000 times. What
    # differs between the models themselves would remain at a tight tolerance.
    tight = [return_map(m, starts, crossings=problem.crossings, start_mode="stick", tolerance=TIGHT) for m in models]
    for (one, other), tolerance in ((results, "the default tolerance"), (tight, f"a tolerance of {TIGHT}")):
        apart = np.max([abs(one[key] - other[key]) for key in ("theta", "dtheta1", "dtheta2")], axis=0)
        print(f"  at {tolerance}, results differ by {np.median(apart):.0e} in the median and {apart.max():.0e} at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cold_cache:
        os.environ["SALTUS_CACHE"] = cold_cache
        build_and_compile()
        against_hand("gait", "target: at most 1.20")
        against_hand("stick-slip", "no target of its own")
