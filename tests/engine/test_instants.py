"""What fires at one instant, in what order, and what a guard at zero does."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import saltus as sl
from saltus import Event, Model

x, y, v, a, j, n, p, q = sp.symbols("x y v a j n p q")
t = sl.time


def watch(rates, guard, parameters=()):
    events = [Event("falls", "flow", guard, -1), Event("rises", "flow", guard, 1), Event("either", "flow", guard)]
    return Model("watch", list(rates), dict.fromkeys(parameters, 0), {"flow": rates}, events)


def log(model, values, until, **options):
    return sl.simulate(model, values, until=until, record_events=40, **options).isel(member=0)


CHAIN = watch({x: v, v: a, a: j, j: q}, x - p, [p, q])


@pytest.mark.parametrize("level", [0, 1, 1000])
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("derivative", "vajq")
def test_a_guard_at_zero_moves_as_its_first_nonzero_derivative(flags, derivative, sign, level):
    member = log(CHAIN, {**dict.fromkeys("vajq", 0), "x": level, "p": level, derivative: sign}, 1)
    assert flags(member.event_name) == ["rises" if sign > 0 else "falls"]
    assert member.event_time[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("first", "second", "root"), [("v", "a", 2), ("a", "j", 3), ("j", "q", 4)])
@pytest.mark.parametrize("size", [1, 1e-2])
def test_a_guard_that_leaves_zero_one_way_and_soon_returns(flags, first, second, root, size):
    member = log(CHAIN, {**dict.fromkeys("xvajq", 0), first: size, second: -1}, 100, step=100)
    assert flags(member.event_name) == ["rises", "falls", "either"]
    assert_allclose(member.event_time[:3], [0, root * size, root * size], atol=1e-6)


def test_a_guard_that_stays_at_zero_never_fires():
    assert log(CHAIN, dict.fromkeys("xvaj", 0), 5).events == 0


def test_a_guard_that_is_zero_but_for_rounding_never_fires(flags):
    member = log(watch({x: 1}, sp.sin(x) ** 2 + sp.cos(x) ** 2 - 1), {"x": 0}, 30)
    assert (flags(member.status), member.events) == (["finished"], 0)


def test_a_guard_on_an_invariant_does_not_hang(flags):
    member = log(watch({x: v, v: -x}, x**2 + v**2 - 1), {"x": 0, "v": 1}, 30)
    assert flags(member.status) == ["finished"]


def test_crossing_by_the_third_derivative_fires_once(flags):
    member = log(CHAIN, {"x": -1, "v": 3, "a": -6, "j": 6}, 2)  # x = (t − 1)³
    assert flags(member.event_name) == ["rises", "either"]
    assert_allclose(member.event_time[:2], 1, atol=1e-4)


def test_a_guard_that_decays_toward_zero_does_not_fire_above_the_tolerance(flags):
    member = log(watch({x: -x}, x), {"x": 1}, 16)
    assert (flags(member.status), member.events) == (["finished"], 0)


def test_a_guard_that_rests_at_zero_and_goes_on_fires_once(flags):
    member = log(watch({x: 0}, sp.Max(1 - t, 0) - sp.Max(t - 2, 0)), {"x": 0}, 3)
    assert flags(member.event_name) == ["falls", "either"]
    assert 1 - 1e-6 <= member.event_time[0] <= 2 + 1e-6


def test_a_guard_that_jumps_through_zero_fires(flags):
    member = log(watch({x: 1}, sp.floor(x) - 1.5), {"x": 0}, 3.5)
    assert flags(member.event_name) == ["rises", "either"]
    assert_allclose(member.event_time[:2], 2, atol=1e-9)


def test_a_guard_that_is_undefined_for_a_while_is_a_failure_or_is_followed(flags):
    member = log(watch({x: 1}, sp.sqrt(x) - 1), {"x": -1}, 3)
    assert flags(member.status) == ["diverged"] or flags(member.event_name) == ["rises", "either"]


NARROW = {
    "parabola": (((x - p) / q) ** 2 - 1, [0.1, 0.01, 1e-3]),
    "kink": (abs(x - p) - q, [0.1, 0.01, 1e-3]),
    "lorentzian": (1 / (1 + ((x - p) / q) ** 2) - 0.5, [0.1, 0.01, 1e-3]),
    "gaussian": (sp.exp(-(((x - p) / q) ** 2)) - 1 / sp.E, [0.1]),  # a narrower one is flat at every stage
}


@pytest.mark.parametrize(("shape", "step"), [*((shape, None) for shape in NARROW), ("parabola", 10), ("kink", 10)])
def test_narrow_guards(shape, step):
    """Each is zero at p ± q."""
    guard, widths = NARROW[shape]
    model = Model("narrow", [x], {p: None, q: None}, {"flow": {x: 1}}, [Event("edge", "flow", guard)])
    values = {"x": 0, "q": sl.Axis(widths), "p": sl.Uniform(1, 9)}
    result = sl.simulate(model, values, samples=200, until=10, record_events=2, step=step, max_steps=5000)
    assert (result.events != 2).sum("member").values.tolist() == [0] * len(widths)
    assert abs(result.event_time[..., 0] - result.p + result.q).max() < 1e-6
    assert abs(result.event_time[..., 1] - result.p - result.q).max() < 1e-6


def test_fast_guards_are_never_aliased():
    model = Model("fast", [x], {p: None}, {"flow": {x: 0}}, [Event("zero", "flow", sp.cos(p * t) + 0.9)])
    chance = np.random.default_rng(0)
    rates = np.r_[chance.uniform(10, 2000, 300), chance.uniform(10, 120, 20_000), np.pi * np.array([60, 120, 420, 840])]
    result = sl.simulate(model, {"x": 0, "p": rates}, until=1, step=1)
    first = math.acos(-0.9)
    expected = sum(np.floor((rates - root) / (2 * math.pi)) + 1 for root in (first, 2 * math.pi - first))
    assert (result.events == expected).all()


@pytest.mark.parametrize("options", [{}, {"step": 1}, {"step": 0.2, "tolerance": 1e-5}], ids=str)
def test_each_of_several_guards_fires_once_for_each_crossing(options):
    """Now and then one crosses, either way, between a step's end and the event that the step was aimed at."""
    directions, chance, count = [-1, 1, 0, -1], np.random.default_rng(0), 40_000
    rates, phases, levels, counters = (sp.symbols(f"{name}:4") for name in ("rate", "phase", "level", "count"))
    events = [
        Event(f"e{i}", "flow", sp.sin(rates[i] * t + phases[i]) - levels[i], way, reset={counters[i]: counters[i] + 1})
        for i, way in enumerate(directions)
    ]
    model = Model(
        "waves", counters, dict.fromkeys(rates + phases + levels), {"flow": dict.fromkeys(counters, 0)}, events
    )
    drawn = [chance.uniform(*ends, (4, count)) for ends in [(0.5, 6), (0, 6.3), (-0.999, 0.999)]]
    values = dict(zip(rates + phases + levels, np.concatenate(drawn), strict=True)) | dict.fromkeys(counters, 0)
    result = sl.simulate(model, values, until=6, **options)
    for counter, way, rate, phase, level in zip(counters, directions, *drawn, strict=True):
        roots = [root for root, sign in [(np.arcsin(level), 1), (np.pi - np.arcsin(level), -1)] if way != -sign]
        turns = [np.floor((phase + [[0], [6]] * rate - root) / (2 * np.pi)) for root in roots]
        assert (result[counter.name] == sum(end - start for start, end in turns)).all()


