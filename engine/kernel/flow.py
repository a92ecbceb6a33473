"""A mode's generated code, as phases on a pack of lanes `z`.

A task is a series of phases, each a short loop over the lanes, so that a whole step stays in the processor's cache of
decoded instructions. Phases pass values in scratch rows: a *point* is the moving states and then the time, and a
*stage* is their rates and then the watched values, the last of which is the branch unless the mode is smooth.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import layout as at
from saltus.kernel.layout import Layout

# Long chains of operations wait on their own results, unless this many registers are worked on side by side.
INTERLEAVE = 2


class Flow:
    """`code` is the mode's generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace) -> None:
        self.layout, self.rows, self.code = layout, layout.rows, code
        self.moving: Sequence[int] = code.MOVING  # the states whose rate is not zero
        # A mode with fewer guards than another leaves a gap before the outputs.
        self.slots = [*range(code.GUARDS), *range(layout.guards, layout.guards + layout.outputs)]
        self.watched_rows = [*(self.rows.watched + slot for slot in self.slots), *([] if code.SMOOTH else [at.BRANCH])]
        self.width = len(self.moving) + len(self.watched_rows)
        self._phases = {
            watched: (count, partial(self._evaluate, waves), partial(self._evaluate, rates))
            for watched, count, waves, rates in [
                (False, code.WAVES[0], code.flow_waves, code.flow),
                (True, code.WAVES[1], code.watched_flow_waves, code.watched_flow),
            ]
        }

    def prepare(self, z: Any) -> None:
        over_lanes(self._hoist, z)

    def new_point(self, z: Any) -> Any:
        """Rows for a point, and after it for the sines and cosines there."""
        return scratch(z, len(self.moving) + 1 + max(self.code.WAVES))

    def evaluate(self, z: Any, point: Any, stage: Any, watched: bool) -> None:
        count, waves, rates = self._phases[watched]
        if count:
            over_lanes(waves, z, point, point[len(self.moving) + 1 :], registers=INTERLEAVE)
        over_lanes(rates, z, point, stage, registers=1)

    def across(self, stages: Any, place: int) -> list[Any]:
        """One entry of each of a step's stages."""
        return [stages[place + stage * self.width] for stage in range(13)]

    def _hoist(self, z: Any) -> None:
        for i, value in enumerate(self.code.prepare(z[self.rows.parameters :])):
            z[self.rows.hoisted + i] = value

    def _evaluate(self, function: Any, z: Any, point: Any, out: Any) -> None:
        places, rows = {i: k for k, i in enumerate(self.moving)}, self.rows
        state = [point[places[i]] if i in places else z[at.STATE + i] for i in range(self.layout.states)]
        time, waves = point[len(places)], point[len(places) + 1 :]
        for k, value in enumerate(function(time, state, z[rows.parameters :], z[rows.hoisted :], waves)):
            out[k] = value
