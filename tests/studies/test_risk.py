from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import saltus as sl
from saltus.campaign import resources
from saltus.studies import draw, merge_study, risk, summarize
from saltus.studies.statistics import proportion

x, clock, life, other, speed, luck, u = sp.symbols("x clock life other speed luck u")


@cache
def wear():
    """It breaks at the time life / speed, unless it is retired at `other` first."""
    events = [
        sl.Event("breaks", "use", x - life, 1, terminal=True),
        sl.Event("retired", "use", sl.time - other, 1, terminal=True),
    ]
    return sl.Model("wear", [x], {life: 1, other: 1e6, speed: 1}, {"use": {x: speed + u}}, events, inputs=[u])


def test_a_fragility_curve_lies_within_its_intervals():
    values = {"speed": sl.Grid(0.1, 2, 20), "x": 0, "life": stats.expon()}
    result = risk(wear(), values, until=1, samples=4000, outcome="breaks", confidence=0.999)
    truth = 1 - np.exp(-result.speed)
    assert np.all((result.probability_low < truth) & (truth < result.probability_high))
    assert np.all(result.probability_high - result.probability_low < 0.055)
    assert result.probability.values == pytest.approx(1 - result.survival.values[:, -1])
    assert "median life" in summarize(result) and list(draw(result)) == ["risk", "survival"]


def test_censoring_does_not_bias_the_life():
    values = {"x": 0, "life": stats.expon(scale=2), "other": sl.Uniform(0, 4)}
    result = risk(wear(), values, until=3, samples=20_000, outcome="breaks", confidence=0.999)
    truth = np.exp(-result.duration / 2)
    assert np.all((result.survival_low <= truth) & (truth <= result.survival_high))
    assert result.failure_rate_low < 0.5 < result.failure_rate_high
    assert result.median_life.item() == pytest.approx(2 * np.log(2), abs=0.04)
    assert result.mean_life.item() == pytest.approx(2 * (1 - np.exp(-1.5)), abs=0.03)


def test_strides_to_failure_are_geometric():
    events = [
        sl.Event("trip", "walk", clock - 0.5, 1, when=luck < 0.1, terminal=True),
        sl.Event("stride", "walk", clock - 1, 1, reset={clock: 0}),
    ]
    section = sl.Section(event="stride", coordinates={"x": x}, embed={clock: 0})
    walker = sl.Model("walker", [x, clock], {luck: 1}, {"walk": {x: 0, clock: 1}}, events, section=section)
    values = {"x": 0, "luck": sl.PerEvent(sl.Uniform(0, 1), "stride")}
    result = risk(walker, values, crossings=20, samples=20_000, confidence=0.999)
    truth = 0.9**result.duration
    assert np.all((result.survival_low <= truth) & (truth <= result.survival_high)) and result.median_life == 7
    assert result.failure_rate_low < 0.1 < result.failure_rate_high
    assert result.survival[-1] == pytest.approx(1 - result.probability.item())


def test_a_limit_on_a_magnitude_is_a_failure():
    values = {"x": [0, 0, 0, 0.9], "speed": [1, -2, 0.1, 0], "life": 10}
    result = risk(wear(), values, until=1, exceeds={"x": 0.5})
    assert result.time.values == pytest.approx([0.5, 0.25, 1, 0]) and result.probability == 0.75


def test_records_are_the_trials_where_nothing_is_drawn():
    record, scale = sp.symbols("record scale")
    records = sl.Axis([sl.Signal([0, 1], [level, level]) for level in (1, 2, 3, 4)])
    values = {"x": 0, "speed": 0, "u": scale * record, "scale": sl.Axis([0.1, 0.4, 2]), "record": records}
    result = risk(wear(), values, until=1)
    assert np.allclose([result[f"probability{end}"] for end in ("", "_low", "_high")], proportion([0, 2, 4], 4))


def test_numerical_failures_are_neither_safe_nor_failed():
    result = risk(wear(), {"x": 0, "life": [0.01, 0.01, 50, 50]}, until=1, step=0.01, max_steps=10)
    assert result.probability == 0.5 and result.probability_high == 1
    assert "step_limit (numerical failure)" in summarize(result)


def test_summaries_and_shards_give_the_same_probability(tmp_path):
    values = {"speed": sl.Grid(0.5, 2, 3), "other": sl.Axis([0.5, 2]), "x": 0, "life": sl.Uniform(0, 3)}
    options = {"until": 1, "samples": 1500, "outcome": "breaks"}
    whole, brief = risk(wear(), values, **options), risk(wear(), values, summary=True, **options)
    assert np.allclose(brief.probability_high, whole.probability_high) and summarize(brief) and draw(brief)
    for shard in ("0/2", "1/2"):
        risk(wear(), values, out=tmp_path / "a.nc", shard=shard, **options)
    assert merge_study(tmp_path / "a.nc", figures=False).result.identical(whole)
    assert sl.replay(whole, 7).attrs["replay"] == "identical"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "until="),
        ({"until": 1, "outcome": "break"}, "breaks"),
        ({"until": 1, "exceeds": {"z": 1}}, "no state or output"),
        ({"until": 1, "pooled": "speed"}, "no axis"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(sl.SaltusError, match=message):
        risk(wear(), {"x": 0}, **options)


def test_too_many_members_to_sort_are_refused_before_they_run(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "available_memory", lambda: 250_000_000)
    with pytest.raises(sl.SaltusError, match="Sorting the members"):
        risk(wear(), {"x": 0}, until=1, samples=3_000_000, out=tmp_path / "lives.nc")
    assert not list(tmp_path.iterdir())
