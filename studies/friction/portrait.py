"""The study `gait_portrait`: one period of a gait, with its contact forces and impulses."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.codegen.evaluate import evaluator
from saltus.description.model import Model, as_model
from saltus.ensemble.assignment import by_name
from saltus.errors import SaltusError, suggest
from saltus.studies.demand.models import rough_contacts
from saltus.studies.orbits.periodic import periodic_orbit
from saltus.studies.return_map import return_map
from saltus.values.kinds import Floats, as_count
from saltus.variational.closing import close_loop

# Straight lines between so many samples place the ends of a scuff to a millionth of the period.
_SAMPLES = 2001
_MOST_EVENTS = 1000


def gait_portrait(
    model: Model,
    values: Mapping[Any, Any],
    *,
    crossings: int = 1,
    positions: Sequence[str] | None = None,
    clearance: str | None = None,
    tolerance: float | None = None,
    start_mode: str | None = None,
) -> xr.Dataset:
    """The periodic orbit near the guess in `values`, as `periodic_orbit` gives it, with its motion over one period.

    `positions` names the states to draw, each of which has another state as its rate; by default all that move.
    `clearance` names an output, such as a swing foot's height, that is scuffing while it is below zero.
    """
    model, values = as_model(model), by_name(values)
    for name, value in values.items():
        if not (np.isscalar(value) or isinstance(value, Mapping) or hasattr(value, "free_symbols")):
            raise SaltusError(f"A portrait is of one gait, and {name} varies. Give it one number.")
    rates = _rates(model)
    chosen = None if positions is None else [positions] if isinstance(positions, str) else list(map(str, positions))
    for name in set(chosen or ()) - rates.keys():
        raise SaltusError(f"{name!r} is no state whose rate is another state. {suggest(name, rates)}")
    if clearance is not None and clearance not in model.outputs:
        raise SaltusError(f"The model has no output {clearance!r}. {suggest(clearance, model.outputs)}")

    crossings = as_count(crossings, "crossings")
    orbit = periodic_orbit(model, values, crossings=crossings, tolerance=tolerance, start_mode=start_mode)
    assert model.section
    values |= {name: orbit[name].item() for name in model.section.coordinates}
    # A sample at the period itself would be taken after the event that ends it.
    times = np.linspace(0, orbit["period"].item() * (1 - 1e-8), _SAMPLES)
    same = {"crossings": crossings, "tolerance": orbit.attrs["tolerance"], "start_mode": start_mode}
    result = return_map(model, values, times=times, record_events=_MOST_EVENTS, outputs=list(model.outputs), **same)
    result = result.isel(event=slice(result["events"].item()))
    kept = ("period", "multiplier_real", "multiplier_imag", "stable", "friction_demand")
    result = result.assign({name: orbit[name] for name in kept if name in orbit})
    result = result.assign(_contact_variables(model, values, result.isel(member=0)))
    if clearance is not None:
        begins, ends = _below_zero(times, result[f"trajectory_{clearance}"].values[0])
        units = result["time"].attrs
        result = result.assign(scuff_start=("scuff", begins, units), scuff_end=("scuff", ends, units))
    moving = [name for name in rates if np.ptp(result[f"trajectory_{name}"].values) > 0]
    drawn: dict[str, Any] = {"rates": {}, "clearance": clearance}
    for name in chosen or moving:
        if len(set(rates[name])) > 1:
            result = result.assign(_switched_rate(result, f"{name}_rate", rates[name]))
        drawn["rates"][name] = f"{name}_rate" if len(set(rates[name])) > 1 else rates[name][0]
    return result.assign_attrs(
        study="gait_portrait", portrait=json.dumps(drawn | {"contacts": model.metadata.get("contacts", [])})
    )


def _rates(model: Model) -> dict[str, list[str]]:
    """The state that is each position's rate, in each mode. Where that is no state, the first that is stands in."""
    found = {}
    for state in model.states:
        own = [flow[state] if flow[state] in model.states else None for flow in model.modes.values()]
        if first := next(filter(None, own), None):
            found[state.name] = [(rate or first).name for rate in own]
    return found


def _switched_rate(result: xr.Dataset, name: str, by_mode: list[str]) -> dict[str, xr.DataArray]:
    """A rate that is another state in some modes, as a shank's is the thigh's once the knee has locked."""
    after = result["event_mode"]
    modes = {"trajectory": result["trajectory_mode"], "after": after}
    modes["before"] = after.shift(event=1, fill_value=modes["trajectory"].values[0, 0])
    found = {}
    for prefix, mode in modes.items():
        states = [result[f"{prefix}_{rate}"] for rate in by_mode]
        found[f"{prefix}_{name}"] = states[0].copy(data=np.take_along_axis(np.array(states), mode.values[None], 0)[0])
    return found


def _contact_variables(model: Model, values: Mapping[str, Any], member: xr.Dataset) -> dict[str, Any]:
    """Each contact's μ at the start, and its Λt/Λn at each event: NaN where that is no impact of its own."""
    closed, numbers = close_loop(model, values, on_section=True)
    before = numbers | {state.name: member[f"before_{state}"].values for state in model.states}
    before["time"] = member["event_time"].values
    names = np.array(model.event_names, str)[member["event_name"].values]
    start = numbers | {state.name: member[f"trajectory_{state}"].values[0] for state in model.states}
    found: dict[str, Any] = {}
    for contact in rough_contacts(model):
        ratio = np.full(len(names), np.nan)
        for impact in contact["impacts"]:
            (own,) = evaluator(closed, [closed.symbols[impact["impulse_ratio"]]])(before)
            ratio = np.where(names == impact["event"], own, ratio)
        (friction,) = evaluator(closed, [closed.symbols[contact["friction"]]])(start)
        found[f"impulse_ratio_{contact['name']}"] = (("member", "event"), ratio[None])
        found[f"friction_{contact['name']}"] = ("member", [float(friction)])
    return found


def _below_zero(times: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The intervals in which a height is below zero by more than the error of a foot that is on the ground."""
    below = np.pad(heights < -1e-9 * np.abs(heights).max(), 1)
    edges = np.flatnonzero(np.diff(below))
    before, after = np.maximum(edges - 1, 0), np.minimum(edges, len(times) - 1)
    drop = heights[before] - heights[after]
    share = np.divide(heights[before], drop, out=np.zeros(len(edges)), where=drop != 0).clip(0, 1)
    crossings = times[before] + share * (times[after] - times[before])
    return crossings[::2], crossings[1::2]