@pytest.mark.parametrize("step", [None, 1.5, 10])
def test_a_ball_shot_into_a_corner_meets_both_walls_however_nearly_together(step):
    walls = [Event("side", "flow", x**2 - 1, 1, reset={a: -a}), Event("end", "flow", y - 1, reset={v: -v})]
    model = Model("corner", [x, a, y, v], {}, {"flow": {x: a, a: 0, y: v, v: 0}}, walls)
    chance = np.random.default_rng(0)
    start, speed, offset = chance.uniform([-0.9, 1, -3e-13], [0.9, 5, 3e-13], (20_000, 3)).T
    values = {"x": start, "y": start + offset, "a": speed, "v": speed}
    result = sl.simulate(model, values, until=10, step=step)
    assert_allclose(result.y, 2 - start - 10 * speed, atol=1e-9)


def digits(name, digit, mode="flow", *guard, **options):
    """An event that appends a digit to n, which so spells the order of the firings."""
    return Event(name, mode, *guard, reset={n: 10 * n + digit}, **options)


def spelled(events, modes=("flow",), start=0, until=2, **options):
    model = Model("order", [x, n], {}, {mode: {x: 1, n: 0} for mode in modes}, events, **options)
    return int(log(model, {"x": start, "n": 0}, until).n)


def test_guardless_events_fire_once_each_in_declared_order():
    assert spelled([digits("a", 1), digits("b", 2, when=n > 5), digits("c", 3, when=sp.Eq(n, 1))]) == 13


