"""Where an ensemble's members lie on a map, once it is certain that the map is one of the same system."""

import json
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from saltus.codegen.evaluate import evaluator
from saltus.ensemble.assignment import Assignment
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.provenance import fingerprint, restore
from saltus.storage.value_data import ValueWriter
from saltus.studies.comparison.perturbation import Unsupported, member_numbers, with_input_arrays
from saltus.studies.homogenization.nominal import start_states
from saltus.values.kinds import Axis, Floats, Grid
from saltus.values.members import Members

# A map that is computed unasked has about this many cells, over at most this many axes.
CELLS, MOST_AXES, LONGEST_AXIS = 32_768, 4, 257
# Numbers that agree this closely are the same: what a trip through text or a formula may change.
_SAME: dict[str, Any] = {"rtol": 1e-12, "atol": 1e-14}


class Placed:
    """The members' numbers, with their starts as section coordinates or as states, and the `rest` of their values."""

    def __init__(self, ensemble: Ensemble, on_section: bool) -> None:
        self.ensemble, model, settings = ensemble, ensemble.model, ensemble.settings
        self.numbers = member_numbers(ensemble)
        self.rest = {k: v for k, v in ensemble.values.items() if k not in self.numbers and not isinstance(k, tuple)}
        self.starts, given = ensemble.assignment.starts, {**self.numbers, "time": settings.start_time}
        if on_section == bool(settings.crossings):
            return
        if model.section is None:
            raise Unsupported("the model has no section")
        if any(np.ndim(self.numbers.get(symbol.name, 0)) for symbol in model.inputs):
            raise Unsupported("an input varies, and the starts are not given as the map's are")
        states = start_states(model, given, not on_section)
        starts = dict(zip(map(str, model.states), states.T, strict=True))
        if on_section:
            coordinates = model.section.coordinates
            starts = dict(zip(coordinates, evaluator(model, coordinates.values())(given), strict=True))
            if not np.allclose(start_states(model, given | starts, True), states, **_SAME):
                raise Unsupported("the members do not start on the section. Give section coordinates, with crossings=")
        starts = {name: own if np.ptp(own) else float(np.ravel(own)[0]) for name, own in starts.items()}
        self.numbers = {k: v for k, v in self.numbers.items() if k not in self.starts} | starts
        self.starts = list(starts)

    @property
    def values(self) -> dict[str, Any]:
        return {**with_input_arrays(self.ensemble.model, self.numbers), **self.rest}

    def covering(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a map: those given, and a grid over the members' range for whatever else varies."""
        varying = {name: own for name, own in self.numbers.items() if np.ndim(own) and name not in given}
        spans = {name: (own.min(), own.max()) for name, own in varying.items() if np.ptp(own)}
        if not (spans or given):
            raise Unsupported("no start or parameter varies, so there is nothing to map")
        if len(spans) > MOST_AXES:
            raise Unsupported(f"{len(spans)} values vary, and a map over more than {MOST_AXES} is too coarse. Give one")
        count = min(int(CELLS ** (1 / (len(spans) + len(given))) + 0.5), LONGEST_AXIS)
        grids = {name: Grid(*spans[name], count) if name in spans else own[0] for name, own in varying.items()}
        return {**self.numbers, **self.rest, **grids, **given}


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
    """`axes` maps each name to the map's dimension. `outside` marks members beyond its edges, or off its slice."""

    def __init__(
        self, found: xr.Dataset, values: Mapping[Any, Any], settings: Settings, members: Placed, guessed: bool = False
    ) -> None:
        """With `guessed`, the map's starts are only a guess at a gait, and say nothing about a member's."""
        ensemble = members.ensemble
        theirs = Members(Assignment(ensemble.model, values, settings).numbers, None, "random", 0)
        numbers = {name: own[0] for name, own in theirs.arrays.items()} | theirs.shared
        self._check_rest(values, numbers.keys() | theirs.axes.keys(), members)
        if not np.array_equal(settings.start_time, ensemble.settings.start_time) or (
            settings.start_mode != ensemble.settings.start_mode
        ):
            raise SaltusError("The map has another start_time or start_mode. Make it again with the ensemble's.")
        self.outside = np.zeros(ensemble.size, bool)
        for name in sorted({*numbers, *members.numbers} - theirs.axes.keys()):
            mapped, own = numbers.get(name, 0.0), members.numbers.get(name, 0.0)
            same = np.isclose(own, mapped, **_SAME)
            if name in members.starts:
                self.outside |= ~same & (not guessed)
            elif not np.all(same):
                ours = f"{own:.9g}" if np.ndim(own) == 0 else "it varying"
                raise SaltusError(
                    f"The map was made for other parameters: it has {name} = {mapped:.9g}, and the ensemble has "
                    f"{ours}. Make it again, with that value or with an axis over {name}."
                )
        self.axes = {name: f"initial_{name}" if name in members.starts else name for name in theirs.axes}
        if not self.axes:
            raise SaltusError("The map has no axis. Make it with a Grid over the starts or the parameters.")
        self._sides: list[tuple[Any, Any, Floats]] = []
        for name, axis in theirs.axes.items():
            order = np.argsort(axis.values)
            ticks, own = axis.values[order], np.broadcast_to(members.numbers.get(name, 0.0), ensemble.size)
            self.outside |= ~np.isclose(np.clip(own, ticks[0], ticks[-1]), own, **_SAME)
            place = np.interp(own, ticks, np.arange(len(ticks)))
            self._sides.append((order[np.floor(place).astype(int)], order[np.ceil(place).astype(int)], place % 1))

    def grid(self, variable: xr.DataArray) -> Any:
        return variable.isel(member=0).transpose(*self.axes.values()).values

    def nearest(self, grid: Any) -> Any:
        return grid[tuple(np.where(part < 0.5, low, high) for low, high, part in self._sides)]

    def surrounded(self, grid: Any) -> Any:
        """Whether all the cells round a member agree, so that the map's resolution is no excuse there."""
        nearest, alike = self.nearest(grid), np.ones(len(self.outside), bool)
        for corner in product(*(side[:2] for side in self._sides)):
            alike &= grid[corner] == nearest
        return alike

    def interpolated(self, grid: Floats) -> Floats:
        """Multilinear, or the nearest cell's value beside one that is not finite."""
        total = np.zeros(len(self.outside))
        with np.errstate(invalid="ignore"):
            for corner in product(*(((low, 1 - part), (high, part)) for low, high, part in self._sides)):
                total += grid[tuple(index for index, _ in corner)] * np.prod([weight for _, weight in corner], axis=0)
        return np.where(np.isfinite(total), total, self.nearest(grid))

    @staticmethod
    def _check_rest(values: Mapping[Any, Any], numeric: Any, members: Placed) -> None:
        rest = {name: value for name, value in values.items() if name not in numeric}
        rest |= {name: value for name, value in values.items() if isinstance(value, Axis) and value.holds_signals}
        for name in sorted({*rest, *members.rest}):
            if isinstance(rest.get(name), Axis) or _text(rest.get(name, 0)) != _text(members.rest.get(name, 0)):
                raise SaltusError(
                    f"The map was made for other parameters: its {name} is not the ensemble's. Make it again."
                )


def _text(value: Any) -> str:
    writer = ValueWriter()
    return json.dumps([writer.value(value), *(array.tolist() for array in writer.arrays.values())], sort_keys=True)
