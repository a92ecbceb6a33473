"""Most of these run on maps that are written as hybrid models, since their attractors and basins are known."""

from functools import cache

import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.models import compass_biped, impact_oscillator, rimless_wheel, rocking_block
from saltus.studies import basins, draw, merge_study, return_map, summarize
from saltus.studies.basins.geometry import basin_entropy, grid_share, uncertainty_exponent
from saltus.studies.basins.matching import classifier
from saltus.studies.outcomes import count_flags, flag_codes

x, y, v, a, b, clock = sp.symbols("x y v a b clock")


def iterated(images, parameters=None, escape=100):
    """A map, applied once in each unit of time. A member that leaves |x| < escape ends as `escape`."""
    states = list(images)
    events = [
        sl.Event("tick", "wait", clock - 1, 1, reset={**images, clock: 0}),
        sl.Event("escape", "wait", when=abs(x) > escape, terminal=True),
    ]
    section = sl.Section(event="tick", coordinates={s.name: s for s in states}, embed={clock: 0})
    flow = {**dict.fromkeys(states, 0), clock: 1}
    return sl.Model("map", [*states, clock], parameters or {}, {"wait": flow}, events, section=section)


@cache
def cubic():
    """x → ax − x³. It has ±√(a − 1) for 1 < a < 2, two chaotic bands for a = 2.5, and escape beyond √(a + 1)."""
    return iterated({x: a * x - x**3}, {a: 1.5})


@cache
def disc():
    """Inside the ellipse x² + (y/b)² < 1 members spiral to the origin, and outside they escape."""
    gain = sp.Piecewise((a, x**2 + (y / b) ** 2 < 1), (10, True))
    return iterated({x: gain * (0.6 * x - 0.8 * y / b), y: gain * (0.8 * b * x + 0.6 * y)}, {a: 0.5, b: 1})


def names(result):
    return np.array(list(flag_codes(result.basin)))[result.basin.values[..., 0]]


def wheel_rolls(omega, gamma, alpha=np.pi / 8, g=9.81):
    """By iterating the closed-form return map."""
    gain = 4 * g * np.sin(alpha) * np.sin(gamma)
    forward, backward = (np.sqrt(2 * g * (1 - np.cos(gamma + side * alpha))) for side in (-1, 1))
    for _ in range(300):
        rolled = np.where(omega < -backward, -np.sqrt(np.abs(omega**2 - gain)), -omega)
        omega = np.cos(2 * alpha) * np.where(omega > forward, np.sqrt(omega**2 + gain), rolled)
    return omega > forward


def test_the_wheels_basins_are_the_closed_forms_in_every_cell():
    result = basins(rimless_wheel(), {"gamma": sl.Grid(0.02, 0.2, 19), "omega": sl.Grid(-10, 5, 2000)})
    gamma, omega = result.gamma.values[:, None], result.initial_omega.values
    rolls = wheel_rolls(omega, gamma)
    clear = (wheel_rolls(omega - 1e-6, gamma) == rolls) & (wheel_rolls(omega + 1e-6, gamma) == rolls)
    assert clear.mean() > 0.999 and 0.2 < rolls.mean() < 0.8
    assert np.array_equal(names(result)[clear], np.where(rolls, "period_1", "standing")[clear])
    assert list(result.attractor.values) == ["period_1", "standing"]
    speed = np.sqrt(4 * 9.81 * np.sin(np.pi / 8) * np.sin(result.gamma.values))
    found = result.attractor_omega.sel(attractor="period_1").values
    assert found == pytest.approx(np.where(rolls.any(axis=1), speed, np.nan), abs=1e-6, nan_ok=True)
    assert result.fraction.sel(outcome="period_1").values == pytest.approx(rolls.mean(axis=1), abs=1e-3)


@pytest.mark.parametrize("slip", [True, False])
def test_traps_change_no_outcome_of_the_biped(slip):
    values = {"theta": sl.Grid(-0.28, -0.13, 64), "dtheta1": sl.Grid(0.6, 1.3, 64), "dtheta2": -0.449}
    result, walked = basins(compass_biped(slip), values), return_map(compass_biped(slip), values, crossings=100)
    expected = np.array(list(flag_codes(walked.status)))[walked.status.values[..., 0]]
    assert np.array_equal(names(result), np.where(expected == "finished", "period_1", expected))
    assert result.crossings.sum() < walked.crossings.sum() / 8
    gait = [result[f"attractor_{name}"].item() for name in ("theta", "dtheta1", "dtheta2")]
    assert gait == pytest.approx([-0.166539427, 0.803329027, -0.448996222], abs=1e-7)
    assert result.attrs["model_fingerprint"] == walked.attrs["model_fingerprint"]