def test_guardless_events_and_guards_at_zero_share_one_order():
    assert spelled([digits("a", 1, "flow", x, 1), digits("b", 2, when=n < 2)]) == 12
    assert spelled([digits("b", 2, when=n < 2), digits("a", 1, "flow", x, 1)]) == 21


def test_a_guardless_event_does_not_watch_its_condition_during_the_flow():
    assert spelled([digits("late", 1, when=x > 1)]) == 0


def test_a_guarded_event_enters_its_own_mode_afresh():
    assert spelled([digits("entry", 1), digits("cross", 2, "flow", x - 1)]) == 121


def test_the_first_guardless_event_that_holds_chooses_the_mode():
    events = [digits("left", 1, when=x < 0, target="a"), digits("right", 2, target="b"), digits("in", 3, "b")]
    assert [spelled(events, ("flow", "a", "b"), start) for start in (-1, 1)] == [1, 23]


@pytest.mark.parametrize("direction", [1, 0])
def test_coincident_events_follow_a_change_of_mode(direction):
    events = [digits("a", 1, "flow", x - 1, direction, target="next")]
    events += [digits("b", digit, mode, 2 * x - 2, direction) for digit, mode in [(2, "flow"), (3, "next")]]
    assert spelled(events, ("flow", "next")) == 13


def test_an_event_does_not_fire_again_in_the_mode_that_it_enters():
    events = [digits("a", 1, "flow", x - 1, 1, target="next"), digits("a", 2, "next", x - 1, 1, target="flow")]
    assert spelled(events, ("flow", "next")) == 1


def test_a_new_guard_at_zero_fires_only_with_a_direction():
    events = [digits("a", 1, "flow", x - 1, target="next")]
    events += [digits(f"b{way}", 3 + way, "next", x - 1, way) for way in (-1, 0, 1)]
    assert spelled(events, ("flow", "next")) == 14


def test_a_reset_can_cancel_a_coincident_event():
    events = [Event("away", "flow", x - 1, 1, reset={x: -5, n: 1}), digits("late", 2, "flow", 3 * x - 3, 1)]
    assert spelled(events) == 1


def test_a_reset_past_a_guard_does_not_fire_it():
    assert spelled([Event("jump", "flow", x - 1, 1, reset={x: 5, n: 1}), digits("over", 2, "flow", x - 3)]) == 1


def test_a_terminal_event_stops_those_after_it_and_applies_its_reset():
    assert spelled([digits(name, i, "flow", x - 1, terminal=i == 2) for i, name in enumerate("abc", 1)]) == 12


def test_a_reset_reads_the_state_from_before_it():
    model = Model("swap", [x, y], {}, {"flow": {x: 0, y: 0}}, [Event("swap", "flow", t - 1, reset={x: y, y: x})])
    member = log(model, {"x": 1, "y": 2}, 2)
    assert (member.x, member.y) == (2, 1)


