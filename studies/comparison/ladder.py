"""The remainder against ε: some of the members run again, with their departure from the nominal scaled by ε."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.ensemble.ensemble import Ensemble
from saltus.studies.comparison.assessment import Theory
from saltus.studies.comparison.observation import EXTENDED, Observer
from saltus.values.kinds import Axis, Floats

RUNGS_PER_DECADE, DECADES = 4, 6
# The ladder's top is the ensemble itself, or higher if that moves nothing by this share of its own size. It ends
# DECADES below the ε at which the deviation at the horizon is that large.
_LARGE = 0.1
# The integrator's error over a run, in tolerances times the state's size. A remainder counts from ten times that.
_ERROR, _CLEAR = 10, 10
# A nominal that cannot be repeated to this share of its size gets no more allowance, and fails the comparison.
_WORST = 1e-6
# The order is fitted over the lowest two decades that are clear of that error, and needs at least three rungs.
_FITTED, _FEWEST_RUNGS = 2 * RUNGS_PER_DECADE + 1, 3
# The share of the directions that must meet the accuracy at an ε, and at all below it.
MOST = 0.95


class Ladder:
    """`norms` is (deviation, remainder, single remainder) by (ε, direction), and NaN where a member is not compared."""

    def __init__(self, theory: Theory, numbers: Mapping[str, Floats], chosen: Any, epsilons: Floats | None) -> None:
        """`numbers` are those of some members, and `chosen` the places among them of the directions."""
        perturbation, self.automatic = theory.perturbation, epsilons is None
        # Each direction is run in every cell of the axes of signals.
        cells = int(np.prod([len(axis) for axis in perturbation.sources.values() if isinstance(axis, Axis)]))
        chosen = chosen[: max(1, len(chosen) // cells)]
        departures = {name: own[chosen] - perturbation.centre[name] for name, own in numbers.items()}
        self.epsilons = _epsilons(theory, departures, len(chosen)) if epsilons is None else epsilons
        self.error = _integration_error(theory)
        self.places = np.tile(np.arange(len(chosen)), cells)
        settings, responses, norms, compared = theory.settings.replace(samples=len(chosen)), None, [], []
        for epsilon in self.epsilons:
            scaled = {name: perturbation.centre[name] + epsilon * one for name, one in departures.items()}
            ensemble = Ensemble(perturbation.model, perturbation.values(scaled, epsilon), settings)
            settings, seen = ensemble.settings, Observer(ensemble, theory.linear, theory.horizon).everyone()
            responses = responses or theory.responses(*ensemble.members.between(0, ensemble.size), settings.tolerance)
            found = theory.assess(seen, {name: one[self.places] for name, one in scaled.items()}, responses, epsilon)
            norms.append(found.norms())
            compared.append(found.standing <= EXTENDED)
            if len(norms) == 1:
                self.orders = found.orders
        self.norms, self.compared = np.array(norms).swapaxes(0, 1), np.array(compared)

    def curve(self, which: int, directions: Any) -> Floats:
        """The root mean square over the directions that are compared."""
        squares = self.norms[which][:, directions] ** 2
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sqrt(np.nansum(squares, axis=1) / np.isfinite(squares).sum(axis=1)))

    def order(self, which: int, directions: Any, confidence: float) -> tuple[float, float, float, float, float]:
        """The slope of log(root mean square) against log ε, its interval, and the range of ε that was fitted.

        The interval joins the regression's error, which shows curvature, and the jackknife's over the directions. The
        order is infinite where the remainder never rises above the integrator's error, and NaN if nothing compares.
        """
        from scipy.special import stdtrit

        curve = self.curve(which, directions)
        rungs = np.flatnonzero(curve > _CLEAR * self.error)[: _FITTED if self.automatic else None]
        squares = self.norms[which][rungs][:, directions] ** 2
        while len(rungs) > _FEWEST_RUNGS and np.isnan(squares).any(axis=0).mean() > 0.5:
            rungs, squares = rungs[:-1], squares[:-1]
        squares = squares[:, np.isfinite(squares).all(axis=0)]
        if len(rungs) < _FEWEST_RUNGS or not squares.size:
            exact = np.inf if len(rungs) < _FEWEST_RUNGS <= np.isfinite(curve).sum() else np.nan
            return exact, exact, exact, np.nan, np.nan
        x, total, count = np.log(self.epsilons[rungs]), squares.sum(axis=1), squares.shape[1]
        x, y = x - x.mean(), np.log(total) / 2
        slope = x @ y / (x @ x)
        variance = np.sum((y - y.mean() - slope * x) ** 2) / (len(x) - 2) / (x @ x)
        if count > 1:
            others = np.log(np.maximum(total[:, None] - squares, self.error**2)) / 2
            variance += (count - 1) * np.var(x @ others / (x @ x))
        half = stdtrit(len(x) - 2, (1 + confidence) / 2) * np.sqrt(variance)
        return slope, slope - half, slope + half, *self.epsilons[rungs[[0, -1]]]

    def accurate(self, which: int, directions: Any, accuracy: float) -> Floats:
        """At each ε, the share of directions whose remainder is within `accuracy` of their deviation."""
        deviation, remainder = self.norms[0][:, directions], self.norms[which][:, directions]
        return np.asarray(np.mean(remainder <= accuracy * deviation + self.error, axis=1))

    def largest(self, shares: Floats) -> float:
        met = np.logical_and.accumulate(shares >= MOST)
        return float(self.epsilons[met][-1]) if met.any() else 0.0

    def variables(self, fair: Any, cones: Sequence[Any], accuracy: float, confidence: float) -> dict[str, Any]:
        """`fair` marks the directions that are a fair sample of the ensemble, and `cones` those of each cone."""
        found: dict[str, Any] = {
            "perturbation_scale": ("perturbation_scale", self.epsilons, {"long_name": "ε, which is 1 in the ensemble"}),
            "scaled_compared_share": ("perturbation_scale", self.compared[:, fair].mean(axis=1)),
            "scaled_deviation": ("perturbation_scale", self.curve(0, fair)),
            "deviation_order": self.order(0, fair, confidence)[0],
            "integration_error": self.error,
        }
        for which, name in ((1, "remainder"), (2, "single_remainder")) if cones else ():
            overall, each = self.order(which, fair, confidence), [self.order(which, one, confidence) for one in cones]
            for place, end in enumerate(("", "_low", "_high")):
                found[f"{name}_order{end}"] = overall[place]
                found[f"cone_{name}_order{end}"] = "cone", [one[place] for one in each]
            shares, prefix = self.accurate(which, fair, accuracy), name.removesuffix("remainder")
            found |= {
                f"scaled_{name}": xr.Variable("perturbation_scale", self.curve(which, fair), {"fitted": overall[3:]}),
                f"cone_scaled_{name}": (("cone", "perturbation_scale"), [self.curve(which, one) for one in cones]),
                f"scaled_{prefix}accurate_share": ("perturbation_scale", shares),
                f"{prefix}largest_epsilon": self.largest(shares),
            }
        return found


def _integration_error(theory: Theory) -> float:
    """A sensitive motion magnifies the tolerance, which shows when the nominal is run again with another step."""
    linear, size = theory.linear, float(np.linalg.norm(theory.linear.nominal.sizes))
    error = _ERROR * linear.nominal.tolerance * size
    if theory.violations:
        return error
    perturbation, settings = theory.perturbation, theory.settings.replace(step=linear.nominal.step / np.sqrt(2))
    nominal = Ensemble(perturbation.model, perturbation.nominal_values, settings)
    again = Observer(nominal, linear, theory.horizon).everyone()
    ((state, _),) = linear.extended([linear.stop(theory.horizon)])
    return float(np.clip(np.nan_to_num(np.linalg.norm(again.states - state)), error, max(error, _WORST * size)))


def _epsilons(theory: Theory, departures: dict[str, Floats], count: int) -> Floats:
    centre, linear = theory.perturbation.centre, theory.linear
    w = theory.departures({name: centre[name] + one for name, one in departures.items()}, count)
    # A state or a constant that the nominal leaves near zero gives no scale, so none counts as smaller than 1.
    sizes = np.maximum([*linear.nominal.sizes, *(abs(centre.get(name, 0)) for name in theory.columns)], 1.0)
    moved = grown = np.median(np.abs(w / sizes).max(axis=1))
    if not theory.violations:
        z = linear.predict(w, [linear.stop(theory.horizon)]).z[:, 0]
        grown = max(moved, np.median(np.abs(z / sizes[: linear.count]).max(axis=1)))
    top, bottom = (np.log10(_LARGE / size) if size > 0 else 0.0 for size in (moved, grown))
    top = 0.0 if theory.perturbation.shapes else max(top, 0.0)
    bottom = np.clip(min(bottom, top) - DECADES, top - 2 * DECADES, 0)
    rungs = np.arange(int(RUNGS_PER_DECADE * bottom), int(RUNGS_PER_DECADE * top) + 1)
    return np.asarray(10 ** (rungs / RUNGS_PER_DECADE))