def test_the_bipeds_share_is_the_reference():
    values = {"theta": sl.Uniform(-0.25, -0.1), "dtheta1": sl.Uniform(0.5, 1.2), "dtheta2": sl.Uniform(-1.5, 0.5)}
    result = basins(compass_biped(), values, sampling="sobol", samples=2**16).sel(outcome="period_1")
    assert result.fraction.item() == pytest.approx(0.1385, abs=0.001)
    assert result.fraction_low < 0.1385 < result.fraction_high < result.fraction_low + 0.004


def test_a_trap_stops_short_of_a_nearby_cliff():
    cliff = iterated({x: sp.Piecewise((1 + (x - 1) / 2, x < 1.01), (1000, True))})
    result = basins(cliff, {"x": sl.Grid(0.5, 1.5, 4000)})
    assert np.array_equal(names(result) == "period_1", result.initial_x.values < 1.01)


def test_mirrored_attractors_are_kept_apart_and_matched_along_a_parameter():
    result = basins(cubic(), {"a": sl.Axis([0.5, 1.2, 1.5, 1.9, 2.1, 2.2, 2.5]), "x": sl.Grid(-1.2, 1.2, 60)})
    found = names(result)
    assert not result.fraction.sel(outcome="undecided").any()
    assert len(set(found[0])) == 1
    # |x| < √a keeps its sign, so each side has its own attractor, which keeps its name while it keeps its period.
    for rows, kind in ((slice(1, 4), "period_1"), (slice(4, 6), "period_2"), (slice(6, 7), "aperiodic")):
        (left,), (right,) = set(found[rows, 5:30].ravel()), set(found[rows, 30:55].ravel())
        assert left != right and left.startswith(kind) and right.startswith(kind)
    assert result.attractor_x.sel(attractor=found[1, 40]).values[1:4] == pytest.approx(np.sqrt([0.2, 0.5, 0.9]))
    assert {"basins", "fractions", "attractors"} <= draw(result).keys()


def test_coexisting_attractors_are_matched_when_each_member_has_its_own_parameter():
    result = basins(cubic(), {"a": sl.Uniform(1.3, 1.8), "x": sl.Uniform(-1, 1)}, samples=300)
    assert list(result.attractor.values) == ["period_1_a", "period_1_b"]
    assert len(set(zip(result.basin.values, result.initial_x.values > 0, strict=True))) == 2


def test_concentric_quasiperiodic_attractors_are_kept_apart():
    radius = sp.sqrt(x**2 + y**2)
    gain = (sp.Piecewise((1, radius < 1.5), (2, True)) / radius + 1) / 2
    rings = iterated({x: gain * (0.6 * x - 0.8 * y), y: gain * (0.8 * x + 0.6 * y)})
    result = basins(rings, {"x": sl.Grid(0.2, 3, 40), "y": 0})
    inner = result.initial_x.values < 1.5
    assert sorted([*set(names(result)[inner]), *set(names(result)[~inner])]) == ["aperiodic_a", "aperiodic_b"]


def test_henons_attractor_is_one_and_its_transients_are_none():
    henon = iterated({x: 1 - a * x**2 + y, y: 0.3 * x}, {a: 1.4})
    result = basins(henon, {"a": sl.Axis([1.4, 1.43]), "x": sl.Grid(-2, 2, 24), "y": sl.Grid(-1, 1, 24)})
    p, q = np.meshgrid(result.initial_x, result.initial_y, indexing="ij")
    for _ in range(200):
        p, q = np.clip(1 - 1.4 * p**2 + q, -1e3, 1e3), 0.3 * p
    assert np.array_equal(names(result)[0], np.where(np.abs(p) < 100, "aperiodic", "escape"))
    assert set(names(result)[1].ravel()) <= {"escape", "undecided"}  # past the crisis at 1.427


