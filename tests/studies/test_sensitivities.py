"""Derivatives through events, against closed forms."""

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose

import saltus as sl
from saltus.models import bouncing_ball, rimless_wheel
from saltus.studies import draw, sensitivities, summarize
from saltus.studies.orbits.summaries import meanings

x, y, v, u, a, p, k = sp.symbols("x y v u a p k")
DROP = {"y": 5.0, "v": 0.0, "g": 10.0, "e": 0.8}


def drop(values=DROP, **options):
    return sensitivities(bouncing_ball(), values, wrt=["y", "e"], **options)


def test_a_guard_that_a_parameter_moves():
    model = sl.Model("saw", [x], {p: None}, {"flow": {x: 1}}, [sl.Event("wrap", "flow", x - p, reset={x: 0})])
    result = sensitivities(model, {"x": 0.0, "p": sl.Uniform(0.5, 1)}, wrt="p", until=1, samples=5000)
    assert_allclose(result.sensitivity, -1, atol=1e-9)


def test_a_change_of_flow():
    modes = {"both": {x: -a, y: 1}, "frozen": {x: -a, y: 0}}
    model = sl.Model("freeze", [x, y], {a: 2}, modes, [sl.Event("freeze", "both", x, target="frozen")])
    result = sensitivities(model, {"x": 1, "y": 0}, until=1).squeeze()
    assert_allclose(result.y, 0.5)
    assert list(result.by) == ["x", "y", "a"]
    assert_allclose(result.sensitivity, [[1, 0, -1], [0.5, 1, -0.25]], atol=1e-9)


def test_an_output_time_on_the_bounce():
    result = drop(until=1.5, times=[0.5, 1.0, 1.5], record_events=2).squeeze()
    assert_allclose(result.sensitivity, [[0.1, 5], [1.8, 10]], atol=1e-9)
    expected = [[[1, 0], [0, 0]], [[-0.8, 0], [1.8, 10]], [[0.1, 5], [1.8, 10]]]
    assert_allclose(result.trajectory_sensitivity, expected, atol=1e-9)
    assert_allclose(result.event_time_sensitivity, [[0.1, 0], [np.nan, np.nan]], atol=1e-9)
    assert (result.time_sensitivity == 0).all()


def test_a_terminal_event_gives_the_derivatives_of_the_ending():
    land = sl.Event("land", "fall", y, -1, reset={v: -v * sl.time}, terminal=True)
    model = sl.Model("stone", [y, v], {a: 10}, {"fall": {y: v, v: -a}}, [land])
    result = sensitivities(model, {"y": 5, "v": 0}, wrt=["y", "a"], until=3).squeeze()
    # It lands at T = √(2y/a), and is left with v = aT² = 2y.
    assert_allclose(result.time_sensitivity, [0.1, -0.05], atol=1e-9)
    assert_allclose(result.sensitivity, [[0, 0], [2, 0]], atol=1e-9)


def test_events_without_guards_share_the_shift_of_their_cause():
    modes = {"first": {x: 1, y: 0}, "passing": {x: 7, y: -3 * x}, "last": {x: 0, y: 2}}
    events = [
        sl.Event("start", "first", reset={x: 2 * x}),
        sl.Event("hit", "first", x - p, 1, reset={y: x}, target="passing"),
        sl.Event("on", "passing", reset={y: y * x + sl.time}, target="last"),
    ]
    result = sensitivities(sl.Model("chain", [x, y], {p: 1.5}, modes, events), {"x": 0.25, "y": 0}, until=3).squeeze()
    # With T = p − 2x₀, y(3) = p² + T + 2(3 − T).
    assert_allclose(result.sensitivity, [[0, 0, 1], [2, 0, 2 * 1.5 - 1]], atol=1e-9)


def test_feedback_is_differentiated_in_each_mode():
    switch = sl.Event("half", "fast", x - 0.5, target="slow")
    model = sl.Model("decay", [x], {}, {"fast": {x: u}, "slow": {x: u}}, [switch], inputs=[u])
    values = {"x": 1.0, "u": {"fast": -k * x, "slow": -x}, "k": 2.0}
    result = sensitivities(model, values, until=1).squeeze()
    start, gain = sp.symbols("start gain")
    final = sp.exp(sp.log(2 * start) / gain - 1) / 2
    expected = [float(final.diff(symbol).subs({start: 1, gain: 2})) for symbol in (start, gain)]
    assert_allclose(result.sensitivity.sel(by=["x", "k"]), expected, atol=1e-8)


