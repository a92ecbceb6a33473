"""The study `friction_margin`."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.mechanics.variants import without_slip
from saltus.studies.batches import Batch
from saltus.studies.demand.gauge import GRIPS, NO_GAIT, SLIPS, Gauge, check_contacts
from saltus.studies.demand.models import PLACES, section_needs_sliding
from saltus.studies.derived import cell_shares, checked_options, run_study_ensemble, with_ends
from saltus.studies.friction.gaits import Anchors, idle_coefficients
from saltus.studies.orbits.demand import shooting_values
from saltus.studies.orbits.newton import multipliers, solve, statuses
from saltus.studies.orbits.periodic import is_stable, require_orbit
from saltus.studies.orbits.shooting import Shooting, pick, section_settings
from saltus.studies.statistics import as_confidence
from saltus.values.kinds import as_count

# Where starts vary and no length is given. A stable gait's transients, which demand the most, are long over.
_CROSSINGS = 50
# Gives a gait's demand to nine digits.
_GAIT_TOLERANCE = 1e-9


def friction_margin(
    model: Model,
    values: Mapping[Any, Any],
    *,
    crossings: int | None = None,
    until: Any = None,
    gait: bool | None = None,
    locate: bool = True,
    confidence: float = 0.95,
    **options: Any,
) -> xr.Dataset:
    """Each member's friction demand, measured with sticking enforced, and its margin: μ less that demand.

    | Given | The motion that is measured |
    |---|---|
    | `until` alone | the run from the states in `values` |
    | `crossings`, or starts that vary | the run from the section coordinates in `values`, for 50 crossings by default |
    | neither, or `gait=True` | the periodic orbit of `crossings` (1), solved at each member's parameters from a guess |

    `locate=False` skips the second run that finds where the demand peaks. With several members in a cell, as under
    an uncertain μ, `slip_probability` has an interval at the level `confidence`. The other options are those of
    `simulate`. docs/friction.md describes the result.
    """
    values = by_name(values)
    how, deciding = checked_options(model, options, refused=("times", "record_events", "keep"))
    confidence = as_confidence(confidence)
    ensemble = margin_ensemble(model, values, crossings, until, gait, bool(locate), deciding)
    ensemble.own_attributes |= {"confidence": confidence, "locate": int(bool(locate))}
    if how.summary is not None:
        ensemble.tally_grips()
    return run_study_ensemble(ensemble, how, conclude)


def margin_ensemble(
    model: Model,
    values: Mapping[Any, Any],
    crossings: int | None,
    until: Any,
    gait: bool | None,
    locate: bool,
    deciding: Mapping[str, Any],
) -> "_Margins":
    """The members of `friction_margin`, ready to run. `deciding` holds their other settings."""
    check_contacts(model, values)
    section = model.section
    if section is None and until is None:
        raise SaltusError(f"The model {model.name!r} has no section, so it has no gait. Give until=, the time to run.")
    if section and section_needs_sliding(model) and (gait or crossings is not None or until is None):
        raise SaltusError(
            f"Friction demand is measured with sticking enforced, and then the section's event {section.event!r} "
            "never happens. Give the states and until= alone, or put the section at an event that needs no sliding."
        )
    if gait is None:
        fixed = all(np.isscalar(value) for key, value in values.items() if _names_a_start(model, key))
        gait = fixed and crossings is None and until is None
    if gait:
        deciding = {**deciding, "until": until, "tolerance": deciding.get("tolerance") or _GAIT_TOLERANCE}
        settings = section_settings(as_count(1 if crossings is None else crossings, "crossings"), deciding)
        return _GaitMargins(model, values, settings, locate)
    crossings = _CROSSINGS if crossings is None and until is None else crossings
    return _Margins(
        model, values, Gauge(model, values, Settings.of(crossings=crossings, until=until, **deciding), locate)
    )


def _names_a_start(model: Model, key: Any) -> bool:
    coordinates = model.section.coordinates if model.section else ()
    return any(name in coordinates for name in (key if isinstance(key, tuple) else [key]))


def conclude(result: xr.Dataset) -> xr.Dataset:
    if "slip_probability" in result.variables or result.sizes.get("member") == 1:
        return result
    dims, estimate = cell_shares(result, "grip", [SLIPS], GRIPS[2:], result.attrs["confidence"])
    return result.assign(with_ends("slip_probability", dims, estimate))


class _Margins(Batch):
    """The members' own motions."""

    def __init__(self, model: Model, values: Mapping[Any, Any], gauge: Gauge) -> None:
        super().__init__("friction_margin", model, values, gauge.settings)
        self.gauge, self.tallied = gauge, False
        self.own_attributes |= {"motion": "starts", "replay": "unchecked"}
        self.declare("friction_demand", "friction_margin", "flow_demand", "impact_demand", "painleve_bound")
        self.declare("grip", flags=GRIPS)
        self.declare("peak_place", flags=PLACES)
        self.declare("peak_contact", flags=[contact["name"] for contact in gauge.contacts])
        self.declare("peak_time", units_of="time")

    def tally_grips(self) -> None:
        """A summary counts members by their `status`."""
        self.tallied = True
        self.declare("status", flags=GRIPS)

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        columns = self.measure(start, stop, interrupt)
        columns |= self.gauge.margin(columns, self.members.between(start, stop)[0])
        return columns | {"status": columns["grip"]} if self.tallied else columns

    def measure(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        values, index = self.members.between(start, stop)
        varied = self.varied(values)
        return varied | self.gauge.measure(values, index, interrupt)


class _GaitMargins(_Margins):
    """The sticking gait at each member's parameters."""

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings, locate: bool) -> None:
        self.shooting = shooting = Shooting(without_slip(model), values, settings)
        super().__init__(model, values, Gauge(model, values, shooting.settings, locate))
        self.own_attributes |= {"motion": "gait", "replay": "impossible"}
        self.declare("status", flags=statuses(model))
        self.declare("period", units_of="time")
        self.declare("stable", "largest_multiplier")
        self._status = np.array([statuses(model).index(name) for name in statuses(shooting.model)], FLAG)
        members, self.idle = self.members, idle_coefficients(shooting.model)
        varying = [name for name in (*members.axes, *members.arrays, *members.drawn) if name not in self.idle]
        self.varying, self.anchors = varying, None
        guess, constants, _ = self.on_section(0, 1)
        if not varying:
            require_orbit(shooting, guess, solve(shooting, guess, constants))
        elif set(varying).isdisjoint([*shooting.coordinates, "until", "start_time"]):
            # Any μ will do, and the gait must not depend on which member's it was.
            shooting.shared = shooting.shared | dict.fromkeys(self.idle, 1.0)
            self.anchors = Anchors(shooting, members, varying, guess[0])
            if not len(self.anchors.points):
                require_orbit(shooting, guess, self.anchors.first)

    def measure(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        if start == stop:
            return {name: column[:0] for name, column in self.measure(0, 1, interrupt).items()}
        shooting, (guesses, constants, varied) = self.shooting, self.on_section(start, stop)
        # Members that differ only in μ share a gait.
        own = [np.broadcast_to(constants[name], len(guesses)) for name in self.varying if name in constants]
        _, first, shared = np.unique(np.column_stack([guesses, *own]), axis=0, return_index=True, return_inverse=True)
        constants = pick(constants, first) | dict.fromkeys(self.idle, 1.0)
        if self.anchors:
            orbits = self.anchors.solve(len(first), constants, interrupt)
        else:
            orbits = solve(shooting, guesses[first], constants, interrupt)
        found = orbits.converged
        columns = self.gauge.measure(shooting_values(shooting, orbits.points, constants), first, interrupt)
        del columns["time"], columns["crossings"]
        values = multipliers(orbits.shots)
        columns |= dict(zip(shooting.coordinates, orbits.points.T, strict=True))
        columns |= {
            "period": orbits.shots.time,
            "largest_multiplier": np.abs(values[:, 0]),
            "stable": is_stable(values),
        }
        for name, column in columns.items():
            columns[name] = np.where(found, column, np.nan if column.dtype.kind == "f" else 0).astype(column.dtype)
        columns["status"] = self._status[orbits.status]
        failures = [GRIPS.index(name if name in GRIPS[5:] else NO_GAIT) for name in statuses(self.model)]
        columns["grip"][~found] = np.array(failures)[columns["status"][~found]]
        return varied | {name: column[shared] for name, column in columns.items()}
