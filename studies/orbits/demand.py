"""The friction demand of periodic orbits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.mechanics.variants import without_slip
from saltus.studies.demand.gauge import Gauge, ratios
from saltus.studies.orbits.newton import SAME, Orbits, branch_sides, solve
from saltus.studies.orbits.shooting import Shooting, pick
from saltus.values.kinds import Floats


def shooting_values(shooting: Shooting, points: Floats, constants: Mapping[str, Any]) -> dict[str, Any]:
    return {**constants, **dict(zip(shooting.coordinates, points.T, strict=True))}


def orbit_demand(shooting: Shooting, orbits: Orbits, constants: Mapping[str, Any]) -> Floats:
    """The least μ at which each orbit never slips. For one that does slip, that is the demand of the sticking orbit
    that Newton's method finds from it, and NaN if it finds none."""
    demand, own = np.full(len(orbits.points), np.nan), np.flatnonzero(orbits.converged)
    if not len(own):
        return demand
    model, coordinates, points = shooting.model, shooting.coordinates, orbits.points[own]
    assert model.section
    given = shooting.shared | pick(constants, own)
    numbers = {
        name: given[name] for name in (*map(str, (*model.parameters, *model.inputs)), "start_time") if name in given
    }
    # One member stands for all where an ensemble is checked and compiled.
    first = pick(shooting_values(shooting, points, numbers), 0)
    start = first.pop("start_time", shooting.settings.start_time)
    settings = shooting.settings.replace(samples=None, start_time=start, until=np.inf)
    gauge = Gauge(model, first, settings)

    def lap(points: Floats, numbers: Mapping[str, Any]) -> Floats:
        """The demand, where the sticking motion comes back to its start."""
        columns, angles, _ = gauge.angles(shooting_values(shooting, points, numbers), np.zeros(len(points)), None)
        near = SAME + 1000 * settings.tolerance
        closes = np.isclose(shooting.points(columns), points, rtol=near, atol=near).all(axis=1)
        return np.where(closes & (columns["crossings"] == settings.crossings), ratios(angles).max(axis=(0, 1)), np.nan)

    demand[own] = lap(points, numbers)
    if len(slipping := np.flatnonzero(np.isnan(demand[own]))) and without_slip(model) is not model:
        # A coordinate with a default, such as the foot's speed, has it in a sticking motion.
        defaults = np.array([model.section.defaults.get(name, np.nan) for name in coordinates])
        guesses, numbers = np.where(np.isnan(defaults), points[slipping], defaults), pick(numbers, slipping)
        sticking = solve(Shooting(without_slip(model), first, settings), guesses, numbers)
        # From far away, Newton's method can land on the neighbouring branch of gaits, whose demand is not this one's.
        same = sticking.converged & (branch_sides(sticking) == branch_sides(orbits)[own[slipping]])
        demand[own[slipping]] = np.where(same, lap(sticking.points, numbers), np.nan)
    return demand
