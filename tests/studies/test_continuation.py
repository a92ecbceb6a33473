"""Branches of orbits and their bifurcations. Maps are written as models that tick, as their answers are exact."""

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose

import saltus as sl
from saltus import models
from saltus.studies import bifurcation_diagram, continuation, draw, run_study, summarize
from saltus.studies.orbits import coexistence
from saltus.studies.orbits.summaries import meanings

x, y, clock, r = sp.symbols("x y clock r")


def ticking(step):
    """The map `step`, applied every two units of time."""
    tick = sl.Event("tick", "wait", clock - 2, 1, reset={**step, clock: 0})
    section = sl.Section(event="tick", coordinates={str(state): state for state in step}, embed={clock: 0})
    return sl.Model(
        "map", [*step, clock], {r: None}, {"wait": {**dict.fromkeys(step, 0), clock: 1}}, [tick], section=section
    )


LOGISTIC = ticking({x: r * x * (1 - x)})
S_CURVE = ticking({x: x + (r + x - x**3) / 4})


def found(result, kind):
    values = result[f"bifurcation_{result.attrs['parameter']}"].values
    return values[[name == kind for name in meanings(result.bifurcation_kind)]]


def test_two_folds():
    result = continuation(S_CURVE, {"x": -1.3, "r": -1}, parameter="r", to=1)
    assert meanings(result.bifurcation_kind) == ["fold", "fold"]
    assert_allclose(result.bifurcation_r, np.array([2, -2]) / 27**0.5, atol=1e-10)
    assert_allclose(result.r, result.x**3 - result.x, atol=1e-9)
    clear = abs(abs(result.x) - 3**-0.5) > 1e-6
    assert (result.stable == (abs(result.x) > 3**-0.5))[clear].all()
    assert result.r[-1] == 1 and (result.x.diff("point") > 0).all()


def test_a_branch_that_turns_back_ends_where_it_leaves_the_range():
    narrow = continuation(S_CURVE, {"x": -1, "r": 0}, parameter="r", to=1)
    assert_allclose([narrow.r[-1], narrow.x[-1]], 0, atol=1e-9)
    assert continuation(S_CURVE, {"x": -1, "r": 0}, parameter="r", to=1, within=(-1, 1)).r[-1] == 1


def test_a_closed_loop_is_followed_once():
    result = continuation(
        ticking({x: x + (1 - x**2 - r**2) / 4}), {"x": 1, "r": 0}, parameter="r", to=2, within=(-2, 2)
    )
    assert_allclose(found(result, "fold"), [1, -1], atol=1e-10)
    assert result.ending.item() == "closed"


def test_a_branch_point_is_passed_and_doublings_are_followed():
    crossing = continuation(LOGISTIC, {"x": 0.6, "r": 2.5}, parameter="r", to=0.8)
    assert_allclose(found(crossing, "branch_point"), [1], atol=1e-6)
    assert_allclose(crossing.x, 1 - 1 / crossing.r, atol=1e-5)
    cascade = continuation(LOGISTIC, {"x": 0.6, "r": 2.5}, parameter="r", to=3.58, doublings=4)
    expected = [3, 1 + 6**0.5, 3.5440903596, 3.5644072661, 3.5687594195]
    assert_allclose(found(cascade, "period_doubling"), expected, atol=1e-7, rtol=0)
    assert np.unique(cascade.least_crossings).tolist() == [1, 2, 4, 8, 16]


def test_a_doubled_branch_ends_where_it_joins_its_parent():
    result = continuation(LOGISTIC, {"x": 0.5, "r": 3.2}, parameter="r", to=2.5, crossings=2)
    assert result.ending.item() == "period_halving"
    assert_allclose(found(result, "period_doubling"), [3], atol=1e-6)


def test_a_bubble_of_doubled_orbits_is_followed_once():
    result = continuation(
        ticking({x: (3.1 - r**2) * x * (1 - x)}), {"x": 0.6, "r": -0.6}, parameter="r", to=0.6, doublings=1
    )
    assert result.ending.values.tolist() == ["limit", "period_halving"]


def test_a_complex_pair_crosses():
    result = continuation(ticking({x: r * x * (1 - y), y: x}), {"x": 0.3, "y": 0.3, "r": 1.5}, parameter="r", to=2.5)
    assert meanings(result.bifurcation_kind) == ["complex_crossing"]
    assert_allclose(result.bifurcation_r, 2, atol=1e-7)
    assert f"{np.pi / 3:.6f}" in result.bifurcation_detail.item()


