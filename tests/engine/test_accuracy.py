"""The order of the method, its error control, its limits, and problems far from the scale of one."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.special import ellipj

import saltus as sl
from saltus import Event, Model

x, y, v, e, g, k, p = sp.symbols("x y v e g k p")
t = sl.time

PENDULUM = Model("pendulum", [x, v], {}, {"swing": {x: v, v: -sp.sin(x)}})
SPRING = Model("spring", [x, v], {k: 1}, {"swing": {x: k * v, v: -k * x}}, [Event("zero", "swing", x)])
BALL = Model(
    "ball",
    [y, v],
    {g: 2, e: 0.5, p: 0},
    {"flight": {y: v, v: -g}, "rest": {y: 0, v: 0}},
    [Event("bounce", "flight", y - p, -1, reset={v: -e * v}, zeno="rest")],
)


def swing(time, modulus=0.8):
    """The pendulum's angle, from the bottom at the speed 2·modulus."""
    return 2 * np.arcsin(modulus * ellipj(time, modulus**2)[0])


def test_the_flow_converges_at_eighth_order():
    steps, times = np.array([1 / 2, 1 / 4, 1 / 8]), np.arange(1, 9)
    runs = [sl.simulate(PENDULUM, {"x": 0, "v": 1.6}, until=times, step=step, tolerance=1e-3) for step in steps]
    errors = [abs(run.x - swing(times)).max() for run in runs]
    assert 7.5 < np.polyfit(np.log(steps), np.log(errors), 1)[0] < 9


@pytest.mark.parametrize("step", [None, 50])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9, 1e-12, 1e-14])
def test_the_error_follows_the_tolerance_whatever_the_step(flags, tolerance, step):
    result = sl.simulate(PENDULUM, {"x": 0, "v": 1.6}, until=10, step=step, tolerance=tolerance)
    assert flags(result.status) == ["finished"]
    assert abs(result.x - swing(10)) < 10 * tolerance


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9, 1e-12, 1e-14])
def test_event_times_are_as_good_as_the_flow(tolerance):
    member = sl.simulate(SPRING, {"x": 1, "v": 0}, until=10, tolerance=tolerance, record_events=3).isel(member=0)
    assert member.events == 3
    assert_allclose(member.event_time, math.pi * np.array([0.5, 1.5, 2.5]), rtol=0, atol=10 * tolerance)


@pytest.mark.parametrize("tolerance", [1e-5, 5e-8])
def test_no_long_step_hides_its_error(tolerance):
    """Dormand and Prince's own estimate is zero at k·step = 5.655, where the error is 0.25."""
    rates = np.r_[np.linspace(0.1, 12, 5000), np.linspace(5.65, 5.66, 1000)]
    decay = Model("decay", [y], {k: 1}, {"flow": {y: -k * y}})
    result = sl.simulate(decay, {"y": 1, "k": rates}, until=1, step=1, tolerance=tolerance)
    assert_allclose(result.y, np.exp(-rates), atol=tolerance)


def test_a_long_step_still_meets_a_pulse():
    values = {"y": sl.Uniform(1, 2), "v": 0, "e": 1}
    assert sl.simulate(BALL, values, samples=100, until=4).step > 4 / 32
    pulse = Model("pulse", [y], {p: None}, {"flow": {y: sp.exp(-(((t - p) / 0.01) ** 2))}})
    result = sl.simulate(pulse, {"y": 0, "p": sl.Uniform(0.5, 3.5)}, samples=1000, until=4)
    assert_allclose(result.y, 0.01 * math.sqrt(math.pi), atol=1e-6)


def test_a_member_far_faster_than_the_step_halves_it():
    rates = np.array([1, 1, 1, 1, 30, 1000])
    result = sl.simulate(SPRING, {"x": 1, "v": 0, "k": rates}, until=1, step=0.5)
    assert_allclose(result.x, np.cos(rates), atol=1e-5)
    assert (result.events == np.floor(rates / math.pi + 0.5)).all()


def test_a_pilot_that_sees_only_members_at_rest_leaves_a_usable_step(flags):
    heights = np.r_[1.0, np.zeros(999)]
    result = sl.simulate(BALL, {"y": heights, "v": 0}, until=4, max_steps=1000)
    assert set(flags(result.status)) == {"finished"}


def test_a_lone_member_gets_a_step_of_its_own_time_scale_only_if_its_run_is_long():
    short, long = (sl.simulate(SPRING, {"x": 1, "v": 0}, until=until) for until in (8, 8000))
    assert short.step == 8 / 32 and long.step < 2
    assert_allclose([short.x.item(), long.x.item()], np.cos([8, 8000]), atol=1e-4)


def test_halved_steps_grow_again(flags):
    """The close pass of a Kepler orbit of eccentricity 0.999 needs steps 10⁵ times shorter than the rest."""
    pull = (x**2 + y**2) ** -1.5
    orbit = Model("kepler", [x, y, v, p], {}, {"orbit": {x: v, y: p, v: -x * pull, p: -y * pull}})
    start = {"x": 1.999, "y": 0, "v": 0, "p": math.sqrt(0.001 / 1.999)}
    result = sl.simulate(orbit, start, until=2 * math.pi, step=1, tolerance=1e-12, max_steps=2000).isel(member=0)
    assert flags(result.status) == ["finished"]
    assert_allclose([result[name] for name in start], list(start.values()), atol=1e-7)


