"""The nominal's segments, extended past their events in either direction, and the linear flow along them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.definitions import needed
from saltus.description.events import Event
from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.studies.homogenization.nominal import Nominal, Point
from saltus.studies.homogenization.transitions import one_mode
from saltus.values.kinds import Floats, Signal
from saltus.variational.saltation import Saltation
from saltus.variational.tangents import Variational, variational

# +1 runs a flow forward. With −1 the run's own clock shows −t, and the flow goes backward.
HEADING = sp.Symbol("flow_heading")
# A guard that turns within this many tolerances of zero, in units of its own size, touches it.
TOUCHING = 10
# A guard that has just been let go lies flat at zero, where rounding makes it seem to turn. This share of the
# segment is skipped: by then a gap that opens as t³ has passed that noise.
_FLAT_START = 1e-3


def extend(
    nominal: Nominal, columns: tuple[str, ...], starts: Sequence[Point], times: Sequence[float]
) -> tuple[Floats, Floats]:
    """From each start to its time, in its mode whatever guards it meets: the state, and ∂state/∂w at the start.

    Both are NaN where the flow cannot be followed that far.
    """
    count, width = len(nominal.names), len(nominal.names) + len(columns)
    states, matrices = np.empty((len(starts), count)), np.empty((len(starts), count, width))
    groups: dict[tuple[str, int], list[int]] = {}
    for index, (start, end) in enumerate(zip(starts, times, strict=True)):
        groups.setdefault((start.mode, 1 if end >= start.time else -1), []).append(index)
    for (mode, heading), chosen in groups.items():
        linear = linear_flow(nominal.model, mode, columns)
        begun = np.repeat([[starts[i].time, times[i], *starts[i].state] for i in chosen], width, axis=0).T
        seeds = [linear.name(name, 0) for name in (*nominal.names, *columns)]
        values = {**linear.starts(), **nominal.constants, **_signals(nominal.signals, heading), HEADING.name: heading}
        values |= zip(nominal.names, begun[2:], strict=True)
        values |= zip(seeds, np.tile(np.eye(width), len(chosen)), strict=True)
        settings = Settings(start_time=heading * begun[0], until=heading * begun[1], tolerance=nominal.tolerance)
        result = Ensemble(linear.model, values, settings).run(0, len(chosen) * width)
        failed = np.where(result["status"] == 0, 0.0, np.nan)[:, None]
        states[chosen] = (np.stack([result[name] for name in nominal.names], axis=-1) + failed)[::width]
        tangents = linear.matrix(result, nominal.names)[..., 0] + failed
        matrices[chosen] = tangents.reshape(len(chosen), width, count).transpose(0, 2, 1)
    return states, matrices


@lru_cache(maxsize=256)
def linear_flow(model: Model, mode: str, columns: tuple[str, ...]) -> Variational:
    """One mode with no events and one tangent, which each member of a run points along a direction of its own."""
    clock = {time: HEADING * time}
    definitions = needed(model.definitions, model.modes[mode].values(), mode)
    flow = one_mode(
        model,
        mode,
        {symbol: value.xreplace(clock) for symbol, value in definitions.items()},
        {state: HEADING * rate.xreplace(clock) for state, rate in model.modes[mode].items()},
        parameters={**model.parameters, HEADING: 1},
    )
    return variational(flow, 1, parameters=columns)


def _signals(signals: Mapping[str, Signal], heading: int) -> dict[str, Signal]:
    return {name: Signal(heading * one.times[::heading], one.values[::heading]) for name, one in signals.items()}


def grazes(nominal: Nominal, starts: Sequence[Point], ends: Sequence[float]) -> list[tuple[float, str]]:
    """The times at which a guard touches zero between macro events without firing, with its event's name."""
    found: list[tuple[float, str]] = []
    for mode in dict.fromkeys(start.mode for start in starts):
        watcher, names = _watcher(nominal.model, mode)
        if not names:
            continue
        own = np.array([[s.time, end, *s.state] for s, end in zip(starts, ends, strict=True) if s.mode == mode]).T
        values: dict[Any, Any] = {
            **nominal.constants,
            **nominal.signals,
            **dict(zip(nominal.names, own[2:], strict=True)),
        }
        *bands, armed = list(watcher.parameters)[len(nominal.model.parameters) :]
        values |= zip(bands, TOUCHING * nominal.tolerance * nominal.sizes, strict=True)
        values[armed] = own[0] + _FLAT_START * (own[1] - own[0])
        settings = Settings(start_time=own[0], until=own[1], tolerance=nominal.tolerance)
        result = Ensemble(watcher, values, settings).run(0, own.shape[1])
        endings = zip(result["time"], (watcher.statuses[code] for code in result["status"]), strict=True)
        found += [(float(when), names[status]) for when, status in endings if status in names]
    return sorted(found)


@lru_cache(maxsize=256)
def _watcher(model: Model, mode: str) -> tuple[Model, dict[str, str]]:
    """One mode's flow, which ends where a guard turns at zero, and the event that each such ending stands for."""
    saltation = Saltation(model)
    bands = [saltation.symbol(state, "band") for state in model.states]
    armed = saltation.symbol("time", "armed")
    slopes = [saltation.tangent({state: band}, band.name) for state, band in zip(model.states, bands, strict=True)]
    events: list[Event] = []
    names: dict[str, str] = {}
    for event in model.events:
        if event.mode == mode and event.guard is not None and (rate := saltation.guard_rate(event)) != 0:
            band = sp.Add(*[_magnitude(saltation.let(slope(event.guard))) for slope in slopes])
            near = sp.Gt(band, _magnitude(saltation.let(event.guard)), evaluate=False)
            names[name := f"graze_{len(names)}"] = event.name
            when = near & event.when & sp.Gt(time, armed, evaluate=False)
            events.append(Event(name, mode, rate, -event.direction, when=when, terminal=True))
    formulas = [*model.modes[mode].values(), *(part for event in events for part in (event.guard, event.when))]
    watcher = one_mode(
        model,
        mode,
        needed(saltation.definitions, formulas, mode),
        model.modes[mode],
        parameters={**model.parameters, **dict.fromkeys([*bands, armed])},
        inputs=[*model.inputs, *saltation.input_rates],
        events=events,
        metadata={"input_rates": {rate.name: symbol.name for rate, symbol in saltation.input_rates.items()}},
    )
    return watcher, names


def _magnitude(value: sp.Expr) -> sp.Expr:
    return abs(value) if value.is_number else sp.Abs(value, evaluate=False)
