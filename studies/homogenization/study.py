"""The study `homogenization`: one perturbed motion beside its first-order approximation, in time and against ε."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.codegen.evaluate import evaluator
from saltus.description.expressions import as_formula
from saltus.description.model import Model, bind
from saltus.ensemble.assignment import by_name
from saltus.ensemble.ensemble import Ensemble
from saltus.errors import SaltusError, suggest
from saltus.storage.provenance import attributes
from saltus.studies.homogenization.hybrid_time import hybrid_time
from saltus.studies.homogenization.theory import Homogenization, homogenize
from saltus.studies.summaries import table
from saltus.values.kinds import Floats, as_number, as_numbers

MOTIONS = ("nominal", "perturbed", "approximation")
_SAMPLES = 1001
# Evenly spaced for the paper's figure, and by decades down to where the remainder meets the integrator's error.
_EPSILONS = np.unique(np.concatenate([np.linspace(0.05, 1, 20), np.logspace(-4, -1.5, 11)]))
# The order is fitted over these: small enough for the leading term, and well above that error.
FITTED = (0.99e-4, 1.01e-2)


def first_order_study(
    model: Model,
    values: Mapping[Any, Any],
    *,
    until: float,
    perturbation: Mapping[Any, float],
    at: Any = None,
    outlines: Sequence[Any] = (),
    start_time: float | None = None,
    start_mode: str | None = None,
    tolerance: float | None = None,
) -> xr.Dataset:
    """The nominal α, the motion x that `perturbation` of its start and parameters gives, and α + z.

    At the times `at`, by default `until`, the perturbation is also scaled by ε. `outlines` are lists of [x, y] formulas
    that draw the mechanism, for snapshots.
    """
    theory = homogenize(model, values, until=until, start_time=start_time, start_mode=start_mode, tolerance=tolerance)
    nominal, states = theory.linear.nominal, list(theory.states)
    theory.linear.require()
    base = {**dict(zip(states, nominal.start.state, strict=True)), **nominal.constants}
    changes = {name: as_number(one, f"The perturbation of {name}") for name, one in by_name(perturbation).items()}
    for name in changes.keys() - base.keys():
        raise SaltusError(f"There is no state or parameter {name!r} to perturb. {suggest(name, base)}")
    z0, parameters = [changes.get(name, 0.0) for name in states], {k: changes[k] for k in changes.keys() - set(states)}

    def perturbed(epsilons: Floats, times: Floats) -> tuple[Floats, dict[str, Any]]:
        scaled = {name: base[name] + epsilons * changes.get(name, 0.0) for name in {*changes, states[0]}}
        length = 4 * (nominal.firings + 4)  # a member that needs more has left the theory
        settings = theory.settings.replace(times=times, record_events=length, outputs=())
        log = Ensemble(nominal.model, nominal.values | scaled, settings).run(0, len(epsilons))
        return np.stack([log[f"trajectory_{name}"] for name in states], axis=-1), log

    at = np.unique(as_numbers(np.atleast_1d(until if at is None else at), "at"))
    z, (scaled, logs) = theory.predict(z0, parameters, times=at), perturbed(_EPSILONS, at)
    macro, micro, _ = _hybrid(theory, logs, at)
    outside = (micro != 0) | (macro != [theory.linear.stop(time).macro for time in at])
    errors = np.where(outside[..., None], np.nan, scaled - theory.nominal(at))

    times = np.linspace(nominal.start.time, until, _SAMPLES)
    firings = logs["event_time"][-1]
    snapshots = _snapshots(firings[~np.isnan(firings)], at, nominal.start.time)
    times = np.unique(np.concatenate([times, snapshots]))
    motions, log = perturbed(np.array([0.0, 1.0]), times)
    motions = np.array([*motions, motions[0] + theory.predict(z0, parameters, times=times)])
    counters = zip(("macro", "micro", "descriptor"), _hybrid(theory, log, times), strict=True)
    sizes = ("epsilon", "at")
    result = xr.Dataset(
        {
            "trajectory": (("motion", "output_time", "state"), motions),
            **{name: (("run", "output_time"), one) for name, one in counters},
            "error_norm": (sizes, np.linalg.norm(errors, axis=-1)),
            "approximation_norm": (sizes, np.outer(_EPSILONS, np.linalg.norm(z, axis=-1))),
            "remainder": (sizes, np.linalg.norm(errors - _EPSILONS[:, None, None] * z, axis=-1)),
        },
        {"motion": list(MOTIONS), "run": list(MOTIONS[:2]), "state": states, "epsilon": _EPSILONS},
        {"study": "homogenization", **attributes(model, theory.values, theory.settings), "theory": repr(theory)},
    )
    units = {"units": model.units["time"]} if "time" in model.units else {}
    result = result.assign_coords(output_time=("output_time", times, units), at=("at", at, units))
    result.attrs["guards"] = json.dumps([event.guards for event in theory.events])
    result.attrs["perturbation"] = json.dumps(changes)
    fit = result.remainder.sel(epsilon=slice(*FITTED))
    with np.errstate(all="ignore"):
        spread = np.log(fit.epsilon) - np.log(fit.epsilon).mean()
        result["remainder_order"] = xr.dot(spread, np.log(fit)) / xr.dot(spread, spread)
    if len(outlines):
        moved = {name: base[name] + np.array([[0], [1], [1]]) * changes.get(name, 0.0) for name in nominal.constants}
        chosen = motions[:, np.searchsorted(times, snapshots)]
        given = {**moved, **dict(zip(states, np.moveaxis(chosen, -1, 0), strict=True)), "time": snapshots}
        points = _outlines(nominal.model, outlines, given, chosen.shape[:2])
        result = result.assign_coords(snapshot=("snapshot", snapshots, units))
        result["outline"] = ("motion", "snapshot", "corner", "plane"), points
    return result


def summary(result: xr.Dataset) -> str:
    rows = [("at t", "error", "predicted", "remainder", "its order in epsilon")]
    for time in result["at"].values:
        one = result.sel(at=time).isel(epsilon=-1)
        norms = (f"{one[name].item():.4g}" for name in ("error_norm", "approximation_norm", "remainder"))
        rows.append((f"{time:.6g}", *norms, f"{one.remainder_order.item():.2f}"))  # type: ignore[arg-type]
    return f"{result.attrs['theory']}\n{table(rows)}"


def _hybrid(theory: Homogenization, log: Mapping[str, Any], times: Floats) -> list[Any]:
    """The macro index, the micro index and the descriptor of each member at each time."""
    passed = (log["event_time"][:, None, :] <= times[:, None]).sum(axis=-1)
    logged = hybrid_time(theory.linear, log).logged
    return [np.take_along_axis(np.insert(one, 0, 0, axis=1), passed, axis=1) for one in logged]


def _snapshots(firings: Floats, at: Floats, start: float) -> Floats:
    """The start, the times asked for, and the way to and through the perturbed motion's first two events."""
    first = np.unique(firings)[:2]
    return np.unique([start, *([(start + first[0]) / 2, first.mean()] if len(first) else []), *at])


def _outlines(model: Model, outlines: Sequence[Any], given: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
    """All the lines as one, with NaN between them."""
    lines = []
    for line in outlines:
        if np.shape(np.array(line, object))[1:] != (2,):
            raise SaltusError(f"An outline is {line!r:.80}. Give a list of points, each as [x, y].")
        formulas = [bind(as_formula(f, "An outline"), "An outline", model.symbols) for point in line for f in point]
        points = np.stack([np.broadcast_to(one, shape) for one in evaluator(model, formulas)(given)], axis=-1)
        lines += [points.reshape(*shape, -1, 2), np.full((*shape, 1, 2), np.nan)]
    return np.concatenate(lines, axis=-2)
