"""The positive homogenization against closed forms, and against the order of its remainder in full simulations."""

import itertools
import pickle
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.studies import homogenize
from saltus.studies.homogenization import macro

BALLS = runpy.run_path(str(Path(__file__).parents[1] / "data" / "coupled_balls.py"))
coupled_balls, dropped = BALLS["coupled_balls"], BALLS["dropped"]
EPSILONS = np.logspace(-2, -4, 5)
x, y, v, w, g, e, u = sp.symbols("x y v w g e u")


def finals(model, values, until):
    result = sl.simulate(model, values, until=until, tolerance=1e-13)
    return np.stack([result[state.name].values for state in model.states], axis=-1)


def orders_of_remainder(theory, z0, z, changed=lambda epsilon: {}):
    """For each direction, the slope of log ‖x − α − εz‖ against log ε."""
    start, remainders = np.array([theory.values[name] for name in theory.states]), []
    for epsilon in EPSILONS:
        values = theory.values | dict(zip(theory.states, (start + epsilon * z0).T, strict=True)) | changed(epsilon)
        error = finals(theory.model, values, theory.until) - theory.nominal() - epsilon * z
        remainders.append(np.linalg.norm(error, axis=-1))
    return np.polyfit(np.log(EPSILONS), np.log(remainders), 1)[0]


def directions(count, states):
    return np.random.default_rng(1).normal(0, 0.1, (count, states))


@cache
def ball():
    bounce = sl.Event("bounce", "flight", y, -1, reset={v: -e * v})
    return sl.Model("ball", [y, v], {g: 9.8, e: 0.5}, {"flight": {y: v, v: -g + u}}, [bounce], inputs=[u])


def pair(first, second):
    """Two coordinates that fall to zero together at t = 1, with a reset for each."""
    events = [sl.Event("one", "free", x, -1, reset=first), sl.Event("two", "free", y, -1, reset=second)]
    model = sl.Model("pair", [x, y, v, w], modes={"free": {x: v, y: w, v: 0, w: 0}}, events=events)
    return homogenize(model, {"x": 1, "y": 1, "v": -1, "w": -1}, until=1.5)


def test_character_one_is_the_saltation_matrix():
    (event,) = homogenize(ball(), {"y": 1, "v": 0}, until=0.6).events
    speed = np.sqrt(2 * 9.8)
    assert (event.character, event.guards) == (1, ("bounce",))
    assert event.time == pytest.approx(speed / 9.8, abs=1e-12)
    np.testing.assert_allclose(event.gain(), [[-0.5, 0], [1.5 * 9.8 / speed, -0.5]], atol=1e-9)


def test_starts_parameters_and_inputs_through_two_bounces_match_the_closed_form():
    height, speed, t = sp.symbols("height speed t")
    arrival = sp.sqrt(speed**2 + 2 * g * height)
    since = t - (speed + arrival) / g - 2 * e * arrival / g
    exact = sp.Matrix([e**2 * arrival * since - g * since**2 / 2, e**2 * arrival - g * since])
    at = {height: 1, speed: 0, g: 9.8, e: 0.5, t: 1}
    expected = np.array(exact.jacobian([height, speed, g, e]).subs(at), float).T

    theory, unit = homogenize(ball(), {"y": 1, "v": 0}, until=1), np.eye(4)
    assert len(theory.events) == 2
    np.testing.assert_allclose(theory.predict(unit[:, :2], {"g": unit[2], e: unit[3]}), expected, atol=1e-9)
    np.testing.assert_allclose(theory.predict([0, 0], inputs={"u": -1}), expected[2], atol=1e-9)
    steady = sl.Signal([-1, 0.3, 2], [-1, -1, -1])
    np.testing.assert_allclose(theory.predict([0, 0], inputs={u: steady}), expected[2], atol=1e-9)


def test_times_and_extended_segments():
    theory = homogenize(ball(), {"y": 1, "v": 0}, until=0.6)
    z = theory.predict([[1, 0], [0, 1]], times=[0, 0.2, 0.6])
    np.testing.assert_allclose(z[:, :2], [[[1, 0], [1, 0]], [[0, 1], [0.2, 1]]], atol=1e-12)
    np.testing.assert_array_equal(z[:, 2], theory.predict([[1, 0], [0, 1]]))
    np.testing.assert_allclose(theory.nominal(0.6, macro=0), [1 - 4.9 * 0.36, -9.8 * 0.6], atol=1e-12)
    early = 0.3 - np.sqrt(2 / 9.8)
    rebound = 0.5 * np.sqrt(2 * 9.8)
    np.testing.assert_allclose(theory.nominal(0.3, macro=1), [rebound * early - 4.9 * early**2, rebound - 9.8 * early])


