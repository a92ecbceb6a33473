"""One contact in motion: friction, chatter and lift-off, against closed forms."""

from functools import cache

import numpy as np
import pytest
import sympy as sp

import saltus as sl

x, y, dx, dy, g, mu, e, k, shake, belt, u = sp.symbols("x y dx dy g mu e k shake belt u")
REST = {"x": 0.0, "y": 0.0, "dx": 0.0, "dy": 0.0}


def labels(variable):
    return np.array(variable.flag_meanings.split())[variable.values]


def fired(result, name):
    names, times = labels(result.event_name)[0], result.event_time.values[0]
    return times[(names == name) & ~np.isnan(times)]


@cache
def block():
    """A unit mass on a spring, on a belt that moves sideways at `belt` and shakes as shake·sin t."""
    floor = sl.Contact("belt", y - shake * sp.sin(sl.time), slip_velocity=dx - belt, friction=mu, restitution=e)
    parameters = {g: 1, mu: 0.15, e: 0, k: 0, shake: 0, belt: 0}
    arguments = {"potential": g * y + k * x**2 / 2, "forces": {x: u}, "inputs": [u], "contacts": [floor]}
    return sl.Mechanism("block", {x: dx, y: dy}, parameters, mass=sp.eye(2), **arguments).model()


def test_sliding_reverses_until_the_spring_is_too_weak():
    result = sl.simulate(block(), REST | {"x": 1.0, "k": 1}, until=12, record_events=20)
    stops = labels(result.event_name)[0] == "stick"
    np.testing.assert_allclose(fired(result, "stick"), np.pi * np.arange(1, 4), atol=1e-7)
    np.testing.assert_allclose(result.after_x.values[0][stops][:3], [-0.7, 0.4, -0.1], atol=1e-7)
    assert labels(result["mode"]) == "stick" and result.dx == 0


def test_slip_begins_where_the_force_reaches_the_cone():
    result = sl.simulate(block(), REST | {"u": -sl.time / 10}, until=3.5, record_events=5)
    np.testing.assert_allclose(fired(result, "slip_backward"), [1.5], atol=1e-9)
    assert result.x.item() == pytest.approx(-(2**3) / 60, abs=1e-8)
    assert result.max_tangential_force.item() == pytest.approx(0.15)


def test_a_belt_drags_the_block_up_to_its_speed():
    result = sl.simulate(block(), REST | {"belt": 0.3}, until=5, record_events=5)
    np.testing.assert_allclose(fired(result, "stick"), [2], atol=1e-9)
    assert result.x.item() == pytest.approx(0.3 + 0.9, abs=1e-8)


def test_the_first_mode_follows_from_the_state():
    cases = {
        "open": [{"y": 1.0}, {"dy": 1.0}, {"g": -1.0}, {"y": -1e-9, "dy": 1.0}],
        "stick": [{}, {"y": -1e-21}, {"y": 1e-9}, {"dy": -1.0, "dx": 0.1}],
        "slip_forward": [{"dx": 1.0}, {"x": -1.0}, {"dy": -1.0, "dx": 0.5}],
        "slip_backward": [{"dx": -1.0}, {"x": 1.0}, {"x": -1.0, "dx": -1.0}],
    }
    starts = [REST | {"g": 1.0} | start for group in cases.values() for start in group]
    values = {name: np.array([start[name] for start in starts]) for name in starts[0]}
    result = sl.simulate(block(), values | {"k": 1}, until=0.01)
    assert list(labels(result["mode"])) == [mode for mode, group in cases.items() for _ in group]
    assert set(labels(result.status)) == {"finished"}


def test_impossible_starts_and_coefficients_are_outside_the_domain():
    values = {"y": np.array([-0.1, 1, 1]), "mu": np.array([0.1, -0.1, 0.1]), "e": np.array([0, 0, 1.1])}
    assert set(labels(sl.simulate(block(), REST | values, until=1).status)) == {"outside_domain"}


