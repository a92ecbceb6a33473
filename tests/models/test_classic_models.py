import numpy as np
import pytest
import sympy as sp
from scipy.integrate import quad

import saltus as sl
from saltus import models
from saltus.studies import return_map


def labels(variable):
    return np.array(variable.flag_meanings.split())[variable.values]


@pytest.mark.parametrize("name", models.__all__)
def test_each_model_is_built_once_and_has_units(name):
    model = getattr(models, name)()
    assert model is getattr(models, name)()
    assert {*map(str, (*model.states, *model.parameters, *model.inputs)), *model.outputs} <= model.units.keys()


def test_the_ball_comes_to_rest():
    result = sl.simulate(models.bouncing_ball(), {"y": 1, "v": 0}, until=2)
    assert result.zeno_time.item() == pytest.approx(3 * np.sqrt(2 / 9.8), abs=1e-6)


def test_the_simplest_walkers_two_gaits():
    gaits = {
        "theta": np.array([0.200310900544, 0.193937369810]),
        "dtheta": np.array([-0.199832473005, -0.203866927442]),
    }
    result = return_map(models.simplest_walker(), gaits, crossings=1, tolerance=1e-12)
    for name, expected in gaits.items():
        np.testing.assert_allclose(result[name], expected, rtol=0, atol=1e-10)


def test_the_rimless_wheels_return_map():
    alpha, gamma, omega = np.pi / 8, 0.08, np.linspace(-4, 4, 200)
    gain, kept = 4 * 9.81 * np.sin(alpha) * np.sin(gamma), np.cos(2 * alpha)
    forward, backward = (np.sqrt(2 * 9.81 * (1 - np.cos(gamma + side * alpha))) for side in (-1, 1))
    over = [np.sqrt(omega**2 + gain), -np.sqrt(abs(omega**2 - gain))]
    expected = kept * np.select([omega > forward, omega < -backward], over, -omega)
    np.testing.assert_allclose(
        return_map(models.rimless_wheel(), {"omega": omega}, crossings=1).omega, expected, atol=1e-7
    )


def test_the_rimless_wheel_rolls_or_stands():
    result = return_map(models.rimless_wheel(), {"omega": np.array([2, 0.5, 0])}, crossings=200)
    assert list(labels(result.status)) == ["finished", "standing", "standing"]
    assert result.omega[0].item() == pytest.approx(1.09546284, abs=1e-7)


def test_the_running_gaits_and_their_slopes():
    heights = np.array([0.87681466, 0.91683105])[:, None] + [-1e-5, 0, 1e-5]
    result = return_map(models.spring_loaded_pendulum(), {"y": heights.ravel()}, crossings=1, tolerance=1e-12)
    after = result.y.values.reshape(2, 3)
    np.testing.assert_allclose(after[:, 1], heights[:, 1], rtol=0, atol=1e-8)
    np.testing.assert_allclose((after[:, 2] - after[:, 0]) / 2e-5, [0.48800, 1.34622], atol=1e-5)


def test_the_oscillator_grazes_at_its_steady_amplitude():
    steady = 1 / (1 - 0.8**2 + 2j * 0.05 * 0.8)
    values = {"x": steady.real, "v": -0.8 * steady.imag, "sigma": abs(steady) * np.array([1 + 1e-6, 1 - 1e-6])}
    result = return_map(models.impact_oscillator(), values, crossings=1)
    assert list(result.events) == [0, 1] and result.x[0].item() == pytest.approx(steady.real, abs=1e-7)


def test_the_oscillator_sticks_until_the_forcing_lets_go():
    values = {"x": 0.19, "v": 0, "sigma": 0.2, "omega": 0.3, "e": 0.5}
    result = sl.simulate(models.impact_oscillator(), values, until=5, record_events=100)
    release = result.event_time.values[0][labels(result.event_name)[0] == "release"][0]
    assert release == pytest.approx(np.arccos(0.2) / 0.3, abs=1e-8) and result.x < 0.2


def test_the_rod_meets_the_paradox_only_from_four_thirds():
    angles = sl.Grid(0.02, np.pi - 0.02, 400)
    start = {"x": 0, "y": 0, "dy": 0, "dx": -5, "theta": angles, "dtheta": sl.Axis([0, 6])}
    result = sl.simulate(models.painleve_rod(), start | {"mu": sl.Axis([1.33, 1.34, 2])}, until=1e-9)
    theta = result.initial_theta
    paradox = result.mu * 3 * np.sin(theta) * np.cos(theta) > 1 + 3 * np.cos(theta) ** 2
    found = result.status.copy(data=labels(result.status) == "painleve")
    assert (found == paradox).all() and list(paradox.any("initial_theta")) == [False, True, True]