def test_feedback_laws_are_differentiated():
    theory = homogenize(ball(), {"y": 1, "v": 0, "u": -sp.Symbol("gain") * v * abs(v), "gain": 0.2}, until=0.7)
    z0 = directions(4, 2)
    z = theory.predict(z0, {"gain": 0.3})
    assert orders_of_remainder(theory, z0, z, lambda s: {"gain": 0.2 + 0.3 * s}) == pytest.approx(2, abs=0.1)


def test_the_remainder_is_of_second_order_in_every_cone_of_character_three():
    theory, z0 = homogenize(coupled_balls(3), dropped(3), until=0.55), directions(200, 6)
    (orders,) = theory.orders(z0)
    assert theory.holds and theory.events[0].character == 3
    assert set(map(tuple, orders.tolist())) == set(itertools.permutations(range(3)))
    assert orders_of_remainder(theory, z0, theory.predict(z0)) == pytest.approx(2, abs=0.1)

    single = orders_of_remainder(theory, z0, theory.predict(z0, orders=[theory.events[0].guards]))
    own = (orders == [0, 1, 2]).all(axis=1)
    assert single[own] == pytest.approx(2, abs=0.1)
    assert np.median(single[~own]) == pytest.approx(1, abs=0.1)


def test_orders_are_chosen_afresh_after_each_impact():
    theory, z0 = homogenize(coupled_balls(3), dropped(3), until=0.55), directions(1000, 6)
    start = np.array(list(dropped(3).values()))
    values = dict(zip(theory.states, (start + 1e-6 * z0).T, strict=True))
    observed = sl.simulate(coupled_balls(3), values, until=0.55, record_events=3, tolerance=1e-13).event_name.values
    np.testing.assert_array_equal(theory.orders(z0)[0], observed)
    sorted_once = np.argsort(theory.predict(z0, times=theory.events[0].time, macro=0)[:, :3], axis=1)
    assert (sorted_once != observed).any(axis=1).sum() > 20


def test_character_six_with_parameters_and_inputs():
    theory, z0 = homogenize(coupled_balls(6), dropped(6), until=0.48), directions(60, 12)
    sizes, shape = directions(60, 1)[:, 0], sp.Symbol("size") * sp.cos(3 * sl.time)
    z = theory.predict(z0, {"e": -sizes, "drag": 1}, {"push": shape + 0.2, "size": sizes})

    def changed(s):
        law = {"push": shape + sp.Symbol("steady"), "size": s * sizes, "steady": 0.2 * s}
        return law | {"e": 0.9 - s * sizes, "drag": 1.5 + s}

    assert [event.character for event in theory.events] == [6]
    assert orders_of_remainder(theory, z0, z, changed) == pytest.approx(2, abs=0.1)


def test_above_the_exhaustive_character_only_the_phantoms_that_members_meet_are_built(monkeypatch):
    whole, z0 = homogenize(coupled_balls(6), dropped(6), until=0.48), directions(30, 12)
    assert len(whole.events[0]._nodes) == 2**6
    expected = whole.predict(z0)
    monkeypatch.setattr(macro, "EXHAUSTIVE", 2)
    monkeypatch.setattr(macro, "GRAPH_BYTES", 2**15)  # small enough that the graph is dropped on the way
    lazy = homogenize(coupled_balls(6), dropped(6), until=0.48)
    np.testing.assert_allclose(lazy.predict(z0), expected, atol=1e-9)
    assert len(lazy.events[0]._nodes) < 2**5


def test_several_macro_events():
    theory, z0 = homogenize(coupled_balls(3), dropped(3), until=1.0), directions(20, 6) / 10
    assert [event.character for event in theory.events] == [3, 3]
    assert orders_of_remainder(theory, z0, theory.predict(z0)) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("style", ["a name in each mode", "no direction", "a rule for guards at zero"])
def test_the_corner_of_a_piecewise_constant_field(style):
    """Its exact flow is itself piecewise linear. However the events are written, both orders are found."""
    fields = {"none": (1, 1), "first": (1, 3), "second": (2, 1), "both": (1, 1)}
    events = []
    for mode, guard, target in [
        ("none", x, "first"),
        ("none", y, "second"),
        ("first", y, "both"),
        ("second", x, "both"),
    ]:
        name = f"{mode}_to_{target}" if style == "a name in each mode" else f"{guard}_up"
        if style == "a rule for guards at zero" and mode != "none":
            events.append(sl.Event(name, mode, when=guard >= 0, target=target))
        events.append(sl.Event(name, mode, guard, int(style != "no direction"), target=target))
    model = sl.Model("corner", [x, y], modes={m: {x: f[0], y: f[1]} for m, f in fields.items()}, events=events)
    z = homogenize(model, {"x": -1, "y": -1}, until=2).predict([[0.3, 0], [0, 0.3]])
    np.testing.assert_allclose(z, [[0.3, 0.2], [0.15, 0.3]], atol=1e-9)


