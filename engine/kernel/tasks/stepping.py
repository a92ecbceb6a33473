"""The tasks that try a step and commit it."""

from functools import partial
from math import inf
from typing import Any

from saltus.codegen.lanes import dots, floor, fma, maximum, minimum, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import CLOCK_ROWS, DURATION, NONE, START
from saltus.kernel.methods.method import Stage
from saltus.kernel.tasks.errors import ErrorEstimator
from saltus.kernel.tasks.flow import INTERLEAVE, Flow
from saltus.kernel.tasks.guards import GuardTracer
from saltus.kernel.tasks.resolution import Resolver
from saltus.kernel.tasks.rounding import Rounding

# The sums of this many states fit in the registers together.
SIDE_BY_SIDE = 4


class Stepper:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows = flow, flow.layout, flow.rows
        self.method, self.moving = flow.method, flow.moving
        self.every_stage = [*self.method.stages, *self.method.interpolant_stages]

    def step(self, z: Any) -> None:
        """Try one step. The member stays where it is until `commit`."""
        flow, rounding = self.flow, Rounding(self.flow)
        clock, point, stages = scratch(z, CLOCK_ROWS), flow.new_point(z), scratch(z, len(self.every_stage) * flow.width)
        over_lanes(self._plan_step, z, clock, stages)
        noise = rounding.measure(z, clock)
        self._take(range(1, len(self.method.stages)), z, clock, stages, point)
        ErrorEstimator(rounding).estimate(z, clock, stages, point, noise)
        Resolver(rounding).check(z, clock, stages, noise)
        GuardTracer(rounding).trace(z, stages, noise)
        over_lanes(rounding.stay_careful, z, noise)
        over_lanes(self._interpolate_if_watched, z, clock, stages, point, registers=WHOLE_PACK)

    def commit(self, z: Any) -> None:
        """Move the lanes whose step needed no attention, or was accepted by the logic, to its end."""
        over_lanes(self._commit, z)

    def _plan_step(self, z: Any, clock: Any, stages: Any) -> None:
        """The step ends at the next point of the grid or at the stop, unless it is aimed short of those."""
        elapsed, size, step = z[at.ELAPSED], z[at.SIZE], z[at.STEP]
        to_stop = (z[at.STOP] - z[at.ORIGIN]) / step
        goal = minimum((floor(elapsed / size) + 1.0) * size, to_stop, z[at.LIMIT])
        z[at.NEXT_ELAPSED], z[at.STOPS], z[at.LIMIT] = goal, where(goal >= to_stop, 1.0, 0.0), inf
        z[at.OWN_REACH], z[at.ROOM], z[at.AIM] = z[at.REACH], 1.0, NONE
        clock[START], clock[DURATION] = fma(elapsed, step, z[at.ORIGIN]), (goal - elapsed) * step
        guards = range(self.rows.values, self.rows.values + self.flow.code.GUARDS)
        for place, row in enumerate([*(self.rows.rates + i for i in self.moving), *guards]):
            stages[place] = z[row]

    def _take(self, numbers: range, z: Any, clock: Any, stages: Any, point: Any) -> None:
        for number in numbers:
            stage = self.every_stage[number]
            over_lanes(partial(self._combine, stage), z, clock, stages, point, registers=INTERLEAVE)
            self.flow.evaluate(z, point, stages[number * self.flow.width :], stage.sampled)

    def _combine(self, stage: Stage, z: Any, clock: Any, stages: Any, point: Any) -> None:
        length = clock[DURATION]
        for first in range(0, len(self.moving), SIDE_BY_SIDE):
            group = list(enumerate(self.moving))[first : first + SIDE_BY_SIDE]
            sums = dots([(stage.weights, self.flow.across(stages, k, len(stage.weights))) for k, _ in group])
            values = [fma(total, length, z[at.STATE + i]) for (_, i), total in zip(group, sums, strict=True)]
            for (k, _), value in zip(group, values, strict=True):
                point[k] = value
        # A step ends at the very time at which the next starts, or a pole could fall between the two.
        end = fma(z[at.NEXT_ELAPSED], z[at.STEP], z[at.ORIGIN])
        point[len(self.moving)] = end if stage.node == 1 else fma(length, float(stage.node), clock[START])

    def _interpolate_if_watched(self, z: Any, clock: Any, stages: Any, point: Any) -> None:
        def work() -> None:
            self._take(range(len(self.method.stages), len(self.every_stage)), z, clock, stages, point)
            over_lanes(self._store_interpolant, z, clock, stages)

        if_any(z[at.WATCHING] > 0.0, work)

    def _store_interpolant(self, z: Any, clock: Any, stages: Any) -> None:
        """The inputs' pieces go with it, since the logic may move on to the next ones before it is used."""
        layout, out = self.layout, z[self.rows.interpolant :]
        out[START], out[DURATION] = clock[START], clock[DURATION]
        for k in range(layout.held):
            out[CLOCK_ROWS + k] = z[self.rows.parameters + layout.parameters - layout.held + k]
        for k, i in enumerate(self.moving):
            start, rates = z[at.STATE + i], self.flow.across(stages, k, len(self.every_stage))
            coefficients = self.method.interpolant(rates, z[self.rows.next_state + i] - start, clock[DURATION])
            for place, value in enumerate([start, *coefficients], layout.polynomial_of(k)):
                out[place] = value

    def _commit(self, z: Any) -> None:
        rows, accepted = self.rows, z[at.ATTENTION] == 0.0
        for i in self.moving:
            moved = where(accepted, abs(z[rows.next_state + i] - z[at.STATE + i]), 0.0)
            z[rows.swings + i] = where(moved > abs(z[rows.swings + i]), moved, z[rows.swings + i])
        for i in self.flow.code.LONGEST:
            duration = where(accepted, (z[at.NEXT_ELAPSED] - z[at.ELAPSED]) * z[at.STEP], 0.0)
            z[at.STATE + i] = maximum(duration, z[at.STATE + i])
        moves = [(at.ELAPSED, at.NEXT_ELAPSED), (at.SIZE, at.NEXT_SIZE)]
        moves += [(at.STATE + i, rows.next_state + i) for i in self.moving]
        moves += [(rows.rates + i, rows.next_rates + i) for i in self.moving]
        for slot in range(self.flow.code.GUARDS):
            trace = rows.traces + slot * at.TRACE_ROWS
            moves += [(rows.values + slot, trace + at.END), (rows.sides + slot, trace + at.NEXT_SIDE)]
        for old, new in moves:
            z[old] = where(accepted, z[new], z[old])
