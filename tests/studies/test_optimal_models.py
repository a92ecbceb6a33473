"""Optimal control of other models, against closed forms and direct transcription; and what is refused."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.models import submersive_ball
from saltus.studies import costate_jump, optimal_control, optimal_ensemble

x, y, z, u, v, w, k = sp.symbols("x y z u v w k")
COST = (u**2 + v**2 + z**2) / 2
BALL = {"values": {"x": 0.5, "y": 0, "z": 1}, "running_cost": COST, "target": {x: 1, y: 0, z: 0}, "until": 5}


@cache
def direct():
    pytest.importorskip("casadi")
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "transcription.py"))


def meaning(flag):
    return flag.flag_meanings.split()[int(flag.item())]


def test_a_plastic_landing_with_six_states_agrees_with_direct_transcription():
    theta, dx, dy, dtheta = sp.symbols("theta dx dy dtheta")
    lander = sl.Mechanism(
        "lander",
        coordinates={x: dx, y: dy, theta: dtheta},
        mass=sp.diag(1, 1, sp.Rational(1, 3)),
        potential=y,
        inputs=[u, v, w],
        forces={x: u * sp.cos(theta) - v * sp.sin(theta), y: u * sp.sin(theta) + v * sp.cos(theta), theta: w},
        contacts=[sl.Contact("tip", gap=y - sp.cos(theta))],
    ).model()
    start = {"x": 0, "y": 1.5, "theta": 0.4, "dx": 0.3, "dy": 0, "dtheta": 0}
    # In contact, the last two follow from the others.
    target = {x: 1, dx: 0, theta: 0, dtheta: 0, y: 1, dy: 0}
    result = optimal_control(lander, start, running_cost=(u**2 + v**2 + w**2) / 2, target=target, until=2.5, resets=1)
    cost, times = direct()["lander"](degree=8).solve([1, 1.5])
    assert result.cost.item() == pytest.approx(cost, abs=1e-8)
    assert result.event_time.item() == pytest.approx(times[0], abs=1e-6)
    assert (meaning(result.event_mode), result.event_rank.item()) == ("closed", 4)
    assert result.attrs["avoided_events"] == "lift_off"
    run = optimal_ensemble(result, {})
    assert (run.cost.item(), run.miss.item()) == pytest.approx((cost, 0), abs=1e-6)


def test_bounds_agree_with_direct_transcription_and_the_nominal_keeps_them():
    bounds = {u: (-0.5, 0.5), v: (-0.9, None)}
    result = optimal_control(submersive_ball(), **BALL, bounds=bounds, resets=2)
    peer = direct()["ball"](2, degree=2, intervals=100, bounds=([-0.5, -0.9], [0.5, np.inf]))
    assert result.cost.item() == pytest.approx(peer.solve([1, 2.5, 1.5])[0], abs=1e-6)
    assert result.trajectory_v.min() == -0.9
    run = optimal_ensemble(result, {"z": np.array([1, 2])}, gains={v: {z: 9}})
    assert run.cost[0] == pytest.approx(result.cost.item(), abs=1e-7)
    assert run.min_applied_v[1] == -0.9


def test_inputs_that_the_cost_couples_are_not_just_clipped():
    """With u held at 1, the best v of ½(u² + uv + v²) − 4u − 2v is 1.5. Without the bound it would be 0."""
    model = sl.Model("plane", [x, y], modes={"free": {x: u, y: v}}, inputs=[u, v])
    options = {"running_cost": (u**2 + u * v + v**2) / 2, "terminal_cost": -4 * x - 2 * y, "bounds": {u: (-1, 1)}}
    result = optimal_control(model, {"x": 0, "y": 0}, until=1, resets=[0, 1], **options)
    np.testing.assert_allclose([result.trajectory_u[0], result.trajectory_v[0] / 1.5], 1)
    assert meaning(result.status[1]) == "no_sequence"


@cache
def lanes():
    """x' = u in each of three modes. From the middle one, x = ±1 leads to the others."""
    events = [
        sl.Event("right", "middle", x - 1, 1, target="east"),
        sl.Event("left", "middle", x + 1, -1, target="west"),
    ]
    return sl.Model("lanes", [x], {k: 1}, {mode: {x: u} for mode in ("middle", "east", "west")}, events, inputs=[u])


def test_the_best_of_several_events_with_costs_by_mode_and_a_target_set():
    """Straight runs of lengths d at weights c, in a total time T, cost (Σ d√c)² / 2T: Snell's law."""
    problem = {"running_cost": {"middle": u**2 / 2, "east": 9 * u**2 / 2, "west": 4 * u**2 / 2}, "until": 3}
    problem |= {"target": sp.Eq(x**2, 4), "start_time": 1, "resets": 1}
    result = optimal_control(lanes(), {"x": 0}, **problem)
    np.testing.assert_allclose(result.minimum_cost[0, :2], [9 / 4, 16 / 4])
    np.testing.assert_allclose(result.minimum_event_time[0, :2, 0], [1 + 2 / 3, 1 + 2 / 4])
    assert meaning(result.event_name) == "left"
    assert optimal_control(lanes(), {"x": 0}, events=["right"], **problem).cost.item() == pytest.approx(4)


