import numpy as np
import pytest
import sympy as sp

import saltus as sl
from saltus.campaign.chunks import Chunk
from saltus.campaign.histograms import Histogram
from saltus.campaign.joining import Joiner
from saltus.campaign.tally import Tally, TallyPlan


def test_a_summary_holds_what_numpy_finds_in_the_whole_result(drop):
    options = {"max_events": 4}  # so that some members fail
    whole, summary = drop(**options), drop(summary={"bins": {"v": [-1, 0, 0.5]}, "worst": 4}, **options)
    failed = whole.status == 4
    assert 0 < failed.sum() < failed.size
    for code, outcome in enumerate(summary.outcome.values):
        np.testing.assert_array_equal(summary.members.sel(outcome=outcome), (whole.status == code).sum("member"))
        first = np.flatnonzero(whole.status == code)[:4].tolist()
        assert summary.example_member.sel(outcome=outcome).values.tolist() == first + [-1] * (4 - len(first))
    np.testing.assert_array_equal(summary.members_by_mode.sum("final_mode"), (~failed).sum("member"))
    np.testing.assert_allclose(summary.time_mean_by_outcome[0, 4], whole.time.where(failed)[0].mean(), rtol=1e-14)
    np.testing.assert_allclose(summary.time_std_by_outcome[0, 4], whole.time.where(failed)[0].std(ddof=1), rtol=1e-13)

    for name in ("initial_y", "y", "v", "events"):
        values = whole[name].where(~failed)
        for statistic in ("count", "mean", "min", "max"):
            np.testing.assert_allclose(summary[f"{name}_{statistic}"], getattr(values, statistic)("member"), rtol=1e-13)
        np.testing.assert_allclose(summary[f"{name}_std"], values.std("member", ddof=1), rtol=1e-13)
        for cell, counts in zip(values.values, summary[f"{name}_histogram"], strict=True):
            np.testing.assert_array_equal(counts, np.histogram(cell[~np.isnan(cell)], summary[f"{name}_edges"])[0])
        for end, sign in (("lowest", 1), ("highest", -1)):
            order = np.argsort(sign * values.values.ravel(), kind="stable")[:4]
            np.testing.assert_array_equal(summary[f"{name}_{end}_member"], order)
            np.testing.assert_array_equal(summary[f"{name}_{end}"], values.values.ravel()[order])


@pytest.mark.parametrize("summary", [True, {"pooled": True, "variables": ["y"], "outcomes": "finished"}])
def test_a_summary_does_not_depend_on_chunks_or_threads(drop, assert_same, summary):
    first = drop(summary=summary, threads=1, chunk_size=10**6)
    for chunk_size in (1, 200, None):
        assert_same(drop(summary=summary, threads=2, chunk_size=chunk_size), first)


def test_tallies_that_finish_out_of_order_are_joined_or_salvaged():
    plan = TallyPlan(1024, 1024, ["x"], [], {}, [True], modes=1, worst=1)
    kept = {}
    joiner = Joiner(plan, [(0, 192), (512, 1024)], kept.__setitem__, batch=2)
    for start in (64, 512, 0, 640, 128):
        tally, zeros = Tally(plan, start, start + 64), np.zeros(64, int)
        tally.add_columns(start, {"status": zeros, "mode": zeros, "x": start + np.arange(64.0)})
        joiner.add(Chunk(start, start + 64, 64), tally.record())
    assert list(kept) == [(0, 128), (128, 192)]
    assert kept[0, 128]["members"] == 128 and kept[0, 128]["blocks"][1][:, 0, 1].tolist() == [31.5, 95.5]
    joiner.salvage()
    assert sorted(kept)[2:] == [(512, 576), (640, 704)]


def test_a_small_spread_survives_a_large_mean():
    x = sp.Symbol("x")
    still, values = sl.Model("still", [x], modes={"still": {x: 0}}), 1e9 + np.arange(4001) / 1024
    summary = sl.simulate(still, {"x": values}, until=0.1, summary=True)
    assert summary.x_std == pytest.approx(np.sqrt(4001 * 4002 / 12) / 1024, rel=1e-12)
    assert (summary.time_mean, summary.time_std) == (0.1, 0)


@pytest.mark.parametrize("scale", [1e-310, 1.0, 1e300])
def test_a_histogram_widens_without_moving_a_count(scale):
    rng = np.random.default_rng(0)
    batches = [np.zeros(3), *(scale * spread * rng.normal(size=50) for spread in (1e-30, 1e-3, 1, 1e-9))]
    total = Histogram(1, None, whole_numbers=False)
    for batch in batches:
        part = Histogram(1, None, whole_numbers=False)
        part.add_values(np.zeros(len(batch), int), batch)
        total.add_record(0, part.record())
    counts, edges = total.result()
    np.testing.assert_array_equal(counts[0], np.histogram(np.concatenate(batches), edges)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"summary": {"variables": ["tim"]}}, "Did you mean 'time'"),
        ({"summary": {"bin": {}}}, "Did you mean 'bins'"),
        ({"summary": {"bins": {"y": [1, 0]}}}, "edges that increase"),
        ({"summary": "yes"}, "Give True"),
        ({"summary": True, "times": [1.0]}, "no histories"),
    ],
)
def test_a_bad_summary_is_refused(drop, options, message):
    with pytest.raises(sl.SaltusError, match=message):
        drop(**options)
