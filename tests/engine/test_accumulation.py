"""Events that accumulate, alone and in turns, against the sums of their series."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import saltus as sl
from saltus import Event, Model

x, y, z, u, v, w, n, s = sp.symbols("x y z u v w n s")
a, b, e, g, p = sp.symbols("a b e g p")
t = sl.time

TANKS = Model(
    "tanks",
    [x, y],
    {a: None, b: None},
    {"left": {x: 1 - a, y: -b}, "right": {x: -a, y: 1 - b}, "empty": {x: 0, y: 0}},
    [
        Event("to_right", "left", y, -1, target="right", zeno="empty"),
        Event("to_left", "right", x, -1, target="left", zeno="empty"),
    ],
)


def test_two_tanks_run_dry_when_their_total_does(flags):
    chance = np.random.default_rng(1)
    leaks, levels = chance.uniform(0.51, 0.99, (2, 200)), chance.uniform(0.1, 2, (2, 200))
    result = sl.simulate(TANKS, dict(zip("abxy", [*leaks, *levels], strict=True)), until=300)
    assert set(flags(result.mode)) == {"empty"}
    assert_allclose(result.zeno_time, levels.sum(0) / (leaks.sum(0) - 1), rtol=1e-7)
    assert_allclose([result.x, result.y], 0, atol=1e-7)


def test_tanks_that_keep_their_total_switch_for_ever(flags):
    result = sl.simulate(TANKS, {"a": 0.5, "b": 0.5, "x": 0, "y": 1e-3}, until=1.001)
    assert (flags(result.status), result.events) == (["finished"], 500)
    assert np.isnan(result.zeno_time)


def test_tanks_that_start_dry_accumulate_at_once(flags):
    result = sl.simulate(TANKS, {"a": 0.7, "b": 0.7, "x": 0, "y": 0}, until=1)
    assert flags(result.mode) == ["empty"]
    assert_allclose([result.zeno_time, result.x, result.y], 0, atol=1e-12)


WALLS = Model(
    "walls",
    [x, v],
    {e: None},
    {"free": {x: v, v: 0}},
    [
        Event("fixed", "free", x, -1, reset={v: -e * v}),
        Event("moving", "free", 1 - t - x, -1, reset={v: -1 - e * (v + 1)}),
    ],
)


@pytest.mark.parametrize("restitution", [0.1, 0.5, 0.9, 0.99])
def test_ball_between_closing_walls(flags, restitution):
    result = sl.simulate(WALLS, {"x": 0.5, "v": 0, "e": restitution}, until=2)
    assert flags(result.status) == ["zeno"]
    assert_allclose([result.time[0], result.x[0]], [1, 0], atol=1e-6)


def test_a_plastic_ball_is_crushed_between_closing_walls(flags):
    result = sl.simulate(WALLS, {"x": 0.5, "v": 0, "e": 0}, until=2)
    assert flags(result.status) == ["zeno"]
    assert result.time <= 1 + 1e-9


def test_an_elastic_ball_never_leaves_closing_walls(flags):
    """Its speed grows without bound, and the time left falls only as 1/n."""
    result = sl.simulate(WALLS, {"x": 0.5, "v": 0, "e": 1}, until=2, max_events=20_000)
    assert flags(result.status) == ["event_limit"]
    assert 0.999 < result.time < 1
    assert abs(result.v) == pytest.approx(20_000, abs=2)


def collide(left, right, restitution):
    mean, half = (left + right) / 2, restitution * (left - right) / 2
    return mean - half, mean + half


BEADS = Model(
    "beads",
    [x, y, z, u, v, w],
    {e: None},
    {"free": {x: u, y: v, z: w, u: 0, v: 0, w: 0}},
    [
        Event("left", "free", y - x, -1, reset=dict(zip((u, v), collide(u, v, e), strict=True))),
        Event("right", "free", z - y, -1, reset=dict(zip((v, w), collide(v, w, e), strict=True))),
    ],
)
BEADS_START = {"x": -1, "y": 0, "z": 2, "u": 1, "v": 0, "w": -1}


def exact_collisions(restitution, most):
    """The beads' collision times, in rational arithmetic."""
    places, speeds = ([Fraction(BEADS_START[name]) for name in names] for names in ("xyz", "uvw"))
    times = [Fraction(0)]
    while len(times) <= most and (closing := [i for i in (0, 1) if speeds[i] > speeds[i + 1]]):
        wait, i = min(((places[i + 1] - places[i]) / (speeds[i] - speeds[i + 1]), i) for i in closing)
        places = [place + wait * speed for place, speed in zip(places, speeds, strict=True)]
        speeds[i : i + 2] = collide(*speeds[i : i + 2], Fraction(restitution))
        times.append(times[-1] + wait)
    return np.array(times[1:], float)