@pytest.mark.parametrize(("signal", "shift"), [(sl.Signal([0, 2], [0, 6]), 1 / 3), (sl.Signal([0.5, 2], [4, 6]), 0)])
def test_a_guard_on_a_signal_sees_its_slope_or_its_jump(signal, shift):
    stop = sl.Event("stop", "run", u - p, 1, target="halt")
    model = sl.Model("trigger", [x], {p: 1.5}, {"run": {x: 1}, "halt": {x: 0}}, [stop], inputs=[u])
    result = sensitivities(model, {"x": 0, "u": signal}, wrt="p", until=1)
    assert_allclose([result.x.item(), result.sensitivity.item()], [0.5, shift], atol=1e-9)
    assert meanings(result.regularity) == ["regular"]


def two_triggers(reset):
    events = [sl.Event("one", "flow", x - 1, 1, reset={v: 2 * v}), sl.Event("two", "flow", y - 1, 1, reset=reset)]
    return sl.Model("triggers", [x, y, v, k], modes={"flow": {x: 1, y: 1, v: 0, k: v}}, events=events)


def test_coincident_events_that_commute():
    result = sensitivities(two_triggers({k: k + 1}), {"x": 0, "y": 0, "v": 1, "k": 0}, wrt=["x", "y"], until=2)
    assert meanings(result.regularity) == ["tied"]
    assert_allclose(result.sensitivity.sel(of="k").squeeze(), [1, 0], atol=1e-9)


def test_coincident_events_whose_order_matters_have_no_derivative():
    values = {"x": np.array([0, 0.1]), "y": 0, "v": 1, "k": 0}
    result = sensitivities(two_triggers({v: 3 * v}), values, wrt=["x", "y"], until=2)
    assert meanings(result.regularity) == ["order_dependent", "regular"]
    assert_allclose(result.sensitivity.sel(of="k"), [[np.nan, np.nan], [1, 4]], atol=1e-9)


@pytest.mark.parametrize("e", [0.0, 0.5])
def test_no_derivative_is_claimed_past_an_accumulation(e):
    result = drop(DROP | {"e": e}, until=4, times=[0.5, 3.5]).squeeze()
    assert meanings(result.regularity) == ["zeno"]
    assert result.sensitivity.isnull().all() and result.trajectory_sensitivity[1].isnull().all()
    assert_allclose(result.trajectory_sensitivity[0], [[1, 0], [0, 0]], atol=1e-9)


def test_grazing_has_no_derivative_and_harms_no_neighbour():
    wall = sl.Event("wall", "free", x - p, 1, reset={v: -v})
    model = sl.Model("touch", [x, v], {p: None}, {"free": {x: v, v: -x}}, [wall])
    walls = np.array([1 - 1e-10, 0.6, 2])
    result = sensitivities(model, {"x": 0, "v": 1, "p": walls}, wrt="p", until=2)
    assert meanings(result.regularity) == ["grazing", "regular", "regular"]
    # Afterwards x = sin(2 asin p − t).
    assert_allclose(result.sensitivity[:, 0, 0], [np.nan, 2 * np.cos(2 * np.arcsin(0.6) - 2) / 0.8, 0], atol=1e-8)


def test_a_failed_member_has_no_derivative():
    result = sensitivities(sl.Model("blow_up", [x], modes={"flow": {x: x**2}}), {"x": [0.25, 2]}, until=1)
    assert meanings(result.regularity) == ["regular", "failed"]
    assert_allclose(result.sensitivity.values.ravel(), [1 / 0.75**2, np.nan], rtol=1e-8)


def test_a_return_map():
    result = sensitivities(rimless_wheel(), {"omega": 2.0}, wrt=["omega", "gamma"], crossings=2, keep=2).squeeze()
    omega, gamma = sp.symbols("omega gamma")
    speed, expected = omega, []
    for _ in range(2):
        speed = sp.cos(sp.pi / 4) * sp.sqrt(speed**2 + 4 * 9.81 * sp.sin(sp.pi / 8) * sp.sin(gamma))
        expected.append([float(speed.diff(symbol).subs({omega: 2, gamma: 0.08})) for symbol in (omega, gamma)])
    assert_allclose(result.trajectory_sensitivity, expected, atol=1e-8)
    assert_allclose(result.sensitivity, expected[-1], atol=1e-8)


