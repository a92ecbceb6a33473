"""Numbers, axes and draws: what each member is given."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import qmc

import saltus as sl
from saltus.values import sampling
from saltus.values.members import Members

x, y, k = sp.symbols("x y k")
DRIFT = sl.Model("drift", [x, y], {k: 0}, {"flow": {x: k, y: 0}}, units={"x": "m", "time": "s"})
METHODS = ["random", "sobol", "latin"]
COVARIANCE = [[4, -1.2], [-1.2, 1]]


def draw(values, samples=4096, **options):
    return sl.simulate(DRIFT, {"x": 0, "y": 0} | values, until=1, samples=samples, step=1, **options)


def test_axes_come_in_the_order_given_and_then_members():
    result = sl.simulate(DRIFT, {k: sl.Grid(1, 2, 3), "y": [1, 2, 3, 4], "x": sl.Axis([5, -5])}, until=[1, 2, 3, 4])
    assert result.x.dims == ("k", "initial_x", "member")
    assert_allclose(result.x, np.array([1, 1.5, 2])[:, None, None] * [1, 2, 3, 4] + np.array([[5], [-5]]))
    assert (result.y == result.initial_y).all()
    assert (result.x.units, result.initial_x.units, result.time.units) == ("m", "m", "s")


def test_an_axis_is_selected_by_its_labels():
    result = draw({"k": sl.Axis([1.6, 9.8], labels=["moon", "earth"])}, samples=None)
    assert result.x.sel(k="earth").item() == pytest.approx(9.8)
    assert_array_equal(result.k_value, [1.6, 9.8])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("value", "law"),
    [
        (sl.Uniform(-1, 3), stats.uniform(-1, 4)),
        (sl.Normal(2, 0.5), stats.norm(2, 0.5)),
        (stats.gamma(2, scale=3), stats.gamma(2, scale=3)),
    ],
)
def test_draws_follow_their_distribution(value, law, method):
    result = draw({"k": value, "y": value}, sampling=method)
    assert stats.kstest(result.k, law.cdf).pvalue > 0.001
    assert abs(stats.spearmanr(result.k, result.y).statistic) < 0.06  # four standard errors
    assert_allclose(result.x, result.k, atol=1e-13)


def test_a_discrete_distribution():
    counts = np.bincount(draw({"k": stats.binom(3, 0.3)}).k.astype(int))
    assert stats.chisquare(counts, 4096 * stats.binom(3, 0.3).pmf(range(4))).pvalue > 0.001


@pytest.mark.parametrize("method", METHODS)
def test_draws_are_the_same_in_every_cell(method):
    result = draw({"k": sl.Grid(0, 1, 5), "y": sl.Normal(0, 1)}, 37, sampling=method, chunk_size=16)
    assert (result.y == draw({"y": sl.Normal(0, 1)}, 37, sampling=method).y).all()


@pytest.mark.parametrize("method", ["random", "sobol"])
def test_more_samples_extend_fewer(method):
    few, many = (draw({"y": sl.Normal(0, 1)}, count, sampling=method).y for count in (10, 500))
    assert_array_equal(few, many[:10])


@pytest.mark.parametrize("method", METHODS)
def test_another_seed_gives_other_draws(method):
    first, second = (draw({"y": sl.Uniform(0, 1)}, 100, sampling=method, seed=seed).y for seed in (0, 1))
    assert not np.isin(first, second).any()


def test_a_names_draws_do_not_depend_on_other_names():
    assert_array_equal(draw({"y": sl.Uniform(0, 1)}).y, draw({"x": sl.Normal(0, 1), "y": sl.Uniform(0, 1)}).y)


@pytest.mark.parametrize(("start", "stop"), [(0, 1024), (1, 2), (511, 777)])
def test_sobol_points_are_scipys(start, stop):
    expected = qmc.Sobol(3, bits=52, rng=np.random.default_rng(7)).random(1024)[start:stop]
    drawn = sampling.quantiles("sobol", 7, ["b", "a", "c"], 1024, start, stop)
    assert_allclose(np.transpose([drawn[name] for name in "abc"]), expected, rtol=0, atol=2.0**-52)


def test_sobol_points_far_along_still_fill_the_square():
    drawn = sampling.quantiles("sobol", 0, ["a", "b"], 2**41, 2**40, 2**40 + 256)
    assert (np.histogram2d(drawn["a"], drawn["b"], 16, [(0, 1), (0, 1)])[0] == 1).all()


@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 1000])
def test_a_latin_hypercube_has_one_member_in_each_stratum(count):
    result = draw({"x": sl.Uniform(0, count), "y": sl.Uniform(0, count)}, count, sampling="latin")
    for name in "xy":
        assert_array_equal(np.sort(np.floor(result[name])), np.arange(count))


@pytest.mark.parametrize("method", METHODS)
def test_a_joint_normal(method):
    joint = stats.multivariate_normal([1, -2], COVARIANCE)
    result = sl.simulate(DRIFT, {("y", x): joint}, until=1, samples=40_000, sampling=method)
    assert_allclose([result.y.mean(), result.x.mean()], [1, -2], atol=0.04)
    assert_allclose(np.cov(result.initial_y, result.initial_x), COVARIANCE, rtol=0.04)


def test_a_singular_joint_normal():
    joint = stats.multivariate_normal([0, 0], [[1, 2], [2, 4]], allow_singular=True)
    result = sl.simulate(DRIFT, {("x", "y"): joint}, until=1, samples=100)
    assert_allclose(result.y, 2 * result.x, atol=1e-6)


def test_any_joint_distribution():
    result = sl.simulate(DRIFT, {("x", "y", "k"): stats.dirichlet([1, 2, 3])}, until=1, samples=5000)
    assert_allclose(result.x + result.y, 1)
    assert stats.kstest(result.y, stats.beta(2, 4).cdf).pvalue > 0.001
    assert len(np.unique(result.y)) == 5000


@pytest.mark.parametrize("method", METHODS)
def test_any_range_of_members_is_a_slice_of_the_whole(method):
    joint = stats.dirichlet([1, 2]) if method == "random" else stats.multivariate_normal([0, 0], COVARIANCE)
    values = {
        "a": sl.Grid(0, 1, 3),
        "b": sl.Normal(0, 1),
        ("c", "d"): joint,
        "e": np.arange(5000),
        "f": sl.Axis([1, 2]),
    }
    members = Members(values, None, method, 3)
    whole, _ = members.between(0, members.size)
    for start, stop in [
        (0, 1),
        (4095, 4097),
        (4999, 5000),
        (4000, 6000),
        (4999, 10_001),
        (5000, 10_000),
        (29_999, 30_000),
    ]:
        for name, column in members.between(start, stop)[0].items():
            assert_array_equal(np.broadcast_to(column, stop - start), whole[name][start:stop])


def test_changing_an_array_afterwards_changes_no_axis_or_signal():
    numbers = np.array([1.0, 2.0])
    axis, signal = sl.Axis(numbers), sl.Signal(numbers, numbers)
    numbers *= 2
    assert_array_equal([axis.values, signal.times, signal.values], [[1, 2]] * 3)