def test_a_reset_out_of_the_domain_ends_there(flags):
    jump = Event("jump", "flow", x - 1, reset={x: -1})
    member = log(Model("out", [x], {}, {"flow": {x: 1}}, [jump], domain={"flow": x >= 0}), {"x": 0}, 5)
    assert flags(member.status) == ["outside_domain"]
    assert member.time == pytest.approx(1)


def test_a_reset_to_nan_diverges(flags):
    member = log(Model("nan", [x], {}, {"f": {x: 1}}, [Event("e", "f", x - 1, reset={x: sp.sqrt(-x)})]), {"x": 0}, 5)
    assert flags(member.status) == ["diverged"]


def test_a_thermostat_keeps_its_period():
    events = [Event("off", "heat", x - 22, 1, target="cool"), Event("on", "cool", x - 18, -1, target="heat")]
    member = log(Model("room", [x], {}, {"heat": {x: 30 - x}, "cool": {x: -x}}, events), {"x": 18}, 13)
    assert_allclose(member.event_time, np.cumsum([math.log(12 / 8), math.log(22 / 18)] * 20), atol=1e-6)


@pytest.mark.parametrize("directed", [1, 0])
def test_a_relay_under_one_name_switches_once_at_each_crossing(directed):
    events = [Event("switch", "up", x, -directed, target="down"), Event("switch", "down", x, directed, target="up")]
    model = Model("relay", [x, v], {}, {"up": {x: v, v: -2}, "down": {x: v, v: 2}}, events)
    member = log(model, {"x": 1, "v": 0}, 80)
    assert member.events == 40
    assert_allclose(member.event_time, 1 + 2 * np.arange(40), atol=1e-9)


def test_newtons_cradle_passes_the_blow_along_in_one_instant(flags):
    places, speeds = sp.symbols("x:4"), sp.symbols("v:4")
    events = [
        Event(
            f"hit{i}", "free", places[i + 1] - places[i], -1, reset={speeds[i]: speeds[i + 1], speeds[i + 1]: speeds[i]}
        )
        for i in (2, 1, 0)
    ]
    rates = dict(zip(places + speeds, speeds + (0,) * 4, strict=True))
    member = log(
        Model("cradle", list(rates), {}, {"free": rates}, events),
        dict.fromkeys(rates, 0) | {places[0]: -1, speeds[0]: 1},
        3,
    )
    assert flags(member.event_name) == ["hit0", "hit1", "hit2"]
    assert_allclose([member[state.name] for state in rates], [0, 0, 0, 2, 0, 0, 0, 1], atol=1e-9)


def test_a_ball_driven_into_a_wedge_comes_out_again(flags):
    """At the tip of a wedge of 60°, unfolding gives three reflections: one wall, the other, and the first again."""
    normal = sp.Matrix([sp.sqrt(3) / 2, -sp.S.Half])
    mirrored = sp.Matrix([v, a]) - 2 * normal * normal.dot([v, a])
    events = [
        Event("floor", "free", y, -1, reset={a: -a}),
        Event("roof", "free", normal.dot([x, y]), -1, reset=dict(zip((v, a), mirrored, strict=True))),
    ]
    model = Model("wedge", [x, y, v, a], {}, {"free": {x: v, y: a, v: 0, a: 0}}, events)
    member = log(model, {"x": 1, "y": 0.3, "v": -1, "a": -0.3}, 2)
    assert (flags(member.status), member.events) == (["finished"], 3)
    assert 0 < member.y < math.sqrt(3) * member.x


def test_a_pole_is_no_root_wherever_the_steps_fall(flags):
    model = watch({x: 0}, sp.tan(t) - 1)
    for step in np.linspace(0.02, 2, 12):
        result = sl.simulate(model, {"x": 0}, start_time=np.linspace(0.8, 1.5, 3000), until=3, step=step)
        assert (set(flags(result.status)), int(result.events.max())) == ({"finished"}, 0)
