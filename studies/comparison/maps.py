"""An ensemble against a basin map and against a friction-margin map: what each foretells, and what happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.assignment import by_name
from saltus.ensemble.columns import FLAG
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError
from saltus.storage.files import load
from saltus.studies.basins.matching import classify
from saltus.studies.basins.naming import UNDECIDED
from saltus.studies.basins.study import basins
from saltus.studies.comparison.lookup import Lookup, Placed, check_map
from saltus.studies.comparison.perturbation import Unsupported
from saltus.studies.comparison.shares import Shares, confusion
from saltus.studies.friction.margin import friction_margin
from saltus.studies.friction.models import section_needs_sliding
from saltus.studies.orbits.batches import flag_attributes
from saltus.studies.outcomes import count_flags, flag_codes
from saltus.values.kinds import Signal

OUTSIDE = "outside_map"
# Where the cells round a member all agree, only a feature thinner than a cell can prove a sound map wrong. It is
# rejected if that surely happens to more than this share of such members.
THIN_FEATURES = 0.01
# A margin map is also rejected if half the members miss it by more than they would by moving about a cell, and by
# more than this, which is well above the error of a demand.
_LEAST_MISS = 1e-6


class MapComparison:
    """Building one checks a given map, and costs nothing else. `source` is a map, its file, values for one, or True."""

    study = kind = flag = ""

    def __init__(self, ensemble: Ensemble, source: Any) -> None:
        self.ensemble, self.model = ensemble, ensemble.model
        self.map: xr.Dataset | None = None
        if np.ndim(ensemble.settings.start_time):
            raise Unsupported("its members start at different times")
        self.start = {name: getattr(ensemble.settings, name) for name in ("start_time", "start_mode")}
        self.check_model()
        if isinstance(source, xr.Dataset) or not (source is True or isinstance(source, Mapping)):
            self.adopt(source if isinstance(source, xr.Dataset) else load(source))
        else:
            self.members = Placed(ensemble, self.on_section(None))
            self.wanted = self.members.covering({} if source is True else by_name(source))

    def check_model(self) -> None:
        raise NotImplementedError

    def on_section(self, found: xr.Dataset | None) -> bool:
        return True

    def adopt(self, found: xr.Dataset) -> None:
        values, self.settings = check_map(found, self.study, self.ensemble)
        self.map, self.members = found, Placed(self.ensemble, self.on_section(found))
        self.lookup = Lookup(found, values, self.settings, self.members, found.attrs.get("motion") == "gait")

    def tables(self, like: xr.DataArray, foretold: Any, happened: xr.DataArray, shares: Shares) -> dict[str, Any]:
        """`foretold` holds the map's own codes, and `happened` is a flag variable over the members."""
        assert self.map is not None
        kind, lookup, mapped = self.kind, self.lookup, self.map[self.flag]
        names = list(dict.fromkeys([*count_flags(mapped), *count_flags(happened), OUTSIDE]))
        predicted = np.where(lookup.outside, names.index(OUTSIDE), _recoded(foretold, mapped, names))
        observed = np.broadcast_to(_recoded(happened.values.ravel(), happened, names), predicted.shape)
        doubts = [names.index(name) for name in (*NUMERICAL_FAILURES, UNDECIDED) if name in names]
        inside, unknown = ~lookup.outside, np.isin(predicted, doubts) | np.isin(observed, doubts)
        clear = inside & ~unknown & lookup.surrounded(lookup.grid(mapped))
        dimension, flags = f"{kind}_outcome", flag_attributes(names)
        return {
            dimension: (dimension, names),
            f"observed_{dimension}": (f"observed_{dimension}", names),
            f"predicted_{kind}": (like.dims, predicted.astype(FLAG).reshape(like.shape), flags),
            f"observed_{kind}": (like.dims, observed.astype(FLAG).reshape(like.shape), flags),
            f"{kind}_confusion": (
                (dimension, f"observed_{dimension}"),
                confusion(predicted, observed, *[len(names)] * 2),
            ),
            **shares.of_each(f"predicted_{kind}_probability", dimension, predicted[inside], len(names), doubts),
            **shares.of_each(f"observed_{kind}_probability", dimension, observed[inside], len(names), doubts),
            **shares.of(f"{kind}_outside_share", lookup.outside),
            **shares.of(f"{kind}_agreement", predicted == observed, unknown, inside),
            **shares.of(f"{kind}_interior_miss", predicted != observed, among=clear),
        }

    def concluded(self, variables: dict[str, Any], sound: bool = True) -> xr.Dataset:
        assert self.map is not None
        found = xr.Dataset(variables)
        tested = np.isfinite(found[f"{self.kind}_interior_miss"].item())
        agrees = sound and tested and found[f"{self.kind}_interior_miss_low"].item() <= THIN_FEATURES
        cells = " x ".join(f"{self.map.sizes[dimension]} {name}" for name, dimension in self.lookup.axes.items())
        return found.assign_attrs({f"{self.kind}_agrees": int(agrees), f"{self.kind}_map": cells})


