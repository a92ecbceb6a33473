"""Narrow features, switches and other units, on any device. tests/generated has many more of each, for the CPU."""

import functools

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import saltus as sl
from saltus import Event, Model

x, y, u, v, w = sp.symbols("x y u v w", real=True)
t = sl.time


@pytest.fixture
def simulate(device):
    return functools.partial(sl.simulate, device=device)


@pytest.mark.parametrize("until", [2, 100])
def test_a_peg_is_hit_or_missed_by_a_hair(simulate, flags, until):
    peg = Event("hit", "flight", sp.sqrt(x**2 + y**2) - 1e-5, -1, terminal=True)
    model = Model("peg", [x, y], {}, {"flight": {x: 1, y: 0}}, [peg])
    result = simulate(model, {"x": -1.0, "y": [0.6e-5, 0.999e-5, 1.001e-5]}, until=until)
    assert flags(result.status) == ["hit", "hit", "finished"]
    assert_allclose(result.x[0], -0.8e-5, rtol=1e-7)


def test_a_brief_kick_is_felt_and_its_peak_is_seen(simulate):
    kick = sp.exp(-(((t - 0.7) / w) ** 2)) / w
    result = simulate(Model("kick", [v], {w: 1e-5}, {"flow": {v: kick}}, outputs={"kick": kick}), {"v": 0}, until=10)
    assert_allclose([result.v.item(), result.max_kick.item()], [np.sqrt(np.pi), 1e5], rtol=1e-7)


def test_a_trace_beside_a_large_state_keeps_its_digits(simulate):
    model = Model("dose", [x, y], {}, {"flow": {x: -5 * x, y: 310 - y}})
    assert_allclose(simulate(model, {"x": 1e-9, "y": 300}, until=4).x, 1e-9 * np.exp(-20), rtol=1e-6)


def test_a_guard_that_decays_below_rounding_never_fires(simulate, flags):
    caught = Event("caught", "chase", x - sp.sin(t), terminal=True)
    model = Model("chase", [x], {}, {"chase": {x: sp.cos(t) - 3 * (x - sp.sin(t))}}, [caught])
    assert flags(simulate(model, {"x": [-1, 1]}, until=20).status) == ["finished"] * 2


def test_a_long_recurrence_does_not_widen_a_guards_band(simulate):
    terms = sp.symbols("term:60")
    chebyshev = {terms[0]: 1, terms[1]: x} | {c: 2 * x * b - a for a, b, c in zip(terms, terms[1:], terms[2:])}  # noqa: B905
    root = Event("root", "flow", terms[-1], terminal=True)
    model = Model("roots", [x], {}, {"flow": {x: -1}}, [root], definitions=chebyshev)
    assert_allclose(simulate(model, {"x": 1}, until=1).x, np.cos(np.pi / 118), atol=1e-12)


def test_a_switch_costs_about_two_steps_and_is_no_event(simulate, flags):
    model = Model("stairs", [x], {}, {"flow": {x: sp.floor(t) + abs(t - 2.5)}})
    result = simulate(model, {"x": 0}, until=10, step=10, max_steps=2 * 11, record_events=2)
    assert (flags(result.status), result.events) == (["finished"], 0) and result.event_time.isnull().all()
    assert_allclose(result.x, 45 + (2.5**2 + 7.5**2) / 2, rtol=1e-12)


def test_dry_friction_sticks_until_the_push_beats_it(simulate):
    """It stops at t = 2 − √2, and breaks away at t = 2."""
    model = Model("block", [v], {}, {"flow": {v: t / 2 - sp.sign(v)}})
    result = simulate(model, {"v": 0.5}, until=4, times=[0.5, 1, 3], max_steps=60)
    assert_allclose([*result.trajectory_v[0], result.v.item()], [0.0625, 0, 0.25, 1], atol=1e-12)


def test_two_switches_slide_together(simulate):
    model = Model("pursuit", [x, y], {}, {"flow": {x: -sp.sign(x - t / 2), y: -2 * sp.sign(y - x)}})
    result = simulate(model, {"x": 1, "y": -1}, until=3, max_steps=200)
    assert_allclose([result.x, result.y], 1.5, atol=1e-12)


def test_chatter_that_leaves_a_choice_of_motions_ends_at_once(simulate, flags):
    flow = {x: -sp.sign(x), y: -sp.sign(y), u: sp.sign(x) * sp.sign(y)}
    result = simulate(Model("corner", [x, y, u], {}, {"flow": flow}), {"x": 1, "y": 2, "u": 0}, until=3)
    assert flags(result.status) == ["zeno"]
    assert_allclose([result.time.item(), result.u.item()], [2, 1], atol=1e-9)


def test_a_condition_on_a_guard_that_has_just_fired_sees_zero(simulate):
    excess = sp.Rational(3, 10) - sp.Mod(t, sp.Rational(7, 10)) / sp.Rational(7, 10)
    events = [
        Event("start", "off", when=excess > 0, target="on"),
        Event("close", "off", excess, 1, target="on"),
        Event("open", "on", excess, -1, target="off"),
    ]
    result = simulate(Model("pwm", [x], {}, {"off": {x: 0}, "on": {x: 1}}, events), {"x": 0}, until=6.9)
    assert result.events == 20
    assert_allclose(result.x, 10 * 0.21, rtol=1e-12)


@pytest.mark.parametrize(("metre", "second", "kilogram"), [(1e-9, 1e-6, 1e-12), (1e9, 1e3, 1e12), (1e-12, 1e12, 1)])
def test_a_mechanism_bounces_slides_and_sticks_in_any_units(simulate, flags, metre, second, kilogram):
    """Each impact takes μ times its normal impulse, and so the slide ends when it would on the floor: at u / μg."""
    g, m = sp.symbols("g m")
    floor = sl.Contact("floor", y, tangent=x, friction=0.1, restitution=0.5)
    puck = sl.Mechanism("puck", {x: u, y: v}, {g: 1, m: 1}, mass=m * sp.eye(2), potential=m * g * y, contacts=[floor])
    values = {"x": 0, "y": metre, "u": metre / second, "v": 0, "g": 2 * metre / second**2, "m": kilogram}
    result = simulate(puck.model(), values, until=6 * second, times=[4 * second], outputs=[])
    assert flags(result.mode) == ["stick"]
    assert_allclose([result.zeno_time / second, result.trajectory_u[0] * second / metre], [[3], [0.2]], rtol=1e-6)
