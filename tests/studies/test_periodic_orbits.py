"""Periodic orbits and their multipliers, against published values and closed forms."""

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose

import saltus as sl
from saltus import models
from saltus.studies import draw, periodic_orbit, return_map, summarize
from saltus.studies.orbits.summaries import complex_multipliers, meanings

x, y, r, u, k = sp.symbols("x y r u k")
GUESS = {"theta": -0.149, "dtheta1": 0.733, "dtheta2": -0.501}
GOSWAMI = {"m": 5, "m_h": 10, "l": 0.5, "g": 9.81, "alpha": 0.0525}
LOGISTIC = sl.Model(
    "logistic",
    [x, y],
    {r: 3.2},
    {"wait": {x: 0, y: 1}},
    [sl.Event("tick", "wait", y - 2, 1, reset={x: r * x * (1 - x), y: 0})],
    section=sl.Section(event="tick", coordinates={"x": x}, embed={y: 0}),
)


def one(model, values, **options):
    return periodic_orbit(model, values, **options).isel(member=0)


def gait(orbit):
    return [float(orbit[name]) for name in (*GUESS, "period")]


def test_the_biped_without_slip():
    orbit = one(models.compass_biped(slip=False), GUESS)
    assert_allclose(gait(orbit), [-0.166539427, 0.803329027, -0.448996222, 0.737461162], atol=1e-9, rtol=0)
    assert_allclose(complex_multipliers(orbit), [0.406757 + 0.599718j, 0.406757 - 0.599718j, 0.318934, 0], atol=1e-6)
    assert orbit.stable and orbit.dx == 0


def test_the_slipping_biped_and_its_phases():
    biped, mu = models.compass_biped(), 0.179957835
    orbits = periodic_orbit(biped, GUESS | {"mu": sl.Axis([mu, 0.14])}).isel(member=0)
    orbit, slower = orbits.isel(mu=0), orbits.isel(mu=1)
    assert_allclose(gait(orbit), [-0.165132814, 0.800234926, -0.458571780, 0.738513410], atol=1e-9, rtol=0)
    assert_allclose(abs(complex_multipliers(orbit)), [0.757711, 0.757711, 0.301142, 0], atol=1e-6)
    assert_allclose(gait(slower), [-0.149465510, 0.758942042, -0.498816088, 0.751680443], atol=1e-9, rtol=0)

    start = {name: float(orbit[name]) for name in orbit.of.values}
    lap = return_map(biped, start | {"mu": mu}, crossings=1, record_events=4).isel(member=0)
    assert meanings(lap.event_name) == ["slip_forward", "stick", "slip_backward", "heel_strike"]
    assert_allclose(lap.event_time[:3], [0, 0.049074, 0.722284], atol=1e-6)
    assert abs(lap.after_dx[3]) < 1e-12


def test_the_gait_with_goswamis_parameters():
    orbit = one(models.compass_biped(slip=False), {"theta": -0.27, "dtheta1": 1.1, "dtheta2": -0.4} | GOSWAMI)
    assert_allclose(gait(orbit)[:3], [-0.271274618, 1.092866811, -0.376134594], atol=1e-9, rtol=0)
    assert_allclose(orbit.period, 0.73446062, atol=1e-8, rtol=0)


def test_the_simplest_walkers_stable_and_unstable_gaits():
    orbits = periodic_orbit(models.simplest_walker(), {"theta": [0.2, 0.194], "dtheta": [-0.2, -0.204]})
    assert_allclose(orbits.theta, [0.200310900544, 0.193937369810], atol=1e-11, rtol=0)
    assert_allclose(orbits.dtheta, [-0.199832473005, -0.203866927442], atol=1e-11, rtol=0)
    expected = [[-0.1900998 + 0.5575988j, -0.1900998 - 0.5575988j], [4.0038644, 0.4595896]]
    assert_allclose(complex_multipliers(orbits), expected, atol=1e-7, rtol=0)
    assert orbits.stable.values.tolist() == [1, 0]


def test_the_spring_loaded_pendulums_two_gaits():
    orbits = periodic_orbit(models.spring_loaded_pendulum(), {"y": [0.875, 0.93]})
    assert_allclose(orbits.y, [0.87681466, 0.91683105], atol=1e-8, rtol=0)
    assert_allclose(orbits.multiplier_real[:, 0], [0.48800, 1.34622], atol=1e-5, rtol=0)


