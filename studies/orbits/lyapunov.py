"""The largest Lyapunov exponent of a return map, from its exact Jacobians along an orbit."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.studies.orbits.newton import distance
from saltus.studies.orbits.shooting import Shooting
from saltus.values.kinds import Floats
from saltus.variational.validity import GRAZING

# The means of this many stretches give the standard error. One more comes first, in which the tangent lines up.
STRETCHES = 10
# Jacobians computed in one call of the engine, which bounds the memory.
_AT_ONCE = 32_768
# A restart from the section's coordinates repeats the orbit's next crossing to this share of its size, unless
# they miss something, such as the mode.
_REPEATED = 1e-4


@lru_cache(maxsize=64)
def hides_a_phase(model: Model) -> bool:
    """Whether the section is an event of a forced model, so that time is a coordinate that the map lacks."""
    formulas = [rate for flow in model.modes.values() for rate in flow.values()]
    for event in model.events:
        formulas += [event.when, *event.reset.values(), *([] if event.guard is None else [event.guard])]
    return bool(model.section and model.section.event) and time in model.dependencies(formulas)


def largest_exponent(
    shooting: Shooting,
    orbits: Floats,
    times: Floats,
    constants: Mapping[str, Any],
    interrupt: threading.Event | None = None,
) -> tuple[Floats, Floats]:
    """The mean of ln(‖Jv‖/‖v‖) per crossing as a tangent v is carried along each orbit, and its standard error.

    `orbits` is (member, crossing, coordinate), and `times` are those of the crossings. Every Jacobian J starts
    afresh from its own crossing, so they are one batch, and the tangent can neither overflow nor drown in rounding.
    """
    count, length, size = orbits[:, :-1].shape
    tangent = np.tile(np.random.default_rng(0).normal(size=size), (count, 1))
    growth, scale = np.empty((count, length)), np.abs(orbits).max(axis=(1, 2))
    for first in range(0, length, stride := max(_AT_ONCE // count, 1)):
        last = min(first + stride, length)
        own = {name: np.repeat(v, last - first) if np.ndim(v) else v for name, v in constants.items()}
        own["start_time"] = times[:, first:last].ravel()
        shots = shooting(orbits[:, first:last].reshape(-1, size), own, interrupt)
        missed = distance(shots.image.reshape(count, -1, size), orbits[:, first + 1 : last + 1])
        sound = (shots.returned & (shots.regularity < GRAZING)).reshape(count, -1) & (
            missed <= _REPEATED * scale[:, None]
        )
        jacobians = np.where(sound[..., None, None], shots.jacobian.reshape(count, -1, size, size), np.nan)
        for crossing in range(first, last):
            moved = (jacobians[:, crossing - first] * tangent[:, None]).sum(axis=2)
            growth[:, crossing] = np.linalg.norm(moved, axis=1)
            np.divide(moved, growth[:, crossing, None], out=tangent, where=growth[:, crossing, None] > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        kept = np.log(growth[:, length - STRETCHES * (length // (STRETCHES + 1)) :])
        means = kept.reshape(count, STRETCHES, -1).mean(axis=2)
        return means.mean(axis=1), means.std(axis=1, ddof=1) / np.sqrt(STRETCHES)
