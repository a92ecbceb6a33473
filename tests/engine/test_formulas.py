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


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        (sp.sign(sp.Max(1 - t, 0)), 1),
        (sp.Piecewise((1, sp.Min(t, 1) >= 1), (0, True)), 9),
        (sp.floor(sp.Min(t, 3)), 24),
        (sp.sign(u), 2),
        (sp.floor(3.5 * u), 6),
    ],
)
def test_an_argument_that_comes_to_stand_on_a_threshold_has_its_value_there(simulate, rate, total):
    model = Model("sum", [x], {}, {"flow": {x: rate}}, inputs=[u])
    assert_allclose(simulate(model, {"x": 0, "u": sl.Signal([0, 2], [1, 1])}, until=10).x, total, rtol=1e-12)


@pytest.mark.parametrize("moving", [sp.Ne(v, 0), abs(v) > 0])
def test_static_friction_holds_what_kinetic_friction_would_not(simulate, moving):
    """The first swing, about 0.3, ends at −0.4."""
    force = sp.Piecewise((-x - 0.3 * sp.sign(v), moving), (0, abs(x) <= 0.5), (0.3 * sp.sign(x) - x, True))
    result = simulate(Model("block", [x, v], {}, {"flow": {x: v, v: force}}), {"x": 1, "v": 0}, until=8)
    assert_allclose([result.x, result.v], [[-0.4], [0]], atol=1e-7)


def test_an_event_on_a_sliding_surface_waits_for_the_breakaway(simulate, flags):
    model = Model("block", [v], {}, {"flow": {v: t / 4 - sp.sign(v)}}, [Event("moves", "flow", v, 1, terminal=True)])
    result = simulate(model, {"v": [0, 0.5, -0.0]}, until=6)
    assert flags(result.status) == ["moves"] * 3
    assert_allclose(result.time, 4, atol=1e-9)


@pytest.mark.parametrize(("start", "level", "fires"), [(-1, 0.5, 4), (1, -0.5, np.inf), (1, 0.5, 4 - 8**0.5)])
@pytest.mark.parametrize("belt", [0, 0.3])
def test_a_guard_that_jumps_on_a_sliding_switch_has_the_value_of_the_threshold(simulate, start, level, fires, belt):
    """The block sticks, at t = 4 − √8 from above, and breaks away forward at t = 4."""
    way = sp.sign(v - belt * sp.sin(t))
    events = [Event("seen", "flow", way - level, 0, terminal=True)]
    model = Model("block", [v], {}, {"flow": {v: t / 4 - way + belt * sp.cos(t)}}, events, outputs={"way": way})
    result = simulate(model, {"v": start}, until=6, times=[1.1, 3, 3.3, 3.9])
    assert_allclose(result.time, min(fires, 6), atol=1e-7)
    if fires > 2:
        assert result.trajectory_way[0, 1:].values.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "friction", [-(v - 1) / abs(v - 1), abs(2 * v - 2) / (1 - v) / 2, (1 - v) / sp.sqrt((1 - v) ** 2, evaluate=False)]
)
def test_friction_written_as_a_quotient_sticks(simulate, friction):
    result = simulate(Model("block", [v], {}, {"flow": {v: t / 2 + friction}}), {"v": 1.5}, until=4, times=[1])
    assert_allclose([result.trajectory_v.item(), result.v.item()], [1, 2], atol=1e-12)


@pytest.mark.parametrize("slip", [v - w, (v - w) / 3, u * v - u * w, sp.atan(v - w)])
def test_two_bodies_do_not_slip_by_the_integrators_drift(simulate, slip):
    """Sticking takes a friction of 3ut/4, which reaches 1 at t = 4/3u."""
    flow = {v: u * t - sp.sign(v - w), w: sp.sign(v - w) / 3}
    model = Model("pair", [v, w], {u: 1}, {"flow": flow}, [Event("slip", "flow", slip, 1, terminal=True)])
    pushes = np.array([0.1, 0.25, 0.3, 0.4])
    result = simulate(model, {"v": 0, "w": 0, "u": pushes}, until=20, max_steps=500)
    assert_allclose(result.time, 4 / (3 * pushes), rtol=1e-9)


def test_outputs_in_sliding_mode_have_their_values_on_the_surface(simulate):
    """It comes to x + v = 0 from above, and passes x = 0.01 while it slides."""
    outputs = {"way": sp.sign(x + v), "above": sp.Heaviside(2 * x + 2 * v), "on": sp.Piecewise((1, v >= -x), (0, True))}
    events = [Event("near", "flow", x - 0.01, -1), Event("back", "flow", x + v, 1)]
    model = Model("control", [x, v], {}, {"flow": {x: v, v: -2 * sp.sign(x + v)}}, events, outputs=outputs)
    result = simulate(model, {"x": [0.5, 0.8, 1.1], "v": 0}, until=12, times=[3, 11], record_events=1)
    assert result.events.values.tolist() == [1] * 3
    assert [result[name].min() for name in ("min_way", "min_above", "min_on")] == [0, 0.5, 1]
    assert np.unique(result.trajectory_above).tolist() == [0.5]