def test_chatter_ends_in_lasting_contact():
    restitution = np.array([0, 0.5, 0.9])
    result = sl.simulate(block(), REST | {"y": 0.5, "dx": 4.0, "e": restitution}, until=30)
    np.testing.assert_allclose(result.zeno_time[1:], ((1 + restitution) / (1 - restitution))[1:], atol=1e-6)
    assert set(labels(result["mode"])) == {"stick"} and (result.y == 0).all() and (result.dy == 0).all()
    assert result.x[0].item() == pytest.approx(4 + 3.85**2 / 0.3, abs=1e-6)


def test_a_settled_contact_opens_when_the_floor_outruns_gravity():
    # The floor's acceleration is −1.2 sin t, so the block leaves once in each period, where that reaches −g.
    values = REST | {"shake": 1.2, "dy": 1.2, "e": 0.2}
    result = sl.simulate(block(), values, until=5 * np.pi, record_events=200)
    lifts = fired(result, "lift_off")
    expected = np.arcsin(1 / 1.2) + 2 * np.pi * np.arange(3)
    assert np.abs(lifts[:, None] - expected).min(axis=0).max() < 1e-7
    assert result.min_gap > -1e-8 and result.min_normal_force > -1e-8


def test_forcing_can_pull_the_body_away_before_chatter_ends():
    result = sl.simulate(block(), REST | {"shake": 2.0, "y": 0.01, "dy": 2.0, "e": 0.95}, until=2)
    assert labels(result["mode"]) == "open" and result.events > 0 and result.max_normal_force == 0


def test_sticking_can_be_enforced():
    result = sl.simulate(sl.without_slip(block()), REST | {"y": 0.5, "dx": 4.0, "u": 2.0}, until=3)
    assert result.x.item() == pytest.approx(5) and np.tan(result.min_force_angle.item()) == pytest.approx(-2)


@cache
def bead():
    """A unit mass inside a ring of unit radius, or outside it where k is −1. The gap is curved, so it could drift."""
    ring = sl.Contact("ring", k * (1 - sp.sqrt(x**2 + y**2)))
    return sl.Mechanism("bead", {x: dx, y: dy}, {k: 1}, mass=sp.eye(2), potential=y, contacts=[ring]).model()


def test_a_closed_contact_does_not_drift():
    result = sl.simulate(bead(), REST | {"y": -1.0, "dx": 3.0}, until=5000)
    assert result.events == 1 and labels(result["mode"]) == "closed"
    assert -1e-8 < result.min_gap.item() <= result.max_gap.item() < 1e-8


def test_a_bead_leaves_a_dome_at_two_thirds_of_its_height():
    speed = np.linspace(0.01, 0.9, 50)
    result = sl.simulate(bead(), REST | {"y": 1.0, "dx": speed, "k": -1}, until=8, record_events=3)
    assert (result.events == 2).all() and result.min_gap.min() > -1e-8
    np.testing.assert_allclose(result.after_y[:, 1], (2 + speed**2) / 3, atol=1e-7)


def test_a_mechanism_needs_no_contacts_and_can_carry_further_states():
    spring = sl.Mechanism("spring", {x: dx}, mass=[[1]], forces={x: -y}, auxiliary={y: dx})
    result = sl.simulate(spring.model(), {"x": 1.0, "dx": 0.0, "y": 1.0}, until=2)
    assert result.x.item() == pytest.approx(np.cos(2), abs=1e-8)


@pytest.mark.parametrize("friction", [None, 0.3])
def test_a_pull_too_brief_for_a_visible_hop_does_not_end_the_run(friction):
    """The body is pulled until the time `k`, and pressed from then on."""
    floor = sl.Contact("floor", 6e-4 + 0.0058 * y, tangent=x, friction=friction)
    push = {y: -7000 * sp.sin(1000 * (sl.time - k))}
    model = sl.Mechanism("hop", {x: dx, y: dy}, {k: 0}, mass=sp.eye(2), forces=push, contacts=[floor]).model()
    result = sl.simulate(model, {**REST, "y": -6e-4 / 0.0058, "k": np.logspace(-10, -4, 25)}, until=0.002)
    assert set(labels(result.status)) == {"finished"} and "open" not in labels(result["mode"])
    assert result.min_gap.min() > -1e-12 and result.events.max() < 6
