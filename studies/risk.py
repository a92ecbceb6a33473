"""The study `risk`: the probability of an outcome in each cell, and how long members last."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from saltus.campaign.resources import check_memory
from saltus.description.events import Event
from saltus.description.expressions import in_mode
from saltus.description.model import Model
from saltus.description.names import NUMERICAL_FAILURES, STATUSES
from saltus.ensemble.assignment import by_name
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.studies import statistics
from saltus.studies.batches import Batch
from saltus.studies.derived import (
    cell_shares,
    cell_table,
    checked_options,
    interval_text,
    members_summary,
    run_study_ensemble,
    with_ends,
)
from saltus.studies.outcomes import flag_codes
from saltus.values.kinds import Floats, as_positive

# What happened to these members is not known, so they widen every interval.
UNKNOWN = (*NUMERICAL_FAILURES, "outside_domain", "zeno")
# Points on one survival curve, and on those of all cells together.
_POINTS, _ALL_POINTS = 256, 2**21
# Bytes that sorting takes for each member.
_SORTING = 100


def risk(
    model: Model,
    values: Mapping[Any, Any],
    *,
    until: Any = None,
    crossings: int | None = None,
    outcome: str | Sequence[str] | None = None,
    exceeds: Mapping[str, float] | None = None,
    pooled: str | Sequence[str] | None = None,
    confidence: float = 0.95,
    **options: Any,
) -> xr.Dataset:
    """The probability of an outcome in each cell, with its interval, and the time or the crossings until it comes.

    With `crossings`, members run as in `return_map`, and otherwise as in `simulate`, whose options this takes.

    | Option | Meaning |
    |---|---|
    | `outcome` | the status or statuses that count; by default every terminal event |
    | `exceeds` | {state or output: limit}: a magnitude that reaches its limit ends the run as `<name>_exceeded` |
    | `pooled` | axes whose cells are trials; with one member a cell, by default those of starts and of signals |
    | `confidence` | the level of the intervals |

    docs/risk.md describes the result.
    """
    values = by_name(values)
    how, deciding = checked_options(model, options)
    if until is None and crossings is None:
        raise SaltusError("risk needs to know how long members run. Give until= or crossings=.")
    if exceeds:
        if not isinstance(exceeds, Mapping):
            raise SaltusError(f"exceeds is {exceeds!r}. Give a limit for each name, as in {{'tilt': 0.5}}.")
        model = _limited(model, tuple((str(n), as_positive(v, f"The limit of {n}")) for n, v in exceeds.items()))
    counted = _chosen(outcome, model.statuses, "status") or list(model.statuses[len(STATUSES) :])
    if not counted:
        raise SaltusError(f"The model {model.name!r} has no terminal event. Give exceeds=, or a status as outcome=.")
    own = {"outcome": counted, "confidence": statistics.as_confidence(confidence)}
    plain = Ensemble(model, values, Settings.of(until=until, crossings=crossings, **deciding))
    axes = plain.members.axes
    if pooled is None and plain.members.count == 1:
        pooled = [name for name, axis in axes.items() if axis.holds_signals or name in plain.assignment.starts]
    own["pooled"] = [plain.variable(name) for name in _chosen(pooled, list(axes), "axis")]
    if how.summary is not None:
        asked = how.summary if isinstance(how.summary, Mapping) else {}
        how = replace(how, summary={**asked, "pooled": False})  # the probability is wanted in each cell
    elif how.shard is None:  # shards may be merged on a larger machine
        _check_sorting(plain.size)
    ensemble = Batch("risk", model, values, plain.settings)
    ensemble.declare("probability", "survival", "duration", "failure_rate", "median_life", "mean_life")
    ensemble.own_attributes["risk_options"] = json.dumps(own)
    return run_study_ensemble(ensemble, how, conclude)


def _check_sorting(members: int) -> None:
    check_memory(_SORTING * members, "Sorting the members by their lives", "Give summary=True, or fewer members.")


def _chosen(given: Any, known: Sequence[str], what: str) -> list[str]:
    names = list(map(str, given)) if isinstance(given, list | tuple) else [] if given is None else [str(given)]
    for name in set(names) - set(known):
        raise SaltusError(f"There is no {what} {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(names))


@lru_cache(maxsize=32)
def _limited(model: Model, limits: tuple[tuple[str, float], ...]) -> Model:
    """The limits are parameters, so that changing them compiles nothing."""
    known = {state.name: state for state in model.states} | dict(model.outputs)
    events, parameters = list(model.events), dict(model.parameters)
    for name, value in limits:
        if name not in known:
            raise SaltusError(f"exceeds names {name!r}, which is no state or output. {suggest(name, known)}")
        limit, ending = sp.Symbol(f"{name}_limit"), f"{name}_exceeded"
        parameters[limit] = value
        for mode in model.modes:
            if (quantity := in_mode(known[name], mode)) != 0:
                events += [Event(ending, mode, limit - side * quantity, -1, terminal=True) for side in (1, -1)]
                events.append(Event(ending, mode, when=sp.Abs(quantity) > limit, terminal=True))
    return model.replace(events=events, parameters=parameters)


def conclude(result: xr.Dataset) -> xr.Dataset:
    if "probability" in result.variables:
        return result
    own = json.loads(result.attrs["risk_options"])
    dims, estimate = cell_shares(result, "status", own["outcome"], UNKNOWN, own["confidence"], own["pooled"])
    found = with_ends("probability", dims, estimate, confidence=own["confidence"])
    return result.assign(found if "summary" in result.attrs else found | _lives(result, dims, own))


def summary(result: xr.Dataset) -> str:
    result = conclude(result)
    own = json.loads(result.attrs["risk_options"])
    columns = {f"probability ({own['confidence']:.0%} interval)": lambda cell: interval_text(cell, "probability")}
    if "median_life" in result.variables:
        unit = "" if (units := result["duration"].attrs["units"]) == "1" else f" ({units})"
        columns[f"median life{unit}"] = lambda cell: f"{float(cell['median_life']):.4g}".replace("nan", "not reached")
    title = f"The risk of {' or '.join(own['outcome'])}" + f", over {', '.join(own['pooled'])}" * bool(own["pooled"])
    return f"{members_summary(result)}\n\n{title}\n{cell_table(result, result['probability'].dims, columns)}"


def _lives(result: xr.Dataset, dims: list[Any], own: Mapping[str, Any]) -> dict[str, xr.Variable]:
    status, codes, confidence = result["status"], flag_codes(result["status"]), own["confidence"]
    _check_sorting(status.size)

    def by_cell(variable: xr.DataArray) -> np.ndarray:
        ordered = variable.broadcast_like(status).transpose(*dims, ...)
        return np.asarray(ordered.values.reshape(*ordered.shape[: len(dims)], -1))

    failed = np.isin(by_cell(status), [codes[name] for name in own["outcome"]])
    if "crossings" in result.variables:
        # A member fails on its way to the crossing after its last.
        durations = by_cell(result["crossings"]) + 1.0 * (failed & (by_cell(status) >= len(STATUSES)))
        horizon, unit = float(result.attrs["crossings"]), "crossings"
    else:
        durations = by_cell(result["time"] - result.get("start_time", result.attrs.get("start_time", 0.0)))
        horizon, unit = float(durations.max()), result["time"].attrs.get("units", "1")
    # What has come to rest for good lasts as long as any.
    durations = np.where((by_cell(status) == codes["converged"]) & ~failed, horizon, durations)
    at = _curve_points(durations[failed], horizon, unit == "crossings", failed.size // failed.shape[-1])
    median, mean = statistics.lives(durations, failed)
    rate = statistics.rate(failed.sum(axis=-1), durations.sum(axis=-1), confidence)
    return {
        "duration": xr.Variable("duration", at, {"units": unit}),
        **with_ends("survival", [*dims, "duration"], statistics.survival(durations, failed, at, confidence)),
        **with_ends("failure_rate", dims, rate, units="1" if unit == "1" else f"1/{unit}"),
        "median_life": xr.Variable(dims, median, {"units": unit}),
        "mean_life": xr.Variable(dims, mean, {"units": unit, "long_name": "mean life, up to the longest run"}),
    }


def _curve_points(failures: Floats, horizon: float, whole: bool, cells: int) -> Floats:
    """Half are evenly spaced, and half lie where the failures are."""
    shares = np.linspace(0, 1, int(np.clip(_ALL_POINTS // cells, 4, _POINTS)) // 2)
    dense = np.quantile(failures, shares, method="nearest") if len(failures) else failures
    points = np.concatenate([horizon * shares, dense])
    return np.unique(points.round() if whole else points)