def test_a_reset_with_no_fibres_jumps_without_looking_ahead():
    """H = −p²/2c is kept, so |p| triples where c grows ninefold. Nothing in the new mode rules out turning back."""
    cost = {"middle": u**2 / 2, "east": 9 * u**2 / 2, "west": 4 * u**2 / 2}
    jump = costate_jump(lanes(), {"x": 1, "costate_x": -1}, running_cost=cost, until=1)
    assert sorted(jump.costate_x.values) == pytest.approx([-3, 3])


def test_a_clock_event_a_chain_of_resets_and_a_given_input():
    """At t = 1, x is halved and then raised by 1. With x' = u + 2t, x(2) = U₁/2 + U₂ + 4.5 for the two integrals."""
    events = [
        sl.Event("tick", "early", sl.time - 1, 1, reset={x: x / 2}, target="passing"),
        sl.Event("raise", "passing", reset={x: x + 1}, target="late"),
    ]
    model = sl.Model("clock", [x], {}, {"early": {x: u + w}, "passing": {x: 0}, "late": {x: u + w}}, events, [u, w])
    result = optimal_control(
        model, {"x": 0, "w": 2 * sl.time}, running_cost=u**2 / 2, target={x: 7}, until=2, resets=[0, 1]
    )
    assert np.isnan(result.cost[0])
    assert result.cost[1] == pytest.approx(2.5**2 / 2 / 1.25, abs=1e-9)


def test_a_long_unstable_horizon_and_a_terminal_cost():
    """For x' = x + u, the Riccati equation rests at P = 1 + √2. Single shooting would lose e^57."""
    model = sl.Model("unstable", [x], modes={"flow": {x: x + u}}, inputs=[u])
    options = {"running_cost": (x**2 + u**2) / 2, "terminal_cost": (1 + sp.sqrt(2)) * x**2 / 2}
    result = optimal_control(model, {"x": 1}, until=40, resets=0, **options)
    assert result.cost.item() == pytest.approx((1 + np.sqrt(2)) / 2, abs=1e-9)


def test_beyond_a_conjugate_point_an_extremal_is_no_minimum():
    """∫ (ẋ² − x²) between fixed ends has a minimum only for durations below π."""
    model = sl.Model("spring", [x], modes={"flow": {x: u}}, inputs=[u])
    short, long = (
        optimal_control(model, {"x": 0}, running_cost=(u**2 - x**2) / 2, target={x: 1}, until=until, resets=0)
        for until in (3.1, 3.2)
    )
    assert short.cost.item() == pytest.approx(0.5 / np.tan(3.1))
    assert meaning(long.status) == "no_minimum"


def ball_with(**changes):
    fields = {"guard": x, "direction": -1, "reset": {y: -y, z: 1}} | changes
    return submersive_ball().replace(events=[sl.Event("bounce", "flight", **fields)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": submersive_ball().replace(modes={"flight": {x: y, y: sp.sin(u), z: v}})}, "not affine"),
        ({"model": sl.models.bouncing_ball(), "values": {"y": 1, "v": 0}}, "no input"),
        ({"model": ball_with(reset={y: -(y**3), z: 1})}, "rank .* is not constant"),
        ({"model": ball_with(reset={y: -y, z: sp.Max(z, 1)})}, "rank .* is not constant"),
        ({"model": ball_with(reset={y: u - y})}, "depends on an input"),
        ({"running_cost": u**4 + v**2}, "not quadratic"),
        ({"running_cost": sp.Abs(u) + v**2}, "not quadratic"),
        ({"running_cost": u**2}, "no term in v²"),
        ({"running_cost": (u + v) ** 2}, "not strictly convex"),
        ({"running_cost": u**2 + k}, "uses k"),
        ({"target": {"xx": 1}}, "not a state"),
        ({"target": [x > 1]}, "not an equation"),
        ({"terminal_cost": u**2}, "depends on the input u"),
        ({"bounds": {u: (1, -1)}}, "low < high"),
        ({"bounds": {u: (-x, None)}}, "which moves"),
        ({"events": ["bonce"]}, "bounce"),
        ({"resets": [-1]}, "whole number"),
        ({"resets": range(10**9)}, "limit"),
        ({"until": 1e4}, "limit"),
        ({"values": {"x": sl.Uniform(0, 1), "y": 0, "z": 1}}, "numbers and input laws"),
        ({"values": {"x": -1, "y": 0, "z": 1}}, "outside_domain"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(sl.SaltusError, match=message):
        optimal_control(**{"model": submersive_ball(), **BALL, **change})