@pytest.mark.parametrize(("slope", "end"), [(2, [1, -1]), (-2, [1 / 3, 1])])
def test_a_corner_is_turned(slope, end):
    model = ticking({x: r + sp.Piecewise((x / 2, x < 0), (slope * x, True))})
    result = continuation(model, {"x": -2, "r": -1}, parameter="r", to=1)
    assert meanings(result.bifurcation_kind) == ["corner"]
    assert_allclose([result.bifurcation_r[0], result.x[-1], result.r[-1]], [0, *end], atol=1e-7)


def test_the_rimless_wheel_stops_rolling_where_it_cannot_pass_the_top():
    result = continuation(models.rimless_wheel(), {"omega": 2}, parameter="gamma", to=0.01)
    gamma = sp.Symbol("gamma")
    least = sp.nsolve(2 * sp.sin(sp.pi / 8) * sp.sin(gamma) - 1 + sp.cos(gamma - sp.pi / 8), 0.07)
    assert_allclose(found(result, "end"), [float(least)], atol=1e-7)


def test_the_biped_starts_to_slip_and_loses_stability(tmp_path):
    report = run_study("biped-slipping", tmp_path / "branch.nc", figures=False)
    result = report.result
    assert_allclose(found(result, "sequence_change")[0], 0.19995315, atol=1e-8, rtol=0)
    assert_allclose(found(result, "complex_crossing"), [0.127880], atol=1e-6, rtol=0)
    assert (result.stable == (result.mu > 0.12788))[abs(result.mu - 0.12788) > 1e-5].all()
    assert result.mu[-1] == 0.1 and "complex_crossing" in report.summary
    xr.testing.assert_equal(sl.load(tmp_path / "branch.nc"), result)


def test_the_walkers_first_period_doublings():
    simplest = continuation(models.simplest_walker(), {"theta": 0.2, "dtheta": -0.2}, parameter="gamma", to=0.016)
    assert_allclose(found(simplest, "period_doubling"), [0.0150884], atol=1e-7, rtol=0)
    goswami = {"theta": -0.27, "dtheta1": 1.1, "dtheta2": -0.4, "m": 5, "m_h": 10, "l": 0.5, "g": 9.81, "alpha": 0.0525}
    compass = continuation(models.compass_biped(slip=False), goswami, parameter="alpha", to=0.08)
    assert_allclose(np.degrees(found(compass, "period_doubling")), [4.39090], atol=1e-5, rtol=0)
    assert set(draw(compass)) == {"branch", "multipliers"}


@pytest.mark.parametrize("omega", [0.8, 2.0])
def test_grazing_is_located_and_passed_from_either_side(omega):
    model, amplitude = models.impact_oscillator(), 1 / np.hypot(1 - omega**2, 2 * 0.05 * omega)
    values = {"x": 0, "v": 0, "omega": omega, "sigma": 1.2 * amplitude}
    down = continuation(model, values, parameter="sigma", to=0.8 * amplitude, within=(0.8 * amplitude, 9 * amplitude))
    assert down.sequence[-1] == "impact" and down.ending.item() == "limit"
    end = {name: float(down[name][-1]) for name in ("x", "v", "sigma")}
    up = continuation(model, values | end, parameter="sigma", to=1.2 * amplitude)
    assert up.sequence[-1] == "no events"
    assert_allclose([*found(down, "grazing"), *found(up, "grazing")], [amplitude] * 2, rtol=1e-7)


def test_a_resonance_grazes_twice_and_turns_back():
    result = continuation(models.impact_oscillator(), {"x": 0, "v": 0, "omega": 0.5}, parameter="omega", to=2)
    # The amplitude equals σ = 2 where (1 − ω²)² + 4ζ²ω² = 1/4.
    assert_allclose(found(result, "grazing"), np.sqrt(np.sort(np.roots([1, 0.01 - 2, 0.75]))), rtol=1e-7)
    assert len(found(result, "fold")) == 1 and result.omega[-1] == 2


def test_an_impact_passes_through_the_time_of_the_strobe():
    forcing = sp.cos(0.8 * sl.time + r)
    wall = sl.Event("impact", "free", x - 1.5, 1, reset={y: -0.8 * y})
    section = sl.Section(period=2 * sp.pi / 0.8)
    model = sl.Model(
        "phased",
        [x, y],
        {r: 0},
        {"free": {x: y, y: forcing - 0.1 * y - x}},
        [wall],
        domain={"free": x <= 1.5},
        section=section,
    )
    result = continuation(model, {"x": 1.0, "y": 0.5}, parameter="r", to=2 * np.pi)
    # A phase only moves the strobe along one and the same orbit.
    assert result.r[-1] == 2 * np.pi and not result.sizes["bifurcation"]
    assert_allclose([result.x[-1], result.y[-1]], [result.x[0], result.y[0]], atol=1e-8)
    assert np.ptp(result.multiplier_real[:, 0].values) < 1e-6


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ({}, {"parameter": "gama", "to": 1}, "Did you mean 'gamma'"),
        ({}, {"parameter": "omega", "to": 1}, "no parameter 'omega'"),
        ({}, {"parameter": "gamma", "to": 0.08}, "already is"),
        ({}, {"parameter": "gamma", "to": 0.2, "within": (0.1, 0.3)}, "enclose"),
        ({"g": sl.Grid(9, 10, 3)}, {"parameter": "gamma", "to": 0.2}, "follows one orbit"),
        ({"omega": 0.3}, {"parameter": "gamma", "to": 0.2}, "did not converge"),
    ],
)
def test_bad_requests_are_refused(values, options, words):
    with pytest.raises(sl.SaltusError, match=words):
        continuation(models.rimless_wheel(), {"omega": 2} | values, **options)


