from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import saltus as sl
from saltus.models import compass_biped, rimless_wheel
from saltus.studies import (
    continuation,
    draw,
    friction_margin,
    gait_portrait,
    periodic_orbit,
    return_map,
    run_study,
    summarize,
)
from saltus.studies.outcomes import count_flags, flag_codes

GUESS = {"theta": -0.149, "dtheta1": 0.733, "dtheta2": -0.501}
DEMAND = 0.19995315

x, y, dx, dy, mu, e, push = sp.symbols("x y dx dy mu e push")


@cache
def particle():
    """A unit mass on a floor in unit gravity, pushed along it by the input."""
    contact = sl.Contact("floor", gap=y, tangent=x, friction=mu, restitution=e)
    mechanism = sl.Mechanism(
        "particle",
        coordinates={x: dx, y: dy},
        parameters={mu: 0.5, e: 0},
        inputs=[push],
        kinetic=(dx**2 + dy**2) / 2,
        potential=y,
        forces={x: push},
        contacts=[contact],
    )
    return mechanism.model()


def meaning(flags):
    return list(flag_codes(flags))[flags.item()]


def test_the_gaits_demands_and_painleve_bound_are_the_reference():
    result = friction_margin(compass_biped(), GUESS)
    assert result.friction_demand.item() == pytest.approx(DEMAND, abs=1e-8)
    assert result.impact_demand.item() == pytest.approx(0.15804854, abs=1e-8)
    assert result.painleve_bound.item() == pytest.approx(0.610939, abs=1e-6)
    assert result.friction_margin.item() == pytest.approx(0.3 - DEMAND, abs=1e-8)
    assert (meaning(result.peak_place), result.peak_time.item()) == ("after_event", 0)
    assert "0.19995315" in summarize(result) and draw(result)


@pytest.mark.parametrize(("slip", "friction"), [(False, 0.3), (True, 0.14)])
def test_an_orbits_demand_is_measured_with_sticking_enforced(slip, friction):
    orbit = periodic_orbit(compass_biped(slip), GUESS | {"mu": friction})
    assert orbit.friction_demand.item() == pytest.approx(DEMAND, abs=1e-8)


def test_the_margins_sign_says_whether_the_real_biped_slips():
    values = {"theta": sl.Grid(-0.22, -0.14, 24), "dtheta1": sl.Grid(0.7, 1.1, 24), "dtheta2": -0.449, "mu": 0.25}
    result = friction_margin(compass_biped(), values, crossings=10)
    real = return_map(compass_biped(), values, crossings=10, record_events=12)
    slips = [code for name, code in flag_codes(real.event_name).items() if name.startswith("slip")]
    slipped = real.event_name.isin(slips).any("event")
    assert 0.05 < slipped.mean() < 0.95 and np.array_equal(result.friction_margin < 0, slipped)
    assert np.array_equal(result.grip == flag_codes(result.grip)["slips"], slipped)
    sticking = return_map(compass_biped(slip=False), values, crossings=10)
    assert count_flags(result.status) == count_flags(sticking.status) and np.allclose(result.time, sticking.time)
    assert (result.peak_place > 0).all() and result.attrs["model_fingerprint"] == real.attrs["model_fingerprint"]
    assert {"margin", "demand", "peak", "endings"} <= draw(result).keys()


def test_a_parameter_map_stays_on_the_gaits_branch():
    values = {"alpha": sl.Grid(0.01, 0.0525, 6), "m_h": sl.Grid(1, 8, 8)}
    result = friction_margin(compass_biped(), GUESS | values)
    # Each cell's gait is the stable one, which plain walking from it keeps.
    cells = result.stack(cell=["alpha", "m_h", "member"])
    starts = {name: cells[name].values for name in (*GUESS, "alpha", "m_h")}
    walked = return_map(compass_biped(slip=False), starts, crossings=60)
    assert result.stable.all() and walked.theta.values == pytest.approx(starts["theta"], abs=1e-6)
    # The last has Goswami's mass ratio and slope, and angles do not depend on the scale of length or gravity.
    assert result.theta[-1, -1].item() == pytest.approx(-0.271274618, abs=1e-8)
    # Just above its demand a gait never slips, and just below it does.
    for change, slips in ((1e-5, False), (-1e-5, True)):
        real = return_map(compass_biped(), starts | {"mu": cells.friction_demand.values + change}, crossings=1)
        assert np.all((real.events > 1) == slips)
    assert friction_margin(compass_biped(), GUESS | values, chunk_size=7).identical(result)


