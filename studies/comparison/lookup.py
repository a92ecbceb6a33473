"""Where an ensemble's members lie on a map, once it is certain that the map is one of the same system."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.codegen.evaluate import evaluator
from saltus.ensemble.assignment import Assignment
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.provenance import fingerprint, restore
from saltus.storage.value_data import digest
from saltus.studies.comparison.blocks import BLOCK
from saltus.studies.comparison.perturbation import Unsupported, listed_numbers, member_numbers, with_input_arrays
from saltus.studies.homogenization.nominal import start_states
from saltus.values.kinds import Axis, Floats, Grid
from saltus.values.members import Members

# A map that is computed unasked has about this many cells, over at most this many axes.
CELLS, MOST_AXES, LONGEST_AXIS = 32_768, 4, 257
# Numbers that agree this closely are the same: what a trip through text or a formula may change.
_SAME: dict[str, Any] = {"rtol": 1e-12, "atol": 1e-14}
# Arrays of all members' numbers that are alive at once while starts are converted, at the most.
_COPIES = 4


class Placed:
    """An ensemble's `members`, with their starts as section coordinates or as states, and the `rest` of its values.

    `values` and `draws`, which are settings, give another ensemble the same members in the same order.
    """

    def __init__(self, ensemble: Ensemble, on_section: bool) -> None:
        self.ensemble, settings = ensemble, ensemble.settings
        self.members, self.values, self.starts = ensemble.members, ensemble.values, ensemble.assignment.starts
        self.draws = {"samples": self.members.count, "sampling": settings.sampling, "seed": settings.seed}
        names = member_numbers(self.members, 0, 1)
        self.rest = {k: v for k, v in ensemble.values.items() if k not in names and not isinstance(k, tuple)}
        if on_section != bool(settings.crossings):
            self.restart(self._converted(on_section))

    def restart(self, starts: Mapping[str, Any]) -> None:
        """Give the members other starts. Draws depend on the names that are drawn, so all become arrays."""
        numbers = {k: v for k, v in self._all_numbers().items() if k not in self.starts} | dict(starts)
        self.starts, self.draws = list(starts), self.draws | {"samples": self.ensemble.size}
        self.members = Members(numbers, self.ensemble.size, "random", 0)
        self.values = {**with_input_arrays(self.ensemble.model, numbers), **self.rest}

    def extents(self, wanted: Collection[str]) -> dict[str, tuple[float, float]]:
        """The least and the greatest value of each of those names. Draws go by a cell's first block of members."""
        members = self.members
        found = member_numbers(members, 0, min(members.count, BLOCK)) | listed_numbers(members)
        return {name: (float(np.min(own)), float(np.max(own))) for name, own in found.items() if name in wanted}

    def covering(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a map: those given, and a grid over the members' range for whatever else varies."""
        names = member_numbers(self.members, 0, 1)
        extents = self.extents(names.keys() - given.keys())
        spans = {name: extent for name, extent in extents.items() if extent[0] < extent[1]}
        if not (spans or given):
            raise Unsupported("no start or parameter varies, so there is nothing to map")
        if len(spans) > MOST_AXES:
            raise Unsupported(f"{len(spans)} values vary, and a map over more than {MOST_AXES} is too coarse. Give one")
        count = min(int(CELLS ** (1 / (len(spans) + len(given))) + 0.5), LONGEST_AXIS)
        grids = {name: Grid(low, high, count) if name in spans else low for name, (low, high) in extents.items()}
        return {**names, **self.rest, **grids, **given}

    def _all_numbers(self) -> dict[str, Any]:
        size, width = self.members.size, len(member_numbers(self.members, 0, 1)) - len(self.members.shared)
        needed = 8 * _COPIES * size * (width + len(self.ensemble.model.states))
        check_memory(needed, f"Placing {size:,} members on this map", "Give their starts as the map has its own.")
        return member_numbers(self.members, 0, size)

    def _converted(self, on_section: bool) -> dict[str, Any]:
        model = self.ensemble.model
        if model.section is None:
            raise Unsupported("the model has no section")
        if any(np.ndim(member_numbers(self.members, 0, 1).get(symbol.name, 0)) for symbol in model.inputs):
            raise Unsupported("an input varies, and the starts are not given as the map's are")
        # Members that are off the section mostly show it among the first few.
        self._starts(member_numbers(self.members, 0, min(self.members.size, BLOCK)), on_section)
        return self._starts(self._all_numbers(), on_section)

    def _starts(self, numbers: Mapping[str, Any], on_section: bool) -> dict[str, Any]:
        model, given = self.ensemble.model, {**numbers, "time": self.ensemble.settings.start_time}
        assert model.section
        states = start_states(model, given, not on_section)
        starts = dict(zip(map(str, model.states), states.T, strict=True))
        if on_section:
            coordinates = model.section.coordinates
            starts = dict(zip(coordinates, evaluator(model, coordinates.values())(given), strict=True))
            if not np.allclose(start_states(model, given | starts, True), states, **_SAME):
                raise Unsupported("the members do not start on the section. Give section coordinates, with crossings=")
        return {name: own if np.ptp(own) else float(np.ravel(own)[0]) for name, own in starts.items()}


def check_map(found: xr.Dataset, study: str, ensemble: Ensemble) -> tuple[dict[Any, Any], Settings]:
    """A stored map's values and settings, if it is one of this model."""
    if found.attrs.get("study") != study:
        raise SaltusError(f"The map is a result of {found.attrs.get('study')!r}. Give one that {study} made.")
    if "summary" in found.attrs or found.sizes.get("member") != 1:
        raise SaltusError(f"That result of {study} is no map: it has random members, or none. Make it over Grid axes.")
    model, values, settings = restore(found)
    if model.section and not ensemble.model.section:  # the study added one, to look at the states periodically
        raise SaltusError("The map has a section that the model lacks. Give the model that section, and map it again.")
    if found.attrs["model_fingerprint"] != fingerprint(ensemble.model):
        raise SaltusError(
            f"The map was made for another model ({found.attrs['model']}), or another version of its equations or "
            f"defaults. Make it again for {ensemble.model.name}."
        )
    return values, settings


class Lookup:
    """`axes` maps each name to the map's dimension."""

    def __init__(self, values: Mapping[Any, Any], settings: Settings, placed: Placed, guessed: bool = False) -> None:
        """`values` and `settings` are the map's. With `guessed`, its starts are only a guess at a gait."""
        ensemble = placed.ensemble
        theirs = Members(Assignment(ensemble.model, values, settings).numbers, None, "random", 0)
        numbers = {name: own[0] for name, own in theirs.arrays.items()} | theirs.shared
        self._check_rest(values, numbers.keys() | theirs.axes.keys(), placed)
        if not np.array_equal(settings.start_time, ensemble.settings.start_time) or (
            settings.start_mode != ensemble.settings.start_mode
        ):
            raise SaltusError("The map has another start_time or start_mode. Make it again with the ensemble's.")
        fixed = {*numbers, *member_numbers(placed.members, 0, 1)} - theirs.axes.keys()
        self._slice = {} if guessed else {name: numbers.get(name, 0.0) for name in fixed & {*placed.starts}}
        extents = placed.extents(parameters := fixed - {*placed.starts})
        for name in sorted(parameters):
            mapped, (low, high) = numbers.get(name, 0.0), extents.get(name, (0.0, 0.0))
            if not np.allclose([low, high], mapped, **_SAME):
                ours = f"{low:.9g}" if low == high else "it varying"
                raise SaltusError(
                    f"The map was made for other parameters: it has {name} = {mapped:.9g}, and the ensemble has "
                    f"{ours}. Make it again, with that value or with an axis over {name}."
                )
        self.axes = {name: f"initial_{name}" if name in placed.starts else name for name in theirs.axes}
        if not self.axes:
            raise SaltusError("The map has no axis. Make it with a Grid over the starts or the parameters.")
        self._ticks = {name: axis.values for name, axis in theirs.axes.items()}

    def grid(self, variable: xr.DataArray) -> Any:
        return variable.isel(member=0).transpose(*self.axes.values()).values

    def locate(self, numbers: Mapping[str, Any], count: int) -> "Cells":
        outside, sides = np.zeros(count, bool), []
        for name, mapped in self._slice.items():
            outside |= ~np.isclose(numbers.get(name, 0.0), mapped, **_SAME)
        for name, unsorted in self._ticks.items():
            ticks, own = unsorted[order := np.argsort(unsorted)], np.broadcast_to(numbers.get(name, 0.0), count)
            outside |= ~np.isclose(np.clip(own, ticks[0], ticks[-1]), own, **_SAME)
            place = np.interp(own, ticks, np.arange(len(ticks)))
            sides.append((order[np.floor(place).astype(int)], order[np.ceil(place).astype(int)], place % 1))
        return Cells(outside, sides)

    @staticmethod
    def _check_rest(values: Mapping[Any, Any], numeric: Any, placed: Placed) -> None:
        rest = {name: value for name, value in values.items() if name not in numeric}
        rest |= {name: value for name, value in values.items() if isinstance(value, Axis) and value.holds_signals}
        for name in sorted({*rest, *placed.rest}):
            if isinstance(rest.get(name), Axis) or digest(rest.get(name, 0)) != digest(placed.rest.get(name, 0)):
                raise SaltusError(
                    f"The map was made for other parameters: its {name} is not the ensemble's. Make it again."
                )


@dataclass(frozen=True)
class Cells:
    """`outside` marks members beyond a map's edges, or off its slice.

    For each axis, `sides` has the cells before and after each member, and its share of the way between them.
    """

    outside: Any
    sides: list[tuple[Any, Any, Floats]]

    def nearest(self, grid: Any) -> Any:
        return grid[tuple(np.where(part < 0.5, low, high) for low, high, part in self.sides)]

    def surrounded(self, grid: Any) -> Any:
        """Whether all the cells round a member agree, so that the map's resolution is no excuse there."""
        nearest, alike = self.nearest(grid), np.ones(len(self.outside), bool)
        for corner in product(*(side[:2] for side in self.sides)):
            alike &= grid[corner] == nearest
        return alike

    def interpolated(self, grid: Floats) -> Floats:
        """Multilinear, or the nearest cell's value beside one that is not finite, and NaN outside."""
        total = np.zeros(len(self.outside))
        with np.errstate(invalid="ignore"):
            for corner in product(*(((low, 1 - part), (high, part)) for low, high, part in self.sides)):
                total += grid[tuple(index for index, _ in corner)] * np.prod([weight for _, weight in corner], axis=0)
        return np.where(self.outside, np.nan, np.where(np.isfinite(total), total, self.nearest(grid)))
