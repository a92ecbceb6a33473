"""Several contacts at once, and the properties that every motion must have."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import nnls

import saltus as sl

x, y, theta, dx, dy, dtheta, a, b, g, mu, e, u = sp.symbols("x y theta dx dy dtheta a b g mu e u")
RATES = {x: dx, y: dy, theta: dtheta}
FLAT = {"x": 0.0, "y": 0.1, "theta": 0.0, "dx": 0.0, "dy": 0.0, "dtheta": 0.0}


def labels(variable):
    return np.array(variable.flag_meanings.split())[variable.values]


@cache
def box(rough):
    """A uniform box of unit mass whose two lower corners can touch the floor. A run ends if it tips right over."""
    corners = []
    for name, side in (("left", -a), ("right", a)):
        along, height = x + side * sp.cos(theta) + b * sp.sin(theta), y + side * sp.sin(theta) - b * sp.cos(theta)
        law = {"tangent": along, "friction": mu, "restitution": e} if rough else {}
        corners.append(sl.Contact(name, height, **law))
    parameters, mass = {a: 0.3, b: 0.1, g: 10, mu: 0.5, e: 0}, sp.diag(1, 1, (a**2 + b**2) / 3)
    arguments = {"potential": g * y, "contacts": corners, "inputs": [u], "forces": {x: u}}
    mechanism = sl.Mechanism("box", RATES, parameters, mass=mass, **arguments)
    return mechanism.model(events=[sl.Event("tip", mode, sp.cos(theta), -1, terminal=True) for mode in mechanism.modes])


def test_simultaneous_impacts_solve_one_complementarity_problem():
    rng, count = np.random.default_rng(0), 300
    normals = np.array([[1, 0.25, 0], [-0.75, 1, 0.5], [0.5, -0.25, 1]])
    walls = [sl.Contact(f"wall{i}", row @ list(RATES)) for i, row in enumerate(normals)]
    mass = np.array([1, 2, 0.5])
    model = sl.Mechanism("corner", RATES, mass=np.diag(mass), contacts=walls).model()
    before = rng.normal(size=(count, 3))
    arriving = np.linalg.solve(normals, -(rng.uniform(0.1, 1, (3, count)) ** 2)).T
    # Half start in the corner, and half reach it along a line, at time 1.
    velocity, position = np.vstack([before, arriving]), np.vstack([0 * before, -arriving])
    result = sl.simulate(model, dict(zip(FLAT, [*position.T, *velocity.T], strict=True)), until=2)
    # The impulses are those that leave the least kinetic energy without pulling.
    impulses = np.array([nnls(normals.T / np.sqrt(mass)[:, None], -np.sqrt(mass) * v)[0] for v in velocity])
    after = np.column_stack([result.dx, result.dy, result.dtheta])
    np.testing.assert_allclose(after, velocity + impulses @ normals / mass, atol=1e-9)
    assert len({tuple(row) for row in impulses > 0}) == 8


def test_a_tall_box_lands_flat_but_rocks_if_tilted():
    tall = FLAT | {"a": 0.1, "b": 0.3, "y": 0.35, "theta": np.array([0, 1e-6])}
    result = sl.simulate(box(False), tall, until=0.11)
    assert labels(result["mode"])[0] == "left+right" and abs(result.dtheta[0]) < 1e-12
    assert labels(result["mode"])[1] == "right" and abs(result.dtheta[1]) > 0.1
    assert set(labels(sl.simulate(box(False), tall, until=3)["mode"])) == {"left+right"}


def test_one_at_a_time_takes_a_flat_impact_as_a_tilted_one():
    tall = FLAT | {"a": 0.1, "b": 0.3, "y": 0.35}
    tilted = sl.simulate(box(False), tall | {"theta": 1e-9}, until=0.11)
    flat = sl.simulate(sl.one_at_a_time(box(False)), tall, until=0.11)
    assert flat.dtheta.item() == pytest.approx(tilted.dtheta.item(), abs=1e-6)


def test_a_box_slides_to_rest_on_two_rough_corners():
    speed = np.linspace(-3, 3, 13)
    result = sl.simulate(box(True), FLAT | {"dx": speed}, until=2, times=[0.05])
    np.testing.assert_allclose(result.x, speed * abs(speed) / 10, atol=1e-8)
    assert set(labels(result["mode"])) == {"left_stick+right_stick"}
    # Friction acts at the base, so the leading corner carries μb/a more than its half.
    assert result.trajectory_normal_force_right[-1].item() == pytest.approx(5 * (1 + 0.5 / 3))


def test_a_box_holds_until_the_push_beats_both_corners():
    result = sl.simulate(box(True), FLAT | {"u": sl.time}, until=np.array([4.99, 6]))
    np.testing.assert_allclose(result.x, [0, 1 / 6], atol=1e-8)
    assert list(labels(result["mode"])) == ["left_stick+right_stick", "left_slip_forward+right_slip_forward"]
    for corner in ("left", "right"):
        assert np.tan(result[f"min_force_angle_{corner}"][0].item()) == pytest.approx(-0.499)


def test_rough_corners_that_hit_together_stop_or_are_indeterminate():
    values = {"y": 0.5, "a": np.array([0.3, 0.3, 0.1]), "b": np.array([0.1, 0.1, 0.3]), "e": np.array([0, 0.5, 0])}
    result = sl.simulate(box(True), FLAT | values, until=1)
    assert list(labels(result.status)) == ["finished", "indeterminate", "indeterminate"]
    assert result.y[0].item() == pytest.approx(0.1) and abs(result.dtheta[0]) < 1e-8


def test_redundant_contacts_share_a_unique_motion():
    feet = [sl.Contact(name, y + side * sp.sin(theta)) for name, side in (("left", -1), ("middle", 0), ("right", 1))]
    table = sl.Mechanism("table", RATES, mass=sp.eye(3), potential=y, forces={theta: sl.time}, contacts=feet).model()
    # The torque t passes the weight's moment about the left foot at t = 1.
    result = sl.simulate(table, FLAT, until=np.array([0.99, 1.1]))
    assert abs(result.theta[0]) < 1e-9 and labels(result["mode"])[1] == "left"


@pytest.mark.parametrize("rough", [False, True])
def test_random_motions_gain_no_energy_stay_in_the_cone_and_never_penetrate(rough):
    ranges = {"y": (0.6, 1), "theta": (-0.7, 0.7), "a": (0.1, 0.4), "b": (0.05, 0.3), "mu": (0, 1), "e": (0, 0.7)}
    ranges |= dict.fromkeys(["dx", "dy", "dtheta"], (-2, 2))
    values = {"x": 0.0} | {name: sl.Uniform(*bounds) for name, bounds in ranges.items()}
    result = sl.simulate(box(rough), values, until=4, samples=300, seed=3, times=np.linspace(0, 4, 201))
    assert set(labels(result.status)) == {"finished", "tip"}
    assert np.nanmax(result.trajectory_energy.diff("output_time")) < 1e-7
    for corner in ("left", "right"):
        assert result[f"min_gap_{corner}"].min() > -1e-8 and result[f"min_normal_force_{corner}"].min() > -1e-7
        if rough:
            limit = result.mu * result[f"trajectory_normal_force_{corner}"]
            assert (abs(result[f"trajectory_tangential_force_{corner}"]) - limit).max() < 1e-7


def test_a_ladder_stands_exactly_where_statics_allows():
    foot = sl.Contact("foot", y - sp.sin(theta), tangent=x + sp.cos(theta), friction=a)
    top = sl.Contact("top", x - sp.cos(theta), tangent=y + sp.sin(theta), friction=b)
    arguments = {"mass": sp.diag(3, 3, 1), "potential": 30 * y, "contacts": [foot, top]}
    model = sl.Mechanism("ladder", RATES, {a: None, b: None}, **arguments).model()
    angle, floor, wall = np.random.default_rng(0).uniform([0.2, 0, 0], [1.5, 1, 1], (300, 3)).T
    values = FLAT | {"x": np.cos(angle), "y": np.sin(angle), "theta": angle, "a": floor, "b": wall}
    result = sl.simulate(model, values, until=0.1)
    assert set(labels(result.status)) == {"finished"}
    np.testing.assert_array_equal(abs(result.theta - angle) < 1e-9, np.tan(angle) > (1 - floor * wall) / (2 * floor))


def test_a_body_crushed_between_two_surfaces_has_no_motion():
    press = [sl.Contact("floor", y), sl.Contact("piston", 1 - sl.time - y)]
    model = sl.Mechanism("press", {y: dy}, mass=[[1]], potential=y, contacts=press).model()
    result = sl.simulate(model, {"y": np.array([0, 0.9]), "dy": 0}, until=2)
    assert set(labels(result.status)) == {"indeterminate"}
    np.testing.assert_allclose(result.time, 1)


def test_a_slide_too_slow_to_outlast_settling_does_not_run_backwards():
    # The chatter of the right corner ends with a slide of 1e-9, which the projection onto the floor turns round.
    start = {"x": 0, "y": 0.8718734226259424, "theta": -0.6658017097500121, "dx": 1.651502509201178}
    start |= {"dy": -0.5571263947215752, "dtheta": -1.0677568383924338}
    shape = {"a": 0.2882796237652525, "b": 0.2660500063276943, "mu": 0.8917497112498203, "e": 0.02045299274406545}
    result = sl.simulate(box(True), start | shape, until=1, step=0.1146255054005839, times=np.linspace(0, 1, 41))
    assert np.nanmax(result.trajectory_energy.diff("output_time")) < 1e-7


def test_a_bouncing_point_comes_to_rest_in_a_wedge_at_the_origin():
    walls = [
        sl.Contact(name, y * sp.cos(tilt) + x * sp.sin(tilt), restitution=e) for name, tilt in (("l", a), ("r", -b))
    ]
    wedge = sl.Mechanism("wedge", {x: dx, y: dy}, {a: 1, b: 1, e: 0}, mass=sp.eye(2), potential=10 * y, contacts=walls)
    ranges = {"x": (-0.2, 0.2), "dx": (-2, 2), "a": (0.5, 1.3), "b": (0.5, 1.3), "e": (0, 0.5)}
    values = {"y": 1, "dy": 0} | {name: sl.Uniform(*bounds) for name, bounds in ranges.items()}
    result = sl.simulate(wedge.model(), values, until=20, samples=500)
    assert set(labels(result.status)) == {"finished"} and np.hypot(result.x, result.y).max() < 1e-9


@cache
def column():
    """Three beads above a floor. The lowest has unit mass, and the others `a` and `b`."""
    gaps = {"floor": x, "low": y - x, "high": theta - y}
    arguments = {"mass": sp.diag(1, a, b), "potential": 10 * (x + a * y + b * theta)}
    contacts = [sl.Contact(name, gap, restitution=e) for name, gap in gaps.items()]
    return sl.Mechanism("column", RATES, {a: 1, b: 1, e: 0}, contacts=contacts, **arguments).model()


def test_plastic_beads_end_at_rest_however_heavy_the_top_one():
    values = FLAT | {"x": 0.1, "y": 0.3, "theta": 0.6, "b": np.geomspace(0.1, 1000, 20)}
    result = sl.simulate(column(), values, until=1)
    assert set(labels(result.status)) == {"finished"} and abs(result.theta).max() < 1e-9


def test_bouncing_beads_do_not_pass_through_each_other():
    ranges = {"x": (0, 0.3), "y": (0.3, 0.6), "theta": (0.6, 1), "a": (0.3, 3), "b": (0.3, 3), "e": (0.5, 0.9)}
    values = FLAT | {name: sl.Uniform(*bounds) for name, bounds in ranges.items()}
    result = sl.simulate(column(), values, until=3, samples=300)
    assert set(labels(result.status)) <= {"finished", "indeterminate"}
    assert min(result[f"min_gap_{name}"].min() for name in ("floor", "low", "high")) > -1e-8


def test_an_elastic_impact_that_drives_two_contacts_in_is_indeterminate():
    # The top bead hits two at rest. When the lowest rebounds from the floor, both of the upper gaps are closing.
    values = FLAT | {"y": 0.0, "theta": 0.5, "a": 2.7, "b": 3, "e": 0.15}
    assert labels(sl.simulate(column(), values, until=1).status) == "indeterminate"