def test_two_events_on_one_surface_are_one_guard():
    events = [sl.Event("halve", "on", x, -1, reset={y: y / 2}), sl.Event("add", "on", x, -1, reset={y: y + 1})]
    theory = homogenize(sl.Model("both", [x, y], modes={"on": {x: -1, y: 1}}, events=events), {x: 1, y: 0}, until=2)
    assert theory.events[0].character == 1
    np.testing.assert_allclose(theory.predict(np.eye(2)), [[1, -0.5], [0, 0.5]], atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "assumption", "order", "words"),
    [
        ({v: -v, w: w - 1}, {w: -w}, "associativity", ("two", "one"), "it ends with w = 0, and the nominal with 2"),
        ({v: -v}, {w: -w, v: v - 3}, "growing sequences", ("one", "two"), "one would fire a second time"),
        ({v: -v, w: 0}, {w: -w}, "transversality", ("one",), "two is then no longer approached"),
        ({v: -v, y: -y}, {w: -w}, "growing sequences", ("one",), "past the guard of two"),
    ],
)
def test_a_failed_assumption_is_named_with_its_event_and_order(first, second, assumption, order, words):
    theory = pair(first, second)
    (violation,) = [one for one in theory.violations if one.order == order]
    assert (theory.holds, violation.assumption, violation.event) == (False, assumption, 1)
    with pytest.raises(sl.SaltusError, match=f"{assumption} fails at macro event 1 .*{words}") as raised:
        theory.predict(np.zeros((1, 4)))
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("depth", [-1e-13, 0, 1e-13])
def test_grazing_is_outside_the_theory_whether_or_not_it_fires(depth):
    theory = homogenize(ball(), {"y": 0.5 + depth, "v": -1, "g": -1}, until=1.7)
    assert theory.violations[0].assumption == "transversality"
    assert theory.violations[0].time == pytest.approx(1, abs=1e-5)
    assert homogenize(ball(), {"y": 0.5 + 1e-6, "v": -1, "g": -1}, until=1.7).holds


def test_a_nominal_that_accumulates_or_ends_has_no_prediction():
    with pytest.raises(sl.SaltusError, match=r"t = 1\.355.*accumulate"):
        homogenize(ball(), {"y": 1, "v": 0}, until=2).predict([[1, 0]])
    falls = ball().replace(events=[sl.Event("crash", "flight", y, -1, terminal=True)])
    with pytest.raises(sl.SaltusError, match="ends as crash"):
        homogenize(falls, {"y": 1, "v": 0}, until=1).predict([[1, 0]])


def test_hybrid_time_counts_macro_and_micro_events():
    theory = homogenize(coupled_balls(3), dropped(3), until=0.55)
    values = dropped(3) | {"y0": [1.002, 1.0, 1.0], "y1": [1.001, 1.0, 1.0], "y2": [1.0, 1.0, 0.01]}
    log = theory.hybrid_time(sl.simulate(coupled_balls(3), values, until=0.55, record_events=4))
    assert log.event_macro[:2].values.tolist() == [[0, 0, 1, -1], [0, 0, 1, -1]]
    assert log.event_micro[:2].values.tolist() == [[1, 2, 0, -1], [1, 1, 0, -1]]
    assert log.event_descriptor[0].values.tolist() == [0b100, 0b110, 0b111, -1]
    # The third ball bounces twice before the others land.
    assert log.event_macro[2].values.tolist() == [0, -1, -1, -1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"z0": np.zeros((3, 5))}, r"shape \(3, 5\).*y, v"),
        ({"z0": [[0, 0], [np.nan, 0]]}, "not finite in row 1"),
        ({"z0": [["a", "b"]]}, "Give finite numbers"),
        ({"parameters": {"gg": 1}}, "Did you mean 'g'"),
        ({"parameters": {"y": 1}}, "goes in z0"),
        ({"parameters": {"g": [1, 2, 3]}}, "disagree"),
        ({"inputs": {"u": np.ones(2)}}, "could be a signal"),
        ({"inputs": {"uu": 1}}, "Did you mean 'u'"),
        ({"inputs": {"u": sl.Noise(1, 1)}}, "for compare"),
        ({"inputs": {"u": sp.sin(w * sl.time), "w": [1, 2]}}, "not linear in w"),
        ({"times": [0.1, 0.7]}, "outside the run"),
        ({"orders": [["bounce", "bounce"]]}, "Name each of these once"),
        ({"macro": 2}, "from 0 to 1"),
    ],
)
def test_bad_perturbations_are_refused(arguments, words):
    with pytest.raises(sl.SaltusError, match=words):
        homogenize(ball(), {"y": 1, "v": 0}, until=0.6).predict(**{"z0": np.zeros((2, 2)), **arguments})


def test_a_nominal_is_one_member():
    with pytest.raises(sl.SaltusError, match="one member, and y is"):
        homogenize(ball(), {"y": sl.Uniform(1, 2), "v": 0}, until=1)
