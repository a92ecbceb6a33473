"""Signals, noise, per-event draws and input laws."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.interpolate import BSpline

import saltus as sl
from saltus import Event, Model, Noise, PerEvent, Signal
from saltus.ensemble.sources import SPLINE_CORRELATION

x, y, u, w, p, q, gain, record = sp.symbols("x y u w p q gain record")
t = sl.time

SUM = Model("sum", [x], {}, {"flow": {x: u}}, inputs=[u], outputs={"push": u})
LEVEL = SUM.replace(parameters={p: 0.5}, events=[Event("rises", "flow", u - p, 1), Event("falls", "flow", u - p, -1)])


def area(signal):
    return np.trapezoid(signal.values, signal.times)


def test_an_input_is_zero_unless_given():
    assert sl.simulate(SUM, {"x": 1}, until=2).x == 1


def test_an_input_can_be_a_number_an_axis_or_a_draw():
    for value, samples in [(3, None), (sl.Grid(3, 4, 2), None), (sl.Uniform(0, 1), 5)]:
        result = sl.simulate(SUM, {"x": 0, "u": value}, until=2, samples=samples)
        assert abs(result.x - 2 * result.get("u", 3)).max() < 1e-13


@pytest.mark.parametrize("step", [None, 1e-2, 100])
def test_a_signal_is_linear_between_samples_and_zero_outside(step):
    chance = np.random.default_rng(0)
    signal, times = Signal(np.sort(chance.uniform(1, 4, 300)), chance.normal(size=300)), np.linspace(0, 5, 211)
    member = sl.simulate(SUM, {"x": 0, "u": signal}, until=5, times=times, step=step).isel(member=0)
    assert_allclose(member.trajectory_push, np.interp(times, signal.times, signal.values, 0, 0), atol=1e-10)
    assert_allclose([member.min_push, member.max_push], [signal.values.min(), signal.values.max()], atol=1e-10)
    assert member.x == pytest.approx(area(signal), abs=1e-12)


def test_runs_start_and_end_anywhere_in_a_signal():
    places = [-1, 0, 0.25, 1, 1.5, 2, 3]
    start, until = np.array([(a, b) for a in places for b in places if a <= b]).T
    result = sl.simulate(SUM, {"x": 0, "u": Signal([0, 1, 2], [1, 2, 3])}, start_time=start, until=until)
    first, last = np.clip([start, until], 0, 2)
    assert_allclose(result.x, last - first + (last**2 - first**2) / 2, atol=1e-13)


def test_a_short_pulse_is_not_stepped_over():
    pulse = Signal([5, 5 + 1e-6, 5 + 2e-6], [0, 1e6, 0])
    assert sl.simulate(SUM, {"x": 0, "u": pulse}, until=1e3).x == pytest.approx(area(pulse), abs=1e-6)


@pytest.mark.parametrize("step", [None, 0.125, 0.07, 0.01])
@pytest.mark.parametrize("width", [1e-3, 1e-9, 1e-13, 3e-16])
def test_a_steep_edge_takes_a_guard_through_zero(flags, width, step):
    signal = Signal([0, 1, 1 + width, 2, 3], [0, 0, 1, 1, 0])
    member = sl.simulate(LEVEL, {"x": 0, "u": signal}, until=4, record_events=4, step=step).isel(member=0)
    assert (flags(member.status), flags(member.event_name)) == (["finished"], ["rises", "falls"])
    assert_allclose([*member.event_time[:2], member.x], [1 + width / 2, 2.5, area(signal)], atol=1e-9)


def test_the_jumps_at_a_signals_ends_take_a_guard_through_zero(flags):
    member = sl.simulate(LEVEL, {"x": 0, "u": Signal([1, 2], [1, 3])}, until=4, record_events=4).isel(member=0)
    assert flags(member.event_name) == ["rises", "falls"]
    assert_array_equal(member.event_time[:2], [1, 2])


def test_crossings_on_a_signals_samples(flags):
    signal = Signal(range(7), [0, 0.5, 1, 0.6, 1, 0.5, 0])
    member = sl.simulate(LEVEL, {"x": 0, "u": signal}, until=9, record_events=8).isel(member=0)
    assert flags(member.event_name) == ["rises", "falls"]
    assert_allclose(member.event_time[:2], [1, 5], atol=1e-12)


def test_every_crossing_of_a_rough_signal_is_found():
    values = np.r_[0, np.random.default_rng(1).normal(size=2000), 0]
    levels = np.linspace(-2, 2, 40)
    result = sl.simulate(LEVEL, {"x": 0, "u": Signal(np.arange(2002) / 100, values), "p": levels}, until=21)
    assert_array_equal(result.events, np.diff(values > levels[:, None]).sum(axis=1))


def test_two_axes_of_signals_and_a_scale():
    first = [Signal([0, 1], [1, 1]), Signal([0.5, 1, 3], [0, 2, 0]), Signal(np.arange(9) / 4, np.arange(9))]
    second = [Signal([0, 0.3, 2], [1, -1, 5]), Signal([-9, -8], [1, 1])]
    values = {
        "x": 0,
        "u": gain * record + w,
        "record": sl.Axis(first, list("abc")),
        "gain": [1, -2],
        "w": sl.Axis(second),
    }
    result = sl.simulate(SUM, values, until=4)
    assert (result.x.dims, result.record.values.tolist()) == (("record", "w", "member"), list("abc"))
    assert_allclose(result.x, [[[area(a) + b, b - 2 * area(a)] for b in (area(second[0]), 0)] for a in first])


def test_the_spline_correlation_is_where_the_autocorrelation_is_one_over_e():
    spline = BSpline.basis_element(np.arange(-4, 5))
    lag = optimize.brentq(lambda lag: spline(lag) / spline(0) - 1 / math.e, 0, 3)
    assert lag == pytest.approx(SPLINE_CORRELATION, abs=1e-5)


def noise(times, samples=8, **options):
    options = {"until": times[-1], "start_time": times[0]} | options
    return sl.simulate(SUM, {"x": 0, "u": Noise(2, 0.3)}, times=times, samples=samples, **options)


def test_noise_has_its_size_and_its_correlation_time():
    pushes = noise([-0.3, 0, 0.3, 1.5], 40_000).trajectory_push.values.T
    assert_allclose(pushes.mean(axis=1), 0, atol=0.04)  # four standard errors, here and below
    assert_allclose(pushes.std(axis=1), 2, atol=0.03)
    assert_allclose(np.corrcoef(pushes)[1], [1 / math.e, 1, 1 / math.e, 0], atol=0.02)
    assert abs(np.corrcoef(pushes[0, 1:], pushes[0, :-1])[0, 1]) < 0.02
    assert stats.kstest(pushes[0], stats.norm(0, 2).cdf).pvalue > 0.001


def test_noise_depends_on_seed_member_and_time_alone():
    times = np.linspace(0, 3, 31)
    first = noise(times)
    for options in [
        {"step": 0.003},
        {"step": 10},
        {"start_time": -5, "until": 7},
        {"samples": 99},
        {"sampling": "latin"},
    ]:
        assert_allclose(noise(times, **options).trajectory_push[:8], first.trajectory_push, atol=1e-12)
    assert (noise(times, seed=1).trajectory_push != first.trajectory_push).all()


def test_noise_is_smooth_and_is_what_drives_the_flow():
    times = np.linspace(0, 2, 4001)
    result = noise(times)
    assert abs(np.diff(result.trajectory_push, 3) / times[1] ** 3).max() < 40 * 2 / 0.25**3
    assert_allclose(result.x, np.trapezoid(result.trajectory_push, times), atol=1e-5)
    assert_allclose(result.max_push, result.trajectory_push.max("output_time"), atol=1e-5)


def test_every_crossing_of_a_noise_is_found():
    result = sl.simulate(LEVEL, {"x": 0, "u": Noise(1, 0.3)}, until=5, samples=50, times=np.linspace(0, 5, 5001))
    assert_array_equal(result.events, np.diff(result.trajectory_push > 0.5).sum(axis=1))


def test_noises_are_the_same_in_every_cell_and_differ_by_name():
    values = {"x": 0, "u": gain * w + (1 - gain) * q, "gain": sl.Axis([0, 1, 0.5]), "w": Noise(1, 1), "q": Noise(1, 1)}
    sums = sl.simulate(SUM, values, until=2, samples=4000).x.values
    assert_allclose(sums[2], (sums[0] + sums[1]) / 2, atol=1e-12)
    assert abs(np.corrcoef(sums)[0, 1]) < 0.06


TICKS = Model(
    "ticks",
    [x, y],
    {p: None, q: 0},
    {"run": {x: 1, y: 0}},
    [Event("tick", "run", x - 1, 1, reset={x: 0, y: p}), Event("tock", "run", x - 0.5, 1)],
)


def drawn_at_ticks(distribution, **options):
    values = {"x": 0, "y": 0, "p": PerEvent(distribution, "tick")}
    return sl.simulate(TICKS, values, until=10.2, samples=2000, record_events=20, **options).after_y.values[:, 1::2]


@pytest.mark.parametrize(
    ("value", "law"),
    [
        (sl.Uniform(1, 3), stats.uniform(1, 2)),
        (sl.Normal(1, 3), stats.norm(1, 3)),
        *[(law, law) for law in (stats.expon(), stats.cauchy())],
    ],
)
def test_per_event_draws_follow_their_distribution_independently(value, law):
    drawn = drawn_at_ticks(value)
    assert stats.kstest(drawn.ravel(), law.cdf).pvalue > 0.001
    assert abs(stats.spearmanr(drawn[:, 1:].ravel(), drawn[:, :-1].ravel()).statistic) < 0.03
    assert abs(stats.spearmanr(drawn[1:].ravel(), drawn[:-1].ravel()).statistic) < 0.03


@pytest.mark.parametrize(
    ("law", "outcomes"),
    [
        (stats.bernoulli(0.2), [0, 1]),
        (stats.randint(-1, 3, loc=0.5), [-0.5, 0.5, 1.5, 2.5]),
        (stats.rv_discrete(values=([-0.1, 0.3, 0.7], [0.2, 0.3, 0.5]))(), [-0.1, 0.3, 0.7]),
    ],
)
def test_discrete_per_event_draws(law, outcomes):
    found, counts = np.unique(drawn_at_ticks(law), return_counts=True)
    assert_array_equal(found, outcomes)
    assert stats.chisquare(counts, counts.sum() * law.pmf(outcomes)).pvalue > 0.001


def test_per_event_draws_do_not_depend_on_the_step():
    assert_array_equal(drawn_at_ticks(sl.Normal(0, 1), step=0.01), drawn_at_ticks(sl.Normal(0, 1), step=5))


def test_a_per_event_draw_holds_until_its_event_and_reaches_the_flow():
    model = TICKS.replace(modes={"run": {x: 1, y: sp.exp(p)}})
    values = {"x": 0, "y": 0, "p": PerEvent(sl.Normal(0, 1), "tick")}
    result = sl.simulate(model, values, until=5.2, samples=100, record_events=10)
    before, after = result.before_y.values[:, 1::2], result.after_y.values[:, 1::2]
    assert_allclose(before - np.pad(after[:, :-1], [(0, 0), (1, 0)]), np.exp(after), atol=1e-12)


def test_a_per_event_draw_moves_a_guard():
    model = TICKS.replace(events=[Event("tick", "run", x - p, 1, reset={x: 0, y: p})])
    values = {"x": 0, "y": 0, "p": PerEvent(sl.Uniform(1e-3, 1), "tick")}
    result = sl.simulate(model, values, until=40, samples=100, record_events=30)
    assert_allclose(result.event_time, result.after_y.cumsum("event"), atol=1e-12)


def test_a_law_in_time_state_and_further_names():
    values = {"x": 1, "u": w + sp.cos(t), "w": -gain * (x - sp.sin(t)), "gain": sl.Grid(0, 2, 3)}
    result = sl.simulate(SUM, values, until=2)
    assert_allclose(result.x[:, 0], math.sin(2) + np.exp(-2 * np.arange(3)), atol=1e-7)


def test_a_short_push_written_as_a_law_is_not_stepped_over():
    push = sp.Piecewise((100, (t > p) & (t < p + 0.01)), (0, True))
    assert_allclose(sl.simulate(SUM, {"x": 0, "u": push, "p": sl.Grid(1, 9, 50)}, until=10).x, 1, atol=1e-6)


def test_a_law_by_mode_is_zero_in_the_modes_left_out():
    events = [Event("one", "a", t - 1, target="b"), Event("two", "b", t - 2, target="c")]
    model = SUM.replace(modes={mode: {x: u} for mode in "abc"}, events=events)
    assert sl.simulate(model, {"x": 1, "u": {"a": x, "c": 5}}, until=3).x == pytest.approx(math.e + 5)


def test_a_reset_reads_an_input():
    model = SUM.replace(modes={"flow": {x: 0}}, events=[Event("read", "flow", t - 1.5, reset={x: u})])
    assert sl.simulate(model, {"x": 0, "u": Signal([0, 1, 2], [0, 1, 5])}, until=3).x == pytest.approx(3)


def test_a_ball_comes_to_rest_under_a_finely_sampled_signal(flags):
    bounce = Event("bounce", "flight", y, -1, reset={x: -0.9 * x}, zeno="rest")
    ball = Model("ball", [y, x], {}, {"flight": {y: x, x: -u}, "rest": {y: 0, x: 0}}, [bounce], [u])
    times = np.linspace(0, 20, 20_001)
    result = sl.simulate(ball, {"y": np.linspace(0.5, 1, 9), "x": 0, "u": Signal(times, 0 * times + 2)}, until=20)
    assert set(flags(result.mode)) == {"rest"}
    assert_allclose(result.zeno_time, 19 * np.sqrt(result.initial_y), atol=1e-6)