@pytest.mark.parametrize("restitution", ["0.01", "0.03", "0.05", "0.07"])
def test_inelastic_collapse(flags, restitution):
    """Three equal beads collapse if e < 7 − 4√3 = 0.0718, onto their centre of mass.

    The gaps reach rounding before their series settles, which leaves errors of a few in a million.
    """
    result = sl.simulate(BEADS, BEADS_START | {"e": float(restitution)}, until=50).isel(member=0)
    assert flags(result.status) == ["zeno"]
    assert result.time == pytest.approx(exact_collisions(restitution, 80)[-1], abs=3e-6)
    assert_allclose([result[name] for name in "xyzuvw"], [1 / 3] * 3 + [0] * 3, atol=3e-6)


@pytest.mark.parametrize("restitution", ["0.09", "0.1", "0.2"])
def test_beads_above_the_threshold_part_again(flags, restitution):
    times = exact_collisions(restitution, 80)
    result = sl.simulate(BEADS, BEADS_START | {"e": float(restitution)}, until=50, record_events=20).isel(member=0)
    assert (flags(result.status), result.events) == (["finished"], len(times))
    assert_allclose(result.event_time[: len(times)], times, atol=1e-6)


def on_table(height):
    speed, push = height.diff(t), height.diff(t, 2)
    events = [
        Event("bounce", "flight", y - height, -1, reset={v: speed - e * (v - speed)}, zeno="ride"),
        Event("lift", "ride", g + push, -1, target="flight"),
    ]
    return Model("table", [y, v], {g: 10, e: 0.5, a: 0}, {"flight": {y: v, v: -g}, "ride": {y: v, v: push}}, events)


def test_ball_on_an_accelerating_table(flags):
    restitution = np.linspace(0, 0.95, 20)
    result = sl.simulate(on_table(3 * t + a * t**2 / 2), {"y": 1, "v": 3, "a": 2, "e": restitution}, until=20)
    assert set(flags(result.mode)) == {"ride"}
    assert_allclose(result.zeno_time, math.sqrt(2 / 12) * (1 + restitution) / (1 - restitution), atol=1e-6)
    assert_allclose(result.v, 43, atol=1e-6)
    assert_allclose(result.y, 460, atol=1e-5)


SHAKEN = on_table(a * sp.sin(t))


def test_ball_settles_on_a_shaken_table_and_rides_it(flags):
    values = {"y": sl.Uniform(0.5, 2), "v": 0, "a": sl.Uniform(0.1, 5), "e": sl.Uniform(0, 0.8)}
    result = sl.simulate(SHAKEN, values, samples=300, until=60, tolerance=1e-10)
    assert set(flags(result.mode)) == {"ride"}
    # A hop as low as rounding has a speed of 1e-7, which this mode, knowing only accelerations, carries on with.
    assert_allclose([result.v, result.y / 60], [result.a * math.cos(60), result.a * math.sin(60) / 60], atol=1e-6)


