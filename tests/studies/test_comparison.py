"""Ensembles against the homogenization: what is reported, and that the comparison can fail."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from scipy import stats

import saltus as sl
from saltus.storage import files
from saltus.studies import compare, draw, merge_study, run_study, summarize
from saltus.studies.comparison import blocks, first_order
from saltus.studies.homogenization.macro import MacroEvent
from saltus.studies.outcomes import count_flags

SOURCE = Path(__file__).parents[1] / "data" / "coupled_balls.py"
BALLS = runpy.run_path(str(SOURCE))
THREE, DROPPED = BALLS["coupled_balls"](3), BALLS["dropped"](3)
SPREAD = DROPPED | {f"y{i}": sl.Normal(1, 0.002) for i in range(3)}
LANDING = np.sqrt(2 / 9.8)
y, v, g, e, u = sp.symbols("y v g e u")


@cache
def ball():
    """Its bounce feels the input, so a prediction needs the input's value at that instant too."""
    bounce = sl.Event("bounce", "flight", y, -1, reset={v: -e * v + u / 10})
    return sl.Model("ball", [y, v], {g: 9.8, e: 0.5}, {"flight": {y: v, v: -g + u}}, [bounce], inputs=[u])


@pytest.fixture(scope="module")
def result():
    return compare(THREE, SPREAD, until=0.55, samples=3000)


def test_every_cone_is_of_second_order_and_a_single_matrix_is_not(result):
    assert result.attrs["homogenization_agrees"] and "homogenization agrees" in result.attrs["verdict"]
    assert result.sizes["cone"] == 6 and result.cone_members.sum() == 3000
    np.testing.assert_allclose([result.remainder_order, *result.cone_remainder_order], 2, atol=0.1)
    assert 1.9 < result.remainder_order_low < result.remainder_order < result.remainder_order_high < 2.1
    declared = result.cone == "bounce0 > bounce1 > bounce2"
    np.testing.assert_allclose(result.cone_single_remainder_order, np.where(declared, 2, 1), atol=0.1)
    assert result.largest_epsilon >= 1 and result.single_largest_epsilon == 0
    assert result.order_agreement > 0.99
    assert np.trace(result.cone_confusion.values) == round(3000 * result.order_agreement.item())


def test_the_statistics_are_those_of_the_members(result):
    deviation = result.v1.values - sl.simulate(THREE, DROPPED, until=0.55).v1.item()
    predicted, one = result.predicted_deviation_v1.values, result.sel(compared_state="v1", second_state="v1")
    np.testing.assert_allclose(one.deviation_mean[:2], [deviation.mean(), predicted.mean()], atol=1e-8)
    np.testing.assert_allclose(one.deviation_covariance[:2], [deviation.var(ddof=1), predicted.var(ddof=1)], 1e-6)
    assert one.deviation_quantile.sel(quantile_level=0.9)[0] == pytest.approx(np.quantile(deviation, 0.9), abs=1e-8)
    assert one.wasserstein[1] == pytest.approx(stats.wasserstein_distance(deviation, predicted), abs=1e-8)
    assert one.wasserstein[2] > 10 * one.wasserstein[1]


def test_the_wrong_cone_fails(monkeypatch):
    def reversed_cone(event, w, orders, cross=MacroEvent.cross):
        w *= -1
        cross(event, w, orders)
        w *= -1

    monkeypatch.setattr(MacroEvent, "cross", reversed_cone)
    wrong = compare(THREE, SPREAD, until=0.55, samples=300)
    assert not wrong.attrs["homogenization_agrees"] and "does NOT agree" in wrong.attrs["verdict"]
    assert wrong.remainder_order == pytest.approx(1, abs=0.1) and wrong.order_agreement < 0.1


def test_a_stored_result_is_compared_as_it_is(result, tmp_path):
    stored = sl.simulate(THREE, SPREAD, until=0.55, samples=3000, out=tmp_path / "members.nc")
    again = compare(tmp_path / "members.nc", out=tmp_path / "compared.nc")
    xr.testing.assert_allclose(again, result)
    xr.testing.assert_allclose(compare(tmp_path / "compared.nc"), result)
    assert summarize(tmp_path / "compared.nc") == summarize(result)
    assert not compare(stored.assign(v0=stored.v0 + 0.01)).attrs["homogenization_agrees"]
    with pytest.raises(sl.SaltusError, match="has its own samples"):
        compare(stored, samples=5)
    with pytest.raises(sl.SaltusError, match="cut or reordered"):
        compare(stored.isel(member=slice(10)))