@pytest.mark.parametrize(
    ("rate", "area"),
    [
        (sp.Heaviside(t - p), 3 - p),
        (abs(t - p), (p**2 + (3 - p) ** 2) / 2),
        (sp.sqrt(abs(t - p)), (p**1.5 + (3 - p) ** 1.5) / 1.5),
        (sp.Piecewise((1, x < p), (2, True)), 6 - p),
    ],
    ids=["jump", "kink", "cusp", "jump in the state"],
)
def test_flows_that_are_not_smooth(flags, rate, area):
    result = sl.simulate(
        Model("rough", [x], {p: 1}, {"flow": {x: rate}}), {"x": 0, "p": sl.Uniform(0.1, 2.9)}, until=3, samples=500
    )
    assert set(flags(result.status)) == {"finished"}
    assert_allclose(result.x, sp.lambdify(p, area)(result.p.values), rtol=0, atol=1e-6)


def test_a_flow_that_chatters_without_events_ends(flags):
    result = sl.simulate(Model("chatter", [x], {}, {"flow": {x: -sp.sign(x)}}), {"x": 1.1}, until=3)
    assert flags(result.status) == ["step_limit"] or (flags(result.status) == ["finished"] and abs(result.x) < 1e-6)


def test_a_stiff_flow_is_slow_but_right():
    stiff = Model("stiff", [x], {}, {"flow": {x: -1e5 * (x - sp.cos(t)) - sp.sin(t)}})
    assert sl.simulate(stiff, {"x": 2}, until=1).x == pytest.approx(math.cos(1), abs=1e-6)


@pytest.mark.parametrize("height", [1e-12, 1e-9, 1e-6, 1e-3, 1e3, 1e9, 1e15])
@pytest.mark.parametrize("fall", [1e-9, 1e-4, 1, 1e4, 1e9])
def test_a_ball_in_any_units(flags, height, fall):
    values = {"y": height, "v": 0, "g": 2 * height / fall**2}
    member = sl.simulate(BALL, values, until=4 * fall, record_events=3).isel(member=0)
    assert (flags(member.status), flags(member.mode)) == (["finished"], ["rest"])
    assert_allclose(np.r_[member.event_time, member.zeno_time] / fall, [1, 2, 2.5, 3], atol=1e-5)


@pytest.mark.parametrize("size", [1e-9, 1e-6, 1, 1e12, 1e100])
@pytest.mark.parametrize("rate", [1e-12, 1, 1e12])
def test_an_oscillator_in_any_units(size, rate):
    member = sl.simulate(SPRING, {"x": size, "v": 0, "k": rate}, until=20 / rate).isel(member=0)
    assert member.events == 6
    assert member.x / size == pytest.approx(math.cos(20), abs=1e-5)


@pytest.mark.parametrize("floor", [1e3, -1e6])
def test_a_floor_far_from_the_origin(flags, floor):
    member = sl.simulate(BALL, {"y": floor + 1, "v": 0, "p": floor}, until=4).isel(member=0)
    assert flags(member.mode) == ["rest"]
    assert_allclose([member.zeno_time, member.y], [3, floor], rtol=0, atol=1e-5)


@pytest.mark.parametrize("start", [-1e6, -3, -2.5, 1e3, 1e6, 1.7e9])
@pytest.mark.parametrize("restitution", [0, 0.5, 0.9])
def test_a_late_start(flags, start, restitution):
    values = {"y": 1, "v": 0, "e": restitution}
    member = sl.simulate(BALL, values, start_time=start, until=start + 20).isel(member=0)
    assert (flags(member.status), flags(member.mode)) == (["finished"], ["rest"])
    slack = 1e-6 + 1e-12 * abs(start)
    assert_allclose([member.zeno_time - start, member.y], [(1 + restitution) / (1 - restitution), 0], atol=slack)


@pytest.mark.parametrize("until", [1e3, 1e9, 1e18, 1e300])
def test_a_horizon_far_beyond_the_action(flags, until):
    member = sl.simulate(BALL, {"y": 1, "v": 0}, until=until).isel(member=0)
    assert (flags(member.status), member.time) == (["finished"], until)
    assert member.zeno_time == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize("until", [1e6, 1e18, 1e300])
def test_a_terminal_event_long_before_the_horizon(until):
    model = PENDULUM.replace(events=[Event("stop", "swing", x - 1, terminal=True)])
    assert swing(sl.simulate(model, {"x": 0, "v": 1.6}, until=until).time.item()) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("until", [0, 1e-300, 1e-20])
def test_a_run_of_almost_no_length(flags, until):
    member = sl.simulate(BALL, {"y": 1, "v": 2}, until=until).isel(member=0)
    assert (flags(member.status), member.time, member.y) == (["finished"], until, 1)


def test_the_event_limit_allows_that_many_events_and_no_more(flags):
    result = sl.simulate(SPRING, {"x": 1, "v": 0}, until=[14.2, 17.2, 17.3], max_events=5)
    assert flags(result.status) == ["finished", "finished", "event_limit"]
    assert (result.events == 5).all()
    assert result.time[2] == pytest.approx(5.5 * math.pi)


def test_the_step_limit_leaves_a_true_state(flags):
    result = sl.simulate(PENDULUM, {"x": 0, "v": 1.6}, until=[1.25, 9], step=0.125, max_steps=10)
    assert flags(result.status) == ["finished", "step_limit"]
    assert (result.time == 1.25).all()
    assert_allclose(result.x, swing(1.25), atol=1e-9)


def test_a_state_that_overflows_diverges(flags):
    result = sl.simulate(Model("growth", [x], {k: 1}, {"flow": {x: k}}), {"x": 1e308, "k": [1, 1e308]}, until=9)
    assert flags(result.status) == ["finished", "diverged"]