def test_ball_leaves_a_hard_shaken_table_in_each_cycle(flags):
    """It chatters to rest, and lifts off where the table's acceleration passes −g."""
    values = {"y": 0, "v": 10.5, "a": 10.5, "e": 0.3}
    result = sl.simulate(SHAKEN, values, until=19, start_mode="ride", record_events=200).isel(member=0)
    lifts = result.event_time.values[result.event_name == SHAKEN.event_names.index("lift")]
    assert flags(result.status) == ["finished"]
    assert_allclose(lifts, math.asin(10 / 10.5) + 2 * math.pi * np.arange(3), atol=1e-6)


@pytest.mark.parametrize("tolerance", [1e-3, 5e-8, 1e-12])
def test_no_ball_falls_through_a_table_that_throws_it_about(flags, tolerance):
    height = a * sp.sin(t)
    lift = functools.partial(Event, "lift", "ride", reset={y: height, v: height.diff(t)}, target="flight")
    events = [SHAKEN.events[0], lift(when=g < height), lift(g - height, -1)]
    model = SHAKEN.replace(events=events, outputs={"gap": {"flight": y - height}})
    values = {"y": sl.Uniform(0, 30), "v": 0, "a": sl.Uniform(5, 30), "e": sl.Uniform(0, 0.9)}
    result = sl.simulate(model, values, samples=500, until=60, tolerance=tolerance)
    assert set(flags(result.status)) == {"finished"}
    assert result.min_gap.min() > -max(1e-9, 3 * tolerance)


COUNTING = Model(
    "counting",
    [y, v, n, s, w, z],
    {e: 0.5, p: 100},
    {"flight": {y: v, v: -2, n: 0, s: 0, w: 1, z: 0}, "rest": {y: 0, v: 0, n: 0, s: 0, w: 1, z: 0}},
    [
        Event("bounce", "flight", y, -1, reset={v: -e * v, n: n + 1, s: -s}, zeno="rest"),
        *(Event("timer", mode, t - p, 1, reset={z: z + 1}) for mode in ("flight", "rest")),
    ],
)
DROP = {"y": 1, "v": 0, "n": 0, "s": 1, "w": 0, "z": 0}  # at rest from (1 + e) / (1 − e)


def test_counters_toggles_and_clocks_come_through_the_limit():
    result = sl.simulate(COUNTING, DROP | {"e": np.linspace(0.05, 0.95, 19)}, until=50)
    assert (result.n == result.events).all()
    assert (result.s == (-1.0) ** result.events).all()
    assert_allclose(result.w, 50, atol=1e-9)


def test_a_timer_fires_once_however_near_the_limit():
    offsets = np.logspace(-14, -2, 49)
    result = sl.simulate(COUNTING, DROP | {"p": 3 + np.r_[-offsets, 0, offsets]}, until=4, record_events=60)
    assert (result.z == 1).all()
    assert_allclose(result.zeno_time, 3, atol=1e-6)


def test_a_timer_in_the_skipped_time_is_on_time():
    offsets = np.logspace(-9, -2, 29)
    result = sl.simulate(COUNTING, DROP | {"p": 3 - offsets}, until=4, record_events=60)
    fired = result.event_time.where(result.event_name == 1).max("event")
    assert_allclose(fired, 3 - offsets, rtol=0, atol=1e-6)


def test_a_horizon_however_near_the_limit(flags):
    offsets = np.logspace(-14, -2, 49)
    until = 3 + np.r_[-offsets, 0, offsets]
    result = sl.simulate(COUNTING, DROP, until=until)
    assert set(flags(result.status)) == {"finished"}
    assert (result.time == until).all()
    assert (result.y >= -1e-12).all()
    assert (abs(result.v) <= 2 * np.maximum(3 - until, 0) + 1e-6).all()


def test_output_times_in_the_skipped_time():
    times = 3 - np.logspace(-2, -9, 15)
    result = sl.simulate(COUNTING, DROP, until=4, times=times).isel(member=0)
    assert_allclose(result.trajectory_w, times, rtol=0, atol=1e-6)
    assert (result.trajectory_y >= -1e-12).all()


