"""The tasks that try a step and commit it."""

from math import inf
from typing import Any

from saltus.codegen.lanes import floor, fma, maximum, minimum, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import DURATION, NONE, START
from saltus.kernel.tasks.errors import ErrorEstimator
from saltus.kernel.tasks.flow import Flow
from saltus.kernel.tasks.guards import GuardTracer
from saltus.kernel.tasks.interpolant import Interpolator
from saltus.kernel.tasks.resolution import Resolver
from saltus.kernel.tasks.rounding import Rounding
from saltus.kernel.tasks.stages import END, Stages


class Stepper:
    """Unless it is `watchable`, it has no code for an interpolant."""

    def __init__(self, flow: Flow, watchable: bool) -> None:
        self.flow, self.rows, self.moving, self.watchable = flow, flow.rows, flow.moving, watchable

    def step(self, z: Any) -> None:
        """Try one step. The member stays where it is until `commit`."""
        flow, taker, rounding = self.flow, Stages(self.flow), Rounding(self.flow)
        clock, point, stages = scratch(z, END + 1), flow.new_point(z), scratch(z, len(taker.every) * flow.width)
        over_lanes(self._plan_step, z, clock, stages)
        noise, errors = rounding.measure(z, clock), ErrorEstimator(rounding)
        taker.take(taker.own, z, z[at.STATE :], clock, stages, point)
        errors.estimate(z, clock, stages, point, noise)
        Resolver(rounding).check(z, clock, stages, noise)
        GuardTracer(rounding).trace(z, stages, noise)
        over_lanes(rounding.stay_careful, z, noise)
        if self.watchable:
            Interpolator(taker, errors).leave(z, clock, stages, point, noise)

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
        clock[END] = fma(goal, step, z[at.ORIGIN])
        guards = range(self.rows.values, self.rows.values + self.flow.code.GUARDS)
        for place, row in enumerate([*(self.rows.rates + i for i in self.moving), *guards]):
            stages[place] = z[row]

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
