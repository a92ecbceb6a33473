"""The paper's ball: published values, and direct minimisation over its closed-form arcs."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import minimize

import saltus as sl
from saltus.models import submersive_ball
from saltus.studies import compare, costate_jump, optimal_control, optimal_ensemble, optimal_nominal, run_study

x, y, z, u, v = sp.symbols("x y z u v")
COST = (u**2 + v**2 + z**2) / 2
START, TARGET = {"x": 0.5, "y": 0, "z": 1}, {"x": 1, "y": 0, "z": 0}
BEFORE = {"x": 0, "y": -1, "z": 0.1, "costate_x": 1, "costate_y": 1, "costate_z": 0}
TABLE = [
    (3.01204540, []),
    (2.08091287, [1.079678]),
    (1.46849727, [0.912219, 3.450616]),
    (2.23755120, [0.955688, 2.131252, 3.464495]),
    (2.93492617, [1.075004, 1.830604, 2.407774, 3.311942]),
]


def solve(values=START, **options):
    return optimal_control(submersive_ball(), values, **{"running_cost": COST, "target": TARGET, "until": 5, **options})


@cache
def table():
    return solve(resets=range(5))


def direct_minimum(values, until, resets):
    """Heights are cubics between bounces, and z is hyperbolic. What is left to choose is the times and speeds."""
    g = values["g"]

    def arcs(unknowns):
        durations = np.exp(np.append(unknowns[:resets], 0))
        heights, speeds = np.array([values["x"], *[0] * resets, 1]), unknowns[resets:]
        return until * durations / durations.sum(), heights, np.append(values["y"], speeds), np.append(-speeds, 0)

    def cost(unknowns):
        tau, heights, a, b = arcs(unknowns)
        rise, first = np.diff(heights), np.array([values["z"], *[1] * resets])
        effort = 6 * rise**2 / tau**3 - 6 * rise * (a + b) / tau**2 + 2 * (a * a + a * b + b * b) / tau
        hidden = first**2 / 2 * np.append(np.tanh(tau[:-1]), 1 / np.tanh(tau[-1]))
        return np.sum(effort + g * (b - a) + g**2 * tau / 2 + hidden)

    def stays_above(unknowns):
        tau, heights, a, b = arcs(unknowns)
        cubics = [CubicHermiteSpline([0, tau[k]], heights[k : k + 2], [a[k], b[k]]) for k in range(resets + 1)]
        return all(cubic(np.linspace(0, t, 2000)[1:-1]).min() > 0 for cubic, t in zip(cubics, tau, strict=True))

    if not resets:
        return cost(np.empty(0)) if stays_above(np.empty(0)) else np.nan
    guesses = np.random.default_rng(0).normal(np.repeat([0, 1], resets), 0.7, (15, 2 * resets))
    guesses[::3, 0] -= 4  # a ball that starts low and falling bounces almost at once
    with np.errstate(all="ignore"):
        found = [minimize(cost, guess, method="BFGS") for guess in guesses]
    return min((f.fun for f in found if np.abs(f.jac).max() < 1e-4 and stays_above(f.x)), default=np.nan)


@pytest.mark.parametrize("resets", range(5))
def test_the_table(resets):
    best, (cost, times) = table().sel(resets=resets), TABLE[resets]
    assert best.cost == pytest.approx(cost, abs=1e-8)
    assert best.event_time.values[:resets] == pytest.approx(times, abs=1e-6)
    assert best.residual < 1e-9
    assert (best.event_rank.values[:resets] == 1).all()


def test_one_reset_has_a_second_minimum_and_the_saddle_between_them_is_left_out():
    one = table().sel(resets=1)
    assert (one.minima, one.saddles) == (2, 1)
    assert one.minimum_cost[1] == pytest.approx(2.11737730, abs=1e-8)
    assert one.minimum_event_time[1, 0] == pytest.approx(2.960851, abs=1e-6)


def test_arcs_obey_the_maximum_principle():
    best = table().sel(resets=2).isel(event=[0, 1])
    np.testing.assert_allclose(best.trajectory_u, -best.trajectory_costate_y, atol=1e-12)
    np.testing.assert_allclose(best.before_costate_z, 0, atol=1e-9)
    np.testing.assert_allclose(best.after_costate_y, -best.before_costate_y, atol=1e-9)
    assert np.ptp(best.trajectory_hamiltonian.values) < 1e-9
    assert [best[f"trajectory_{name}"][-1] for name in TARGET] == pytest.approx([1, 0, 0], abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_other_starts_horizons_and_gravities(seed):
    *numbers, until = np.random.default_rng(seed).uniform([0.1, -2, -1, 0.3, 2], [2, 1, 2, 4, 9])
    values = dict(zip("xyzg", numbers, strict=True))
    expected = [direct_minimum(values, until, resets) for resets in range(4)]
    np.testing.assert_allclose(solve(values, until=until).cost, expected, atol=1e-6)


def test_units_do_not_matter():
    big = solve(
        {"x": 5000, "y": 0, "z": 1, "g": 1e4},
        running_cost=1e-6 * COST.subs(u, u / 1e4),
        target=TARGET | {"x": 1e4},
        resets=2,
    )
    assert big.cost.item() == pytest.approx(1e-6 * TABLE[2][0], rel=1e-8)


def test_an_extremal_through_the_floor_is_dropped_and_that_is_said():
    result = solve({"x": 0.5, "y": -3, "z": 1}, resets=[0, 1])
    assert np.isnan(result.cost[0]) and np.isfinite(result.cost[1])
    assert result.status.flag_meanings.split()[int(result.status[0])] == "crosses_guard"
    assert "none found" in sl.studies.summarize(result)
    with pytest.raises(sl.SaltusError, match="no solution with 0 resets"):
        optimal_nominal(result, resets=0)


def test_a_count_does_not_depend_on_the_others():
    assert solve(resets=2).cost.item() == table().cost.sel(resets=2)


def test_the_papers_jump_and_the_two_sets_that_cross_there():
    jump = costate_jump(submersive_ball(), BEFORE, running_cost=COST, until=5)
    after = [jump[name].item() for name in (*BEFORE, "next_event_time")]
    assert after == pytest.approx([0, 1, 1, -3.104985, -1, 0.883193, 1.390099], abs=1e-6)
    assert jump["rank"] == 1
    np.testing.assert_allclose(np.abs(jump.fibres), [[0, 0, 1]], atol=1e-12)
    # The paper's equation (13), and the cubic that returns to the floor as p_z reaches zero.
    px, py, pz = jump.solutions_set.values.reshape(-1, 3).T
    np.testing.assert_allclose([px, py], [-((0.99 - pz**2) / 2 + 3), -np.ones_like(py)], atol=1e-3)
    points = jump.admissible_set.values.reshape(-1, 3)
    px, py, pz = points[np.isfinite(points[:, 0])].T
    tau = np.arctanh(pz)
    assert len(tau) > 400
    np.testing.assert_allclose(px, 3 * (1 + py) / tau - 6 / tau**2, atol=1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"costate_z": 0.3}, "not consistent"), ({"x": 0.2}, "not about to cross"), ({"y": 1}, "not about to cross")],
)
def test_a_jump_that_does_not_exist_is_refused(change, message):
    with pytest.raises(sl.SaltusError, match=message):
        costate_jump(submersive_ball(), BEFORE | change, running_cost=COST, until=5)


def test_the_shipped_study_draws_the_papers_figures_and_its_file_gives_the_arc_back(tmp_path):
    report = run_study("submersive-ball", tmp_path / "ball.nc")
    assert {"ball.arcs.png", "ball.jump.png"} <= {path.name for path in tmp_path.iterdir()}
    stored = sl.load(tmp_path / "ball.nc")
    xr.testing.assert_equal(stored, report.result)
    assert stored.jump_costate_x.item() == pytest.approx(-3.104985, abs=1e-6)
    assert optimal_ensemble(tmp_path / "ball.nc", {}).cost.item() == pytest.approx(TABLE[2][0], abs=1e-7)


GAINS = {"u": {"x": 16, "y": 8}, "v": {"z": 4}}


@pytest.mark.parametrize("options", [{}, {"gains": GAINS}, {"by_clock": True}])
def test_the_unperturbed_nominal_is_the_optimal_arc(options):
    run = optimal_ensemble(table(), {}, record_events=3, **options)
    assert run.cost.item() == pytest.approx(TABLE[2][0], abs=1e-7)
    assert run.miss.item() < 1e-7
    assert run.event_time.values[0, :2] == pytest.approx(TABLE[2][1], abs=1e-6)


def test_tracking_shrinks_the_miss_and_its_cost_has_the_costate_for_its_slope():
    starts = {"x": 0.5 + 1e-3 * np.array([-1, 1])}
    loose, tracked = (optimal_ensemble(table(), starts, gains=gains) for gains in (None, GAINS))
    assert (tracked.miss < 0.01 * loose.miss).all()
    # Any control that still meets the target costs p(0)·δx more, to first order.
    slope = float(tracked.cost[1] - tracked.cost[0]) / 2e-3
    assert slope == pytest.approx(float(table().trajectory_costate_x.sel(resets=2)[0]), abs=1e-3)


def test_a_member_that_ends_early_has_no_cost_and_no_miss():
    runs = optimal_ensemble(table(), {"x": sl.Axis([-1, 0.5]), "z": sl.Normal(1, 0.1)}, samples=4)
    assert runs.cost.isnull().values.tolist() == runs.miss.isnull().values.tolist() == [[True] * 4, [False] * 4]
    np.testing.assert_allclose(runs.target_miss[1, :, 0], runs.x[1] - 1)


def test_an_ensemble_streams_shards_and_keeps_a_summary(tmp_path):
    spread, out = {"x": sl.Normal(0.5, 0.01), "g": sl.Grid(0.99, 1.01, 2)}, tmp_path / "members.nc"
    whole = optimal_ensemble(table(), spread, samples=100)
    for shard in ("0/2", "1/2"):
        optimal_ensemble(table(), spread, samples=100, out=out, shard=shard)
    xr.testing.assert_equal(sl.merge(out), whole)
    np.testing.assert_allclose(
        optimal_ensemble(table(), spread, samples=100, summary=True).miss_mean, whole.miss.mean("member")
    )


def test_compare_takes_the_nominal():
    model, values = optimal_nominal(table(), gains=GAINS)
    result = compare(model, values | {"x": sl.Normal(0.5, 0.01)}, until=5, samples=200)
    assert float(result.remainder_order.median()) == pytest.approx(2, abs=0.2)
