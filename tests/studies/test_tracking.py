"""Tracking with extended references, from formulas and from a computed run."""

from functools import cache

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.studies import homogenize, track_nominal

x, y, v, w, u = sp.symbols("x y v w u")
t, GAINS = sl.time, {"u": {"y": 16, "v": 8}}


@cache
def ball():
    bounce = sl.Event("bounce", "flight", y, -1, reset={v: -v})
    return sl.Model("ball", [y, v], modes={"flight": {y: v, v: -2 + u}}, events=[bounce], inputs=[u])


def arcs():
    """A drop from 1 that bounces at t = 1, and then rises under half the gravity."""
    rise = 2 * (t - 1) - (t - 1) ** 2 / 2
    return [sl.Reference({y: 1 - t**2, v: -2 * t}, ends="bounce"), sl.Reference({y: rise, v: rise.diff(t)}, {u: 1})]


def test_the_reference_changes_at_the_members_own_impact():
    """The error obeys ë + 8ė + 16e = 0 on each arc, even while the member bounces later than its reference."""
    times = np.array([0.5, 1.005, 2.5])
    result = sl.simulate(sl.track(ball(), arcs(), GAINS), {"y": 1.5, "v": 0}, until=2.5, times=times, record_events=1)
    bounce, height = result.event_time.item(), result.trajectory_y.values[0]
    assert bounce > 1.005
    np.testing.assert_allclose(
        height[:2] - 1 + times[:2] ** 2, 0.5 * (1 + 4 * times[:2]) * np.exp(-4 * times[:2]), 1e-6
    )
    error, rate = -2 * (bounce - 1) + (bounce - 1) ** 2 / 2, result.after_v.item() - 2 + (bounce - 1)
    since = 2.5 - bounce
    assert height[2] - 1.875 == pytest.approx((error + (rate + 4 * error) * since) * np.exp(-4 * since), abs=1e-8)


@pytest.mark.parametrize(
    ("withdraw", "feedback", "between"), [(False, False, 1), (True, False, 2), (False, True, 101), (True, True, 202)]
)
def test_the_input_between_micro_events(withdraw, feedback, between):
    events = [sl.Event("first", "on", x - 1, 1), sl.Event("second", "on", x - 2, 1)]
    model = sl.Model("clock", [x, y], modes={"on": {x: 1, y: 0}}, events=events, inputs=[u])
    references = [
        sl.Reference({y: 10}, {u: 1}, ends=["second", "first"], withdraw=withdraw),
        sl.Reference({y: 20}, {u: 2}),
    ]
    tracked = sl.track(model, references, {u: {y: 10}}, feedback_in_impacts=feedback)
    result = sl.simulate(tracked, {"x": 0, "y": 0, "u": 0.5}, until=3, times=[0.5, 1.5, 2.5])
    assert result.trajectory_applied_u.values[0].tolist() == [101.5, between + 0.5, 202.5]
    assert [list(tracked.modes)[code] for code in result.trajectory_mode.values[0]] == ["on", "on@0.10", "on@1"]


def test_a_computed_reference_acts_like_the_formula():
    values = {"y": 1.0, "v": 0.0, "u": sp.Symbol("lift") * sp.sin(t) - 0.3 * v, "lift": 0.5}
    tracked, nominal = track_nominal(ball(), values, until=2, gains=GAINS)
    free, held = homogenize(ball(), values, until=2), homogenize(tracked, nominal, until=2)
    np.testing.assert_allclose(held.nominal([0.5, 2]), free.nominal([0.5, 2]), atol=1e-9)
    # With the feedforward frozen in time, z obeys z̈ + 8ż + 16z = 0.
    np.testing.assert_allclose(held.predict([1, 0], times=0.5), np.array([3, -8]) * np.exp(-2), atol=1e-8)
    late = sl.simulate(tracked, nominal | {"y": 1.5}, until=2, times=[free.events[0].time + 0.005])
    assert late.trajectory_mode.item() == 0
    time = late.output_time.item()
    error = late.trajectory_y.item() - free.nominal(time, macro=0)[0]
    assert error == pytest.approx(0.5 * (1 + 4 * time) * np.exp(-4 * time), abs=1e-7)


def test_an_input_that_is_not_given_has_no_feedforward():
    tracked, nominal = track_nominal(ball(), {"y": 1, "v": 0}, until=1.5, gains=GAINS, withdraw=[True])
    assert sl.simulate(tracked, nominal, until=1.5).y.item() == pytest.approx(0.75, abs=1e-9)


def test_a_recorded_feedforward_is_kept_as_it_is():
    values = {"y": 1.0, "v": 0.0, "u": sl.Signal([-1, 0.4, 1.5, 3], [0, 0.5, -0.5, 0])}
    tracked, nominal = track_nominal(ball(), values, until=2, gains=GAINS)
    held, free = sl.simulate(tracked, nominal, until=2), sl.simulate(ball(), values, until=2)
    assert held.y.item() == pytest.approx(free.y.item(), abs=1e-6)


@pytest.mark.parametrize(
    ("references", "gains", "words"),
    [
        (arcs()[:1], GAINS, "every one but the last"),
        ([sl.Reference(ends="bounse"), sl.Reference()], {}, "Did you mean 'bounce'"),
        ([sl.Reference({y: 1})], GAINS, "lacks v"),
        ([sl.Reference({y: 1})], {"y": {"y": 1}}, "The gains name 'y'"),
        ([sl.Reference({y: w})], {"u": {"y": 1}}, "uses w"),
        ([], {}, "list of saltus.Reference"),
    ],
)
def test_bad_references_are_refused(references, gains, words):
    with pytest.raises(sl.SaltusError, match=words):
        sl.track(ball(), references, gains)
