"""A model's guards and resets as numbers at given states, with their derivatives from `Saltation`.

A perturbation is a vector w: the states' part z, and then one entry for each of some constants, the `columns`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from saltus.codegen.evaluate import evaluator
from saltus.description.definitions import needed
from saltus.description.events import Event
from saltus.description.model import Model
from saltus.studies.homogenization.nominal import Nominal
from saltus.values.kinds import Floats, Signal
from saltus.variational.saltation import Saltation


class Survey(NamedTuple):
    """One entry for each event of a mode. An event with no guard has zeros for all but `when`."""

    when: Any
    value: Floats
    rate: Floats
    gradient: Floats  # (events, w)


class Firing(NamedTuple):
    state: Floats
    jump: Floats  # (states, w + 1): z after the event, from w before it and from the event's shift in time


class Transitions:
    """Formulas are derived when a mode or an event is first asked for, along one tangent that takes any direction."""

    def __init__(self, model: Model, columns: tuple[str, ...]) -> None:
        self.model, self.saltation = model, Saltation(model)
        self.events = {mode: [event for event in model.events if event.mode == mode] for mode in model.modes}
        moved = [*model.states, *(model.symbols[name] for name in columns)]
        self.width = len(moved)
        self._seeds = [self.saltation.symbol(name, "seed") for name in (*moved, "time")]
        self._tangent = self.saltation.tangent(dict(zip(moved, self._seeds, strict=False)), "along")
        self._evaluators: dict[Any, Callable[[Mapping[Any, Any]], list[Floats]]] = {}

    def givens(self, nominal: Nominal, time: float) -> dict[Any, Any]:
        """All that formulas read at one time, other than the state."""
        givens: dict[Any, Any] = {**nominal.constants, "time": time}
        for rate, symbol in self.saltation.input_rates.items():
            if signal := nominal.signals.get(symbol.name):
                givens[symbol], givens[rate] = _arriving(signal, time, nominal.window)
        return givens

    def survey(self, mode: str, states: Floats, givens: Mapping[Any, Any]) -> list[Survey]:
        def formulas() -> Iterable[Any]:
            for event in self.events[mode]:
                yield event.when
                if event.guard is None:
                    yield from (sp.S.Zero,) * 3
                else:
                    yield from (event.guard, self.saltation.guard_rate(event), self._tangent(event.guard))

        found = self._evaluate(mode, None, formulas, states, givens).reshape(len(states), -1, 4, self.width + 1)
        return [Survey(one[:, 0, 0] != 0, one[:, 1, 0], one[:, 2, 0], one[:, 3, :-1]) for one in found]

    def fire(self, mode: str, index: int, states: Floats, givens: Mapping[Any, Any]) -> list[Firing]:
        event: Event = self.events[mode][index]

        def formulas() -> Iterable[Any]:
            yield from (event.reset.get(state, state) for state in self.model.states)
            yield from self.saltation.jump(event, self._tangent, self._seeds[-1]).values()

        count = len(self.model.states)
        found = self._evaluate(mode, index, formulas, states, givens)
        return [Firing(one[:count, 0].copy(), one[count:]) for one in found]

    def _evaluate(
        self, mode: str, key: Any, formulas: Callable[[], Iterable[Any]], states: Floats, givens: Mapping[Any, Any]
    ) -> Floats:
        """The formulas at each state and along each unit direction, as (points, formulas, directions)."""
        if (mode, key) not in self._evaluators:
            wanted = list(formulas())
            holder = one_mode(
                self.model,
                mode,
                needed(self.saltation.definitions, wanted, mode),
                dict.fromkeys(self.model.states, 0),
                inputs=[*self.model.inputs, *self.saltation.input_rates, *self._seeds],
            )
            self._evaluators[mode, key] = evaluator(holder, wanted)
        given = dict(zip(self.model.states, states.T[:, :, None], strict=True))
        results = self._evaluators[mode, key](
            {**givens, **given, **dict(zip(self._seeds, np.eye(self.width + 1), strict=True))}
        )
        found = np.empty((len(states), len(results), self.width + 1))
        for place, result in enumerate(results):
            found[:, place] = result
        return found


transitions_of = lru_cache(maxsize=32)(Transitions)


def one_mode(model: Model, mode: str, definitions: Mapping[Any, Any], flow: Mapping[Any, Any], **more: Any) -> Model:
    """A small model with the same states and constants. Deriving from it costs nothing for the other modes."""
    parts: dict[str, Any] = {"parameters": model.parameters, "inputs": model.inputs, **more}
    return Model(model.name, model.states, modes={mode: flow}, definitions=definitions, **parts)


def _arriving(signal: Signal, time: float, window: float) -> tuple[float, float]:
    """A signal's value and slope as the run arrives at a time."""
    piece = int(np.clip(np.searchsorted(signal.times, time - window), 1, len(signal.times) - 1))
    if not signal.times[0] - window <= time <= signal.times[-1] + window:
        return 0.0, 0.0
    slope = np.diff(signal.values[piece - 1 : piece + 1]) / np.diff(signal.times[piece - 1 : piece + 1])
    return float(np.interp(time, signal.times, signal.values)), float(slope[0])