def test_a_grid_of_rimless_wheels_is_one_batch(tmp_path):
    values = {"omega": 2.5, "gamma": sl.Grid(0.03, 0.3, 28), "alpha": sl.Grid(0.35, 0.45, 5)}
    orbits = periodic_orbit(models.rimless_wheel(), values)
    alpha, gamma = orbits.alpha, orbits.gamma
    speed = np.sqrt(4 * 9.81 * np.sin(gamma) * np.sin(alpha)) / np.tan(2 * alpha)
    rolls = speed**2 > 2 * 9.81 * (1 - np.cos(gamma - alpha))
    assert 0 < rolls.sum() < rolls.size
    assert_allclose(orbits.omega.squeeze(), speed.where(rolls), rtol=1e-9)
    assert_allclose(orbits.multiplier_real.squeeze(), (0 * gamma + np.cos(2 * alpha) ** 2).where(rolls), rtol=1e-8)
    assert ((orbits.status.squeeze() == 1) == rolls).all()
    stored = periodic_orbit(models.rimless_wheel(), values, out=tmp_path / "wheels.nc", chunk_size=64)
    xr.testing.assert_equal(stored, orbits)
    assert set(draw(stored)) == {"outcomes", "orbits", "multipliers"}


def test_a_stroboscopic_orbit():
    orbit = one(models.impact_oscillator(), {"x": 0, "v": 0, "sigma": 3})
    response, period = 1 / (1 - 0.8**2 + 2j * 0.05 * 0.8), 2 * np.pi / 0.8
    assert_allclose([orbit.x, orbit.v, orbit.period], [response.real, -0.8 * response.imag, period], rtol=1e-9)
    assert_allclose(abs(complex_multipliers(orbit)), np.exp(-0.05 * period), rtol=1e-9)


def test_an_impact_shrinks_areas_by_the_restitution_squared():
    orbit = one(models.impact_oscillator(), {"x": 1.0, "v": 0.5, "sigma": 1.5})
    assert_allclose(np.linalg.det(orbit.jacobian), 0.8**2 * np.exp(-2 * 0.05 * 2 * np.pi / 0.8), rtol=1e-8)


@pytest.mark.parametrize("guess", [0.5, 0.69])
def test_period_two_is_found_even_beside_period_one(guess):
    orbit = one(LOGISTIC, {"x": guess}, crossings=2)
    assert min(abs(orbit.x - (4.2 + sign * np.sqrt(4.2 * 0.2)) / 6.4) for sign in (1, -1)) < 1e-10
    assert_allclose([orbit.multiplier_real[0], orbit.period, orbit.least_crossings], [4 + 2 * 3.2 - 3.2**2, 4, 2])


def test_an_orbit_of_a_shorter_period_says_so():
    result = periodic_orbit(LOGISTIC, {"x": 0.6, "r": 2.5}, crossings=2)
    assert result.least_crossings.item() == 1
    assert "None of 2 was found" in summarize(result)


def test_feedback_and_constant_inputs():
    model = sl.Model(
        "forced", [x], {}, {"flow": {x: u + y + sp.cos(sl.time)}}, inputs=[u, y], section=sl.Section(period=2 * sp.pi)
    )
    orbits = periodic_orbit(model, {"x": 0, "u": -k * x, "k": 0.5, "y": sl.Grid(0, 1, 3)}).squeeze()
    assert_allclose(orbits.x, 0.5 / 1.25 + orbits.y / 0.5, rtol=1e-9)
    assert_allclose(orbits.multiplier_real, np.exp(-np.pi), rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "values", "options", "words"),
    [
        (models.simplest_walker, {"theta": 0.2, "dtheta": -0.1}, {}, r"ended in 'fall' after a time of .* 0 of 1"),
        (models.simplest_walker, {"theta": 0.2, "dtheta": -0.2}, {"until": 1}, "ran out of time"),
        (models.spring_loaded_pendulum, {"y": 0.9, "energy": 1.55}, {}, "stalled after"),
        (models.rimless_wheel, {"omega": 0.3}, {}, "rest|standing"),
        (models.rimless_wheel, {"omega": 2, "g": sl.PerEvent(sl.Uniform(9, 10), "strike")}, {}, "random sequence"),
        (models.rimless_wheel, {"omega": 2}, {"keep": 1}, "does not apply"),
        (models.bouncing_ball, {"y": 1, "v": 0}, {}, "has no section"),
    ],
)
def test_a_failure_says_what_happened(model, values, options, words, tmp_path):
    with pytest.raises(sl.SaltusError, match=words):
        periodic_orbit(model(), values, out=tmp_path / "orbit.nc", **options)
    assert not list(tmp_path.iterdir())


def test_a_strobe_out_of_step_with_the_forcing_is_no_orbit():
    model = sl.Model("forced", [x], {}, {"flow": {x: sp.cos(sl.time) - x}}, section=sl.Section(period=1))
    with pytest.raises(sl.SaltusError, match="a second lap differs"):
        periodic_orbit(model, {"x": 0})


def test_one_orbit_is_summed_up_and_drawn():
    result = periodic_orbit(models.rimless_wheel(), {"omega": 2})
    assert_allclose(result.omega, 1.09546284, atol=1e-8, rtol=0)
    assert "a stable orbit of 1 crossing" in summarize(result) and "0.500000" in summarize(result)
    assert set(draw(result)) == {"orbit", "multipliers"}
