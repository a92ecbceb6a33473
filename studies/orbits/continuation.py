"""A periodic orbit followed in a parameter, with its stability and its bifurcations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes, variable_attributes
from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.columns import FLAG, Columns
from saltus.errors import SaltusError, suggest
from saltus.storage.files import PathLike, check_destination, save
from saltus.storage.provenance import attributes
from saltus.studies.batches import check_names
from saltus.studies.orbits.curve import Curve, Point
from saltus.studies.orbits.newton import CONVERGED, Orbits, distance
from saltus.studies.orbits.periodic import OrbitSearch, orbit_columns
from saltus.studies.orbits.shooting import section_settings
from saltus.studies.orbits.tracing import GUESSED, KINDS, Branch, describe, doubled, trace
from saltus.values.kinds import as_count, as_number, as_numbers

# The points of a branch may number this many times its resolution, which leaves room for many folds.
WINDING = 30
# Ten doublings make an orbit of 1,024 crossings, within a ten-millionth of the cascade's end.
MOST_DOUBLINGS = 10
_RESULTS = ("point", "branch", "sequence", "ending", "bifurcation", "bifurcation_kind", "bifurcation_point")


def continuation(
    model: Model,
    values: Mapping[Any, Any],
    *,
    parameter: Any,
    to: float,
    crossings: int = 1,
    within: Sequence[float] | None = None,
    resolution: int = 100,
    doublings: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Follow the orbit that `periodic_orbit` finds from `values`, as `parameter` goes from its value there `to`.

    The branch goes round folds and through changes of its sequence of events, until the parameter leaves the range
    (or the wider one `within`) or the orbit ceases to exist. A step is at most one `resolution`-th of the range, or
    of the orbit's size. `doublings=n` also follows the branches born at period doublings, n generations deep.

    Along `point`, the result has the parameter and what `periodic_orbit` gives. Along `bifurcation`, it has
    `bifurcation_kind`, `bifurcation_<parameter>` and the index `bifurcation_point`. docs/orbits.md lists the rest.
    """
    if out is not None:
        check_destination(out, overwrite)
    name, to, values = str(parameter), as_number(to, "to"), by_name(values)
    resolution, doublings = as_count(resolution, "resolution", 2), as_count(doublings, "doublings", 0)
    if doublings > MOST_DOUBLINGS:
        raise SaltusError(f"doublings is {doublings}, and the limit is {MOST_DOUBLINGS}. Ask for fewer.")
    settings = section_settings(as_count(crossings, "crossings"), options)
    start = _start(model, values, name)
    limits = _limits(name, start, to, within)
    check_names(model, {**values, name: None}, _RESULTS)
    first = OrbitSearch(model, {**values, name: start}, settings, [name])
    if first.size > 1:
        raise SaltusError(f"The values describe {first.size:,} members. Continuation follows one orbit: give numbers.")

    orbit, point = first.single, first.single.points[0]
    shooting = first.shooting.with_crossings(int(orbit.least_crossings[0]))
    shooting.shared = shooting.shared | {key: float(np.ravel(v)[0]) for key, v in first.on_section(0, 1)[1].items()}
    curve = Curve(shooting, name, start, to, limits, _size(point, orbit.shots.jacobian[0], to - start))
    along = np.eye(len(point) + 1)[-1]
    (origin,) = curve.correct(np.append(point, 0.0)[None], along, GUESSED)
    slopes = np.linalg.svd(orbit.shots.jacobian[0] - np.eye(len(point), len(along)), compute_uv=False)
    if isinstance(origin, str) or slopes[-1] < 1e-8:
        raise SaltusError(
            "The orbit is one of a whole family, as in a model that conserves energy, so it has no single branch. "
            "Make the conserved quantity a parameter of the section's embed, and drop one coordinate."
        )
    branches = _family(curve, origin.heading(along), 1 / resolution, WINDING * resolution, doublings)
    result = _dataset(first, name, branches).assign_attrs(
        study="continuation",
        replay="impossible",
        **attributes(model, first.values, first.settings),
        **{"parameter": name, "to": to, "within": np.array(limits), "resolution": resolution, "doublings": doublings},
    )
    if out is not None:
        save(result, out, overwrite)
    return result


def _start(model: Model, values: Mapping[str, Any], name: str) -> float:
    if not isinstance(model, Model) or model.section is None:
        OrbitSearch(model, values, section_settings(1, {}))  # which refuses it, and says why
    assert model.section
    defaults = {**dict.fromkeys(map(str, model.inputs), 0.0), **{str(s): v for s, v in model.parameters.items()}}
    known = [key for key in (*defaults, *values) if key not in model.section.coordinates]
    if name not in known:
        raise SaltusError(f"There is no parameter {name!r} to follow the orbit in. {suggest(name, known)}")
    return as_number(values.get(name, defaults.get(name)), f"The value of {name} at which the branch starts")