def test_random_rods_end_properly_and_gain_no_energy():
    ranges = {"y": (0, 0.2), "theta": (0.3, 2.8), "mu": (0, 3), "e": (0, 0.6), "dx": (-8, 8), "dtheta": (-4, 4)}
    values = {"x": 0, "dy": 0} | {name: sl.Uniform(*bounds) for name, bounds in ranges.items()}
    result = sl.simulate(models.painleve_rod(), values, until=3, samples=2000, seed=1, times=np.linspace(0, 3, 61))
    assert set(labels(result.status)) <= {"fall", "painleve", "finished"}
    assert (result.mu[labels(result.status) == "painleve"] >= 4 / 3).all()
    assert np.nanmax(result.trajectory_energy.diff("output_time")) < 1e-6
    assert result.min_gap.min() > -1e-9  # the limit of a chatter is extrapolated, to the tolerance


def test_a_rod_that_slides_into_the_paradox_ends_at_its_edge():
    ranges = {"theta": (0.3, 2.8), "mu": (1.3, 4), "dx": (-20, 20), "dtheta": (-5, 5)}
    values = {"x": 0, "y": 0, "dy": 0} | {name: sl.Uniform(*bounds) for name, bounds in ranges.items()}
    result = sl.simulate(models.painleve_rod(), values, until=3, samples=1000)
    assert set(labels(result.status)) <= {"fall", "painleve", "finished"}
    jammed = result.isel(member=(labels(result.status) == "painleve") & (result.time > 0).values)
    sine, cosine = np.sin(jammed.theta), np.cos(jammed.theta)
    assert jammed.sizes["member"] > 5
    np.testing.assert_allclose(3 * jammed.mu * abs(sine * cosine) / (1 + 3 * cosine**2), 1, atol=2e-6)


def test_chatter_that_ends_in_sticking_is_no_paradox():
    # Each bounce sticks, so nothing slides, although sliding at these angles would be a paradox.
    start = {"x": 0, "y": 0.001, "dx": 0, "dy": 0, "theta": sl.Grid(1.3, 1.4, 50), "dtheta": 1, "mu": 3.5, "e": 0.27}
    result = sl.simulate(models.painleve_rod(), start, until=0.1)
    assert set(labels(result["mode"]).flat) == {"stick"} and set(labels(result.status).flat) == {"finished"}


def test_the_block_keeps_housners_share_and_settles():
    result = sl.simulate(models.rocking_block(), {"theta": 0.1, "omega": 0}, until=30, record_events=4)
    np.testing.assert_allclose((result.after_omega / result.before_omega)[0, 1:], 1 - 1.5 * np.sin(0.2) ** 2)

    def slowness(root):  # dt/d(root) with θ = 0.1 − root², which removes the singularity at the start
        return 2 * root / np.sqrt(1.5 * 9.81 * (np.cos(0.1) - np.cos(0.1 + root**2)))

    assert result.event_time[0, 1].item() == pytest.approx(quad(slowness, 0, np.sqrt(0.1))[0], abs=1e-7)
    assert labels(result["mode"]) == "rest" and result.theta == 0


def test_the_block_lifts_settles_lifts_again_and_can_overturn():
    values = {"theta": 0, "omega": 0, "alpha": 0.6, "acceleration": sp.Symbol("peak") * sp.sin(sl.time)}
    peak = 9.81 * np.tan(0.6) * np.array([0.999, 1.001, 2])
    result = sl.simulate(models.rocking_block(), values | {"peak": peak}, until=6, record_events=200)
    assert result.events[0] == 0 and list(labels(result.status)) == ["finished", "finished", "overturn"]
    lifts = result.event_time.values[1][(labels(result.event_name)[1] == "uplift") & (result.event_name[1] >= 0)]
    np.testing.assert_allclose(lifts, np.arcsin(1 / 1.001) + np.array([0, np.pi]), atol=1e-7)


def test_a_record_that_only_just_lifts_the_block_leaves_it_at_rest():
    peak = 9.81 * np.tan(0.55) * (1 + np.geomspace(1e-9, 1e-2, 200))
    ground = {"spike": sl.Signal([4.5, 4.55, 4.6], [0, 1, 0]), "acceleration": sp.Symbol("peak") * sp.Symbol("spike")}
    values = {"theta": 0.1, "omega": 0, "alpha": 0.55, "peak": peak}
    result = sl.simulate(models.rocking_block(), values | ground, until=6)
    assert set(labels(result.status)) == {"finished"} and set(labels(result["mode"])) == {"rest"}


def test_a_plastic_impact_just_before_the_forcing_turns_to_the_wall_sticks():
    # The forcing cos t rises through the wall's position, zero, at 3π/2.
    start = 1.5 * np.pi - np.geomspace(1e-9, 1e-3, 200)
    values = {"x": 0, "v": 1, "omega": 1, "sigma": 0, "e": 0}
    result = sl.simulate(models.impact_oscillator(), values, start_time=start, until=6)
    assert set(labels(result.status)) == {"finished"} and set(labels(result["mode"])) == {"stuck"}
