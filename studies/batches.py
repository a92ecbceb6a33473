"""Studies that compute their own columns for each member, and run wherever an ensemble can."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saltus.campaign.results import flag_attributes
from saltus.campaign.run import RunOptions
from saltus.description.model import Model
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.values.kinds import Floats


def split_options(options: Mapping[str, Any], summaries: bool = False) -> tuple[RunOptions, dict[str, Any]]:
    """The options of `simulate` that say where to run and write, and those that decide the result."""
    if options.get("summary") and not summaries:
        raise SaltusError("summary is for simulate and return_map. Drop it: this study keeps every member.")
    where = {field.name for field in dataclasses.fields(RunOptions)} - {"takes_summary"}
    how = RunOptions(**{name: value for name, value in options.items() if name in where}, takes_summary=summaries)
    return how, how.with_stored_step({name: value for name, value in options.items() if name not in where})


def check_names(model: Model, values: Mapping[Any, Any], results: Sequence[str]) -> None:
    """Refuse a coordinate, a state or a varied parameter that a study's own variable would overwrite."""
    varied = [str(name) for name, value in values.items() if not np.isscalar(value)]
    for name in {*(model.section.coordinates if model.section else ()), *map(str, model.states), *varied} & {*results}:
        raise SaltusError(f"The name {name!r} is also that of a variable in this study's result. Rename it.")


class Batch(Ensemble):
    """An ensemble whose `run` a study overrides. It records the user's own model and values. Give it its step."""

    def __init__(self, study: str, model: Model, values: Mapping[Any, Any], settings: Settings) -> None:
        super().__init__(model, values, settings)
        self.own_attributes: dict[str, Any] = {"study": study}
        self.own_coordinates: dict[str, Any] = {}
        self._declared: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {}

    def annotate(self, result: Any) -> Any:
        return result.assign_coords(self.own_coordinates).assign_attrs(self.own_attributes)

    def describe(self, name: str) -> dict[str, Any] | None:
        return dict(self._declared[name][1]) if name in self._declared else None

    def dimensions(self, name: str) -> tuple[str, ...] | None:
        return self._declared[name][0] if name in self._declared else None

    def declare(
        self,
        *names: str,
        dimensions: tuple[str, ...] = (),
        units_of: str = "",
        flags: Sequence[str] = (),
        inverse: bool = False,
    ) -> None:
        check_names(self.model, self.values, [*names, *dimensions])
        attributes = flag_attributes(flags) if flags else {}
        if units_of in self.model.units:
            units = self.model.units[units_of]
            attributes["units"] = f"1/{units}" if inverse and units != "1" else units
        self._declared |= dict.fromkeys(names, (dimensions, attributes))

    def on_section(self, start: int, stop: int) -> tuple[Floats, dict[str, Any], Columns]:
        """Some members' points of the section, their other numbers, and the columns of what varies among them."""
        values, _ = self.members.between(start, stop)
        varied = self.varied(values)
        points = np.stack([np.broadcast_to(values.pop(name), stop - start) for name in self.assignment.starts], axis=1)
        return points.astype(float), values, varied