def test_twisting_control_reaches_the_origin(flags):
    """x'' = −2 sgn x − sgn v from (1, 0): each half turn takes 4/3·√(2x), and leaves a third of x."""
    modes = {"in_right": {x: v, v: -1}, "out_left": {x: v, v: 3}, "in_left": {x: v, v: 1}, "out_right": {x: v, v: -3}}
    order, guards = list(modes), [(x, -1), (v, 1), (x, 1), (v, -1)]
    events = [Event(f"end_{mode}", mode, *guards[i], target=order[(i + 1) % 4]) for i, mode in enumerate(order)]
    result = sl.simulate(Model("twisting", [x, v], {}, modes, events), {"x": 1, "v": 0}, until=10).isel(member=0)
    assert flags(result.status) == ["zeno"]
    assert_allclose([result.time, result.x, result.v], [4 / 3 * 2**0.5 / (1 - 3**-0.5), 0, 0], atol=1e-6)


@pytest.mark.parametrize("names", [("down", "up"), ("switch", "switch")])
def test_a_relay_without_hysteresis_slides(flags, names):
    events = [
        Event(names[0], "above", x, -1, target="below", zeno="slide"),
        Event(names[1], "below", x, 1, target="above", zeno="slide"),
    ]
    relay = Model("relay", [x], {}, {"above": {x: -1}, "below": {x: 1}, "slide": {x: 0}}, events)
    result = sl.simulate(relay, {"x": 1}, until=3).isel(member=0)
    assert flags(result.mode) == ["slide"]
    assert_allclose([result.zeno_time, result.x], [1, 0], atol=1e-9)


def test_one_ball_comes_to_rest_while_another_bounces(flags):
    def rates(first):
        return {x: u * first, u: -2 * first, y: v, v: -2}

    events = [Event("first", "both", x, -1, reset={u: -u / 2}, zeno="one")]
    events += [Event("second", mode, y, -1, reset={v: -v}) for mode in ("both", "one")]
    balls = Model("balls", [x, u, y, v], {}, {"both": rates(1), "one": rates(0)}, events)
    fall = np.r_[np.linspace(0.01, 0.9, 50), 1, 3, 3 - 1e-6, 0.6]  # the last ones bounce at the limit, or just before
    result = sl.simulate(balls, {"x": 1, "u": 0, "y": fall**2, "v": 0}, until=3.7)
    phase = (3.7 + fall) % (2 * fall) - fall
    assert set(flags(result.mode)) == {"one"}
    assert_allclose(result.zeno_time, 3, atol=1e-6)
    assert_allclose(result.y, fall**2 - phase**2, atol=1e-6)


def two_balls():
    modes = {
        name: {x: u * i, u: -2 * i, y: v * j, v: -2 * j}
        for name, i, j in [("xy", 1, 1), ("x", 1, 0), ("y", 0, 1), ("none", 0, 0)]
    }
    events = [Event("first", mode, x, -1, reset={u: -p * u}, zeno=rest) for mode, rest in [("xy", "y"), ("x", "none")]]
    events += [
        Event("second", mode, y, -1, reset={v: -e * v}, zeno=rest) for mode, rest in [("xy", "x"), ("y", "none")]
    ]
    return Model("balls", [x, u, y, v], {e: None, p: 0.5}, modes, events)


@pytest.mark.parametrize("step", [None, 2, 0.02])
def test_neither_ball_falls_through_when_both_come_to_rest_together(flags, step):
    chance, count = np.random.default_rng(0), 20_000
    first, second = 0.9 * chance.random((2, count)) ** chance.choice([1, 10], (2, count))
    limit = chance.uniform(1, 3, count)
    other = limit + chance.choice([-1, 1], count) * 10 ** chance.uniform(-9, -2, count)
    heights = {"x": (limit * (1 - first) / (1 + first)) ** 2, "y": (other * (1 - second) / (1 + second)) ** 2}
    result = sl.simulate(two_balls(), heights | {"u": 0, "v": 0, "p": first, "e": second}, until=4, step=step)
    assert set(flags(result.mode)) == {"none"}
    assert_allclose([result.x, result.y], 0, atol=1e-6)


