"""The method's literal numbers, against the conditions that define them, and its estimates against true errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import DOP853
from scipy.interpolate import BPoly

from saltus.kernel.methods import dop853_tableau as tableau
from saltus.kernel.methods.dop853 import METHOD

NODES = np.array([stage.node for stage in METHOD.stages])


def take_step(flow, start, length, stages=METHOD.stages):
    """The states and the rates at the stages."""
    states, rates = [], []
    for stage in stages:
        states.append(start + length * sum(weight * rate for weight, rate in zip(stage.weights, rates, strict=True)))
        rates.append(flow(stage.node * length, states[-1]))
    return states, rates


def test_the_tableau_is_scipys():
    for stage, node, weights in zip(METHOD.stages, DOP853.C, DOP853.A, strict=False):
        assert_allclose([stage.node, *stage.weights], [node, *weights[: len(stage.weights)]], rtol=1e-15)
    assert_allclose(METHOD.stages[-1].weights, DOP853.B, rtol=1e-15)
    assert_allclose([tableau.THIRD_ORDER_ERROR, tableau.FIFTH_ORDER_ERROR], [DOP853.E3, DOP853.E5], rtol=1e-15)


def test_each_estimate_vanishes_for_rates_below_its_degree():
    sizes = np.abs([METHOD.estimates(NODES**degree) for degree in range(8)])
    assert list(np.argmax(sizes > 1e-13, axis=0)) == [3, 5, 6, 7]


def test_the_polynomial_through_a_step_is_of_sixth_order():
    """The guard sin x along x' = x², where x = 1 / (1 − t)."""

    def error(length):
        states, shares = take_step(lambda _, x: x**2, 1.0, length)[0], np.linspace(0, 1, 21)
        polynomial = BPoly(np.array(METHOD.polynomial(np.sin(states)))[:, None], [0, 1])
        return abs(polynomial(shares) - np.sin(1 / (1 - length * shares))).max()

    assert np.log2(error(0.02) / error(0.01)) == pytest.approx(6, abs=0.3)


def test_the_interpolant_is_of_eighth_order():
    def error(length):
        states, rates = take_step(lambda _, x: x**2, 1.0, length, [*METHOD.stages, *METHOD.interpolant_stages])
        coefficients = METHOD.interpolant(rates, states[len(METHOD.stages) - 1] - 1, length)
        return abs(1 + METHOD.interpolate(coefficients, 0.4) - 1 / (1 - 0.4 * length))

    assert np.log2(error(0.1) / error(0.05)) == pytest.approx(8, abs=0.7)


@pytest.mark.parametrize("tolerance", [1e-7, 1e-10])
def test_no_step_is_accepted_by_chance(tolerance):
    """Logistic growth, with steps up to four time constants long."""
    chance = np.random.default_rng(0)
    start, length = chance.uniform(0.02, 0.98, 200_000), chance.choice([-1, 1], 200_000) * chance.uniform(0, 4, 200_000)
    states, rates = take_step(lambda _, x: x * (1 - x), start, length)
    allowed = tolerance * abs(states[-1] - start) + 1e-15
    accepted = METHOD.error([(estimate * length / allowed) ** 2 for estimate in METHOD.estimates(rates)]) <= 1
    errors = abs(states[-1] - start / (start + (1 - start) * np.exp(-length))) / allowed
    assert accepted.mean() > 0.04 and errors[accepted].max() < 10


def test_a_polynomial_is_within_sixteen_times_its_misfit():
    chance, shares = np.random.default_rng(0), np.linspace(0, 1, 21)
    for centre, width in chance.uniform([-2, 0.3], [3, 2], (2000, 2)):
        values, exact = (np.cbrt((at - centre) ** 2 + width**2) for at in (NODES, shares))
        polynomial = BPoly(np.array(METHOD.polynomial(values))[:, None], [0, 1])
        assert abs(polynomial(shares) - exact).max() < 16 * METHOD.misfit(values, 0.0) + 1e-13
