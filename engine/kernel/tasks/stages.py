"""The stages of a step, from any state and over any stretch of time."""

from functools import partial
from typing import Any

from saltus.codegen.lanes import dots, fma
from saltus.codegen.tracing import over_lanes
from saltus.kernel.job import CLOCK_ROWS, DURATION, START
from saltus.kernel.methods.method import Stage
from saltus.kernel.tasks.flow import INTERLEAVE, Flow

# The sums of this many states fit in the registers together.
SIDE_BY_SIDE = 4
# After a clock's own rows: the very time at which the next step starts, or a pole could fall between the two.
END = CLOCK_ROWS


class Stages:
    """`own` numbers the step's stages after its start, and `extra` those that only its interpolant needs."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.every = flow, [*flow.method.stages, *flow.method.interpolant_stages]
        self.own, self.extra = range(1, len(flow.method.stages)), range(len(flow.method.stages), len(self.every))
        self._phases = [partial(self._combine, stage, k == self.own[-1]) for k, stage in enumerate(self.every)]

    def take(self, numbers: range, z: Any, start: Any, clock: Any, stages: Any, point: Any) -> None:
        """`start` holds the states at the clock's start."""
        for number in numbers:
            over_lanes(self._phases[number], start, clock, stages, point, registers=INTERLEAVE)
            self.flow.evaluate(z, point, stages[number * self.flow.width :], self.every[number].sampled)

    def _combine(self, stage: Stage, last: bool, start: Any, clock: Any, stages: Any, point: Any) -> None:
        flow, length = self.flow, clock[DURATION]
        needed = [(k, i) for k, i in enumerate(flow.moving) if last or i in flow.code.READ[stage.sampled]]
        for first in range(0, len(needed), SIDE_BY_SIDE):
            group = needed[first : first + SIDE_BY_SIDE]
            sums = dots([(stage.weights, flow.across(stages, k, len(stage.weights))) for k, _ in group])
            values = [fma(total, length, start[i]) for (_, i), total in zip(group, sums, strict=True)]
            for (k, _), value in zip(group, values, strict=True):
                point[k] = value
        point[len(flow.moving)] = clock[END] if stage.node == 1 else fma(length, float(stage.node), clock[START])
