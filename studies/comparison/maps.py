"""Members against a basin map and against a friction-margin map: what each foretells, and what happened."""

import copy
import json
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes
from saltus.ensemble.assignment import by_name
from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError
from saltus.storage.files import load
from saltus.storage.value_data import digest
from saltus.studies.basins.matching import classifier
from saltus.studies.basins.study import basins
from saltus.studies.basins.walker import MOST_SETTINGS
from saltus.studies.comparison.lookup import Cells, Lookup, Placed, check_map
from saltus.studies.comparison.perturbation import Unsupported, fair_sample, member_numbers
from saltus.studies.demand.gauge import GRIPS, SLIPS, STICKS
from saltus.studies.demand.models import section_needs_sliding
from saltus.studies.friction.margin import friction_margin, margin_ensemble
from saltus.studies.outcomes import count_flags, flag_codes
from saltus.values.kinds import Signal

OUTSIDE = "outside_map"
# Members that show how much a map's margin changes within a cell: they give a median to a few percent.
_SAMPLE = 4096


class MapComparison:
    """Building one checks a given map, and costs nothing else. `source` is a map, its file, values for one, or True.

    After `prepare`, `own` runs the members by the map's rules, and `frame` and `described` are as in `FirstOrder`.
    """

    study = kind = ""
    own: Ensemble

    def __init__(self, ensemble: Ensemble, source: Any) -> None:
        self.ensemble, self.model = ensemble, ensemble.model
        if np.ndim(ensemble.settings.start_time):
            raise Unsupported("its members start at different times")
        self.start = {name: getattr(ensemble.settings, name) for name in ("start_time", "start_mode")}
        self.check_model()
        self.wanted: dict[str, Any] | None = None
        if isinstance(source, xr.Dataset) or not (source is True or isinstance(source, Mapping)):
            self.adopt(source if isinstance(source, xr.Dataset) else load(source))
        else:
            self.placed = Placed(ensemble, self.on_section(None))
            self.wanted = self.placed.covering({} if source is True else by_name(source))

    def check_model(self) -> None:
        raise NotImplementedError

    def on_section(self, found: xr.Dataset | None) -> bool:
        return True

    def prepare(self, options: Mapping[str, Any]) -> None:
        """`options` say where a map is computed."""
        raise NotImplementedError

    def columns(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        raise NotImplementedError

    def adopt(self, found: xr.Dataset) -> None:
        self.values, self.settings = check_map(found, self.study, self.ensemble)
        if self.wanted is None:
            self.placed = Placed(self.ensemble, self.on_section(found))
        self.lookup = Lookup(self.values, self.settings, self.placed, found.attrs.get("motion") == "gait")
        self.map = found

    def name_outcomes(self, outcomes: list[str], *grids: Any) -> None:
        """`outcomes` are the meanings of the members' own codes, and `grids` what else of the map is used."""
        kind, mapped = self.kind, self.map[self.kind]
        self.names = list(dict.fromkeys([*flag_codes(mapped), *outcomes, OUTSIDE]))  # the map's codes stay
        self._recoded, self.flags = np.array([*map(self.names.index, outcomes)], FLAG), self.lookup.grid(mapped)
        self.described = {
            **{f"{side}_{kind}": flag_attributes(self.names) for side in ("predicted", "observed")},
            f"{kind}_interior": {"long_name": "1 where all the map's cells round the member agree"},
        }
        axes, rules = self.lookup.axes, self.settings
        attrs = {
            "map": " x ".join(f"{self.map.sizes[dimension]} {name}" for name, dimension in axes.items()),
            "map_outcomes": json.dumps(list(count_flags(mapped))),
            "map_digest": digest(self.flags, *grids, *self.values.values(), rules.crossings or 0, rules.tolerance),
        }
        self.frame = xr.Dataset(attrs={f"{kind}_{name}": value for name, value in attrs.items()})
        del self.map  # it need not travel to a cluster's workers

    def cells(self, start: int, stop: int) -> Cells:
        return self.lookup.locate(member_numbers(self.placed.members, start, stop), stop - start)

    def outcomes(self, cells: Cells, foretold: Any, happened: Any) -> Columns:
        return {
            f"predicted_{self.kind}": np.where(cells.outside, self.names.index(OUTSIDE), foretold).astype(FLAG),
            f"observed_{self.kind}": self._recoded[happened],
            f"{self.kind}_interior": cells.surrounded(self.flags).astype(np.int8),
        }


class BasinComparison(MapComparison):
    study, kind = "basins", "basin"

    def __init__(self, ensemble: Ensemble, source: Any) -> None:
        super().__init__(ensemble, source)
        members, starts = self.placed.members, {*self.placed.starts}
        settings = math.prod(len(axis) for name, axis in members.axes.items() if name not in starts)
        if (
            settings := settings * (members.count if {*members.arrays, *members.drawn} - starts else 1)
        ) > MOST_SETTINGS:
            raise Unsupported(
                f"its members have {settings:,} settings of the parameters, each with attractors of its own, and the "
                f"limit is {MOST_SETTINGS:,}"
            )

    def check_model(self) -> None:
        if self.model.section is None:
            raise Unsupported("the model has no section")
        for name in (name for name, value in self.ensemble.values.items() if is_source(value)):
            raise Unsupported(f"{name} changes in time or at random, which leaves no attractors")

    def prepare(self, options: Mapping[str, Any]) -> None:
        if self.wanted is not None:
            self.adopt(basins(self.model, self.wanted, **self.start, **options))
        placed = self.placed
        self.own, outcomes = classifier(self.map, self.model, placed.values, options.get("threads"), **placed.draws)
        self.name_outcomes(outcomes)

    def columns(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        cells = self.cells(start, stop)
        return self.outcomes(cells, cells.nearest(self.flags), self.own.run(start, stop, interrupt)["basin"])


class MarginComparison(MapComparison):
    study, kind = "friction_margin", "grip"

    def check_model(self) -> None:
        if not any(contact.get("friction") for contact in self.model.metadata.get("contacts", ())):
            raise Unsupported("the model has no contact with friction")
        if self.ensemble.settings.crossings and section_needs_sliding(self.model):
            raise Unsupported("a motion that sticks never crosses the model's section")
        for name, value in self.ensemble.values.items():
            if is_source(value) and not isinstance(value, Signal):
                raise Unsupported(f"{name} differs between members in more than a number, so no map holds it")

    def on_section(self, found: xr.Dataset | None) -> bool:
        if found is None or found.attrs.get("motion") != "gait":
            return bool((self.ensemble.settings if found is None else self.settings).crossings)
        return bool(self.ensemble.settings.crossings)

    def prepare(self, options: Mapping[str, Any]) -> None:
        if self.wanted is not None:
            rules, until = self.ensemble.settings, _shortest(self.ensemble.settings.until)
            length = {"crossings": rules.crossings, "until": until, "tolerance": rules.tolerance, **self.start}
            self.adopt(friction_margin(self.model, self.wanted, gait=False, locate=False, **length, **options))
        rules, placed, gait = self.settings, copy.copy(self.placed), self.map.attrs.get("motion") == "gait"
        if gait:
            placed.restart(self._guess())
        deciding = {"tolerance": rules.tolerance, **self.start, **placed.draws}
        until = _shortest(rules.until)
        self.own = margin_ensemble(self.model, placed.values, rules.crossings, until, gait, False, deciding)
        self.margins = self.lookup.grid(self.map.friction_margin)
        self.name_outcomes(list(GRIPS), self.margins, until or 0)
        self.frame["margin_resolution"] = self._resolution()

    def columns(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        cells, own = self.cells(start, stop), self.own.run(start, stop, interrupt)
        predicted = cells.interpolated(self.margins)
        by_sign = np.where(predicted < 0, self.names.index(SLIPS), self.names.index(STICKS))
        foretold = np.where(np.isnan(predicted), cells.nearest(self.flags), by_sign)
        margins = {"predicted_margin": predicted, "observed_margin": own["friction_margin"]}
        return self.outcomes(cells, foretold, own["grip"]) | margins

    def _resolution(self) -> float:
        """The median change of the margin from a member to its nearest cell."""
        values, index = fair_sample(self.placed.members, _SAMPLE)
        cells = self.lookup.locate(values, len(index))
        known = np.isfinite(predicted := cells.interpolated(self.margins))
        return (
            float(np.median(np.abs(cells.nearest(self.margins)[known] - predicted[known]))) if known.any() else np.nan
        )

    def _guess(self) -> dict[str, Any]:
        assert self.model.section
        guess = {name: value for name, value in self.values.items() if name in self.model.section.coordinates}
        if not all(np.isscalar(value) for value in guess.values()):
            raise SaltusError("The map of gaits has several guesses. Make it from one.")
        return guess


def _shortest(until: Any) -> float | None:
    return None if np.all(np.isinf(until)) else float(np.min(until))
