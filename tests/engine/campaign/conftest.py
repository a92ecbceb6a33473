import functools

import pytest
import xarray as xr

import saltus as sl
from saltus.ensemble.ensemble import Ensemble


@pytest.fixture(scope="session")
def drop():
    """3 x 700 bouncing balls, with any other values and options."""

    def run(values=None, **options):
        values = {"y": sl.Uniform(1, 2), "v": sl.Normal(0, 1), "e": sl.Grid(0.3, 0.9, 3), **(values or {})}
        return sl.simulate(sl.models.bouncing_ball(), values, **{"until": 1.5, "samples": 700, **options})

    return run


@pytest.fixture(scope="session")
def assert_same():
    """Identical in every attribute and every bit, which tells 0.0 from -0.0 too."""

    def check(first, second):
        xr.testing.assert_identical(first, second)
        for name, variable in first.data_vars.items():
            assert variable.fillna(0).values.tobytes() == second[name].fillna(0).values.tobytes(), name

    return check


@pytest.fixture
def members_run(monkeypatch):
    """The members that are run from here on."""
    seen, run = [], Ensemble.run

    @functools.wraps(run)
    def watched(self, start, stop, *rest):
        seen.extend(range(start, stop))
        return run(self, start, stop, *rest)

    monkeypatch.setattr(Ensemble, "run", watched)
    return seen
