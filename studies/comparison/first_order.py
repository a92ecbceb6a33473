"""An ensemble against the positive homogenization about its nominal."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from saltus.ensemble.columns import FLAG
from saltus.studies.comparison.assessment import Assessment, Theory, number_rows
from saltus.studies.comparison.ladder import Ladder
from saltus.studies.comparison.observation import EXTENDED, STANDINGS, Observation, observe
from saltus.studies.comparison.shares import Shares, confusion
from saltus.studies.contents import spread_members
from saltus.studies.homogenization.violations import describe
from saltus.studies.orbits.batches import flag_attributes
from saltus.studies.statistics import proportion
from saltus.values.kinds import Floats

ESTIMATES = ("observed", "homogenization", "single_saltation")
QUANTILES = np.arange(1, 100) / 100
# The most frequent cones are listed, and the rest share the last entry. Character four has this many.
MOST_CONES, OTHER = 24, "other"
# Directions that each listed cone adds to the ladder, so that a rare one has an order too.
_PER_CONE = 16
# A sound prediction leaves a remainder of order 2, and a wrong one of order 1 or less.
SECOND_ORDER = 1.8
# The confidence that it takes to call two samples of one ensemble different.
_SURELY = 1 - 1e-6


@dataclass(frozen=True)
class Request:
    accuracy: float
    epsilons: Floats | None
    directions: int
    run_options: Mapping[str, Any]


def against_homogenization(result: xr.Dataset, theory: Theory, request: Request, shares: Shares) -> xr.Dataset:
    perturbation, ensemble = theory.perturbation, theory.perturbation.ensemble
    names, known = theory.linear.nominal.names, None
    if not ensemble.settings.crossings and np.array_equal(ensemble.settings.until, theory.horizon):
        known = {
            name: result[name].values.ravel() for name in (*names, "status", "events", "zeno_time") if name in result
        }
    seen = observe(ensemble, theory.linear, theory.horizon, known, request.run_options.get("threads"))
    responses = theory.responses(ensemble.shape, {"tolerance": ensemble.settings.tolerance, **request.run_options})
    found = theory.assess(seen, perturbation.moved, responses)

    def by_member(values: Any, **attrs: Any) -> xr.Variable:
        return xr.Variable(result.status.dims, values.reshape(result.status.shape), attrs)

    deviation, remainder, single = found.norms()
    unknown = found.standing > STANDINGS.index("left_assumptions")
    variables = {
        "standing": by_member(found.standing.astype(FLAG), **flag_attributes(STANDINGS)),
        "deviation": by_member(deviation),
        "standing_name": ("standing_name", list(STANDINGS)),
        **shares.of_each("standing_share", "standing_name", found.standing, len(STANDINGS)),
    }
    attrs = {
        "horizon": theory.horizon,
        "accuracy": request.accuracy,
        "macro_events": json.dumps([{"time": event.time, "guards": event.guards} for event in theory.events]),
        "nominal": json.dumps(perturbation.centre),
    }
    fair = spread_members(ensemble.size, request.directions)
    fair = np.random.default_rng(0).permutation(fair)  # so that any leading part of it is fair too
    if theory.violations:
        ladder = Ladder(theory, fair, request.epsilons)
        variables |= ladder.variables(ladder.places >= 0, [], request.accuracy, shares.confidence)
        return xr.Dataset(
            variables, attrs={**attrs, "violations": describe(theory.violations), "homogenization_agrees": 0}
        )

    cones = _Cones(theory, found.orders)
    chosen = [fair, *(np.flatnonzero(cones.codes == code)[:_PER_CONE] for code in range(len(cones.names)))]
    ladder = Ladder(theory, np.concatenate(chosen if len(cones.names) > 1 else [fair]), request.epsilons)
    in_cone = cones.codes_of(ladder.orders)
    groups = [in_cone == code for code in range(len(cones.names))]
    is_fair = ladder.places < len(fair)
    variables |= ladder.variables(is_fair, groups, request.accuracy, shares.confidence)
    error = ladder.error * ensemble.settings.tolerance / theory.settings.tolerance
    variables |= {
        "remainder": by_member(remainder),
        "single_remainder": by_member(single),
        **{f"predicted_deviation_{name}": by_member(z) for name, z in zip(names, found.predicted.T, strict=True)},
        **shares.of("accurate_share", remainder <= request.accuracy * deviation + error, unknown),
        **shares.of("single_accurate_share", single <= request.accuracy * deviation + error, unknown),
        "predicted_cone": by_member(cones.codes.astype(FLAG), long_name="the member's place along cone"),
        **_orders(cones, found, seen, shares),
        **_distributions(found, names, [ensemble.model.units.get(name, "") for name in names]),
    }
    compared = xr.Dataset(variables, attrs=attrs)
    orders = np.append(compared.cone_remainder_order.dropna("cone"), compared.remainder_order)
    # The ladder is run afresh, so it cannot vouch for stored members: they must be no worse than its own at ε = 1.
    rung, tried = compared.scaled_accurate_share.values[ladder.epsilons == 1], len(np.unique(ladder.places[is_fair]))
    alike = (proportion(rung * tried, tried, _SURELY).low <= compared.accurate_share_high.item()).all()
    return compared.assign_attrs(homogenization_agrees=int((orders >= SECOND_ORDER).all() and alike))


class _Cones:
    """The predicted cones, the most frequent first. `codes` gives each member's place among `names`."""

    def __init__(self, theory: Theory, orders: Any) -> None:
        _, first, counts = np.unique(number_rows(orders), return_index=True, return_counts=True)
        self._listed = orders[first[np.argsort(-counts, kind="stable")[:MOST_CONES]]]
        self.names = [theory.cone_name(order) for order in self._listed] + [OTHER] * (len(counts) > MOST_CONES)
        self.codes = self.codes_of(orders)

    def codes_of(self, orders: Any) -> Any:
        return np.minimum(number_rows(np.vstack([self._listed, orders])), len(self._listed))[len(self._listed) :]