def test_a_strobe_moves_with_its_period():
    model = sl.Model("clock", [x], {p: 0.5}, {"flow": {x: sl.time}}, section=sl.Section(period=p))
    result = sensitivities(model, {"x": 0}, wrt="p", crossings=3, start_time=1.0)
    # x = ((1 + 3p)² − 1) / 2 at the third strobe.
    assert_allclose([result.sensitivity.item(), result.time_sensitivity.item()], [3 * 2.5, 3], atol=1e-9)


def test_a_kink_in_the_flow_needs_no_event():
    model = sl.Model("kink", [x], modes={"flow": {x: sp.Piecewise((x, x > 1), (1, True))}})
    assert_allclose(sensitivities(model, {"x": 0.5}, until=1.5).sensitivity.item(), np.e, rtol=1e-7)


@pytest.mark.parametrize(
    ("rate", "start", "expected"),
    [
        (-sp.sign(x - p), 1, [0, 1]),  # it reaches p, and slides there
        (sp.Piecewise((1, sl.time < p), (0, True)), 1, [1, 1]),
        (sp.floor(x), 1.25, [2, 0]),  # it reaches 2 at t = 2 − x, and goes on twice as fast
        (sp.Piecewise((1, x < p), (3, True)), 0, [3, -2]),
    ],
)
def test_a_jump_in_the_flow_has_its_saltation(rate, start, expected):
    result = sensitivities(sl.Model("jump", [x], {p: 0.5}, {"flow": {x: rate}}), {"x": start}, until=1)
    assert (result.regularity, result.events) == (0, 0)
    assert_allclose(result.sensitivity.values.ravel(), expected, atol=1e-9)


def test_thresholds_that_are_equal_by_chance_have_their_own_derivatives():
    q = sp.Symbol("q")
    legs = sp.Heaviside(p - sp.Mod(sl.time, 1)) - sp.Heaviside(q - sp.Mod(sl.time, 1))
    bridge = sl.Model("bridge", [x], {p: 0.5, q: 0.5}, {"flow": {x: legs}})
    assert_allclose(sensitivities(bridge, {"x": 0}, wrt=["p", "q"], until=10).sensitivity.values.ravel(), [10, -10])


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_what_counts_as_grazing_does_not_depend_on_the_unit(unit):
    ceiling = sl.Event("touch", "flight", x - unit, 1, terminal=True)
    model = sl.Model("toss", [x, p], {}, {"flight": {x: p, p: -2 * unit}}, [ceiling])
    depths = np.array([1e-2, 1e-6, 1e-11])
    result = sensitivities(model, {"x": 0, "p": 2 * unit * np.sqrt(1 + depths)}, wrt="x", until=2)
    assert list(result.regularity) == [0, 0, 2]
    assert_allclose(result.time_sensitivity[:2, 0] * unit, -0.5 / np.sqrt(depths[:2]), rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (DROP, {"wrt": "height", "until": 1}, "no start or constant 'height'"),
        (DROP, {}, "until= for a time"),
        (DROP, {"until": 1, "summary": True}, "keeps every member"),
        (DROP | {"g": sl.PerEvent(sl.Uniform(9, 10), "bounce")}, {"until": 1}, "drawn at each event"),
        (DROP | {"e": sl.PerEvent(sl.Uniform(0, 1), "bounce")}, {"wrt": "e", "until": 1}, "constant 'e'"),
    ],
)
def test_bad_requests_are_refused(values, options, words):
    with pytest.raises(sl.SaltusError, match=words):
        sensitivities(bouncing_ball(), values, **options)


def test_a_file_holds_the_same_result_whatever_the_chunks(tmp_path):
    values, options = DROP | {"e": sl.Grid(0.6, 0.9, 150)}, {"until": 2, "times": [0.5, 2]}
    stored = drop(values, out=tmp_path / "drop.nc", chunk_size=64, **options)
    xr.testing.assert_equal(stored, drop(values, **options))
    assert "regular 150" in summarize(stored)
    assert set(draw(stored)) == {"sensitivity", "histories", "sweep"}