def _limits(name: str, start: float, to: float, within: Sequence[float] | None) -> tuple[float, float]:
    if to == start:
        raise SaltusError(f"{name} already is {to}. Give to= another value.")
    limits = np.sort([start, to] if within is None else as_numbers(within, "within"))
    if len(limits) != 2 or limits[0] > min(start, to) or limits[1] < max(start, to):
        raise SaltusError(f"within is {within}. Give two values of {name} that enclose {start} and {to}.")
    return float(limits[0]), float(limits[1])


def _size(point: Any, jacobian: Any, span: float) -> float:
    """The scale of the coordinates. Near the origin, that is how far the parameter's range would move one lap."""
    size = max(distance(point, 0), min(distance(jacobian[:, -1] * span, 0), 1))
    return float(size) if size > 1e-9 else 1.0


def _family(curve: Curve, start: Point, stride: float, most: int, doublings: int) -> list[Branch]:
    """A branch, and those born at its period doublings."""
    branches = [branch := trace(curve, start, stride, most)]
    for mark in branch.marks if doublings else ():
        point = branch.points[mark.index]
        # Some doubled branches come back at a later doubling, and the last mark of one that does is that junction.
        joined = [other.points[-1] for other in branches if other.ending == "period_halving"]
        if mark.kind != "period_doubling" or any(_meet(curve, point, other) for other in joined):
            continue
        shots = curve.shooting(point.place[None, :-1], {curve.parameter: curve.value(point.place)})
        values, modes = np.linalg.eig(shots.jacobian[0, :, :-1])
        if child := doubled(curve, point, modes[:, np.argmin(np.abs(values + 1))].real):
            branches += _family(*child, stride, most, doublings - 1)
    return branches


def _meet(curve: Curve, one: Point, other: Point) -> bool:
    return bool(
        distance(other.visits, one.place[:-1]).min() <= 1e-2 * curve.size
        and abs(one.place[-1] - other.place[-1]) <= 1e-4 * curve.size
    )


def _columns(branch: Branch, number: int, longest: int) -> Columns:
    curve, shooting = branch.curve, branch.curve.shooting
    places, visits = (np.array([getattr(point, name) for point in branch.points]) for name in ("place", "visits"))
    points, constants, count = places[:, :-1], {curve.parameter: curve.value(places)}, len(places)
    shots = shooting(points, constants)
    laps, status = np.full(count, visits.shape[1]), np.full(count, CONVERGED)
    columns = orbit_columns(
        shooting, Orbits(points, shots, status, status, distance(shots.image, points), laps), constants
    )
    visits = np.pad(visits, ((0, 0), (longest - visits.shape[1], 0), (0, 0)), constant_values=np.nan)
    return {
        **constants,
        **{name: column for name, column in columns.items() if name not in ("status", "iterations")},
        **{f"trajectory_{name}": visits[..., i] for i, name in enumerate(shooting.coordinates)},
        "branch": np.full(count, number),
        "sequence": np.array([describe(point.sequence) for point in branch.points]),
    }


def _dataset(first: OrbitSearch, name: str, branches: list[Branch]) -> xr.Dataset:
    longest = max(len(branch.points[0].visits) for branch in branches)
    parts = [_columns(branch, number, longest) for number, branch in enumerate(branches)]
    variables: dict[str, Any] = {}
    for key in parts[0]:
        column = np.concatenate([part[key] for part in parts])
        own = ("crossing",) if key.startswith("trajectory_") else first.dimensions(key) or ()
        variables[key] = (("point", *own), column, variable_attributes(first, key))
    offsets = np.cumsum([0, *(len(branch.points) for branch in branches)])
    marks = [(offset, mark) for offset, branch in zip(offsets, branches, strict=False) for mark in branch.marks]
    indices = np.array([offset + mark.index for offset, mark in marks], np.int64)
    kinds = np.array([KINDS.index(mark.kind) for _, mark in marks], FLAG)
    variables |= {
        "bifurcation_kind": ("bifurcation", kinds, flag_attributes(KINDS)),
        f"bifurcation_{name}": ("bifurcation", variables[name][1][indices], variables[name][2]),
        "bifurcation_point": ("bifurcation", indices),
        "bifurcation_detail": ("bifurcation", np.array([mark.detail for _, mark in marks], str)),
        "ending": ("branches", np.array([branch.ending for branch in branches])),
    }
    return xr.Dataset(variables, {**first.own_coordinates, "crossing": np.arange(1 - longest, 1)})
