"""Members against the positive homogenization about their nominal."""

import json
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.results import flag_attributes
from saltus.ensemble.columns import FLAG, Columns
from saltus.storage.value_data import digest
from saltus.studies.comparison.assessment import Theory
from saltus.studies.comparison.cones import Cones
from saltus.studies.comparison.ladder import Ladder
from saltus.studies.comparison.observation import EXTENDED, STANDINGS, Observer
from saltus.studies.comparison.perturbation import fair_sample
from saltus.studies.contents import spread_members
from saltus.studies.homogenization.violations import describe
from saltus.values.kinds import Floats

# The cones are listed from this many members, among whom one of a ten-thousandth shows 96 times in 100.
_SAMPLE = 2**15
# Directions that each listed cone adds to the ladder, so that a rare one has an order too.
_PER_CONE = 16


class FirstOrder:
    """`frame` holds all that is known before the members run, the ladder too. `described` has their attributes."""

    def __init__(
        self, theory: Theory, accuracy: float, epsilons: Floats | None, directions: int, confidence: float
    ) -> None:
        self.theory, perturbation, ensemble = theory, theory.perturbation, theory.perturbation.ensemble
        values, index = fair_sample(ensemble.members, max(_SAMPLE, directions))
        numbers = {name: np.broadcast_to(values[name], len(index)) for name in perturbation.moved}
        fair = np.random.default_rng(0).permutation(spread_members(len(index), directions))  # and so is any first part
        attrs = {
            "horizon": theory.horizon,
            "accuracy": accuracy,
            "macro_events": json.dumps([{"time": event.time, "guards": event.guards} for event in theory.events]),
            "nominal": json.dumps(perturbation.centre),
            "homogenization_digest": digest(directions, 0 if epsilons is None else epsilons, perturbation.shapes),
        }
        self.described: dict[str, dict[str, Any]] = {"standing": flag_attributes(STANDINGS)}
        if theory.violations:
            ladder = Ladder(theory, numbers, fair, epsilons)
            variables = ladder.variables(ladder.places >= 0, [], accuracy, confidence)
            self.frame = xr.Dataset(variables, attrs={**attrs, "violations": describe(theory.violations)})
            return

        responses = theory.responses(values, index, ensemble.settings.tolerance) if theory.contested else None
        orders = theory.orders(numbers, len(index), responses)
        self.cones = cones = Cones(theory.events, orders, len(index) == ensemble.size or not theory.contested)
        codes, places = cones.codes_of(orders), range(len(cones.names))
        rare = [np.flatnonzero(codes == code)[:_PER_CONE] for code in places if codes.any()]
        ladder = Ladder(theory, numbers, np.concatenate([fair, *rare]), epsilons)
        in_cone, is_fair = cones.codes_of(ladder.orders), ladder.places < len(fair)
        variables = ladder.variables(is_fair, [in_cone == code for code in places], accuracy, confidence)
        names = theory.linear.nominal.names
        units = json.dumps([ensemble.model.units.get(name, "") for name in names])
        variables |= {
            "cone": ("cone", cones.names),
            "compared_state": ("compared_state", names, {"state_units": units}),
            "scaled_members": len(np.unique(ladder.places[is_fair])),
            "remainder_allowance": ladder.error * ensemble.settings.tolerance / theory.settings.tolerance,
        }
        self.frame = xr.Dataset(variables, attrs=attrs)
        self.described |= {
            "predicted_cone": {"long_name": "the member's place along cone"},
            "followed_cone": {"long_name": "its place along observed_cone, or -1 unless it passed every macro event"},
            "order_predicted": {"long_name": "1 if it passed every macro event in the order that was predicted"},
        }

    @cached_property
    def observer(self) -> Observer:
        return Observer(self.theory.perturbation.ensemble, self.theory.linear, self.theory.horizon)

    def __getstate__(self) -> dict[str, Any]:
        """The observer refers to the theory's compiled code, which does not travel."""
        return {name: value for name, value in vars(self).items() if name != "observer"}

    @property
    def ends_at_horizon(self) -> bool:
        settings = self.theory.perturbation.ensemble.settings
        return not settings.crossings and np.array_equal(settings.until, self.theory.horizon)

    def columns(
        self, values: Mapping[str, Any], index: Any, own: Columns, interrupt: threading.Event | None
    ) -> Columns:
        """For members given as by `Members.between`, whose result is `own`."""
        theory, perturbation = self.theory, self.theory.perturbation
        seen = self.observer(values, index, own if self.ends_at_horizon else None, interrupt)
        responses = theory.responses(values, index, perturbation.ensemble.settings.tolerance)
        found = theory.assess(seen, {name: values[name] for name in perturbation.moved}, responses)
        deviation, remainder, single = found.norms()
        columns = {"standing": found.standing.astype(FLAG), "deviation": deviation}
        if theory.violations:
            return columns
        estimates = {"observed": found.deviation, "predicted": found.predicted}
        for estimate, z in (estimates | {"single": found.single} if theory.contested else estimates).items():
            columns |= zip((f"{estimate}_deviation_{name}" for name in theory.linear.nominal.names), z.T, strict=True)
        observed = seen.orders[:, : found.orders.shape[1]]
        done = (found.standing <= EXTENDED) & ((observed >= 0).sum(axis=1) >= (found.orders >= 0).sum(axis=1))
        return columns | {
            "remainder": remainder,
            "single_remainder": single,
            "predicted_cone": self.cones.codes_of(found.orders).astype(FLAG),
            "followed_cone": np.where(done, self.cones.codes_of(observed), -1).astype(FLAG),
            "order_predicted": (done & (observed == found.orders).all(axis=1)).astype(np.int8),
        }
