"""Small problems that solvers are known to get wrong. Each holds with default settings, alone and in an ensemble."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import saltus as sl
from saltus import Event, Model

x, y, v, w, u, e, g, p = sp.symbols("x y v w u e g p")
t = sl.time


@pytest.fixture(params=[False, True], ids=["alone", "in an ensemble"])
def run(request, device, crowd):
    """Runs a case and returns one member. In an ensemble, the others end at other times."""

    def run(model, values, until, **options):
        count = crowd if request.param else 1
        ends = until * np.random.default_rng(0).uniform(0.05, 1, count)
        ends[count // 2] = until
        result = sl.simulate(model, values, until=ends, device=device, **{"record_events": 120, **options})
        return result.isel(member=count // 2)

    return run


def flag(variable):
    return [variable.attrs["flag_meanings"].split()[code] for code in np.atleast_1d(variable) if code >= 0]


def assert_events(member, times, tolerance=1e-6):
    assert flag(member.status) == ["finished"]
    assert member.events == len(times)
    assert_allclose(member.event_time[: len(times)], times, rtol=0, atol=tolerance)


def flow(rates, *guards, parameters=None, **options):
    events = [Event(f"e{i}", "flow", guard, **options) for i, guard in enumerate(guards)]
    return Model("case", list(rates), parameters or {}, {"flow": rates}, events)


def ball(floor=0, zeno="rest"):
    bounce = Event("bounce", "flight", y - floor, -1, reset={v: -e * v}, zeno=zeno)
    modes = {"flight": {y: v, v: -g}, "rest": {y: 0, v: 0}}
    return Model("ball", [y, v], {g: 9.8, e: 0.5}, modes, [bounce], domain={"flight": y >= floor})


def test_several_roots_in_a_step(run):
    assert_events(run(flow({y: 3 * t**2 - 36 * t + 92}, y), {"y": -120}, 12, step=12), [2, 6, 10])


def test_easy_flow_hard_guard(run):
    assert_events(run(flow({x: 1}, x * (x - 2.5) * (x - 5)), {"x": 1}, 10), [1.5, 4])


GRAZING = flow({x: v, v: -x}, x - (1 - p), parameters={p: 0})


@pytest.mark.parametrize("depth", [1e-4, 1e-6, 1e-8])
def test_grazing(run, depth):
    first = math.asin(1 - depth)
    assert_events(run(GRAZING, {"x": 0, "v": 1, "p": depth}, 3), [first, math.pi - first], 1e-4)


def test_near_miss(run):
    assert_events(run(GRAZING, {"x": 0, "v": 1, "p": -1e-6}, 3), [])


def test_exact_touch_does_not_hang(run):
    member = run(GRAZING, {"x": 0, "v": 1, "p": 0}, 3)
    assert flag(member.status) == ["finished"]
    assert member.events in (0, 2)


def test_guard_starts_at_zero(run):
    assert_events(run(flow({x: v, v: -2}, x), {"x": 0, "v": 0.5}, 2, step=1), [0.5])


def test_earliest_wins(run):
    member = run(flow({x: 0}, t - 1, t - 0.5), {"x": 0}, 2, step=2)
    assert_events(member, [0.5, 1])
    assert flag(member.event_name) == ["e1", "e0"]


def test_near_coincident(run):
    offsets = [0, 1e-8, 2e-8, 2e-7]
    member = run(flow({x: 0}, *[t - 1 + offset for offset in offsets]), {"x": 0}, 2)
    assert_events(member, 1 - np.array(offsets[::-1]), 1e-13)
    assert flag(member.event_name) == ["e3", "e2", "e1", "e0"]


def test_root_on_a_steps_end(run):
    assert_events(run(flow({x: 0}, 100 - t), {"x": 0}, 200, step=10), [100])


def test_event_at_the_horizon(run):
    sawtooth = flow({x: 1}, x - 0.01, reset={x: 0})
    member = run(sawtooth, {"x": 0}, 0.08)
    assert flag(member.status) == ["finished"]
    assert member.events in (7, 8)
    member = run(sawtooth, {"x": 0}, 0.085)
    assert_events(member, 0.01 * np.arange(1, 9))
    assert member.x == pytest.approx(0.005)


def test_coincident(run):
    events = [Event("a", "fly", x, -1, reset={u: -0.8 * u}), Event("b", "fly", y, -1, reset={v: -0.8 * v})]
    balls = Model("balls", [x, u, y, v], {}, {"fly": {x: u, u: -10, y: v, v: -10}}, events)
    member = run(balls, {"x": 5, "u": 0, "y": 5, "v": 0}, 1.5)
    assert_events(member, [1, 1])
    assert flag(member.event_name) == ["a", "b"]
    assert_allclose([member.x, member.u, member.y, member.v], [2.75, 3, 2.75, 3], atol=1e-9)


def test_directions(run):
    ways = [("u_falls", u, -1), ("u_rises", u, 1), ("w_falls", w, -1), ("w_rises", w, 1)]
    events = [Event(name, "flow", guard, direction) for name, guard, direction in ways]
    model = Model("cosines", [u, w], {}, {"flow": {u: -sp.sin(t), w: -3 * sp.sin(3 * t)}}, events)
    member = run(model, {"u": 1, "w": 1}, math.pi)
    assert_events(member, np.array([1, 3, 3, 5]) * math.pi / 6)
    first, *middle, last = flag(member.event_name)
    assert (first, sorted(middle), last) == ("w_falls", ["u_falls", "w_rises"], "w_falls")


def test_coincident_guards_without_directions(run):
    assert_events(run(flow({x: 1}, x - 1, 2 - 2 * x, sp.sin(sp.pi * x)), {"x": 0.5}, 1), [0.5] * 3)


@pytest.mark.parametrize("times", [None, [0, 1.0], np.linspace(0, 50, 7)])
def test_terminal_state(run, times):
    model = flow({y: v, v: -10 + 0.01 * v**2}, y, direction=-1, terminal=True)
    member = run(model, {"y": 1000, "v": 0}, 50, times=times)
    assert flag(member.status) == ["e0"]
    assert_allclose([member.time, member.y], [math.acosh(math.exp(10)) / math.sqrt(0.1), 0], atol=1e-6)


@pytest.mark.parametrize("floor", [0, 1])
@pytest.mark.parametrize("restitution", [0, 0.01, 0.5, 0.99])
def test_zeno(run, restitution, floor):
    member = run(ball(floor), {"y": floor + 1, "v": 0, "e": restitution}, 100)
    assert (flag(member.status), flag(member.mode)) == (["finished"], ["rest"])
    rest = math.sqrt(2 / 9.8) * (1 + restitution) / (1 - restitution)
    assert_allclose([member.zeno_time, member.y, member.v], [rest, floor, 0], rtol=0, atol=1e-6)


def test_zeno_without_a_mode_stops_there(run):
    member = run(ball(zeno=None), {"y": 1, "v": 0}, 3)
    assert flag(member.status) == ["zeno"]
    assert_allclose([member.time, member.y, member.v], [3 * math.sqrt(2 / 9.8), 0, 0], atol=1e-6)


def test_starts_on_the_floor(run):
    member = run(ball(), {"y": 0, "v": -1}, 3)
    assert member.event_time[0] == 0
    assert member.zeno_time == pytest.approx(2 / 9.8, abs=1e-6)


def test_starts_below_it(run):
    member = run(ball(), {"y": -1, "v": 0}, 3)
    assert (flag(member.status), member.time) == (["outside_domain"], 0)


def test_bunching_is_not_zeno(run):
    exchange = {u: ((1 - p) * u + 2 * p * v) / (1 + p), v: (2 * u + (p - 1) * v) / (1 + p)}
    events = [Event("wall", "slide", x, -1, reset={u: -u}), Event("clack", "slide", y - x, -1, reset=exchange)]
    blocks = Model("blocks", [x, u, y, v], {p: 1e4}, {"slide": {x: u, u: 0, y: v, v: 0}}, events)
    start = {"x": 1, "u": 0, "y": 2, "v": -1}
    member = run(blocks, start, 10)
    assert (flag(member.status), member.events) == (["finished"], 314)
    assert sl.simulate(blocks, start | {"p": 1e8}, until=10).events == 31415  # Galperin's count: the digits of π


def test_guard_faster_than_the_flow(run):
    assert_events(run(flow({x: 0}, sp.cos(100 * sp.pi * t)), {"x": 0}, 1, step=1), 0.005 + 0.01 * np.arange(100))


def test_a_pole_is_no_root(run):
    assert_events(run(flow({x: 0}, sp.tan(t) - 1), {"x": 0}, 4), [math.pi / 4, 5 * math.pi / 4])


def test_rejected_root_first(run):
    assert_events(run(flow({x: 0}, (t - 1) * (t - 2) * (t - 3), when=t > 1.5), {"x": 0}, 4, step=4), [2, 3])


def test_slip_reversal(run):
    modes = {"left": {x: v, v: -x + 0.15}, "right": {x: v, v: -x - 0.15}, "stuck": {x: 0, v: 0}}
    events = []
    for mode, other, direction in [("left", "right", 1), ("right", "left", -1)]:
        events += [Event("stick", mode, v, direction, when=abs(x) <= 0.15, target="stuck")]
        events += [Event("turn", mode, v, direction, target=other)]
    member = run(Model("friction", [x, v], {}, modes, events), {"x": 1, "v": 0}, 20)
    assert_events(member, math.pi * np.arange(1, 4))
    assert_allclose(member.before_x[:3], [-0.7, 0.4, -0.1], atol=1e-6)
    assert flag(member.mode) == ["stuck"]


def test_blow_up_beside_a_good_member(device):
    model = flow({x: x**2})
    both = sl.simulate(model, {"x": [0.25, 2]}, until=1, device=device)
    assert flag(both.status) == ["finished", "diverged"]
    assert_allclose([both.x[0], both.time[1]], [1 / 3, 0.5], atol=1e-6)
    assert both.x[0] == sl.simulate(model, {"x": 0.25}, until=1, step=both.attrs["step"], device=device).x[0]


def test_nan_in_a_trial_step(run):
    member = run(flow({x: -sp.sqrt(x)}, x - 0.01, terminal=True), {"x": 1}, 10, step=10)
    assert flag(member.status) == ["e0"]
    assert member.time == pytest.approx(1.8, abs=1e-6)


@pytest.mark.parametrize("guard", [y < 0, y == 0])
def test_boolean_as_a_guard(guard):
    with pytest.raises(sl.SaltusError, match="passes through zero, such as y"):
        Event("floor", "flight", guard=guard)