def test_an_output_that_jumps_at_a_floor_never_has_its_value_below(simulate):
    bounce = Event("bounce", "flow", y, -1, reset={v: -v})
    model = Model("ball", [y, v], {}, {"flow": {y: v, v: -1}}, [bounce], outputs={"side": sp.sign(y)})
    assert np.unique(simulate(model, {"y": [0.3, 0.7, 1.1], "v": 0}, until=9).min_side).tolist() == [0]


@pytest.mark.parametrize("when", [v < 0, v <= 0])
def test_a_bounce_with_a_condition_on_its_speed_comes_to_rest(simulate, when):
    bounce = Event("bounce", "flight", y, -1, when=when, reset={v: -u * v}, zeno="rest")
    model = Model("ball", [y, v], {u: 0}, {"flight": {y: v, v: -2}, "rest": {y: 0, v: 0}}, [bounce])
    kept = np.array([0, 0.001, 0.003])
    result = simulate(model, {"y": 1, "v": 0, "u": kept}, until=3)
    assert_allclose(result.y, 0, atol=1e-12)
    assert_allclose(result.zeno_time, (1 + kept) / (1 - kept), rtol=1e-8)


def test_a_net_that_stops_only_what_is_fast_lets_it_sink_through(simulate):
    catch = Event("catch", "flight", y, -1, when=v < -1, reset={v: 0})
    result = simulate(Model("net", [y, v], {}, {"flight": {y: v, v: -2}}, [catch]), {"y": 1, "v": 0}, until=3)
    assert_allclose([result.y.item(), result.events.item()], [-4, 1])


@pytest.mark.parametrize(("guard", "damping"), [(1 - x, 1), (v, 1.05)])
def test_a_servo_that_has_settled_to_rounding_never_overshoots(simulate, device, guard, damping):
    overshoot = Event("overshoot", "flow", guard, -1, terminal=True)
    model = Model("servo", [x, v], {u: 1}, {"flow": {x: v, v: u * u * (1 - x) - 2 * damping * u * v}}, [overshoot])
    rates, until = (np.linspace(1, 50, 1000), 100) if device == "cpu" else (49, 5)
    assert not simulate(model, {"x": 0, "v": 0, "u": rates}, until=until).events.any()


def test_a_guard_that_touches_zero_at_a_knot_fires_once(simulate):
    model = Model("touch", [x], {}, {"flow": {x: u}}, [Event("zero", "flow", u, 0)], inputs=[u])
    result = simulate(model, {"x": 0, "u": sl.Signal(range(7), [1, 0, 1, 0, 1, 0, 1])}, until=5.7, record_events=3)
    assert result.event_time.values.ravel().tolist() == [1, 3, 5]


def test_two_tanks_level_in_finite_time_and_stay_so(simulate, flags):
    flow = sp.sign(x - y) * sp.sqrt(abs(x - y))
    model = Model("tanks", [x, y], {}, {"flow": {x: -flow, y: flow}})
    result = simulate(model, {"x": 2, "y": 1}, until=5, times=[0.5], max_steps=2000)
    assert flags(result.status) == ["finished"]
    assert_allclose([result.trajectory_x.item(), result.x.item(), result.y.item()], [1.625, 1.5, 1.5], atol=1e-7)


def test_a_ball_leaves_hertzs_contact_as_fast_as_it_came(simulate):
    model = Model("hertz", [x, v], {}, {"flow": {x: v, v: 1e6 * sp.Max(-x, 0) ** 1.5}})
    speeds = np.array([0.7, 2, 5])
    assert_allclose(simulate(model, {"x": 1, "v": -speeds}, until=3, max_steps=1000).v, speeds, rtol=1e-6)


@pytest.mark.parametrize(
    ("ground", "end"),
    [(-sp.Heaviside(x), [1, -0.2]), (-sp.Max(x, 0) / 2, [1, -0.2]), (sp.Max(x, 0) / 2, [0.72, 0.36])],
)
def test_a_sliding_mass_flies_off_a_cliff_or_a_crest_and_strikes_a_ramp(simulate, ground, end):
    mass = sl.Mechanism("mass", {x: u, y: v}, mass=sp.eye(2), potential=10 * y, contacts=[sl.Contact("on", y - ground)])
    result = simulate(mass.model(), {"x": -1, "y": 0, "u": 5, "v": 0}, until=0.4, outputs=[])
    assert_allclose([result.x.item(), result.y.item()], end, atol=1e-7)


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
