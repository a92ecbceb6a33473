"""The first-order response to noise, or to a different signal in each cell, which no shared matrix can give."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.model import Model
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.studies.comparison.perturbation import SHARE, Perturbation
from saltus.studies.homogenization.flows import HEADING, linear_flow
from saltus.studies.homogenization.linear import Forcing, Linearization, Stop
from saltus.values.kinds import Axis, Floats, Noise
from saltus.variational.closing import close_loop


class ForcedFlows:
    """The linear flow from z = 0 under the ensemble's noises and signals, over one segment at a time."""

    def __init__(self, perturbation: Perturbation, linear: Linearization, tolerance: float) -> None:
        self.perturbation, self.linear, ensemble = perturbation, linear, perturbation.ensemble
        self._options: dict[str, Any] = {"seed": ensemble.settings.seed, "tolerance": tolerance, "samples": 1}
        on_section = bool(ensemble.settings.crossings)
        self._model, values = close_loop(perturbation.model, perturbation.values({}, 0.0), on_section)
        self._values = {name: value for name, value in values.items() if name not in ensemble.assignment.starts}
        self._runs: dict[Stop, tuple[Ensemble, Ensemble]] = {}

    def runs(self, stop: Stop) -> tuple[Ensemble, Ensemble]:
        """The flow up to a stop, and a run that only reads the inputs there, as a guard or a reset may."""
        if stop not in self._runs:
            self._runs[stop] = self._flow(stop), self._reading(stop.time)
        return self._runs[stop]

    def _flow(self, stop: Stop) -> Ensemble:
        """Back from a segment's start there is no response to first order: the way is as short as the forcing."""
        start, names = self.linear.segments[stop.macro], self.linear.nominal.names
        flow = linear_flow(self._model, start.mode, (SHARE,))
        values = {**flow.starts(), **self._values, **dict(zip(names, start.state, strict=True))}
        values |= {HEADING.name: 1, flow.name(SHARE, 0): 1}
        settings = Settings(start_time=start.time, until=max(stop.time, start.time), **self._options)
        return Ensemble(flow.model, values, settings)

    def _reading(self, time: float) -> Ensemble:
        shapes = self.perturbation.shapes
        values = {name: value for name, value in self._values.items() if name in shapes}
        values |= {f"{name}_nominal": nominal for name, nominal in shapes.items()} | {"reading": 0}
        settings = Settings(start_time=time, until=time, times=[time], **self._options)
        return Ensemble(_reader(tuple(shapes)), values, settings)

    def tangents(self, stop: Stop) -> list[str]:
        flow = linear_flow(self._model, self.linear.segments[stop.macro].mode, (SHARE,))
        return [flow.name(name, 0) for name in self.linear.nominal.names]


class Responses:
    """The forced flows of some members, given as by `Members.between`.

    A noise depends on the seed, its name and the member's index alone, so these runs meet the very noise that the
    ensemble met. Members that share their noise and their signals are run once.
    """

    def __init__(self, flows: ForcedFlows, values: Mapping[str, Any], index: Any) -> None:
        self.flows, sources = flows, flows.perturbation.sources
        axes = [name for name, value in sources.items() if isinstance(value, Axis)]
        noisy = any(isinstance(value, Noise) for value in sources.values())
        keys = np.broadcast_arrays(index * noisy, *(values[name] for name in axes))
        flat = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
        _, first, self._alike = np.unique(flat, return_index=True, return_inverse=True)
        self._index, *places = (key[first] for key in keys)
        self._places = dict(zip(axes, places, strict=True))
        self._found: dict[Stop, tuple[Floats, Floats]] = {}

    def scaled(self, size: float) -> Forcing:
        def at(stop: Stop) -> tuple[Floats, Floats]:
            if stop not in self._found:
                self._found[stop] = self._at(stop)
            return size * self._found[stop][0], size * self._found[stop][1]

        linear = self.flows.linear
        return Forcing([linear.count + linear.columns.index(name) for name in self.flows.perturbation.offsets], at)

    def _at(self, stop: Stop) -> tuple[Floats, Floats]:
        flow, reading = map(self._run, self.flows.runs(stop))
        z = [np.where(flow["status"] == 0, flow[name], np.nan) for name in self.flows.tangents(stop)]
        inputs = [reading[f"trajectory_{name}_departure"][:, 0] for name in self.flows.perturbation.shapes]
        return np.stack(z, axis=-1)[self._alike], np.stack(inputs, axis=-1)[self._alike]

    def _run(self, ensemble: Ensemble) -> Columns:
        return ensemble.run_values(ensemble.members.shared | self._places, self._index)


@lru_cache(maxsize=32)
def _reader(names: tuple[str, ...]) -> Model:
    pairs, state = {name: sp.symbols([name, f"{name}_nominal"]) for name in names}, sp.Symbol("reading")
    outputs = {f"{name}_departure": own - nominal for name, (own, nominal) in pairs.items()}
    inputs = [symbol for pair in pairs.values() for symbol in pair]
    return Model("inputs", [state], modes={"still": {state: 0}}, inputs=inputs, outputs=outputs)