@pytest.mark.parametrize("gain", [1, 0.99995, 1.00005])
def test_what_does_not_attract_is_undecided(gain):
    result = basins(disc(), {"x": sl.Grid(0.1, 0.7, 20), "y": 0, "a": gain}, crossings=200)
    assert count_flags(result.basin) == {"undecided": 20} and not result.sizes["attractor"]
    assert result.fraction_high.sel(outcome="escape") == 1
    assert "Undecided" in summarize(result) and draw(result)


def test_an_unstable_fixed_point_is_no_attractor():
    assert list(names(basins(cubic(), {"x": sl.Axis([-0.5, 0, 0.5])}))) == ["period_1_a", "undecided", "period_1_b"]


def test_slow_alternation_is_not_period_two():
    result = basins(cubic(), {"x": sl.Grid(0.5, 1.2, 2000), "a": 1.995})  # the multiplier is −0.99
    assert count_flags(result.basin) == {"period_1": 2000}


def test_too_few_crossings_leave_members_undecided():
    result = basins(cubic(), {"x": sl.Axis([1e-9, 0.7])}, crossings=20)
    assert list(names(result)) == ["undecided", "period_1"]


def test_a_basin_that_the_survey_misses_is_found_also_by_merged_shards(tmp_path):
    speck = iterated({x: sp.Piecewise((5 + (x - 5) / 2, (x > 2) | (abs(x - 0.75) < 2e-6)), (x / 2, True))})
    values = {"x": sl.Grid(0, 1, 100_001)}
    result = basins(speck, values)
    assert count_flags(result.basin) == {"period_1_a": 100_000, "period_1_b": 1}
    assert result.attractor_x.values == pytest.approx([0, 5], abs=1e-8)
    for shard in ("0/2", "1/2"):
        basins(speck, values, out=tmp_path / "a.nc", shard=shard)
    assert merge_study(tmp_path / "a.nc", figures=False).result.identical(result)
    assert basins(speck, values, out=tmp_path / "a.nc").identical(result)


def test_rests_in_two_hollows_are_kept_apart_and_a_continuum_is_not():
    hop = {x: a * x + (1 - a) * sp.sign(x), v: -b * v}
    ball = sl.Model(
        "ball",
        [x, y, v],
        {a: 0, b: 0.5},
        {"flight": {x: 0, y: v, v: -1}, "still": {x: 0, y: 0, v: 0}},
        [sl.Event("bounce", "flight", y, -1, reset=hop, zeno="still")],
        section=sl.Section(event="bounce", coordinates={"x": x, "v": v}, embed={y: 0}),
    )
    values = {"x": sl.Grid(-2, 2, 40), "v": 1}
    for restitution in (0.1, 0.5, 0.97):  # the last takes some 300 bounces
        assert list(names(basins(ball, values | {"b": restitution}))) == ["rest_a"] * 20 + ["rest_b"] * 20
    assert count_flags(basins(ball, values | {"a": 1}).basin) == {"rest": 40}
    for count in (2, 5, 8):  # a continuum that is met at a few places only
        few = {"x": sl.Grid(1, 2, count), "v": sl.Grid(0.5, 1, 20), "a": 1}
        assert count_flags(basins(ball, few).basin) == {"rest": 20 * count}


def test_a_model_without_a_section_is_looked_at_every_period():
    wells = sl.Model("wells", [x, v], {}, {"flow": {x: v, v: x - x**3 - v}})
    result = basins(wells, {"x": sl.Axis([-1.2, -0.3, 0.3, 1.2]), "v": 0}, period=2)
    assert list(names(result)) == ["rest_a", "rest_a", "rest_b", "rest_b"]
    assert result.attractor_x.values == pytest.approx([-1, 1], abs=1e-7)


def test_a_clock_keeps_going_or_dies_down_between_crossings():
    kick = sl.Event("kick", "swing", x - 1, 1, reset={x: 1.25, v: v + 1})
    section = sl.Section(event="kick", coordinates={"v": v}, embed={x: 1.25})
    escapement = sl.Model("clock", [x, v], {}, {"swing": {x: v, v: -x - v / 10}}, [kick], section=section)
    result = basins(escapement, {"v": sl.Grid(0.1, 3, 200)})
    # It goes on if the next swing reaches x = 1, since the kick then puts it above that speed for good.
    times, rate = np.linspace(5, 9, 4000)[:, None], np.sqrt(1 - 0.05**2)
    swing = 1.25 * np.cos(rate * times) + (result.initial_v.values + 0.05 * 1.25) / rate * np.sin(rate * times)
    reaches = (np.exp(-0.05 * times) * swing).max(axis=0) > 1
    assert 0 < reaches.mean() < 1
    assert np.array_equal(names(result), np.where(reaches, "period_1", "rest")) and not result["mode"].any()


