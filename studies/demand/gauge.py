"""The friction demand of members: the largest |λt|/λn in flow and |Λt|/Λn at impacts, with sticking enforced."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.codegen.evaluate import evaluator
from saltus.description.model import Model
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.mechanics.transitions import INDETERMINATE
from saltus.studies.demand import models
from saltus.values.kinds import Floats, PerEvent

STICKS, SLIPS, NO_GAIT = "sticks", "slips", "no_gait"
GRIPS = (STICKS, SLIPS, NO_GAIT, "outside_domain", INDETERMINATE, *NUMERICAL_FAILURES)
# A force this near the surface's tangent has lost its normal part: no friction holds it.
_TANGENT = np.pi / 2 - 1e-6
# A guard must pass zero by more than the tolerance to be sure to fire.
_DEPTH = 20


def check_contacts(model: Model, values: Mapping[Any, Any]) -> None:
    if not (contacts := models.rough_contacts(model)):
        raise SaltusError(
            f"The model {model.name!r} has no contact with friction. "
            "Build it from a Mechanism whose Contact has friction=, or describe its contact as in docs/contacts.md."
        )
    steady = {symbol for symbol in model.parameters if not isinstance(values.get(symbol.name), PerEvent)}
    for contact in contacts:
        used = model.dependencies([model.symbols[contact["friction"]]]) - model.definitions.keys()
        for symbol in sorted(used - steady, key=str):
            raise SaltusError(
                f"The friction at {contact['name']!r} changes with {symbol} during a run, so there is no one margin. "
                "Give it a number or a distribution."
            )


class Gauge:
    """Measures members, given as to `Ensemble.run_values`. `settings.outputs` are followed besides its own."""

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings, locate: bool = False) -> None:
        self.model, self.contacts = model, models.rough_contacts(model)
        self.own_outputs = [models.ENDED, *map(models.impact_angle, range(len(self.contacts)))]
        self.own_outputs += [c[key] for c in self.contacts for key in ("force_angle", "painleve_ratio") if key in c]
        self.wanted = tuple(settings.outputs or ())

        def ensemble(variant: Model, settings: Settings, outputs: list[str]) -> Ensemble:
            memory = {} if settings.crossings else models.memory_of(variant, model)
            return Ensemble(variant, {**values, **memory}, settings.replace(outputs=outputs))

        self.measuring = ensemble(models.demand_model(model), settings, [*self.own_outputs, *self.wanted])
        self.settings = self.measuring.settings.replace(outputs=settings.outputs)
        self.locating = (
            ensemble(models.peak_model(model), self.settings, [models.RISE, models.RISEN]) if locate else None
        )
        statuses = self.measuring.model.statuses
        self._status = np.array([model.statuses.index(name) for name in statuses], FLAG)
        ends, modes = models.last_strikes(model), self.measuring.model.modes
        self._mode = np.array([list(model.modes).index(ends[m].mode if m in ends else m) for m in modes], FLAG)
        self._ending = np.array([model.statuses.index(ends[m].name) if m in ends else -1 for m in modes], FLAG)
        self._lifted = np.array([name.startswith("lift_off") for name in statuses])
        self._grip = np.array([GRIPS.index(name if name in GRIPS[3:] else STICKS) for name in statuses], FLAG)

    def angles(
        self, values: Mapping[str, Any], index: Any, interrupt: threading.Event | None
    ) -> tuple[Columns, Floats, Any]:
        """The run's columns; the peak angles, as (flow or impact, contact, member); and why any is unknown."""
        columns = self.measuring.run_values({**self.measuring.members.shared, **values}, index, interrupt)
        flow = [_largest(columns, contact["force_angle"]) for contact in self.contacts]
        angles = np.array([flow, [_largest(columns, models.impact_angle(i)) for i in range(len(flow))]])
        grip = self._grip[columns["status"]]
        # An impact that could only stick by pulling takes the member out of the sticking model's domain.
        pulled = (grip == GRIPS.index("outside_domain")) & (columns["events"] > 0)
        angles[1][:, pulled], grip[pulled] = np.pi / 2, GRIPS.index(STICKS)
        # Nor does any friction hold a contact that must stay closed, once its load is gone.
        lifted = self._lifted[columns["status"]] & ~(angles[0] >= _TANGENT).any(axis=0)
        angles[0][:, lifted] = np.pi / 2
        angles[..., grip != GRIPS.index(STICKS)] = np.nan
        return columns, angles, grip

    def measure(self, values: Mapping[str, Any], index: Any, interrupt: threading.Event | None) -> Columns:
        """The columns of the sticking motion and of its demand, in which all but the margin is free of μ."""
        columns, angles, grip = self.angles(values, index, interrupt)
        ending = self._ending[columns["mode"]]
        found = {
            "grip": grip,
            "status": np.where(ending < 0, self._status[columns["status"]], ending),
            "time": np.where(ending < 0, columns["time"], _kept_time(columns, models.ENDED)),
            "mode": self._mode[columns["mode"]],
        }
        demands, unknown = ratios(angles), np.full(len(grip), np.nan)
        leans = [_largest(columns, c["painleve_ratio"]) if "painleve_ratio" in c else unknown for c in self.contacts]
        with np.errstate(divide="ignore"):
            found["painleve_bound"] = np.where(grip == GRIPS.index(STICKS), 1 / np.max(leans, axis=0), np.nan)
        found |= dict(zip(("flow_demand", "impact_demand"), demands.max(axis=1), strict=True))
        found["friction_demand"] = demands.max(axis=(0, 1))
        if len(self.contacts) > 1:
            found |= {
                f"friction_demand_{c['name']}": d for c, d in zip(self.contacts, demands.max(axis=0), strict=True)
            }
        if self.locating:
            found |= self._locate(self.locating, values, index, angles, interrupt)
        extremes = {f"{end}_{name}" for end in ("min", "max") for name in self.own_outputs if name not in self.wanted}
        dropped = extremes | set(models.memory_of(self.measuring.model, self.model))
        return {name: column for name, column in columns.items() if name not in dropped} | found

    def margin(self, columns: Columns, values: Mapping[str, Any]) -> Columns:
        """The least of the contacts' μ less their demand, and the `grip` that it gives."""
        names = (
            [f"friction_demand_{c['name']}" for c in self.contacts] if len(self.contacts) > 1 else ["friction_demand"]
        )
        coefficients = evaluator(self.model, [self.model.symbols[c["friction"]] for c in self.contacts])(values)
        margin = np.min([mu - columns[name] for mu, name in zip(coefficients, names, strict=True)], axis=0)
        return {"friction_margin": margin, "grip": np.where(margin < 0, FLAG(GRIPS.index(SLIPS)), columns["grip"])}

    def _locate(
        self, locating: Ensemble, values: Mapping[str, Any], index: Any, angles: Floats, interrupt: Any
    ) -> Columns:
        """Run again, to the first time that the largest demand is all but reached."""
        capped = np.minimum(np.nan_to_num(angles), np.pi / 2)
        rows = capped.reshape(2 * len(self.contacts), capped.shape[-1])
        level = np.maximum(rows.max(axis=0) - _DEPTH * self.settings.tolerance, 0)
        names = [models.levels(contact)[kind] for kind in (0, 1) for contact in range(len(self.contacts))]
        given = {name: np.where(rows.argmax(axis=0) == row, level, 4.0) for row, name in enumerate(names)}
        columns = locating.run_values({**locating.members.shared, **values, **given}, index, interrupt)
        ends = [
            name.removeprefix(models.PEAK) if name.startswith(models.PEAK) else "unknown"
            for name in locating.model.statuses
        ]
        place = np.array([models.PLACES.index(name) for name in ends], FLAG)[columns["status"]]
        # The run's own end can come first, as it does where the normal force vanishes.
        at_end = (place == 0) & ((columns[f"max_{models.RISEN}"] > 0) | (rows.max(axis=0) >= _TANGENT))
        place[at_end] = models.PLACES.index("before_event")
        place[np.isnan(angles).any(axis=(0, 1))] = 0
        rise = _kept_time(columns, models.RISE)
        when = np.where(place == models.PLACES.index("in_flow"), (rise + columns["time"]) / 2, columns["time"])
        found = {"peak_place": place, "peak_time": np.where(place > 0, when, np.nan)}
        if len(self.contacts) > 1:
            found["peak_contact"] = (rows.argmax(axis=0) % len(self.contacts)).astype(FLAG)
        return found


def ratios(angles: Floats) -> Floats:
    return np.where(angles >= _TANGENT, np.inf, np.tan(angles))


def _largest(columns: Columns, output: str) -> Floats:
    """A member that ends at its start has no extremes."""
    return np.nan_to_num(np.maximum(np.abs(columns[f"min_{output}"]), np.abs(columns[f"max_{output}"])))


def _kept_time(columns: Columns, output: str) -> Floats:
    """An output that is set once. One of its extremes is its start, zero."""
    return np.asarray(columns[f"min_{output}"] + columns[f"max_{output}"])
