"""Members that die down to an equilibrium, and so never cross an event's section again."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.events import Event
from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.ensemble.ensemble import Ensemble

SLOWEST = "saltus_slowest"
# Watching for a stall costs as much as the flow itself, so it is done only if some of this many members take more
# than so many steps for so many crossings.
_PROBES, _STEPS, _CROSSINGS = 256, 20_000, 32


def stall_speed(ensemble: Ensemble) -> float | None:
    """The speed below which a member moves by less than the tolerance in a step, or None if none seems to stall."""
    settings, section = ensemble.settings, ensemble.model.section
    assert section and settings.step
    if section.event is None:
        return None
    limits = {"crossings": _CROSSINGS, "max_steps": _STEPS, "until": np.inf}
    values, index = ensemble.members.scattered(_PROBES)
    columns = Ensemble(ensemble.model, ensemble.values, settings.replace(**limits)).run_values(values, index)
    if not np.any(columns["status"] == STATUSES.index("step_limit")):
        return None
    size = max(np.median(np.abs(values[name])) for name in section.coordinates)
    return float(settings.tolerance * (size or 1.0) / settings.step)


@lru_cache(maxsize=32)
def stalling_model(model: Model) -> Model:
    """After the model's modes comes a still one for each, which a member enters as its speed falls to SLOWEST.

    That counts as a crossing, so that the section's coordinates say where it rests.
    """
    assert model.section and model.section.event
    slowest, name, events = sp.Symbol(SLOWEST), model.section.event, list(model.events)
    still: Mapping[Any, Any] = dict.fromkeys(model.states, 0)
    for mode, flow in model.modes.items():
        if (square := sp.Add(*[rate**2 for rate in flow.values()])) != 0 and not square.is_number:
            # The logarithm changes steadily as the motion dies down.
            guard, target = sp.log((square / slowest**2 + 1) / 2), f"saltus_stalled.{mode}"
            events += [Event(name, mode, guard, -1, target=target), Event(name, mode, when=guard < 0, target=target)]
    modes = {**model.modes, **{f"saltus_stalled.{mode}": still for mode in model.modes}}
    return model.replace(modes=modes, events=events, parameters={**model.parameters, slowest: None})
