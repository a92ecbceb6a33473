"""Trajectories, event logs, extremes of outputs, and return maps."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import saltus as sl
from saltus import Event, Model, Section
from saltus.studies import return_map

x, y, v, e, k, p, speed = sp.symbols("x y v e k p speed")
t = sl.time

BALL = Model(
    "ball",
    [y, v],
    {e: 0.5},
    {"flight": {y: v, v: -2}, "rest": {y: 0, v: 0}},
    [Event("bounce", "flight", y, -1, reset={v: -e * v}, zeno="rest")],
    outputs={"height": y, "climb": v},
    section=Section(event="bounce", coordinates={"speed": v}, embed={y: 0, v: speed}),
)
SPRING = Model(
    "spring",
    [x, v],
    {p: 0},
    {"swing": {x: v, v: -x - sp.sin(x) * p}},
    [Event("zero", "swing", x, 1)],
    outputs={"place": x},
    section=Section(event="zero"),
)
STROBED = Model("strobed", [x], {k: 1, p: 1}, {"flow": {x: k * (sp.cos(t) - x)}}, section=Section(period=2 * sp.pi * p))


def test_a_trajectory_between_steps_is_as_good_as_the_steps():
    times = np.linspace(0, 20, 301)
    member = sl.simulate(SPRING, {"x": 1, "v": 0}, until=20, times=times, tolerance=1e-11).isel(member=0)
    assert_allclose([member.trajectory_x, member.trajectory_place], [np.cos(times)] * 2, atol=1e-10)


def test_a_trajectory_is_taken_after_the_events_of_its_instant(flags):
    member = sl.simulate(BALL, {"y": 0, "v": -2}, until=3, times=[0, 1, 1.5, 1.75, 3]).isel(member=0)
    assert_allclose(member.trajectory_v, [1, 0.5, 0.25, 0.125, 0], atol=1e-9)
    assert_allclose(member.trajectory_climb, member.trajectory_v, atol=1e-12)
    assert flags(member.trajectory_mode) == ["flight"] * 4 + ["rest"]


def test_a_trajectory_just_before_an_event_is_before_it():
    member = sl.simulate(BALL, {"y": 1, "v": 0}, until=3, times=[1 - 1e-6, 1 + 1e-6]).isel(member=0)
    assert_allclose(member.trajectory_v, [-2 + 2e-6, 1 - 2e-6], atol=1e-9)


def test_a_trajectory_is_nan_outside_a_members_life():
    result = sl.simulate(SPRING, {"x": 1, "v": 0}, start_time=[0, 1, 1.5], until=[1, 3, 2.5], times=[0, 1, 2, 3])
    lived = np.array([[0, 1, np.nan, np.nan], [np.nan, 0, 1, 2], [np.nan, np.nan, 0.5, np.nan]])
    assert_allclose(result.trajectory_x, np.cos(lived), atol=1e-7)
    assert_array_equal(result.trajectory_mode == -1, np.isnan(lived))


def test_outputs_at_a_terminal_event_agree_with_the_state():
    model = BALL.replace(events=[Event("bounce", "flight", y, -1, reset={v: 7}, terminal=True)])
    member = sl.simulate(model, {"y": 1, "v": 0}, until=2, times=[1, 2]).isel(member=0)
    assert_allclose([member.trajectory_v, member.trajectory_climb], [[7, np.nan]] * 2)


@pytest.mark.parametrize(
    ("model", "values"),
    [(BALL, {"y": sl.Uniform(0, 9), "v": 0, "e": sl.Uniform(0, 1)}), (SPRING, {"x": 1, "v": sl.Normal(0, 1), "p": 3})],
)
@pytest.mark.parametrize("extra", [{"times": np.linspace(0, 9, 333)}, {"times": [1.0]}, {"record_events": 5}])
def test_recording_changes_no_bit(model, values, extra):
    plain, recorded = (sl.simulate(model, values, until=9, samples=300, **options) for options in ({}, extra))
    assert plain.attrs["step"] == recorded.attrs["step"]
    for name in plain:
        assert_array_equal(plain[name], recorded[name], name)


def test_the_log_holds_the_first_events_and_is_padded(flags):
    result = sl.simulate(BALL, {"y": 1, "v": 0}, until=[1.5, 2.9], record_events=3)
    assert_array_equal(result.events, [1, 5])
    assert_allclose(result.event_time, [[1, np.nan, np.nan], [1, 2, 2.5]])
    assert_allclose([result.before_v[1], result.after_v[1]], [[-2, -1, -0.5], [1, 0.5, 0.25]])
    assert_array_equal([result.event_name[0], result.event_mode[0]], [[0, -1, -1]] * 2)


@pytest.mark.parametrize("step", [None, 100])
def test_extremes_between_steps(step):
    result = sl.simulate(SPRING, {"x": sl.Normal(0, 1), "v": sl.Normal(0, 1)}, until=6.3, samples=500, step=step)
    amplitude = np.hypot(result.initial_x, result.initial_v)
    assert_allclose([result.max_place, -result.min_place], [amplitude] * 2, atol=3e-7)


def test_extremes_on_both_sides_of_a_reset_and_at_both_ends():
    result = sl.simulate(BALL, {"y": 1, "v": 0, "e": 1.5}, until=[0.5, 4])
    assert_allclose([result.min_climb, result.max_climb], [[-1, -3], [0, 4.5]], atol=1e-9)
    assert_allclose([result.min_height, result.max_height], [[0.75, 0], [1, 2.25]], atol=1e-9)


def test_extremes_stop_at_a_terminal_event():
    model = SPRING.replace(parameters={p: 0, k: 0}, events=[Event("zero", "swing", t - k, terminal=True)])
    stops = np.linspace(1.4, 1.7, 61)
    result = sl.simulate(model, {"x": 0, "v": 1, "k": stops}, until=3, step=1)
    assert_allclose(result.max_place, np.sin(np.minimum(stops, math.pi / 2)), atol=1e-7)


def test_extremes_of_outputs_that_are_fast_narrow_kinked_or_by_mode():
    outputs = {
        "fast": sp.sin(300 * x) * x,
        "narrow": 1 / (1 + 1e4 * (x - p) ** 2),
        "kinked": -abs(x - p),
        "late": {"second": x},
        "partial": sp.sqrt(x - p),
    }
    model = Model(
        "ramp",
        [x],
        {p: None},
        {"first": {x: 1}, "second": {x: 1}},
        [Event("on", "first", x - 0.5, target="second")],
        outputs=outputs,
    )
    result = sl.simulate(model, {"x": 0, "p": sl.Uniform(0.1, 0.9)}, until=1, samples=100)
    dense = np.linspace(0.95, 1, 500_001)
    assert_allclose(result.max_fast, (np.sin(300 * dense) * dense).max(), atol=1e-6)
    assert_allclose(result.max_narrow, 1, atol=1e-6)
    assert_allclose(result.max_kinked, 0, atol=1e-6)
    assert_allclose([result.min_late - 0, result.max_late - 1], 0, atol=1e-9)
    assert_allclose(result.max_partial, np.sqrt(1 - result.p), atol=1e-6)


def test_only_the_outputs_named_are_followed():
    result = sl.simulate(BALL, {"y": 1, "v": 0}, until=1, outputs="climb")
    assert {name for name in result if name.startswith("max_")} == {"max_climb"}


def test_a_return_map_keeps_its_last_crossings(flags):
    result = return_map(BALL, {"speed": [1, 8]}, crossings=5, keep=3)
    assert (flags(result.status), result.crossings.values.tolist()) == (["finished"] * 2, [5, 5])
    assert_allclose(result.trajectory_speed, np.outer([1, 8], [1 / 8, 1 / 16, 1 / 32]))
    assert_allclose(result.trajectory_time, np.outer([1, 8], [1.75, 1.875, 1.9375]))
    assert_array_equal([result.speed, result.time], [result.trajectory_speed[:, -1], result.trajectory_time[:, -1]])


def test_a_return_map_that_runs_out_of_time_pads_at_the_front():
    result = return_map(BALL, {"speed": 1}, crossings=5, keep=3, until=[0.5, 1.6])
    assert_array_equal(result.crossings, [0, 2])
    assert_allclose(result.speed, [1, 0.25])
    assert_allclose(result.trajectory_speed, [[np.nan] * 3, [np.nan, 0.5, 0.25]])


def test_a_return_map_that_comes_to_rest_ends(flags):
    result = return_map(BALL, {"speed": 1}, crossings=1000)
    assert (flags(result.status), flags(result.mode)) == (["converged"], ["rest"])
    assert result.time == pytest.approx(2, abs=1e-6)


@pytest.mark.parametrize("start", [0, -1e-17, 1e-17])
def test_a_start_on_the_section_is_no_crossing(start):
    result = return_map(SPRING, {"x": start, "v": 1}, crossings=2)
    assert result.time == pytest.approx(4 * math.pi, abs=1e-6)


def test_a_return_map_can_be_iterated_from_its_own_results():
    state = {"x": np.zeros(200), "v": np.linspace(0.01, 30, 200)}
    for _ in range(3):
        result = return_map(SPRING, state, crossings=1)
        state = {name: result[name].values for name in state}
        assert_allclose(result.time, 2 * math.pi, atol=1e-6)


def test_a_member_that_never_returns_ends(flags):
    assert flags(return_map(SPRING, {"x": 0, "v": 0}, crossings=1).status) in (["step_limit"], ["converged"])


def test_a_member_that_never_returns_under_noise_ends(flags):
    deaf = Model(
        "deaf", [x], {}, {"flow": {x: k - x}}, [Event("far", "flow", x - 99)], [k], section=Section(event="far")
    )
    assert flags(return_map(deaf, {"x": 0, "k": sl.Noise(1, 1)}, crossings=1).status) == ["step_limit"]


def test_a_crossing_is_recorded_after_all_events_of_its_instant():
    model = BALL.replace(events=[*BALL.events, Event("kick", "flight", when=v > 0, reset={v: v + 1})])
    assert return_map(model, {"speed": 1}, crossings=1).speed == pytest.approx(2)


def test_a_crossing_is_not_recorded_if_its_instant_ends_the_run(flags):
    model = BALL.replace(events=[*BALL.events, Event("weak", "flight", when=v < 0.2, terminal=True)])
    result = return_map(model, {"speed": 1}, crossings=9)
    assert (flags(result.status), result.crossings) == (["weak"], 2)
    assert result.speed == pytest.approx(0.25)


def test_a_settled_member_converges(flags):
    model = BALL.replace(section=Section(event="bounce", defaults={"y": 0}, settled=v < 0.1))
    result = return_map(model, {"v": [1, 100]}, crossings=6)
    assert (flags(result.status), result.crossings.values.tolist()) == (["converged", "finished"], [4, 6])


@pytest.mark.parametrize("start", [0, 0.7, -100])
def test_a_stroboscopic_section(start):
    """x' = cos t − x settles on (cos t + sin t) / 2."""
    result = return_map(STROBED, {"x": 2, "p": [1, 0.1]}, crossings=4, keep=4, start_time=start)
    times = start + 2 * math.pi * np.outer([1, 0.1], [1, 2, 3, 4])
    transient = (2 - (math.cos(start) + math.sin(start)) / 2) * np.exp(start - times)
    assert_allclose(result.trajectory_time, times, rtol=0, atol=1e-12)
    assert_allclose(result.trajectory_x, (np.cos(times) + np.sin(times)) / 2 + transient, atol=1e-7)


def test_a_strobe_on_an_event_sees_the_state_after_it():
    result = return_map(BALL.replace(section=Section(period=1)), {"y": 1, "v": 0}, crossings=5, keep=5)
    assert_allclose(result.trajectory_v[0], [1, 0.5, 0, 0, 0], atol=1e-6)
