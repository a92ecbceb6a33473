"""A mode's generated code, as phases on a pack of lanes `z`.

A task is a series of phases, each a short loop over the lanes, so that a whole step stays in the processor's cache of
decoded instructions. Phases pass values in scratch rows: a *point* is the moving states and then the time, and a
*stage* is their rates, then the guards, and then the arguments of the formulas' primitives.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from saltus.codegen.lanes import Value
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.methods.method import Method
from saltus.kernel.state import Layout

# Long chains of operations wait on their own results, unless this many registers are worked on side by side.
INTERLEAVE = 2


class Flow:
    """`code` is the mode's generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace, method: Method) -> None:
        self.layout, self.rows, self.code, self.method = layout, layout.rows, code, method
        self.moving: Sequence[int] = code.MOVING  # the states whose rate is not zero
        self.first_guard, self.first_argument = len(self.moving), len(self.moving) + code.GUARDS
        self.width = self.first_argument + len(code.KINDS)
        self._phases = {
            sampled: (count, partial(self._evaluate, waves), partial(self._evaluate, rates))
            for sampled, count, waves, rates in [
                (False, code.WAVES[0], code.flow_waves, code.flow),
                (True, code.WAVES[1], code.sampled_waves, code.sampled),
            ]
        }

    def prepare(self, z: Any) -> None:
        over_lanes(self._hoist, z)

    def new_point(self, z: Any) -> Any:
        """Rows for a point, and after it for the sines and cosines there."""
        return scratch(z, len(self.moving) + 1 + max(self.code.WAVES))

    def evaluate(self, z: Any, point: Any, stage: Any, sampled: bool) -> None:
        count, waves, rates = self._phases[sampled]
        if count:
            over_lanes(waves, z, point, point[len(self.moving) + 1 :], registers=INTERLEAVE)
        over_lanes(rates, z, point, stage, registers=1)

    def across(self, stages: Any, place: int, count: int = 0) -> list[Any]:
        """One entry of each of a step's stages, or of the first `count` with those of the interpolant."""
        return [stages[place + stage * self.width] for stage in range(count or len(self.method.stages))]

    def here(self, z: Any, time: Value) -> tuple[Any, ...]:
        """The arguments of a generated function at the member's own state."""
        return time, z[at.STATE :], z[self.rows.parameters :], z[self.rows.hoisted :]

    def _hoist(self, z: Any) -> None:
        for i, value in enumerate(self.code.prepare(z[self.rows.parameters :])):
            z[self.rows.hoisted + i] = value

    def _evaluate(self, function: Any, z: Any, point: Any, out: Any) -> None:
        places, rows = {i: k for k, i in enumerate(self.moving)}, self.rows
        state = [point[places[i]] if i in places else z[at.STATE + i] for i in range(self.layout.states)]
        time, waves = point[len(places)], point[len(places) + 1 :]
        for k, value in enumerate(function(time, state, z[rows.parameters :], z[rows.hoisted :], waves)):
            out[k] = value