def _orders(cones: _Cones, found: Assessment, seen: Observation, shares: Shares) -> dict[str, Any]:
    """Predicted against observed orders, among the members that have been through all the macro events."""
    observed = seen.orders[:, : found.orders.shape[1]]
    done = (found.standing <= EXTENDED) & ((observed >= 0).sum(axis=1) >= (found.orders >= 0).sum(axis=1))
    columns = list(dict.fromkeys([*cones.names, OTHER]))
    counts = confusion(cones.codes[done], cones.codes_of(observed)[done], len(cones.names), len(columns))
    return {
        "cone": ("cone", cones.names),
        "observed_cone": ("observed_cone", columns),
        "cone_members": ("cone", np.bincount(cones.codes, minlength=len(cones.names))),
        "cone_confusion": (("cone", "observed_cone"), counts),
        **shares.of("order_agreement", (observed == found.orders).all(axis=1), among=done),
    }


def _distributions(found: Assessment, names: list[str], units: list[str]) -> dict[str, Any]:
    """Of the deviation from the nominal, over the members that are compared.

    The Wasserstein distance of two samples of one size is the mean distance between their sorted values.
    """
    if (kept := found.standing <= EXTENDED).sum() < 2:
        return {}
    means, covariances, quantiles, distances = [], [], [], []
    for z in (found.deviation, found.predicted, found.single):
        sample = np.ascontiguousarray(z[kept].T)
        means.append(sample.mean(axis=1))
        covariances.append(np.atleast_2d(np.cov(sample)))
        sample.sort(axis=1)
        places = QUANTILES * (sample.shape[1] - 1)
        quantiles.append([np.interp(places, np.arange(len(one)), one) for one in sample])
        if z is found.deviation:
            observed = sample
        distances.append(np.abs(sample - observed).mean(axis=1))
    both = ("estimate", "compared_state")
    return {
        "estimate": ("estimate", list(ESTIMATES)),
        "compared_state": ("compared_state", names, {"state_units": json.dumps(units)}),
        "second_state": ("second_state", names),
        "quantile_level": ("quantile_level", QUANTILES),
        "deviation_mean": (both, means),
        "deviation_covariance": ((*both, "second_state"), covariances),
        "deviation_quantile": ((*both, "quantile_level"), quantiles),
        "wasserstein": (both, distances),
    }