def test_shards_and_chunks_change_nothing(result, tmp_path):
    out, run = tmp_path / "shards.nc", {"until": 0.55, "samples": 3000}
    for shard in ("0/2", "1/2"):
        note = compare(THREE, SPREAD, **run, out=out, shard=shard, chunk_size=700)
    with pytest.raises(sl.SaltusError, match="Merge the shards"):
        compare(note)
    xr.testing.assert_equal(merged := merge_study(out, figures=False).result, result)
    assert merged.attrs["verdict"] == result.attrs["verdict"] and sl.status(out).finished
    written = out.stat().st_mtime_ns
    xr.testing.assert_equal(compare(THREE, SPREAD, **run, out=out), result)
    assert out.stat().st_mtime_ns == written
    for other in ({"directions": 100}, {"accuracy": 0.2}, {"nominal": {"v0": 1e-3, "v1": 1e-3, "v2": 1e-3}}):
        with pytest.raises(sl.SaltusError, match="differs from this study"):
            compare(THREE, SPREAD, **run, out=out, **other)


def test_shards_joined_without_their_statistics_are_still_reported(result, tmp_path):
    compare(THREE, SPREAD, until=0.55, samples=3000, out=tmp_path / "bare.nc", shard="0/1")
    assert summarize(sl.merge(tmp_path / "bare.nc")) == summarize(result)


def test_workers_give_the_same_comparison():
    values, run = {"y": np.linspace(0.99, 1.01, 200), "v": 0, "u": sl.Noise(0.05, 0.1)}, {"until": 0.7}
    there = compare(ball(), values, **run, cluster={"workers": 1, "threads": 1}, chunk_size=64)
    xr.testing.assert_equal(there, compare(ball(), values, **run))


def test_a_summary_is_compared_by_running_its_members_again(result):
    summary = sl.simulate(THREE, SPREAD, until=0.55, samples=5000, summary=True)
    xr.testing.assert_equal(compare(summary, samples=3000), result)


def test_a_result_too_large_for_memory_has_the_same_statistics(result, tmp_path, monkeypatch):
    for module, name, small in ((blocks, "BLOCK", 700), (blocks, "MOST_SORTED", 1500), (first_order, "_SAMPLE", 500)):
        monkeypatch.setattr(module, name, small)
    monkeypatch.setattr(files, "LARGEST_EAGER", 0)
    large = compare(THREE, SPREAD, until=0.55, samples=3000, out=tmp_path / "large.nc")
    assert large.deviation.chunks and large.attrs["homogenization_agrees"] and large.sizes["cone"] == 6
    large = large.sel(cone=result.cone, observed_cone=result.observed_cone)
    for name in ("cone_confusion", "standing_share", "accurate_share_low", "deviation_mean", "deviation_covariance"):
        np.testing.assert_allclose(large[name], result[name], rtol=1e-9, atol=1e-15)
    spread = result.deviation_quantile.std("quantile_level")
    assert (abs(large.deviation_quantile - result.deviation_quantile).median("quantile_level") < 0.1 * spread).all()
    assert "agrees" in summarize(tmp_path / "large.nc") and "cones" in draw(tmp_path / "large.nc")


def test_cones_that_the_sample_missed_are_counted_as_other(monkeypatch):
    monkeypatch.setattr(first_order, "_SAMPLE", 2)
    found = compare(THREE, SPREAD, until=0.55, samples=300, directions=2)
    assert found.cone[-1] == "other" and found.cone_members[-1] > 150 and found.cone_members.sum() == 300
    assert found.order_agreement > 0.99


@pytest.mark.parametrize("logged", [0, 1, 9])
def test_the_members_own_result_is_that_of_simulate(logged):
    values, run = {"y": sl.Normal(1, 0.002), "v": 0, "e": sl.Grid(0.49, 0.51, 2)}, {"until": 0.7, "samples": 20}
    plain = sl.simulate(ball(), values, **run, record_events=logged, times=[0.1, 0.2, 0.3, 0.6])
    for found in (compare(ball(), values, **run, record_events=logged, times=plain.output_time.values), compare(plain)):
        xr.testing.assert_equal(found[list(plain)], plain)
        assert ("event" in found.dims) == bool(logged)


def test_members_near_the_event_are_counted_or_compared_with_an_extension():
    near = compare(THREE, SPREAD, until=LANDING + 1e-5, samples=2000)
    counts, events = count_flags(near.standing), near.events.values
    assert counts == {
        "compared": (events == 3).sum(),
        "compared_on_extension": (events == 0).sum(),
        "in_micro_window": ((events == 1) | (events == 2)).sum(),
    }
    assert np.isnan(near.remainder.values[events == 1]).all()
    assert near.remainder.values[events == 0].max() < 1e-4
    early = compare(ball(), {"y": sl.Normal(1, 0.002), "v": 0}, until=LANDING - 1e-4, samples=500)
    assert count_flags(early.standing)["compared_on_extension"] == early.events.sum() > 100
    assert early.remainder.max() < 1e-4


def test_members_that_leave_and_numerical_failures_are_counted_apart():
    heights = np.array([1.0, 1.01, 0.99, 0.3, 1e-3])
    found = compare(ball(), {"y": heights, "v": 0}, until=0.6, nominal={"y": 1}, max_events=4)
    assert count_flags(found.standing) == {"compared": 3, "left_assumptions": 1, "event_limit": 1}
    assert found.accurate_share == pytest.approx(0.6) and "1 (20.00%) numerical failures" in found.attrs["verdict"]


