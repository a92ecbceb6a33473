"""Ensembles against basin and friction-margin maps, on the biped. A map that is shifted must fail."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import saltus as sl
from saltus.codegen.evaluate import evaluator
from saltus.models import compass_biped
from saltus.studies import basins, compare, draw, friction_margin, read_study, return_map, run_study

FIXED = {"dtheta2": -0.448996222, "mu": 0.25}
PLANE = {"theta": sl.Grid(-0.19, -0.14, 33), "dtheta1": sl.Grid(0.74, 0.87, 33)}
STARTS = {"theta": sl.Normal(-0.166539427, 0.01), "dtheta1": sl.Normal(0.803329027, 0.03)}
ONLY_MAPS = {"homogenization": False, "basin": False, "margin": False}


@pytest.fixture(scope="module")
def members():
    return return_map(compass_biped(), STARTS | FIXED, crossings=50, samples=600)


@pytest.fixture(scope="module")
def maps():
    margin = friction_margin(compass_biped(), PLANE | FIXED, crossings=50, locate=False)
    return {"basin": basins(compass_biped(), PLANE | FIXED), "margin": margin}


def test_sound_maps_agree_and_members_outside_are_counted(members, maps, tmp_path):
    found = compare(members, basin=sl.save(maps["basin"], tmp_path / "map.nc"), margin=maps["margin"])
    theta, rate = members.initial_theta.values, members.initial_dtheta1.values
    inside = (theta >= -0.19) & (theta <= -0.14) & (rate >= 0.74) & (rate <= 0.87)
    assert found.attrs["basin_agrees"] and found.attrs["grip_agrees"] and found.attrs["homogenization_agrees"]
    assert found.basin_confusion.sum() == found.grip_confusion.sum() == 600
    assert found.basin_confusion.sel(basin_outcome="outside_map").sum() == (~inside).sum() > 0
    assert found.predicted_basin.flag_meanings.split() == found.basin_outcome.values.tolist()
    assert (found.basin_outcome.values[found.predicted_basin] == "outside_map").tolist() == (~inside).tolist()
    walking = found.sel(basin_outcome="period_1")
    assert walking.observed_basin_probability == pytest.approx((members.status.values[inside] == 0).mean())
    assert walking.predicted_basin_probability_low < walking.observed_basin_probability
    assert walking.observed_basin_probability < walking.predicted_basin_probability_high
    # A member that never slips fires nothing but its heel strikes.
    never_slipped = (members.events == 50) & (members.status == 0)
    np.testing.assert_array_equal(found.observed_margin > 0, never_slipped)
    assert found.margin_median_error < 1e-3


@pytest.mark.parametrize(("option", "kind"), [("basin", "basin"), ("margin", "grip")])
def test_a_shifted_map_fails(members, maps, option, kind):
    shifted = maps[option].roll(initial_theta=6)
    found = compare(members, **ONLY_MAPS | {option: shifted})
    assert not found.attrs[f"{kind}_agrees"] and "does NOT agree" in found.attrs["verdict"]
    assert found[f"{kind}_agreement"] < 0.9


def test_margins_that_are_all_too_high_fail_though_no_sign_changes(members, maps):
    scaled = maps["margin"].assign(friction_margin=2 * maps["margin"].friction_margin)
    found = compare(members, **ONLY_MAPS | {"margin": scaled})
    assert found.grip_agreement > 0.97 and not found.attrs["grip_agrees"]


def test_starts_given_as_states_are_placed_on_the_section(members, maps):
    model = compass_biped()
    numbers = {**model.section.defaults, **FIXED, **{name: members[f"initial_{name}"].values for name in STARTS}}
    states = dict(zip(model.states, evaluator(model, model.section.embed.values())(numbers), strict=True))
    states = {state: own if np.ptp(own) else float(np.ravel(own)[0]) for state, own in states.items()}
    found = compare(model, states | {"mu": 0.25}, until=1, **ONLY_MAPS | maps, chunk_size=250)
    expected = compare(members, **ONLY_MAPS | maps)
    for name in ("predicted_basin", "observed_basin", "predicted_margin", "observed_margin"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)


def test_workers_and_another_map(members, maps, tmp_path):
    there = compare(members, **ONLY_MAPS | maps, cluster={"workers": 1, "threads": 1}, out=tmp_path / "maps.nc")
    xr.testing.assert_equal(there, compare(members, **ONLY_MAPS | maps))
    with pytest.raises(sl.SaltusError, match="differs from this study in basin_map_digest"):
        compare(members, **ONLY_MAPS | maps | {"basin": maps["basin"].roll(initial_theta=6)}, out=tmp_path / "maps.nc")


def test_too_many_settings_for_attractors_are_refused_before_the_run():
    values = STARTS | FIXED | {"m_h": sl.Uniform(1.7, 1.9)}
    with pytest.raises(sl.SaltusError, match="300,000 settings of the parameters"):
        compare(compass_biped(), values, crossings=50, samples=300_000, **ONLY_MAPS | {"basin": True})


def test_a_comparison_too_large_for_any_disk_is_refused_without_drawing_its_members(tmp_path):
    options = ONLY_MAPS | {"basin": {"theta": PLANE["theta"]}, "out": tmp_path / "huge.nc"}
    with pytest.raises(sl.SaltusError, match="more of disk"):
        compare(compass_biped(), STARTS | FIXED, crossings=1, samples=10**15, **options)


def test_members_off_the_maps_slice_are_outside_it(maps):
    values = FIXED | {"theta": -0.1665, "dtheta1": 0.8, "dtheta2": np.array([-0.448996222, -0.44])}
    found = compare(compass_biped(), values, crossings=2, **ONLY_MAPS | {"basin": maps["basin"]})
    assert found.basin_outside_share == 0.5


def test_a_map_of_gaits_over_parameters():
    gait = {"theta": -0.1665, "dtheta1": 0.8033, "dtheta2": -0.449, "mu": 0.2}
    stored = friction_margin(compass_biped(), gait | {"alpha": sl.Grid(0.024, 0.028, 9)}, locate=False)
    values = gait | {"alpha": np.radians([1.4, 1.5, 1.58, 1.7])}
    found = compare(compass_biped(), values, crossings=1, **ONLY_MAPS | {"margin": stored})
    assert found.observed_margin[1] == pytest.approx(0.2 - 0.19995315, abs=1e-7)
    assert found.predicted_margin[1] == pytest.approx(0.2 - 0.19995315, abs=2e-5)
    assert found.attrs["grip_agrees"] and found.grip_outside_share == 0.25


@pytest.mark.parametrize(
    ("model", "changed", "words"),
    [
        (compass_biped(), {"mu": 0.3}, "other parameters: it has mu = 0.25, and the ensemble has 0.3"),
        (compass_biped(), {"m_h": sl.Uniform(1.7, 1.9)}, "axis over m_h"),
        (compass_biped(), {"torque": 0.01}, "other parameters: it has torque = 0"),
        (compass_biped(), {"torque": sl.time / 100}, "other parameters: its torque"),
        (compass_biped(slip=False), {}, "another model"),
    ],
)
@pytest.mark.parametrize("option", ["basin", "margin"])
def test_a_map_of_something_else_is_refused(maps, model, changed, words, option):
    with pytest.raises(sl.SaltusError, match=words):
        compare(model, STARTS | FIXED | changed, crossings=1, samples=5, step=0.1, **ONLY_MAPS | {option: maps[option]})


def test_the_wrong_kind_of_map_is_refused(members, maps):
    with pytest.raises(sl.SaltusError, match="Give one that basins made"):
        compare(members, basin=maps["margin"])


def test_the_shipped_study_makes_all_three_comparisons(tmp_path):
    study = read_study("biped-compare")
    smaller = replace(study, options=study.options | {"samples": 300, "basin": PLANE, "margin": PLANE})
    report = run_study(smaller, tmp_path / "biped.nc", figures=False)
    assert report.result.attrs["verdict"].count(" agrees with the ensemble") == 3
    assert report.result.remainder_order == pytest.approx(2, abs=0.1)
    assert {"remainder", "distributions", "basin", "margin"} <= draw(tmp_path / "biped.nc").keys()
