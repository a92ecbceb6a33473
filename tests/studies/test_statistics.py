import numpy as np
import pytest
from scipy import stats

import saltus as sl
from saltus.studies.statistics import proportion, rate, share, survival
from saltus.values.sampling import quantiles


@pytest.mark.parametrize(("count", "trials"), [(0, 10), (1, 10), (37, 200), (200, 200)])
def test_proportion_is_the_exact_binomial_interval(count, trials):
    expected = stats.binomtest(count, trials).proportion_ci(0.9)
    assert proportion(count, trials, 0.9) == pytest.approx((count / trials, *expected))


@pytest.mark.parametrize("truth", [1e-4, 0.01, 0.1385, 0.5, 0.999])
def test_coverage_is_never_below_its_level(truth):
    counts = np.arange(2001)
    _, low, high = proportion(counts, 2000)
    coverage = stats.binom.pmf(counts, 2000, truth)[(low <= truth) & (truth <= high)].sum()
    assert 0.95 <= coverage <= (0.96 if 0.1 < truth < 0.9 else 1)


def test_unknown_trials_widen_only_the_upper_end():
    assert proportion(10, 100, unknown=5) == (0.1, proportion(10, 100).low, proportion(15, 100).high)
    members = np.arange(100)
    assert np.allclose(share(members < 10, unknown=members >= 95), proportion(10, 100, unknown=5))


REGIONS = {
    "segment": (lambda x, y, z: x < 0.3137, 0.3137),
    "box": (lambda x, y, z: (x < 0.7) & (y < 0.31), 0.217),
    "triangle": (lambda x, y, z: x + y < 1, 0.5),
    "ball": (lambda x, y, z: x**2 + y**2 + z**2 < 1, np.pi / 6),
    "speck": (lambda x, y, z: x**2 + y**2 < 0.002, np.pi * 0.0005),
}


@pytest.mark.parametrize("size", [1000, 4096])
def test_sobol_intervals_cover_and_are_narrower(size):
    points = np.array([list(quantiles("sobol", seed, "xyz", size, 0, size).values()) for seed in range(300)])
    for name, (inside, truth) in REGIONS.items():
        hits = inside(*points.transpose(1, 0, 2))
        (_, low, high), plain = share(hits, "sobol"), share(hits)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.94, name
        assert np.mean(high - low) <= (1 if name == "speck" else 0.7) * np.mean(plain.high - plain.low), name


def test_sobol_intervals_have_width_at_zero_and_one():
    hits = np.array([[False], [True]]).repeat(1024, axis=1)
    assert np.allclose(share(hits, "sobol"), proportion([0, 1024], 1024))


def test_survival_is_kaplan_meier():
    chance = np.random.default_rng(0)
    lives, lost = chance.integers(1, 30, (2, 3, 400)).astype(float)
    durations, failed, at = np.minimum(lives, lost), lives <= lost, np.arange(0.0, 25)
    found = survival(durations, failed, at)
    for cell in range(3):
        expected = stats.ecdf(stats.CensoredData.right_censored(durations[cell], ~failed[cell])).sf
        assert found.value[cell] == pytest.approx(expected.evaluate(at))


def test_survival_without_censoring_is_binomial():
    at = np.array([0.5, 3, 9.5, 10, 11])
    assert np.allclose(survival(np.arange(1.0, 11), np.ones(10, bool), at), proportion([10, 7, 1, 0, 0], 10))


def test_survival_is_unknown_past_the_last_member():
    value, low, high = survival(np.full(10, 2.0), np.zeros(10, bool), np.array([2.0, 3.0]))
    assert np.allclose([value, low, high], [[1, np.nan], [0.025**0.1, 0], [1, 1]], equal_nan=True)


def test_rate_has_the_chi_square_interval():
    assert rate(4, 10) == pytest.approx((0.4, stats.chi2.ppf(0.025, 8) / 20, stats.chi2.ppf(0.975, 10) / 20))
    assert rate(0, 10) == pytest.approx((0, 0, -np.log(0.025) / 10))


@pytest.mark.parametrize("arguments", [(1, 10, 95), (11, 10), (-1, 10)])
def test_bad_input_is_refused(arguments):
    with pytest.raises(sl.SaltusError):
        proportion(*arguments)