def test_a_family_of_orbits_is_refused():
    with pytest.raises(sl.SaltusError, match="whole family"):
        continuation(ticking({x: x, y: r * y + 1}), {"x": 1, "y": 2, "r": 0.5}, parameter="r", to=0.6)


def test_a_diagram_gives_periods_and_lyapunov_exponents(tmp_path):
    rates = [2.5, 2.999, 3.001, 3.2, 3.5, 3.83, 4.0, 4.5]
    values = {"x": sl.Uniform(0.1, 0.9), "r": sl.Axis(rates)}
    result = bifurcation_diagram(LOGISTIC, values, samples=8, crossings=2000, out=tmp_path / "logistic.nc")
    assert (result.least_crossings.T == [1, 1, 2, 2, 4, 3, 0, 0]).all()
    assert meanings(result.motion[:, 0]) == ["periodic"] * 6 + ["chaotic", "ended"]
    assert result.attractors.values.tolist() == [1] * 7 + [0]
    exact = [np.log(0.5), np.log(0.999), np.log(4 + 2 * 3.001 - 3.001**2) / 2, np.log(0.16) / 2]
    assert_allclose(result.lyapunov_per_crossing[:4].T, [exact] * 8, atol=1e-6)
    assert_allclose(result.lyapunov.sel(r=4.0), np.log(2) / 2, atol=2e-3)
    stored = sl.load(tmp_path / "logistic.nc")
    assert "chaotic" in summarize(stored) and set(draw(stored)) == {"diagram"}


def test_the_henon_maps_exponent():
    result = bifurcation_diagram(
        ticking({x: 1 - r * x**2 + y, y: 0.3 * x}),
        {"x": sl.Uniform(0, 0.2), "y": 0, "r": 1.4},
        samples=50,
        crossings=2000,
    )
    assert_allclose(result.lyapunov_per_crossing.mean(), 0.4192, atol=0.004)
    assert 0.5 < result.lyapunov_error.mean() / result.lyapunov.std() < 2
    assert result.attractors == 1 and set(draw(result)) == {"section"}


def test_coexisting_attractors_are_told_apart():
    steady = bifurcation_diagram(S_CURVE, {"x": sl.Grid(-1.5, 1.5, 6), "r": sl.Axis([-1, -0.3, 0.3, 1])})
    assert steady.attractors.values.tolist() == [1, 2, 2, 1]
    # This odd map has one chaotic attractor on each side of zero, until they merge at r = √27 / 2.
    chaos = bifurcation_diagram(
        ticking({x: r * x * (1 - x**2)}), {"x": sl.Grid(-0.9, 0.9, 20), "r": sl.Axis([2.55, 2.9])}
    )
    assert set(meanings(chaos.motion)) == {"chaotic"}
    assert chaos.attractors.values.tolist() == [2, 1]


def test_attractors_are_counted_in_blocks_and_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(coexistence, "_HELD", 1)
    values = {"x": sl.Grid(-1.5, 1.5, 6), "r": sl.Axis([-1, -0.3, 0.3, 1])}
    assert bifurcation_diagram(S_CURVE, values).attractors.values.tolist() == [1, 2, 2, 1]
    monkeypatch.setattr(coexistence, "MOST_ATTRACTORS", 3)
    turn = ticking({x: sp.cos(r) * x - sp.sin(r) * y, y: sp.sin(r) * x + sp.cos(r) * y})
    circles = bifurcation_diagram(turn, {"x": [1, -1, 3, 9, 27], "y": 0, "r": 1})
    assert circles.attractor.values.tolist() == [0, 0, 1, 2, -1]


def test_a_rotation_is_not_chaos():
    turn = ticking({x: sp.cos(r) * x - sp.sin(r) * y, y: sp.sin(r) * x + sp.cos(r) * y})
    result = bifurcation_diagram(turn, {"x": 1, "y": 0, "r": 1})
    assert meanings(result.motion) == ["aperiodic"] and abs(result.lyapunov) < 1e-9