class BasinComparison(MapComparison):
    study, kind, flag = "basins", "basin", "basin"

    def check_model(self) -> None:
        if self.model.section is None:
            raise Unsupported("the model has no section")
        for name in (name for name, value in self.ensemble.values.items() if is_source(value)):
            raise Unsupported(f"{name} changes in time or at random, which leaves no attractors")

    def run(self, like: xr.DataArray, shares: Shares, options: Mapping[str, Any]) -> xr.Dataset:
        if self.map is None:
            self.adopt(basins(self.model, self.wanted, **self.start, **options))
        assert self.map is not None
        ensemble, values = self.ensemble, self.members.values
        if ensemble.settings.crossings:  # as they were given, so that the map knows each name
            draws = {"samples": ensemble.members.count, "sampling": ensemble.settings.sampling}
            values, options = ensemble.values, {**options, **draws, "seed": ensemble.settings.seed}
        happened = classify(self.map, self.model, values, **options)["basin"]
        return self.concluded(
            self.tables(like, self.lookup.nearest(self.lookup.grid(self.map.basin)), happened, shares)
        )


class MarginComparison(MapComparison):
    study, kind, flag = "friction_margin", "grip", "grip"

    def check_model(self) -> None:
        if not any(contact["friction"] for contact in self.model.metadata.get("contacts", ())):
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

    def run(self, like: xr.DataArray, shares: Shares, options: Mapping[str, Any]) -> xr.Dataset:
        if self.map is None:
            self.adopt(self._measured(self.wanted, self.ensemble.settings, False, options))
        assert self.map is not None
        lookup, gait, values = self.lookup, self.map.attrs.get("motion") == "gait", self.members.values
        if gait:
            values = {name: value for name, value in values.items() if name not in self.members.starts} | self._guess()
        own = self._measured(values, self.settings, gait, options)
        grid, codes = lookup.grid(self.map.friction_margin), flag_codes(self.map.grip)
        predicted = np.where(lookup.outside, np.nan, lookup.interpolated(grid))
        observed = np.broadcast_to(own.friction_margin.values.ravel(), predicted.shape)
        by_sign = np.where(predicted < 0, codes["slips"], codes["sticks"])
        foretold = np.where(np.isnan(predicted), lookup.nearest(lookup.grid(self.map.grip)), by_sign)
        both = np.isfinite(predicted) & np.isfinite(observed)
        errors = predicted[both] - observed[both] if both.any() else np.array([np.nan])
        variables = {
            **self.tables(like, foretold, own.grip, shares),
            "predicted_margin": (like.dims, predicted.reshape(like.shape)),
            "observed_margin": (like.dims, observed.reshape(like.shape).copy()),
            "margin_bias": errors.mean(),
            "margin_median_error": np.median(np.abs(errors)),
            "margin_rms_error": np.sqrt(np.mean(errors**2)),
        }
        steps = np.abs(lookup.nearest(grid)[both] - predicted[both]) if both.any() else errors
        return self.concluded(variables, not variables["margin_median_error"] > max(4 * np.median(steps), _LEAST_MISS))

    def _guess(self) -> dict[str, Any]:
        assert self.map is not None and self.model.section
        values = check_map(self.map, self.study, self.ensemble)[0]
        guess = {name: value for name, value in values.items() if name in self.model.section.coordinates}
        if not all(np.isscalar(value) for value in guess.values()):
            raise SaltusError("The map of gaits has several guesses. Make it from one.")
        return guess

    def _measured(self, values: Mapping[str, Any], rules: Any, gait: bool, options: Mapping[str, Any]) -> xr.Dataset:
        until = None if np.all(np.isinf(rules.until)) else float(np.min(rules.until))
        length = {"crossings": rules.crossings, "until": until, "gait": gait, "tolerance": rules.tolerance}
        return friction_margin(self.model, values, locate=False, **length, **self.start, **options)


def _recoded(codes: Any, flags: xr.DataArray, names: list[str]) -> Any:
    places = np.zeros(max(flag_codes(flags).values()) + 1, np.int64)
    for name, code in flag_codes(flags).items():
        places[code] = names.index(name) if name in names else -1
    return places[codes]