def test_a_rocking_block_that_does_not_overturn_is_at_rest():
    result = basins(rocking_block(), {"theta": sl.Axis([-0.21, -0.19, 0.1, 0.21]), "omega": 0}, period=1)
    assert list(names(result)) == ["overturn", "rest", "rest", "overturn"]


def test_a_block_that_friction_stops_is_at_rest_under_a_stroboscope():
    stop = sl.Event("stop", "slide", v, -1, reset={v: 0}, target="stuck")
    block = sl.Model("block", [x, v], {}, {"slide": {x: v, v: -1}, "stuck": {x: 0, v: 0}}, [stop])
    assert count_flags(basins(block, {"x": 0, "v": sl.Grid(1, 3, 50)}, period=1).basin) == {"rest": 50}


def test_a_forced_oscillator_clear_of_its_wall_has_the_linear_response():
    result = basins(impact_oscillator(), {"x": sl.Grid(-1, 1, 8), "v": 0, "sigma": 10})
    response = 1 / (1 - 0.8**2 + 2j * 0.05 * 0.8)
    assert count_flags(result.basin) == {"period_1": 8}
    assert (result.attractor_x.item(), result.attractor_v.item()) == pytest.approx(
        (response.real, -0.8 * response.imag)
    )


def test_numerical_failures_are_counted_on_their_own():
    result = basins(cubic(), {"x": sl.Uniform(1e-12, 1e-11)}, samples=50, max_events=5)
    assert count_flags(result.basin) == {"event_limit": 50}
    assert result.fraction.sel(outcome="escape") == 0 and result.fraction_high.sel(outcome="escape") == 1


SQUARE = {"x": sl.Uniform(-1.5, 1.5), "y": sl.Uniform(-1.5, 1.5)}


def test_intervals_cover_a_known_fraction_about_as_often_as_they_say():
    runs = [basins(disc(), SQUARE, samples=500, seed=seed, step=1).sel(outcome="period_1") for seed in range(100)]
    assert 90 <= sum(run.fraction_low <= np.pi / 9 <= run.fraction_high for run in runs) <= 99


@pytest.mark.parametrize("sampling", ["random", "sobol", "latin"])
def test_sampling_stops_at_the_precision(sampling, tmp_path):
    result = basins(disc(), SQUARE, precision=0.004, sampling=sampling, out=tmp_path / "a.nc")
    assert 0.001 < result.fraction_error.max() <= 0.004
    assert result.fraction.sel(outcome="period_1").item() == pytest.approx(np.pi / 9, abs=0.006)
    assert result.sizes["member"] <= (16_384 if sampling == "sobol" else 65_000)


def test_a_summary_counts_the_same_basins():
    whole, brief = (basins(disc(), SQUARE, samples=3000, summary=summary) for summary in (False, True))
    assert "basin" not in brief and all(brief[n].equals(whole[n]) for n in ("fraction", "fraction_low"))
    assert "period_1" in summarize(brief) and draw(brief) and draw(whole)


@pytest.mark.parametrize(("units", "length"), [(True, 0.5), ({"x": 1, "y": 0.25}, 1), (["x"], 1)])
def test_the_smallest_perturbation_is_the_nearest_point_of_the_boundary(units, length):
    result = basins(disc(), {"x": sl.Grid(-2, 2, 9), "y": sl.Grid(-2, 2, 9), "b": 0.5}, perturbation=units)
    assert length <= result.perturbation.item() * (1 + 1e-7) <= length * (1 + 1e-3)
    jump = np.hypot(result.perturbation_x.item(), result.get("perturbation_y", np.zeros(1)).item() / 0.5)
    assert jump == pytest.approx(1, abs=1e-5)