def test_two_balls_come_to_rest_at_different_rates(flags):
    restitution = np.linspace(0.1, 0.9, 17)
    limits = np.array([2.5, 2.999, 3, 3.001, 3.5])[:, None]
    fall = (limits * (1 - restitution) / (1 + restitution)).ravel()
    values = {"x": 1, "u": 0, "y": fall**2, "v": 0, "e": np.tile(restitution, 5)}
    result = sl.simulate(two_balls(), values, until=4)
    assert set(flags(result.mode)) == {"none"}
    assert_allclose(result.zeno_time, np.repeat(np.maximum(limits, 3), 17), atol=1e-6)
    assert_allclose([result.x, result.y], 0, atol=1e-6)
    apart = np.repeat(limits, 17) != 3  # where the limits coincide, one ball keeps the speed of its last bounce
    assert_allclose([result.u[apart], result.v[apart]], 0, atol=1e-6)


def test_intervals_that_shrink_geometrically_to_a_floor_go_on(flags):
    timer = Event("tick", "run", x - s, 1, reset={x: 0, s: sp.Max(s / 2, 2.0**-17)})
    model = Model("timer", [x, s], {}, {"run": {x: 1, s: 0}}, [timer])
    result = sl.simulate(model, {"x": 0, "s": 1}, until=2 + 2.0**-18 * 201)
    assert (flags(result.status), result.events) == (["finished"], 18 + 101)


def test_guardless_events_that_chase_each_other_end(flags):
    events = [Event("there", "a", target="b"), Event("back", "b", target="a")]
    result = sl.simulate(Model("loop", [x], {}, {"a": {x: 1}, "b": {x: 1}}, events), {"x": 0}, until=1)
    assert (flags(result.status), result.time) == (["zeno"], 0)


def test_a_zeno_mode_that_accumulates_itself_ends(flags):
    bounce = Event("bounce", "flight", y, -1, reset={v: -v / 2}, zeno="flight")
    result = sl.simulate(Model("ball", [y, v], {}, {"flight": {y: v, v: -2}}, [bounce]), {"y": 1, "v": 0}, until=9)
    assert flags(result.status) == ["zeno"]
    assert_allclose([result.time[0], result.y[0]], [3, 0], atol=1e-6)


def test_a_mass_that_is_barely_pulled_off_a_wall_leaves_it(flags):
    """It leaves as t³, and at this step the guard's polynomial dips by its own error."""
    values = {"sigma": -0.9837702648189706, "x": -1.447552315884319, "v": 1.2356065244337282}
    values |= {"zeta": 0.1321696209538825, "omega": 0.8660232955293805, "e": 0.061928535998092255}
    result = sl.simulate(sl.models.impact_oscillator(), values, until=40, step=0.45779116575489015)
    assert flags(result.status) == ["finished"]


def test_a_floor_counts_again_once_a_later_reset_has_stopped_the_fall_through_it(flags):
    events = [
        Event("touch", "flight", y, -1, reset={n: n + 1}, zeno="rest"),
        Event("catch", "flight", when=(n > 0) & (v < -1), reset={v: 0}),
    ]
    modes = {"flight": {y: v, v: -2, n: 0}, "rest": {y: 0, v: 0, n: 0}}
    result = sl.simulate(Model("caught", [y, v, n], {}, modes, events), {"y": 1, "v": 0, "n": 0}, until=3)
    assert flags(result.mode) == ["rest"]
    assert_allclose([result.y, result.zeno_time], [[0], [1]], atol=1e-9)
