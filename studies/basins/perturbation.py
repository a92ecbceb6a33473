"""The smallest jump on the section that takes a member off a periodic attractor for good.

This is Halekotte and Feudel's minimal fatal shock (Sci. Rep. 10, 2020). The search is along rays, so what it finds
does leave the basin, and is an upper bound: an island thinner than the spacing of the rays can be nearer.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.description.names import NUMERICAL_FAILURES
from saltus.errors import SaltusError, suggest
from saltus.studies.basins.catalogue import NONE
from saltus.studies.basins.fates import Fates
from saltus.values.kinds import Floats, as_positive

# Rays for each coordinate, in the first round and in each later one, which aims closer round the best so far.
_RAYS, _LATER_RAYS, _ROUNDS = 48, 16, 8
# The first round looks at these multiples of the orbit's own size.
_FIRST_RADII = np.geomspace(1e-4, 100, 41)
# A ray's first exit is bracketed by this many points at a time, so many times.
_POINTS, _REFINEMENTS = 8, 7


def perturbation_units(option: Any, coordinates: list[str], varied: list[str]) -> dict[str, float]:
    """The coordinates that may jump, each with the change in it that counts as a distance of 1."""
    if option is True:
        option = varied or coordinates
    if not isinstance(option, Mapping | list | tuple | str) or not option:
        raise SaltusError(f"perturbation is {option!r}. Give True, section coordinates, or {{coordinate: its unit}}.")
    units = option if isinstance(option, Mapping) else dict.fromkeys([option] if isinstance(option, str) else option, 1)
    for name in set(map(str, units)) - set(coordinates):
        raise SaltusError(f"perturbation names {name!r}, which is no section coordinate. {suggest(name, coordinates)}")
    return {str(name): as_positive(unit, f"The perturbation's unit of {name}") for name, unit in units.items()}


def smallest_perturbation(fates: Fates, row: int, units: Mapping[str, float]) -> tuple[float, Floats]:
    """Its length in `units`, and the change in every coordinate from the orbit's centre. Inf and NaN if none leaves."""
    walker, centre = fates.walker, fates.catalogue.centre[row]
    axes = np.array([[unit * (name == other) for other in walker.coordinates] for name, unit in units.items()])
    no_exit = np.array([name in (*NUMERICAL_FAILURES, "outside_domain") for name in walker.model.statuses])

    def leaves(jumps: Floats) -> np.ndarray:
        starts = (centre + jumps @ axes).reshape(-1, len(centre))
        rows, columns = fates.follow(starts, np.full(len(starts), fates.catalogue.setting[row]), walker.crossings)
        ended = (rows == NONE) & ~fates.undecided(rows, columns) & ~no_exit[columns["status"]]
        return np.asarray(ended | ((rows != NONE) & (rows != row))).reshape(jumps.shape[:-1])

    def first_exit(rays: Floats, radii: Floats, inner: float) -> tuple[Floats, float, float] | None:
        """The rays that are out at the least radius at which any is, that radius, and the one before."""
        out = leaves(rays[:, None] * radii[:, None])
        if not out.any():
            return None
        first = int(out.any(axis=0).argmax())
        return rays[out[:, first]], radii[first - 1] if first else inner, radii[first]

    def nearest(rays: Floats, inner: float, outer: float, times: int) -> tuple[Floats, float]:
        for _ in range(times):
            found = first_exit(rays, np.linspace(inner, outer, _POINTS + 1)[1:], inner)
            assert found  # the rays were out at the outer radius
            rays, inner, outer = found
        return rays[0], outer

    chance, size = np.random.default_rng(0), len(units)

    def rays_round(aim: Floats, spread: float, count: int) -> Floats:
        rays = aim + spread * chance.normal(size=(count * size, size))
        return np.unique(rays / np.linalg.norm(rays, axis=1, keepdims=True), axis=0)

    rays = np.vstack([np.eye(size), -np.eye(size), rays_round(np.zeros(size), 1.0, _RAYS)])
    reach = float(np.max(walker.scale(centre) @ np.linalg.pinv(axes)))
    inner = 0.0
    for radii in np.array_split(reach * _FIRST_RADII, 10):  # outward, since far members can be slow and are not needed
        if found := first_exit(rays, radii, inner):
            break
        inner = radii[-1]
    else:
        return np.inf, np.full(len(centre), np.nan)
    best, length = nearest(*found, 2)
    for turn in range(_ROUNDS if size > 1 else 0):
        rays = np.vstack([best, rays_round(best, 0.5 ** (turn + 1), _LATER_RAYS)])
        best, length = nearest(rays[leaves(rays * length)], 0.0, length, 2 + turn // 2)
    best, length = nearest(best[None], 0.0, length, _REFINEMENTS)
    return length, length * best @ axes
