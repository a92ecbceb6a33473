"""The ensemble of a basin study: its attractors are found first and frozen, and then every member is followed."""

import json
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes
from saltus.description.model import Model
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.studies.basins.catalogue import NONE, Catalogue
from saltus.studies.basins.fates import Fates
from saltus.studies.basins.naming import UNDECIDED, name_attractors
from saltus.studies.basins.stalling import SLOWEST, stall_speed, stalling_model
from saltus.studies.basins.walker import Walker, fixed_model, trap_model
from saltus.studies.batches import Batch
from saltus.studies.grouping import Ints
from saltus.values.kinds import Floats


class BasinEnsemble(Batch):
    """`options` are the study's own, to be stored. With `tallied`, `status` holds the basin, which a summary counts."""

    def __init__(
        self, model: Model, values: Mapping[Any, Any], settings: Settings, options: Mapping[str, Any], tallied: bool
    ) -> None:
        fixed, numbers = fixed_model(model, values)
        # The pilot runs the model that members will, so that only one is compiled.
        piloted = Ensemble(trap_model(fixed, 2), numbers, settings)
        super().__init__("basins", model, values, piloted.settings)
        if speed := stall_speed(piloted):
            fixed, numbers = stalling_model(fixed), {**numbers, SLOWEST: speed}
        self.walker = Walker(fixed, Ensemble(fixed, numbers, self.settings).members, self.settings)
        self.options, self.tallied = dict(options), tallied

    def adopt(self, catalogue: Catalogue, named: tuple[Ints, list[str]] | None = None) -> None:
        self.fates = Fates(self.walker, catalogue)
        self.labels, self.attractors = named or name_attractors(self.fates)
        statuses = self.model.statuses
        # Members at rest are in an attractor or undecided, and never under their status.
        resting = {"finished", "zeno", *self.attractors}
        endings = [name for name in statuses[::-1] if name not in (*resting, *NUMERICAL_FAILURES)]
        endings.sort(key=lambda name: (name in ("converged", "outside_domain"), statuses.index(name)))
        self.outcomes = [*self.attractors, *endings, UNDECIDED, *NUMERICAL_FAILURES]
        self._of_status = np.array([self.outcomes.index(UNDECIDED if n in resting else n) for n in statuses], FLAG)

    def follow(self, starts: Floats, settings: Ints, interrupt: threading.Event | None = None) -> Columns:
        rows, columns = self.fates.follow(starts, settings, self.walker.crossings, interrupt)
        basin = self._of_status[columns["status"]]
        basin[self.fates.undecided(rows, columns)] = self.outcomes.index(UNDECIDED)
        basin[rows != NONE] = self.labels[rows[rows != NONE]]
        columns["mode"] %= len(self.model.modes)  # a stalled member is in the mode in which it stalled
        return columns | {"status" if self.tallied else "basin": basin}

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        starts, _, varied = self.on_section(start, stop)
        return varied | self.follow(starts, self.walker.settings_of(np.arange(start, stop)), interrupt)

    def describe(self, name: str) -> dict[str, Any] | None:
        return flag_attributes(self.outcomes) if name == ("status" if self.tallied else "basin") else None

    def annotate(self, result: xr.Dataset) -> xr.Dataset:
        catalogue = self.fates.catalogue
        found = catalogue.to_variables() | {"orbit_attractor": xr.Variable("orbit", self.labels)}
        period = np.zeros(len(self.attractors), np.int64)
        period[self.labels] = np.maximum(catalogue.period, 0)
        found["attractor_period"] = xr.Variable("attractor", period, {"long_name": "crossings, or 0 if not periodic"})
        placed = catalogue.shape.any(axis=(1, 2))
        for name, centre in zip(self.walker.coordinates, catalogue.centre.T, strict=True):
            found[f"attractor_{name}"] = self.by_attractor(np.where(placed, centre, np.nan), name)
        own = {"study": "basins", "basin_options": json.dumps(self.options), "replay": "unchecked"}
        return result.assign(found).assign_coords(attractor=np.array(self.attractors, str)).assign_attrs(own)

    def by_attractor(self, of_orbits: Floats, unit_of: str = "") -> xr.Variable:
        """A number of each orbit, along the dimensions of the settings and `attractor`: NaN where one is absent."""
        table = np.full((len(self.walker.table), len(self.attractors)), np.nan)
        table[self.fates.catalogue.setting, self.labels] = of_orbits
        shape = {
            name: size for (name, size), own in zip(self.shape.items(), self.walker.is_setting, strict=True) if own
        }
        units = {"units": self.model.units[unit_of]} if unit_of in self.model.units else {}
        return xr.Variable([*shape, "attractor"], table.reshape(*shape.values(), len(self.attractors)), units)
