"""The first-order response to noise, or to a different signal in each cell, which no shared matrix can give."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.model import Model
from saltus.ensemble.simulate import simulate
from saltus.studies.comparison.perturbation import SHARE, Perturbation
from saltus.studies.homogenization.flows import HEADING, linear_flow
from saltus.studies.homogenization.linear import Forcing, Linearization, Stop
from saltus.values.kinds import Axis, Floats, Noise
from saltus.variational.closing import close_loop


class Responses:
    """Each member's own run of the linear flow, from z = 0, over one segment at a time.

    `shape` gives the members' dimensions. A noise depends on the seed, its name and the member's index alone, so these
    runs meet the very noise that the ensemble met.
    """

    def __init__(
        self, perturbation: Perturbation, linear: Linearization, shape: Mapping[str, int], options: Mapping[str, Any]
    ) -> None:
        self.perturbation, self.linear, self.shape = perturbation, linear, shape
        noisy = any(isinstance(value, Noise) for value in perturbation.sources.values())
        self._options = {**options, "samples": shape["member"] if noisy else 1}
        on_section = bool(perturbation.ensemble.settings.crossings)
        self._model, values = close_loop(perturbation.model, perturbation.values({}, 0.0), on_section)
        self._values = {
            name: value for name, value in values.items() if name not in perturbation.ensemble.assignment.starts
        }
        self._found: dict[Stop, tuple[Floats, Floats]] = {}

    def scaled(self, size: float) -> Forcing:
        def at(stop: Stop) -> tuple[Floats, Floats]:
            if stop not in self._found:
                self._found[stop] = self._response(stop), self._departures(stop.time)
            return size * self._found[stop][0], size * self._found[stop][1]

        count = self.linear.count
        return Forcing([count + self.linear.columns.index(name) for name in self.perturbation.offsets], at)

    def _response(self, stop: Stop) -> Floats:
        """Back from a segment's start there is none to first order: the way is as short as the forcing is small."""
        start, names = self.linear.segments[stop.macro], self.linear.nominal.names
        flow = linear_flow(self._model, start.mode, (SHARE,))
        values = {**flow.starts(), **self._values, **dict(zip(names, start.state, strict=True))}
        values |= {HEADING.name: 1, flow.name(SHARE, 0): 1}
        run = simulate(flow.model, values, start_time=start.time, until=max(stop.time, start.time), **self._options)
        return self._flat([run[flow.name(name, 0)].where(run.status == 0) for name in names])

    def _departures(self, time: float) -> Floats:
        """A guard or a reset that reads an input feels its value at that instant."""
        shapes = self.perturbation.shapes
        values = {name: value for name, value in self._values.items() if name in shapes or isinstance(value, Axis)}
        values |= {f"{name}_nominal": nominal for name, nominal in shapes.items()} | {"reading": 0}
        run = simulate(_reader(tuple(shapes)), values, start_time=time, until=time, times=[time], **self._options)
        return self._flat([run[f"trajectory_{name}_departure"].isel(output_time=0) for name in shapes])

    def _flat(self, variables: list[Any]) -> Floats:
        columns = []
        for variable in variables:
            spread = variable.values.reshape([variable.sizes.get(dimension, 1) for dimension in self.shape])
            columns.append(np.broadcast_to(spread, tuple(self.shape.values())).ravel())
        return np.stack(columns, axis=-1)


@lru_cache(maxsize=32)
def _reader(names: tuple[str, ...]) -> Model:
    pairs, state = {name: sp.symbols([name, f"{name}_nominal"]) for name in names}, sp.Symbol("reading")
    outputs = {f"{name}_departure": own - nominal for name, (own, nominal) in pairs.items()}
    inputs = [symbol for pair in pairs.values() for symbol in pair]
    return Model("inputs", [state], modes={"still": {state: 0}}, inputs=inputs, outputs=outputs)
