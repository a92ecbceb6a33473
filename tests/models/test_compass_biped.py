from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import saltus as sl
from saltus.codegen.evaluate import evaluator
from saltus.models import compass_biped
from saltus.studies import return_map

NAMES = ("theta", "dtheta1", "dtheta2")
GAIT = (-0.166539427, 0.803329027, -0.448996222)
GOSWAMI = {"m": 5, "m_h": 10, "l": 0.5, "g": 9.81, "alpha": 0.0525}


def labels(variable):
    return np.array(variable.flag_meanings.split())[variable.values]


def section(point):
    return dict(zip(NAMES, point, strict=True))


def state(theta, dtheta1, dtheta2):
    return {"x": 0, "y": 0, "dx": 0, "dy": 0, "theta1": theta, "theta2": theta, "dtheta1": dtheta1, "dtheta2": dtheta2}


def test_every_reference_walk(device, crowd):
    rows = pd.read_csv(Path(__file__).parents[1] / "data" / "biped_members.csv")
    if crowd < len(rows):  # the shortest walk with each outcome
        rows = rows[rows.strides > 0].sort_values("strides").groupby("outcome").head(1)
    starts = {name: rows[name].to_numpy() for name in (*NAMES, "mu")}
    result = return_map(compass_biped(), starts, crossings=20, tolerance=1e-12, device=device)
    assert list(labels(result.status)) == list(rows.outcome.replace("walking", "finished"))
    np.testing.assert_array_equal(result.crossings, rows.strides)
    np.testing.assert_allclose(result.time, rows.time, rtol=0, atol=1e-6)
    for name in (*NAMES, "dx"):
        np.testing.assert_allclose(result[name], rows[f"last_{name}"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("slip", "parameters", "gait", "period"),
    [
        (True, {}, GAIT, 0.737461162),
        (False, {"mu": 0.01}, GAIT, 0.737461162),
        (True, {"mu": 0.179957835}, (-0.165132814, 0.800234926, -0.458571780), 0.738513410),
        (False, GOSWAMI, (-0.271274618, 1.092866811, -0.376134594), 0.73446062),
    ],
)
def test_gaits_are_fixed_points(slip, parameters, gait, period):
    result = return_map(compass_biped(slip), section(gait) | parameters, crossings=1)
    np.testing.assert_allclose([result[name].item() for name in (*NAMES, "time")], [*gait, period], rtol=0, atol=2e-8)


def test_a_sticking_stride_is_one_event():
    assert return_map(compass_biped(), section(GAIT), crossings=10).events == 10


def test_the_phases_of_a_sliding_gait():
    start = state(-0.165132814, 0.800234926, -0.458571780) | {"mu": 0.179957835}
    result = sl.simulate(compass_biped(), start, until=0.74, record_events=4)
    assert list(labels(result.event_name)[0]) == ["slip_forward", "stick", "slip_backward", "heel_strike"]
    np.testing.assert_allclose(result.event_time[0], [0, 0.049074, 0.722284, 0.738513], atol=1e-6)
    assert result.after_dx[0, 3] == 0


def test_the_gaits_friction_demand_and_painleve_bound():
    model = compass_biped(slip=False)
    result = sl.simulate(model, state(*GAIT), until=0.74, record_events=1)
    assert np.tan(max(-result.min_force_angle, result.max_force_angle).item()) == pytest.approx(0.19995315, abs=1e-7)
    assert 1 / max(-result.min_painleve_ratio, result.max_painleve_ratio).item() == pytest.approx(0.610939, abs=1e-6)
    before = {symbol: result[f"before_{symbol}"].item() for symbol in model.states}
    (ratio,) = evaluator(model, [sp.Symbol("heel_strike_impulse_ratio")])(before)
    assert abs(ratio) == pytest.approx(0.15804854, abs=1e-7)


def test_sticking_flow_conserves_energy_but_for_the_hip_torques_work():
    ranges = {"m": (1, 8), "m_h": (0, 10), "l": (0.4, 1), "I_c": (0, 0.5), "alpha": (0, 0.1), "torque": (-1, 1)}
    ranges["push"] = ranges.pop("torque")
    values = state(-0.2, sl.Uniform(0.3, 1), sl.Uniform(-1, 0)) | {k: sl.Uniform(*v) for k, v in ranges.items()}
    result = sl.simulate(
        compass_biped(False), values | {"torque": sp.Symbol("push")}, until=0.2, samples=200, times=[0, 0.2]
    )
    work = result.push * (result.theta1 + result.theta2 + 0.4)
    assert (result.events == 0).all()
    np.testing.assert_allclose(result.trajectory_energy.diff("output_time").squeeze(), work, rtol=0, atol=1e-7)


def test_level_rough_ground_is_the_plain_slope():
    start = {"theta1": GAIT[0], "theta2": GAIT[0], "dtheta1": GAIT[1], "dtheta2": GAIT[2]}
    result = return_map(compass_biped(rough=True), start, crossings=5)
    np.testing.assert_allclose([result[name].item() for name in start], list(start.values()), rtol=0, atol=2e-8)


def test_each_stride_lands_on_ground_of_a_fresh_height():
    ground = {"step_height": sl.PerEvent(sl.Uniform(-0.002, 0.001), "heel_strike")}
    result = sl.simulate(compass_biped(rough=True), state(*GAIT) | ground, until=2.5, samples=100, record_events=3)
    heights = 1.6 * (np.cos(result.before_theta1) - np.cos(result.before_theta2)).values
    assert (labels(result.event_name) == "heel_strike").all() and (result.after_y == 0).all()
    assert -0.002 <= heights.min() < -0.0019 and 0.0009 < heights.max() <= 0.001
    assert len(np.unique(heights.round(10))) == heights.size


def test_a_sliding_start_is_outside_the_sticking_model():
    result = return_map(compass_biped(slip=False), section(GAIT) | {"dx": 0.1}, crossings=1)
    assert labels(result.status) == "outside_domain"