def test_the_bipeds_smallest_perturbation_is_the_nearest_cell_that_falls():
    jumps = np.linspace(-0.02, 0.02, 81)
    values = {"theta": sl.Axis(jumps - 0.166539427), "dtheta1": sl.Axis(jumps + 0.803329027), "dtheta2": -0.448996222}
    result = basins(compass_biped(), values, perturbation=True)
    nearest = np.hypot(jumps[:, None], jumps)[names(result) != "period_1"].min()
    assert nearest - 0.0005 < result.perturbation.item() <= nearest


def test_a_smooth_boundary_has_exponent_one_and_its_area_lies_within_the_bounds():
    result = basins(disc(), {"x": sl.Grid(-1.5, 1.5, 200), "y": sl.Grid(-1.5, 1.5, 200)})
    assert result.uncertainty_exponent.item() == pytest.approx(1, abs=0.03)
    assert result.fraction_low.sel(outcome="period_1") < np.pi / 9 < result.fraction_high.sel(outcome="period_1")
    assert 0 < result.basin_entropy < result.boundary_basin_entropy < np.log(2)
    assert {"basins", "boundary", "settling"} <= draw(result).keys()


def test_a_cantor_boundary_has_its_exponent():
    # The outcome is the parity of the level at which a point falls in a middle third.
    points, codes = np.linspace(0, 1, 500_000), np.full(500_000, -1)
    for level in range(30):
        codes[(codes < 0) & (points > 1 / 3) & (points < 2 / 3)] = level % 2
        points = np.where(points < 0.5, 3 * points, 3 * points - 2).clip(0, 1)
    assert uncertainty_exponent(codes, 1)[2] == pytest.approx(1 - np.log(2) / np.log(3), abs=0.04)


def test_entropy_and_shares_leave_unknown_cells_out():
    codes = np.zeros((5, 10), int)
    codes[:, 5:] = [0, 0, 1, 1, -1]
    assert basin_entropy(codes, 2) == pytest.approx((np.log(2) / 2, np.log(2)))
    assert grid_share(codes == 1, codes < 0, 2) == pytest.approx((0.2, 0, 0.4))


def classified(basin_map, starts):
    members, outcomes = classifier(basin_map, cubic(), {"x": starts})
    return [outcomes[code] for code in members.run(0, len(starts))["basin"]]


def test_members_get_the_maps_names_for_its_attractors():
    basin_map = basins(cubic(), {"x": sl.Grid(-1, 1, 20)})
    assert classified(basin_map, [0.3, 0.6]) == [names(basin_map)[-1]] * 2
    half = basins(cubic(), {"x": sl.Grid(0.1, 1, 20)})
    assert classified(half, [0.3, 0.6, -0.2]) == ["period_1", "period_1", "period_1_a"]


def test_threads_and_chunks_change_nothing():
    values = {"a": sl.Axis([1.5, 2.5]), "x": sl.Uniform(-2, 2)}
    one = basins(cubic(), values, samples=600, threads=1)
    assert basins(cubic(), values, samples=600, threads=2, chunk_size=257).identical(one)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"x": 1, "a": sl.PerEvent(sl.Uniform(1, 2), "tick")}, {}, "risk"),
        ({"x": 1, "a": sl.Grid(1, 2, 300_000)}, {}, "limit"),
        ({"x": sl.Grid(0, 1, 5)}, {"precision": 0.1}, "distribution"),
        ({"x": sl.Uniform(-2, 2)}, {"precision": 1e-7}, "limit"),
        ({"x": 1}, {"perturbation": ["z"]}, "coordinate"),
        ({"x": 1}, {"confidence": 95}, "between 0 and 1"),
        ({"x": 1}, {"keep": 3}, "keep"),
    ],
)
def test_bad_input_is_refused(values, options, message):
    with pytest.raises(sl.SaltusError, match=message):
        basins(cubic(), values, **options)


def test_a_forced_model_needs_its_period():
    with pytest.raises(sl.SaltusError, match="period="):
        basins(impact_oscillator().replace(section=sl.Section(event="impact")), {"x": 0, "v": 0})


def test_a_replay_ends_where_its_member_was_found_in_an_attractor():
    result = basins(rimless_wheel(), {"omega": sl.Grid(1.5, 4, 5)})
    member = sl.replay(result, 4)
    assert 0 < member.crossings.item() == result.crossings[4].item() < 100
    assert member.time.item() == pytest.approx(result.time[4].item(), abs=1e-6)
    assert sl.replay(result, 4, crossings=200).crossings.item() == 200