def test_cells_without_a_gait_are_counted_as_such():
    result = friction_margin(compass_biped(), GUESS | {"alpha": sl.Axis([-0.02, 0.02, 0.03])})
    assert count_flags(result.grip) == {"sticks": 2, "no_gait": 1} and np.isnan(result.friction_margin[0]).all()
    assert draw(result)


@pytest.mark.parametrize("summary", [False, True])
def test_the_probability_of_slipping_under_uncertain_friction(summary):
    result = friction_margin(compass_biped(), GUESS | {"mu": sl.Normal(0.25, 0.05)}, samples=20_000, summary=summary)
    truth = stats.norm(0.25, 0.05).cdf(DEMAND)
    assert result.slip_probability_low < truth < result.slip_probability_high < result.slip_probability_low + 0.011
    assert "probability of slipping" in summarize(result) and "slipping" in draw(result)


REST = {"x": 0, "y": 0, "dx": 0, "dy": 0}


def test_a_peak_in_flow_is_found_with_its_time():
    size = sp.Symbol("size")
    values = REST | {"push": size * sp.sin(sl.time), "size": sl.Axis([0.4, -0.7])}
    result = friction_margin(particle(), values, until=3)
    assert result.friction_margin.values.ravel() == pytest.approx([0.1, -0.2], abs=1e-6)
    assert result.peak_time.values.ravel() == pytest.approx(np.pi / 2, abs=1e-4)
    assert count_flags(result.peak_place) == {"in_flow": 2} and count_flags(result.grip) == {"sticks": 1, "slips": 1}
    early = friction_margin(particle(), values, until=1)
    assert count_flags(early.peak_place) == {"before_event": 2} and np.all(early.peak_time == 1)


def test_an_impact_demands_the_tangent_of_its_approach():
    result = friction_margin(particle(), REST | {"y": 2, "dx": sl.Axis([0.5, -3])}, until=3)
    assert result.friction_demand.values.ravel() == pytest.approx([0.25, 1.5])
    assert count_flags(result.peak_place) == {"impact": 2} and result.peak_time.values == pytest.approx(2)


def test_what_could_not_be_measured_neither_sticks_nor_slips():
    values = REST | {"y": [2, 2, -1], "e": [0, 0.99, 0]}
    result = friction_margin(particle(), values, until=30, max_events=5)
    assert count_flags(result.grip) == {"sticks": 1, "outside_domain": 1, "event_limit": 1}
    assert np.isnan(result.friction_margin[1:]).all() and result.slip_probability == 0
    assert result.slip_probability_high > 2 / 3


def test_each_contact_has_its_own_margin():
    p, q, dp, dq, nu = sp.symbols("p q dp dq nu")
    pair = sl.Mechanism(
        "pair",
        coordinates={x: dx, y: dy, p: dp, q: dq},
        parameters={mu: 0.5, nu: 0.15},
        kinetic=(dx**2 + dy**2 + dp**2 + dq**2) / 2,
        potential=y + q - 0.3 * x - 0.1 * p,
        contacts=[sl.Contact("a", gap=y, tangent=x, friction=mu), sl.Contact("b", gap=q, tangent=p, friction=nu)],
    )
    result = friction_margin(pair.model(), dict.fromkeys(map(str, (x, y, p, q, dx, dy, dp, dq)), 0), until=1)
    found = [result[name].item() for name in ("friction_demand_a", "friction_demand_b", "friction_margin")]
    assert found == pytest.approx([0.3, 0.1, 0.05]) and meaning(result.peak_contact) == "a"


def test_the_shipped_portrait_has_the_five_figures(tmp_path):
    report = run_study("biped-gait", tmp_path / "gait.nc", figures=False)
    gait = report.result.isel(member=0)
    assert list(draw(report.result)) == ["positions", "phase-plane", "normal-force", "force-ratio", "clearance"]
    assert abs(gait.impulse_ratio_foot.item()) == pytest.approx(0.15804854, abs=1e-8)
    # The foot scuffs from where theta2 passes theta1 until the legs are together.
    ends = gait.interp(output_time=[gait.scuff_start.item(), gait.scuff_end.item()])
    angles = [ends.trajectory_theta1.values, ends.trajectory_theta2.values]
    assert (angles[0] - angles[1])[0] == pytest.approx(0, abs=1e-5) and sum(angles)[1] == pytest.approx(0, abs=1e-5)