@pytest.mark.parametrize(
    ("varied", "nominal"),
    [
        ({"e": sl.Uniform(0.49, 0.51), "g": sl.Grid(9.7, 9.9, 3)}, None),
        ({("y", "v"): stats.multivariate_normal([1, 0], 1e-5 * np.eye(2))}, None),
        ({"g": 9.81, "u": sl.Normal(0, 0.01)}, {"g": 9.8}),
        ({"u": sl.Noise(0.05, 0.1)}, None),
        ({"u": sp.Symbol("gust") - v / 2, "gust": sl.Noise(0.05, 0.1), "e": sl.Axis([0.499, 0.501])}, None),
        ({"u": sl.Axis([sl.Signal([-1, 2], [1, s]) for s in (1.02, 0.95)])}, {"u": sl.Signal([-1, 2], [1, 1])}),
    ],
)
def test_parameters_inputs_and_noise_are_predicted(varied, nominal):
    start = {} if ("y", "v") in varied else {"y": 1, "v": 0}
    found = compare(ball(), start | varied, until=0.7, samples=40, nominal=nominal)
    assert found.remainder_order == pytest.approx(2, abs=0.1)
    assert found.attrs["homogenization_agrees"] and (found.remainder / found.deviation).median() < 0.02


def test_a_linear_system_is_exact():
    found = compare(ball(), {"y": sl.Normal(5, 0.1), "v": sl.Normal(0, 0.1)}, until=0.5, samples=50)
    assert found.attrs["homogenization_agrees"] and np.isinf(found.remainder_order)
    assert found.accurate_share == 1 and "no remainder above" in found.attrs["verdict"]


def test_a_model_with_no_events_is_compared():
    decay = sl.Model("decay", [y], modes={"flow": {y: -(y**2)}})
    found = compare(decay, {"y": sl.Normal(1, 0.01)}, until=1, samples=20)
    np.testing.assert_allclose(found.predicted_deviation_y, (found.initial_y - 1) / 4, atol=1e-10)  # y = y₀/(1 + y₀t)
    assert found.attrs["homogenization_agrees"]


@pytest.mark.parametrize("name", ["remainder", "single_remainder", "cone"])
def test_a_state_is_never_overwritten_by_a_variable_of_the_comparison(name):
    state = sp.Symbol(name)
    with pytest.raises(sl.SaltusError, match=f"'{name}' is also that of a variable"):
        compare(sl.Model("decay", [state], modes={"flow": {state: -(state**2)}}), {name: [0.9, 1.1]}, until=1)


def test_a_comparison_that_is_compared_again_gets_a_verdict_of_its_own(result):
    again = compare(result, accuracy=1e-4)
    assert again.accurate_share < result.accurate_share and "within 0.01% of" in again.attrs["verdict"]


def test_a_study_file_asks_for_it(tmp_path):
    starts = "\n".join(f"y{i} = {{ normal = [1, 0.002] }}\nv{i} = 0" for i in range(3))
    (tmp_path / "balls.toml").write_text(
        f'model = "{SOURCE.as_posix()}:coupled_balls"\n[arguments]\ncount = 3\n[values]\n{starts}\n'
        '[options]\nuntil = 0.6\nsamples = 200\n[compare]\nhorizon = "0.55"\nnominal = { y0 = 1 }\nbasin = false\n'
    )
    report = run_study(tmp_path / "balls.toml", tmp_path / "balls.nc", figures=False)
    assert "homogenization agrees with the ensemble at t = 0.55" in report.summary
    assert sorted(path.name for path in tmp_path.iterdir()) == ["balls.nc", "balls.toml"]
    assert {"outcomes", "remainder", "cones", "distributions"} <= draw(tmp_path / "balls.nc").keys()


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ({}, {"nominal": {"yy": 1}}, "Did you mean 'y'"),
        ({"u": -v}, {"nominal": {"u": 0}}, "follows a law"),
        ({"y": 1}, {}, "nothing to compare.*no member differs"),
        ({"e": sl.PerEvent(sl.Uniform(0.4, 0.6), "bounce")}, {"homogenization": True}, "drawn afresh"),
        ({}, {"basin": True}, "no section"),
        ({}, {"margin": True}, "no contact with friction"),
        ({}, {"accuracy": 0}, "accuracy"),
        ({}, {"until": None}, "until= or crossings="),
        ({}, {"summary": True}, "keeps every member"),
    ],
)
def test_bad_requests_are_refused(values, options, words):
    with pytest.raises(sl.SaltusError, match=words):
        compare(ball(), {"y": sl.Normal(1, 0.01), "v": 0} | values, **{"until": 0.6, "samples": 10} | options)
