"""The exact answers are themselves right, by means that share nothing with them or with Saltus."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp

from . import switches
from .case import Draw, symbols
from .shapes import BUMPS


@pytest.mark.parametrize("name", BUMPS)
def test_a_bump_has_its_integral_and_its_rise(name):
    bump, u = BUMPS[name], symbols("u")
    function = sp.lambdify(u, bump.formula(u), "numpy")
    half = np.r_[np.linspace(0, 1, 20_000, endpoint=False), np.geomspace(1, 1e6, 100_000)]
    edges = np.r_[-half[:0:-1], half]
    with np.errstate(all="ignore"):
        area = np.cumsum(function((edges[1:] + edges[:-1]) / 2) * np.diff(edges))
    assert abs(bump.integral(edges[1:]) - bump.integral(edges[0]) - area).max() < 1e-6
    levels = np.linspace(0.3, 0.999, 20)
    assert (function(bump.rise(levels) - 1e-8) < levels).all()
    assert (function(bump.rise(levels) + 1e-8) > levels).all()


@pytest.mark.parametrize("system", [switches.coulomb, switches.breakaway, switches.pursuit])
def test_sliding_is_the_limit_of_chatter(system):
    """Euler's method chatters about a switch, and so converges to Filippov's motion."""
    case, until, steps = system(Draw(0, 100), 0), 6, 30_000
    flow, names = case.modes["flow"], [*case.values, "time"]
    rates = sp.lambdify(names, list(flow.values()), "numpy")
    now = dict(case.values)
    for i in range(steps):
        for state, rate in zip(flow, rates(*now.values(), i * until / steps), strict=True):
            now[state.name] = now[state.name] + rate * until / steps
    with np.errstate(all="ignore"):
        answer = case.exact(SimpleNamespace(**case.values), until)
    for name, (value, span) in answer.numbers.items():
        assert (abs(now[name] - value) < 5e-3 * span).all()
