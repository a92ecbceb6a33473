"""Bad input is refused before any work, with a message that names the culprit and the remedy."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import saltus as sl
from saltus import Event, Model, Section
from saltus.studies import return_map

y, v, g, u, t, d, gain = sp.symbols("y v g u t d gain")
FLIGHT = {"flight": {y: v, v: u - g}}
BALL = Model(
    "ball", [y, v], {g: 9.8}, FLIGHT, [Event("bounce", "flight", y, -1)], [u], {"height": y}, definitions={d: y}
)


@pytest.fixture(autouse=True)
def no_work(monkeypatch):
    monkeypatch.setattr("saltus.ensemble.ensemble.run_chunk", lambda *_: pytest.fail("The kernel was started."))


def refused(message):
    return pytest.raises(sl.SaltusError, match=message)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Event("e", "flight", y, when=(v != 0)),
        lambda: sl.Strike("e", "foot", {}, when=(v != 0)),
        lambda: Section(period=1, settled=(v != 0)),
        lambda: BALL.replace(domain={"flight": v != 0}),
        lambda: BALL.replace(definitions={d: v == 0}),
    ],
)
def test_a_comparison_that_python_has_already_decided_draws_a_warning_at_its_line(build):
    with pytest.warns(UserWarning, match="sympy.Eq and sympy.Ne") as caught:
        build()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_conditions_that_are_meant_to_be_constant_draw_none():
    events = [Event("e", "flight", y), Event("f", "flight", y, when=None), Event("h", "flight", y, when=sp.true)]
    assert all(event.when == sp.true for event in BALL.replace(events=events, definitions={d: sp.false}).events)


def falling(rate):
    return {"modes": {"flight": {y: v, v: rate}}}


MODELS = [
    (falling(-gain), "uses gain, which is not defined.*Declare it"),
    (falling(t), "saltus.time"),
    (falling("-g"), "text '-g'"),
    (falling(math.nan), "contains nan"),
    (falling(1j * y), "contains I"),
    (falling(y / 0), "contains zoo"),
    (falling(None), "for v is a NoneType"),
    (falling([1, 2]), "for v is a list"),
    (falling(lambda y: y), "for v is a function"),
    (falling(sp.Matrix([y])), "matrix"),
    (falling(sp.besselj(0, y)), "uses besselj.*Rewrite it with.*sin"),
    (falling(sp.Function("f")(y)), r"uses f, in f\(y\)"),
    (falling(sp.Derivative(y**2, y)), "uses Derivative"),
    (falling(sp.Dummy("g") + sp.Dummy("q")), "uses q"),
    (falling((-8) ** sp.Rational(1, 3) * y), "not a real number"),
    (falling(sp.asin(2) * y), "not a real number"),
    (falling(y > 0), "condition"),
    ({"modes": {"flight": {y: v}}}, "no rate for v. Give 0"),
    ({"modes": {"flight": {y: v, v: 0, g: 0}}}, "sets g, which is not a state"),
    ({"modes": {"flight": {y: v, v: 0, "v": 1}}}, "sets v twice"),
    ({"modes": {"flight": [v, -g]}}, "must be a dictionary"),
    ({"modes": {}}, "at least one state and one mode"),
    ({"modes": {"in flight": FLIGHT["flight"]}}, "without spaces"),
    ({"states": ["y", "v"]}, "not a SymPy symbol"),
    ({"states": None}, "state"),
    ({"states": {y, v}}, "order"),
    ({"states": [y, v, y]}, "'y' is declared 2 times"),
    ({"parameters": {g: math.nan}}, "parameter g is nan"),
    ({"parameters": {g: "9.8"}}, "parameter g"),
    ({"parameters": {g: 1, y: 1}}, "'y' is declared 2 times"),
    ({"parameters": {g: 1, sp.Symbol("status"): 1}}, "'status' is also the name of a variable"),
    ({"parameters": {g: 1, sp.Symbol("max_height"): 1}}, "'max_height' is also"),
    ({"parameters": {g: 1, sp.Symbol("a\nb"): 1}}, "plain name"),
    ({"definitions": {d: gain, gain: 1}}, "definition of d uses gain.*earlier definition"),
    ({"definitions": {d: {"flihgt": 1}}}, "Did you mean 'flight'"),
    ({"outputs": {"y": v}}, "'y' is declared 2 times"),
    ({"domain": {"flight": y}}, "not a condition"),
    ({"domain": {"flight": y + 1}}, "not a condition"),
    ({"domain": y > 0}, "must be a dictionary"),
    ({"events": [Event("e", "fligth", y)]}, "Did you mean 'flight'"),
    ({"events": [Event("e", "flight", y, target="rest")]}, "mode 'rest'"),
    ({"events": [Event("e", "flight", y, zeno="rest")]}, "mode 'rest'"),
    ({"events": [Event("e", "flight", y, reset={g: 1})]}, "sets g, which is not a state"),
    ({"events": [Event("e", "flight", y, when=v)]}, "not a condition"),
    ({"events": [Event("e", "flight", y, when=(y > 0) & v)]}, "not a condition"),
    ({"events": [Event("e", "flight", d)], "definitions": {d: y < 0}}, "passes through zero"),
    ({"events": [Event("zeno", "flight", y, terminal=True)]}, "already a status"),
    ({"events": Event("e", "flight", y)}, "list of saltus.Event"),
    ({"events": [y]}, "list of saltus.Event"),
    ({"section": "bounce"}, "saltus.Section"),
    ({"section": Section(event="bounec")}, "Did you mean 'bounce'"),
    ({"section": Section(period=y)}, "period uses y"),
    ({"section": Section(event="bounce", coordinates={"v": v})}, "does not give y"),
    ({"section": Section(event="bounce", defaults={"q": 0})}, "'q' is no coordinate"),
    ({"parameter": {}}, "Did you mean 'parameters'"),
]


@pytest.mark.parametrize(("changes", "message"), MODELS, ids=[message for _, message in MODELS])
def test_a_bad_model(changes, message):
    with refused(message):
        BALL.replace(**changes)


PARTS = [
    (lambda: Event("e", "flight", y, direction=2), "Use -1"),
    (lambda: Event("e", "flight", direction=1), "no guard"),
    (lambda: Event("e", "flight", y, when=(v == 0)), "sympy.Eq"),
    (lambda: Event("e", "flight", y, target=["rest"]), "target"),
    (lambda: Section(), "either event= or period="),
    (lambda: Section(period=1, defaults={"y": math.nan}), "default of y"),
    (lambda: Section(period=1, defaults={"y": "low"}), "default of y"),
    (lambda: sl.Uniform(1, 1), "empty range"),
    (lambda: sl.Uniform(0, math.inf), "finite"),
    (lambda: sl.Normal(0, -1), "negative std"),
    (lambda: sl.Grid(1, 1, 5), "empty range"),
    (lambda: sl.Grid(0, 1, 0), "at least 1"),
    (lambda: sl.Grid(0, 1, 0.1), "whole number"),
    (lambda: sl.Grid(0, 1, 10**12), "limit"),
    (lambda: sl.Axis([]), "at least one number"),
    (lambda: sl.Axis([1, math.nan]), "position 1"),
    (lambda: sl.Axis([1, sl.Signal([0, 1], [0, 1])]), "signals alone"),
    (lambda: sl.Axis([1, 2], labels=["a", "a"]), "its own label"),
    (lambda: sl.Axis([1, 2], labels=[(1, 2), (3, 4)]), "all text, or all numbers"),
    (lambda: sl.Axis([1, 2], labels=[1, "1"]), "all text, or all numbers"),
    (lambda: sl.Signal([0, 1, 1], [0, 1, 2]), "position 2"),
    (lambda: sl.Signal([0, 1], [0, 1, 2]), "2 times and 3 values"),
    (lambda: sl.Signal([0, 1], [0, math.nan]), "position 1"),
    (lambda: sl.Signal(np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]"), [0, 1]), "real numbers"),
    (lambda: sl.Signal(np.array([0, 1], "timedelta64[ms]"), [0, 1]), "real numbers"),
    (lambda: sl.Noise(1, 0), "correlation_time"),
    (lambda: sl.PerEvent(1.0, "bounce"), "needs Uniform"),
    (lambda: sl.PerEvent(stats.norm, "bounce"), "frozen"),
]


@pytest.mark.parametrize(("build", "message"), PARTS, ids=[message for _, message in PARTS])
def test_a_bad_part(build, message):
    with refused(message):
        build()


VALUES = [
    ({"G": 1}, "Did you mean 'g'"),
    ({"d": 1}, "d is computed by the model"),
    ({"height": 1}, "height is computed by the model"),
    ({"time": 1}, "start_time"),
    ({y: 2}, "y is given twice"),
    ({"y": math.nan}, "value of y is nan"),
    ({"y": None}, "value of y is None"),
    ({"y": "1"}, "value of y is '1'"),
    ({"y": 1j}, "value of y"),
    ({"y": np.complex128(1j)}, "value of y"),
    ({"y": 10**400}, "value of y"),
    ({"y": [1, math.inf]}, "inf at position 1"),
    ({"y": np.ma.array([1, 2], mask=[0, 1])}, "position 1"),
    ({"y": []}, "at least one number"),
    ({"y": np.ones((2, 2))}, r"shape \(2, 2\)"),
    ({"y": [[1], [1, 2]]}, "value of y"),
    ({"y": [1, 2], "v": [1, 2, 3]}, "y: 2, v: 3"),
    ({"y": sl.Uniform(1, 2)}, "samples="),
    ({"y": sl.Uniform}, "y"),
    ({"y": stats.norm}, "frozen"),
    ({"y": stats.norm(0, -1)}, "distribution of y"),
    ({"y": stats.norm([0, 1], 1)}, "distribution of y"),
    ({"y": stats.multivariate_normal([0, 0])}, "tuple of names"),
    ({("g", "u"): stats.multivariate_normal([0, 0, 0])}, "3 variables"),
    ({("g", "u"): (1, 2)}, "joint distribution"),
    ({"y": v}, "y takes a number"),
    ({"y": sl.Noise(1, 1)}, "y takes a number"),
    ({"g": sl.Signal([0, 1], [0, 1])}, "g is a parameter.*inputs"),
    ({"g": sl.PerEvent(sl.Normal(0, 1), "bounc")}, "Did you mean 'bounce'"),
    ({"u": [1, 2]}, r"Signal\(times, values\)"),
    ({"u": range(3)}, r"Signal\(times, values\)"),
    ({"u": lambda t: t}, "expression"),
    ({"u": gain * y}, "law for u uses gain.*values"),
    ({"u": sp.sin(t)}, "saltus.time"),
    ({"u": u + 1}, "u is given in terms of itself"),
    ({"u": gain, "gain": 2 * u}, "in terms of itself"),
    ({"u": {"fly": 1}}, "mode 'fly'"),
    ({"u": {"flight": sl.Noise(1, 1)}}, "law for u.*name"),
    ({"u": sp.erf(y)}, "uses erf"),
    ({"gain": gain + 1}, "gain"),
]


@pytest.mark.parametrize(("values", "message"), VALUES, ids=[message for _, message in VALUES])
def test_bad_values(values, message):
    with refused(message):
        sl.simulate(BALL, {"y": 1, "v": 0} | values, until=1)


OPTIONS = [
    ({"sample": 3}, "Did you mean 'samples'"),
    ({"samples": 0}, "samples is 0"),
    ({"samples": 10**18}, "limit"),
    ({"sampling": "sobel"}, "Did you mean 'sobol'"),
    ({"seed": -1}, "seed is -1"),
    ({"until": math.inf}, "until is inf"),
    ({"until": None}, "until"),
    ({"until": math.nan}, "until is nan"),
    ({"until": -1}, "forward in time"),
    ({"until": [1, 2], "start_time": [0, 0, 0]}, "until has 2 values and start_time 3"),
    ({"tolerance": 0}, "tolerance is 0"),
    ({"tolerance": 1e-20}, "from 1e-14"),
    ({"step": -1}, "step is -1"),
    ({"start_time": 1e15, "until": 1e15 + 10}, "start_time"),
    ({"start_mode": "fligth"}, "Did you mean 'flight'"),
    ({"start_mode": ["flight"]}, "start_mode"),
    ({"times": [1, 0]}, "must increase"),
    ({"times": [0, 2]}, "outside the run"),
    ({"times": []}, "times"),
    ({"outputs": ["heigt"]}, "Did you mean 'height'"),
    ({"outputs": True}, "outputs"),
    ({"record_events": -1}, "record_events is -1"),
    ({"record_events": 10**12}, "record_events is.*at most"),
    ({"max_events": 10**30}, "max_events"),
    ({"device": "fpga"}, "cpu, cuda"),
]


@pytest.mark.parametrize(("options", "message"), OPTIONS, ids=[message for _, message in OPTIONS])
def test_bad_options(options, message):
    with refused(message):
        sl.simulate(BALL, {"y": 1, "v": 0}, **{"until": 1} | options)


def test_a_missing_state():
    with refused("No value is given for v. Add"):
        sl.simulate(BALL, {"y": 1}, until=1)


def test_something_else_in_place_of_the_model_or_the_values():
    with refused("Call it"):
        sl.simulate(lambda: BALL, {}, until=1)
    with refused("Give a dictionary"):
        sl.simulate(BALL, [1, 0], until=1)


def test_bad_return_maps():
    on_floor = BALL.replace(section=Section(event="bounce", coordinates={"v": v}, embed={y: g - 9.8}))
    with refused("has no section"):
        return_map(BALL, {"y": 1, "v": 0}, crossings=1)
    with refused("y is a state.*Choose from: v"):
        return_map(on_floor, {"y": 1, "v": 0}, crossings=1)
    with refused("keep is 3"):
        return_map(on_floor, {"v": 1}, crossings=2, keep=3)
    with refused("g is drawn at events"):
        return_map(on_floor, {"v": 1, "g": sl.PerEvent(sl.Normal(9.8, 1), "bounce")}, crossings=2)
    with refused("period is -1"):
        return_map(BALL.replace(section=Section(period=g)), {"y": 1, "v": 0, "g": [1, -1]}, crossings=1)
