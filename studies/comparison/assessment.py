"""The homogenization about an ensemble's nominal, and each member's prediction beside what it did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.ensemble.ensemble import Ensemble
from saltus.studies.comparison.forcing import ForcedFlows, Responses
from saltus.studies.comparison.observation import EXTENDED, LEFT, Observation
from saltus.studies.comparison.perturbation import Perturbation, Unsupported
from saltus.studies.homogenization.linear import Linearization, Stop
from saltus.studies.homogenization.nominal import ENDLESS, TOLERANCE, Nominal, start_states
from saltus.values.kinds import Floats

# Members that are ahead need the nominal's next segment, so it is run on by the first of these shares that works.
_LOOK_AHEAD = (0.25, 0.05, 0.01)
# A return map is compared halfway between this crossing of the nominal and the one before.
_CROSSING = 3


@dataclass
class Assessment:
    """Rows are members. Those that are not compared have NaN, unless the theory fails as a whole."""

    standing: Any
    deviation: Floats  # x − ᾱ
    predicted: Floats  # z
    single: Floats  # z from one saltation matrix for each event, that of the declared order
    orders: Any  # predicted, laid out like an observation's

    def norms(self) -> tuple[Floats, Floats, Floats]:
        """The deviation, the remainder, and the remainder of the single matrix."""
        one, two, three = (np.linalg.norm(self.deviation - z, axis=-1) for z in (0, self.predicted, self.single))
        return one, two, three


class Theory:
    """`linear` reaches a little past the `horizon` where it can. `events` are its macro events up to the horizon."""

    def __init__(self, perturbation: Perturbation, horizon: float | None) -> None:
        perturbation.check()
        self.perturbation, ensemble = perturbation, perturbation.ensemble
        if np.ndim(ensemble.settings.start_time):
            raise Unsupported("its members start at different times")
        self.settings = ensemble.settings.replace(
            samples=None, step=None, times=None, record_events=0, keep=0, outputs=(), device="cpu",
            tolerance=min(TOLERANCE, ensemble.settings.tolerance), until=ensemble.settings.start_time,
        )  # fmt: skip
        self.horizon = self._default_horizon() if horizon is None else horizon
        self.settings = self.settings.replace(until=self.horizon, crossings=self.settings.crossings and ENDLESS)
        starts = ensemble.assignment.starts
        self.columns = (*(name for name in perturbation.moved if name not in starts), *perturbation.offsets)
        self.linear = self._linearized(self.horizon)
        self.violations, self.events = self.linear.violations, self.linear.events
        for share in () if self.violations else _LOOK_AHEAD:
            longer = self._linearized(self.horizon + share * (self.horizon - self.settings.start_time))
            if not longer.violations:
                self.linear = longer
                break
        self.width = sum(event.character for event in self.events)
        self.contested = any(event.character > 1 for event in self.linear.events)
        self._forced: dict[float, ForcedFlows] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code does not travel, so a cluster's worker derives the theory again."""
        return Theory, (self.perturbation, self.horizon)

    def responses(self, values: Mapping[str, Any], index: Any, tolerance: float) -> Responses | None:
        """Of members given as by `Members.between`, to their noise and signals."""
        if not self.perturbation.shapes or self.violations:
            return None
        if tolerance not in self._forced:
            self._forced[tolerance] = ForcedFlows(self.perturbation, self.linear, tolerance)
        return Responses(self._forced[tolerance], values, index)

    def orders(self, numbers: Mapping[str, Floats], count: int, responses: Responses | None) -> Any:
        """Those that are predicted, laid out like an observation's."""
        stops, forcing = [self.linear.stop(self.horizon)], responses.scaled(1.0) if responses else None
        fired = self.linear.predict(self.departures(numbers, count), stops, None, forcing).orders
        return np.hstack([np.empty((count, 0), np.int8), *fired])

    def assess(
        self, seen: Observation, numbers: Mapping[str, Floats], responses: Responses | None, size: float = 1.0
    ) -> Assessment:
        """`numbers` are the members' own, and `size` scales their noise and signals."""
        linear, standing, count = self.linear, seen.standing.copy(), len(seen.standing)
        deviation, predicted, single = np.full((3, count, linear.count), np.nan)
        standing[(standing <= EXTENDED) & (seen.macro >= len(linear.segments))] = LEFT
        stops = [Stop(macro, self.horizon) for macro in np.unique(seen.macro[standing <= EXTENDED]).tolist()]
        for stop, (state, _) in zip(stops, linear.extended(stops), strict=True):
            own = (seen.macro == stop.macro) & (standing <= EXTENDED)
            deviation[own] = seen.states[own] - state
        standing[(standing <= EXTENDED) & np.isnan(deviation).any(axis=1)] = LEFT
        orders = np.full((count, self.width), -1, np.int8)
        if self.violations:
            # With no prediction, the plain distance from the nominal still tells whether the outcome is continuous.
            deviation = np.where((standing <= LEFT)[:, None], seen.states - linear.nominal.last_state, np.nan)
        else:
            w, forcing = self.departures(numbers, count), responses.scaled(size) if responses else None
            declared, last = [None] * len(linear.events), linear.stop(self.horizon)
            for stop in dict.fromkeys([last, *stops]):
                own = (seen.macro == stop.macro) & (standing <= EXTENDED)
                z, fired = linear.predict(w, [stop], None, forcing)
                np.copyto(predicted, z[:, 0], where=own[:, None])
                if stop == last and fired:
                    orders = np.hstack(fired)
                if self.contested:
                    z = linear.predict(w, [stop], declared, forcing).z
                np.copyto(single, z[:, 0], where=own[:, None])
        return Assessment(standing, deviation, predicted, single, orders)

    def departures(self, numbers: Mapping[str, Floats], count: int) -> Floats:
        nominal, centre = self.linear.nominal, self.perturbation.centre
        w = np.zeros((count, self.linear.width))
        given = {**centre, **numbers, "time": nominal.start.time}
        w[:, : self.linear.count] = (
            start_states(nominal.model, given, bool(self.settings.crossings)) - nominal.start.state
        )
        for place, name in enumerate(self.columns, self.linear.count):
            w[:, place] = numbers[name] - centre[name] if name in numbers else 0.0
        return w

    def _linearized(self, until: float) -> Linearization:
        nominal = Nominal(self.perturbation.model, self.perturbation.nominal_values, self.settings.replace(until=until))
        linear = Linearization(nominal, self.columns)
        linear.check()
        return linear

    def _default_horizon(self) -> float:
        perturbation, until = self.perturbation, self.perturbation.ensemble.settings.until
        if not self.settings.crossings:
            if np.ndim(until):
                raise Unsupported("its members end at different times. Give horizon=")
            return float(until)
        settings = self.settings.replace(until=float(np.min(until)), crossings=_CROSSING, keep=_CROSSING)
        run = Ensemble(perturbation.model, perturbation.nominal_values, settings).run(0, 1)
        times = np.array([settings.start_time, *run["trajectory_time"][0], run["time"][0]])
        if len(times := np.unique(times[np.isfinite(times)])) < 2:
            raise Unsupported(f"the nominal ends at once, as {perturbation.model.statuses[run['status'][0]]}")
        return float(times[-2:].mean())