def test_any_gait_has_a_portrait():
    assert list(draw(gait_portrait(rimless_wheel(), {"omega": 1.2}))) == ["positions", "phase-plane"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: friction_margin(rimless_wheel(), {"omega": 1}), "no contact with friction"),
        (lambda: friction_margin(particle(), REST), "until="),
        (lambda: friction_margin(compass_biped(), GUESS | {"dtheta1": 0.1}), "did not converge"),
        (lambda: friction_margin(particle(), REST | {"mu": sl.PerEvent(sl.Uniform(0, 1), "touchdown")}), "changes"),
        (lambda: gait_portrait(compass_biped(), GUESS, clearance="swing"), "swing_height"),
        (lambda: gait_portrait(compass_biped(), GUESS | {"mu": sl.Grid(0.2, 0.3, 2)}), "one gait"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sl.SaltusError, match=message):
        call()


@cache
def rattled():
    """A unit mass on a floor in unit gravity, shaken along it, beside a wall that it never meets."""
    contacts = [sl.Contact("floor", gap=y, tangent=x, friction=mu), sl.Contact("wall", gap=10 - x)]
    z, dz = sp.symbols("z dz")
    mechanism = sl.Mechanism(
        "rattled",
        coordinates={x: dx, y: dy, z: dz},
        parameters={mu: 0.8},
        mass=sp.eye(3),
        potential=y + z**2 / 2,
        forces={x: z, z: (1 - z**2 - dz**2) * dz},  # the shaking settles on z = cos t
        contacts=contacts,
    )
    embed = {x: 0, y: 0, dx: 0, dy: 0}
    return mechanism.model(section=sl.Section(event="stick_floor", coordinates={"z": z, "dz": dz}, embed=embed))


def test_a_section_at_the_end_of_a_slide_has_orbits_but_no_sticking_gait():
    orbit = periodic_orbit(rattled(), {"z": 0.4, "dz": -0.9}, crossings=2)  # with no start_mode
    assert orbit.period.item() == pytest.approx(2 * np.pi, abs=1e-8)
    assert "friction_demand" not in orbit
    with pytest.raises(sl.SaltusError, match="cannot be replayed"):
        sl.replay(orbit, 0)
    with pytest.raises(sl.SaltusError, match="'stick_floor' never happens"):
        friction_margin(rattled(), {"z": 0.4, "dz": -0.9})
    start = {"x": 0, "y": 0, "z": 0, "dx": 0, "dy": 0, "dz": 1}
    assert friction_margin(rattled(), start, until=3).friction_margin.item() == pytest.approx(0.8 - 1, abs=1e-6)


def test_a_slipping_orbit_never_takes_the_demand_of_another_gait():
    # The sticking gait does not depend on mu. From the far end of this branch, Newton's method finds the short gait.
    branch = continuation(compass_biped(), GUESS | {"mu": 0.21}, parameter="mu", to=0.12, resolution=20)
    demands = branch.friction_demand.dropna("point")
    assert len(demands) > 10 and np.allclose(demands, DEMAND, atol=1e-7)
    with pytest.raises(sl.SaltusError, match="cannot be replayed"):
        sl.replay(branch, 0)


def test_a_portrait_takes_each_modes_own_rate():
    q, up, down = sp.symbols("q up down")
    lift = sl.Model(
        "lift",
        [q, up, down],
        {},
        {"rising": {q: up, up: 0, down: 0}, "falling": {q: down, up: 0, down: 0}},
        [
            sl.Event("top", "rising", q - 1, 1, reset={down: -2 * up}, target="falling"),
            sl.Event("bottom", "falling", q, -1, reset={up: (up + 1) / 2}, target="rising"),
        ],
        section=sl.Section(event="bottom", coordinates={"up": up}, embed={q: 0, down: 0}),
    )
    portrait = gait_portrait(lift, {"up": 1.2})
    clear = abs(portrait.output_time.values - 1) > 1e-6
    assert np.allclose(portrait.trajectory_q_rate[0, clear], np.where(portrait.output_time[clear] < 1, 1, -2))
    assert np.allclose([portrait.before_q_rate[0], portrait.after_q_rate[0]], [[1, -2], [-2, 1]])
    assert draw(portrait)["phase-plane"].axes[0].get_ylabel() == "q_rate"


def test_a_contact_written_by_hand_needs_no_painleve_ratio_and_is_told_what_it_does_need():
    biped = compass_biped()

    def lacking(key):
        contact = {name: value for name, value in biped.metadata["contacts"][0].items() if name != key}
        return biped.replace(metadata={**biped.metadata, "contacts": [contact]})

    result = friction_margin(lacking("painleve_ratio"), GUESS, locate=False)
    assert result.friction_demand.item() == pytest.approx(DEMAND, abs=1e-7) and result.painleve_bound.isnull()
    with pytest.raises(sl.SaltusError, match="lacks force_angle"):
        friction_margin(lacking("force_angle"), GUESS)
