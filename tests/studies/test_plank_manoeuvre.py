"""The plank and box under tracking control, against values that were derived independently of this code."""

import numpy as np
import pytest

import saltus as sl
from saltus.codegen.evaluate import evaluator
from saltus.models import plank_manoeuvre
from saltus.models.plank_and_box import mechanism
from saltus.studies import compare, homogenize, run_study

NAMES = ("x", "y", "theta", "phi", "dx", "dy", "dtheta", "dphi")
START = dict.fromkeys(NAMES, 0.0) | {"x": 1.05, "y": 0.35}
NEAR_AND_FAR = np.pad([[0.05, 0.05, 0.2], [0.05, 0.05, -0.2]], ((0, 0), (0, 5)))
TALL, TALL_START = {"a": 0.1, "b": 0.3}, START | {"y": 0.55}


@pytest.fixture(scope="module")
def theory():
    return homogenize(plank_manoeuvre(), START, until=2.5)


def deviations(model, start, z0, epsilon):
    values = {name: start[name] + epsilon * np.append(0, z0[:, i]) for i, name in enumerate(NAMES)}
    result = sl.simulate(model, values, until=0.6, tolerance=1e-13, outputs=())
    states = np.stack([result[name].values for name in NAMES], axis=-1)
    return states[1:] - states[0]


def normals(model, state):
    """W: the gradients of the two gaps."""
    gaps = [contact.gap for contact in mechanism().contacts]
    rows = [gap.diff(model.symbols[name]) for gap in gaps for name in NAMES[:4]]
    return np.reshape(evaluator(model, rows)(dict(zip(NAMES, state, strict=True))), (2, 4))


def test_the_nominal(theory):
    (event,) = theory.events
    assert theory.holds and event.guards == ("touchdown_near", "touchdown_far")
    assert event.time == pytest.approx(0.5, abs=1e-11)
    np.testing.assert_allclose(event.before.state, [1.2, 0.1, 0, 0, 0.6, -1, 0, 0], atol=1e-10)
    np.testing.assert_allclose(event.after.state[4:], [0.6, -0.3867329126, -0.3222774272, -0.3222774272], atol=1e-10)
    momentum = np.array([2, 2, 0.067, 4.5]) * (event.after.state - event.before.state)[4:]
    impulses = np.linalg.lstsq(normals(theory.model, event.before.state).T, momentum)[0]
    np.testing.assert_allclose(impulses, [0.649255, 0.577279], atol=5e-7)
    at_rest = [1.3915175379, -0.0491108452, -0.1071595271, -0.1071595271]
    np.testing.assert_allclose(theory.nominal()[:4], at_rest, atol=1e-10)


def test_z_in_both_cones(theory):
    expected = [
        [0.020603, 0.010185, 0.008610, 0.008610, -0.034592, -0.017048, -0.013431, -0.013431],
        [0.020891, 0.010564, 0.008920, 0.008920, -0.033614, -0.017330, -0.013687, -0.013687],
    ]
    np.testing.assert_allclose(theory.predict(NEAR_AND_FAR, times=0.6), expected, atol=5e-7)
    assert theory.orders(NEAR_AND_FAR)[0].tolist() == [[0, 1], [1, 0]]


def test_the_remainder_in_the_right_cone_and_the_wrong_one(theory):
    epsilons = np.logspace(-2, -4, 5)
    actual = np.array([deviations(theory.model, START, NEAR_AND_FAR, epsilon) for epsilon in epsilons])

    def remainders(z):
        norms = np.linalg.norm(actual - epsilons[:, None, None] * z, axis=-1)
        return norms[2], np.polyfit(np.log(epsilons), np.log(norms), 1)[0]

    size, slope = remainders(theory.predict(NEAR_AND_FAR, times=0.6))
    np.testing.assert_allclose(size, [1.68e-8, 1.74e-8], atol=5e-11)
    np.testing.assert_allclose(slope, 2, atol=5e-3)
    swapped = [
        theory.predict(z0, times=0.6, orders=[order]) for z0, order in zip(NEAR_AND_FAR, [(1, 0), (0, 1)], strict=True)
    ]
    size, slope = remainders(np.array(swapped))
    np.testing.assert_allclose(size, 2.33e-5, atol=5e-8)
    np.testing.assert_allclose(slope, 1, atol=5e-3)


@pytest.mark.parametrize(
    ("controller", "distance"), [({}, 19.1036), ({"withdraw": True}, 31.8109), ({"feedback_in_impacts": True}, 17.6382)]
)
def test_the_gains_use_the_input_that_is_applied_between_the_impacts(controller, distance):
    (event,) = homogenize(plank_manoeuvre(**controller), START, until=0.6).events
    difference = event.gain(["touchdown_near", "touchdown_far"]) - event.gain(["touchdown_far", "touchdown_near"])
    assert np.linalg.norm(difference) == pytest.approx(distance, abs=5e-5)


def test_the_tall_box_is_outside_the_theory():
    model = plank_manoeuvre(**TALL)
    tall = homogenize(model, TALL_START, until=0.6)
    rows = normals(model, tall.events[0].before.state)
    assert rows[0] / [2, 2, 0.067, 4.5] @ rows[1] == pytest.approx(0.668524, abs=5e-7)
    assert {violation.order[0] for violation in tall.violations} == {"touchdown_near", "touchdown_far"}
    with pytest.raises(sl.SaltusError, match=r"growing sequences.*touchdown_near > touchdown_far.*lift_off_near"):
        tall.predict(NEAR_AND_FAR)

    result = compare(model, TALL_START | {"theta": sl.Normal(0, 0.01)}, until=0.6, samples=50, outputs=())
    assert "outside the theory" in result.attrs["verdict"] and not result.attrs["homogenization_agrees"]
    assert "remainder" not in result and result.standing_share.sel(standing_name="left_assumptions") == 1
    assert result.deviation_order == pytest.approx(0, abs=0.1)  # the error does not shrink with ε


def test_the_shipped_study_draws_the_papers_figures(tmp_path):
    report = run_study("plank-first-order", tmp_path / "plank.nc")
    assert [path.name for path in report.files] == ["plank.nc", "plank.error.png", "plank.motion.png"]
    result = sl.load(tmp_path / "plank.nc")
    assert result.remainder.sel(at=0.6).sel(epsilon=1e-3, method="nearest") == pytest.approx(1.68e-8, abs=5e-11)
    np.testing.assert_allclose(result.remainder_order, 2, atol=0.01)
    assert set(result.descriptor.sel(run="perturbed").values) == {0b00, 0b01, 0b11}
    assert set(result.descriptor.sel(run="nominal").values) == {0b00, 0b11}
