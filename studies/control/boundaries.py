"""What holds where an arc ends: the equations c(x, t) of a reset or a target, and the co-state that goes with them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from saltus.description.definitions import Definitions
from saltus.description.derivatives import Tangent
from saltus.description.events import Event
from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.mechanics.algebra import dot
from saltus.studies.control.formulas import define, function, named, restated
from saltus.studies.control.hamiltonian import TAG
from saltus.values.kinds import Floats

# An equation whose gradient lies within this of the others' repeats them.
REDUNDANT = 1e-9


class Expansion(NamedTuple):
    """c and K = cost + λ·c to the order that Newton's method needs. Derivatives are along (x, t)."""

    values: Floats
    jacobian: Floats
    gradient: Floats
    hessian: Floats


class Boundary:
    """Equations and a cost, which must not read the inputs. Points are arrays that end in (x, t)."""

    def __init__(self, model: Model, definitions: Definitions, equations: Sequence[sp.Expr], cost: sp.Expr, mode: str):
        self.size, self._point = len(equations), [*model.states, time]
        self._multipliers = [sp.Symbol(f"{TAG}multiplier{i}") for i in range(self.size)]
        self._direction = [sp.Symbol(f"{TAG}direction{i}") for i in range(len(self._point))]
        self._model, self._definitions, self._mode = model, definitions, mode
        self._equations, self._cost = list(equations), cost
        self._plain = function(model, definitions, [*equations, cost], mode)

    def values(self, points: Floats, constants: Mapping[str, float]) -> Floats:
        """c, and then the cost."""
        return self._plain({**constants, **named(self._point, points)})

    def expand(self, points: Floats, constants: Mapping[str, float], multipliers: Floats | None = None) -> Expansion:
        size, count = self.size, len(self._point)
        multipliers = np.zeros(size) if multipliers is None else multipliers
        given = named(self._point, points[..., None, :]) | named(self._multipliers, multipliers[..., None, :])
        columns = self._expanded({**constants, **given, **named(self._direction, np.eye(count))})
        values, slopes = columns[..., 0, : size + count], np.swapaxes(columns[..., size + count :], -1, -2)
        return Expansion(values[..., :size], slopes[..., :size, :], values[..., size:], slopes[..., size:, :])

    def nearest(self, points: Floats, constants: Mapping[str, float], scale: Floats) -> Floats:
        """The points moved onto the equations' zeros, by Gauss-Newton steps in the state; NaN if that fails."""
        points = points.copy()
        for _ in range(12):  # quadratic convergence needs fewer, from anywhere that it reaches at all
            values, jacobian, *_ = self.expand(points, constants)
            slopes = np.nan_to_num(jacobian[..., :-1] * scale, posinf=0, neginf=0)
            step = (np.linalg.pinv(slopes, rtol=REDUNDANT) @ values[..., None])[..., 0]
            points[:, :-1] -= step * scale
            if not (moving := np.abs(step).max(axis=1) > 1e-12).any():
                break
        points[moving] = np.nan
        return points

    @cached_property
    def _expanded(self) -> Any:
        definitions = self._definitions
        total = define(definitions, f"{TAG}K", self._cost + dot(self._multipliers, self._equations))
        gradient = [Tangent(definitions, {symbol: 1}, f"{TAG}{symbol.name}")(total) for symbol in self._point]
        along = Tangent(definitions, dict(zip(self._point, self._direction, strict=True)), f"{TAG}along")
        formulas = [*self._equations, *gradient]
        return function(self._model, definitions, [*formulas, *map(along, formulas)], self._mode)


class Transition(NamedTuple):
    """One reset, as a solution counts them: a guarded event, and those that follow it in the same instant.

    `events` are places in the model's list of events, and `target` is the mode that the motion goes on in.
    """

    events: tuple[int, ...]
    target: str

    def first(self, model: Model) -> Event:
        return model.events[self.events[0]]


@lru_cache(maxsize=256)
def reset_boundary(model: Model, transition: Transition) -> Boundary:
    """The equations are the state after the whole instant, Δ(x, t), and then the guard g(x, t)."""
    definitions, first = dict(model.definitions), transition.first(model)
    state = {symbol: symbol for symbol in model.states}
    for stage, index in enumerate(transition.events):
        event, suffix = model.events[index], f"{TAG}stage{stage}"
        moved = {symbol: value for symbol, value in state.items() if value != symbol}
        after = restated(definitions, list(event.reset.values()), event.mode, moved, suffix)
        state |= {x: define(definitions, f"{x.name}_{suffix}", v) for x, v in zip(event.reset, after, strict=True)}
    return Boundary(model, definitions, [*state.values(), first.guard], sp.S.Zero, first.mode)


@lru_cache(maxsize=256)
def guard_surface(model: Model, place: int) -> Boundary:
    """The equations of the states at which an event can fire: its guard, and a mechanism's closed contacts."""
    event, definitions = model.events[place], dict(model.definitions)
    rate, equations = Tangent(definitions, {time: 1, **model.modes[event.mode]}, f"{TAG}rate"), [event.guard]
    for contact in model.metadata.get("contacts", ()):
        if "gap" in contact and event.mode in contact.get("closed_modes", ()):
            gap = model.symbols[contact["gap"]]
            equations += [gap, rate(gap)]
        if "slip_velocity" in contact and event.mode in contact.get("stick_modes", ()):
            equations.append(model.symbols[contact["slip_velocity"]])
    return Boundary(model, definitions, equations, sp.S.Zero, event.mode)


@lru_cache(maxsize=256)
def target_boundary(model: Model, equations: tuple[sp.Expr, ...], cost: sp.Expr, mode: str) -> Boundary:
    return Boundary(model, dict(model.definitions), equations, cost, mode)
