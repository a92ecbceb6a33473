"""The tasks that try a step and commit it."""

from functools import partial
from math import inf, nan
from typing import Any

from saltus.codegen.lanes import dots, floor, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import layout as at
from saltus.kernel import tableau
from saltus.kernel.flow import INTERLEAVE, Flow
from saltus.kernel.guard_tasks import Watcher

# Doubling a step multiplies its error estimate by 2⁸; this leaves a factor of two to spare.
EASY = 2.0**-9
# The sums of this many states fit in the registers together.
SIDE_BY_SIDE = 4
# The fifth-order formula sees a jump near either end of the step at about a quarter of its effect.
ROUGH = 4.0
ESTIMATES = (tableau.FIFTH_ORDER_ERROR, tableau.FOURTH_ORDER_ERROR, tableau.THIRD_ORDER_ERROR)


class Stepper:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows = flow, flow.layout, flow.rows
        self.moving, self.slots, self.width = flow.moving, flow.slots, flow.width

    def step(self, z: Any) -> None:
        """Try one step. Nothing that travels changes, but for the budget and the spent request, until `commit`."""
        clock, point, stages = scratch(z, 3), self.flow.new_point(z), scratch(z, 13 * self.width)
        over_lanes(self._plan_step, z, clock, stages)
        for stage in range(1, 13):
            over_lanes(
                partial(self._combine, tableau.A[stage], float(tableau.C[stage])),
                z,
                clock,
                stages,
                point,
                registers=INTERLEAVE,
            )
            self.flow.evaluate(z, point, stages[stage * self.width :], watched=stage in tableau.SAMPLED)
        over_lanes(self._estimate_error, z, clock, stages, point)
        Watcher(self.flow).watch(z, clock[2:], stages)

    def commit(self, z: Any) -> None:
        """Move the lanes whose step needed no attention, or was accepted by the logic, to its end."""
        # Given one address, LLVM would use masked stores, which are very slow on some processors.
        over_lanes(self._commit, z, z)

    def _plan_step(self, z: Any, clock: Any, stages: Any) -> None:
        """The step ends at the next point of the grid or at the stop, unless the logic has set a limit."""
        elapsed, size, limit, step = z[at.ELAPSED], z[at.SIZE], z[at.LIMIT], z[at.STEP]
        to_stop = (z[at.STOP] - z[at.ORIGIN]) / step
        aside = (z[at.ALARM] == -inf) & (limit < inf)
        goal = where(aside, limit, minimum((floor(elapsed / size) + 1.0) * size, to_stop, limit))
        z[at.NEXT_ELAPSED], z[at.STOPS], z[at.LIMIT] = goal, where(goal >= to_stop, 1.0, 0.0), inf
        z[at.OWN_REACH] = z[at.REACH]
        clock[0], clock[1] = fma(elapsed, step, z[at.ORIGIN]), (goal - elapsed) * step
        first = [*(self.rows.rates + i for i in self.moving), *self.flow.watched_rows]
        for place, row in enumerate(first):
            stages[place] = z[row]

    def _combine(self, weights: Any, share: float, z: Any, clock: Any, stages: Any, point: Any) -> None:
        length = clock[1]
        for first in range(0, len(self.moving), SIDE_BY_SIDE):
            group = list(enumerate(self.moving))[first : first + SIDE_BY_SIDE]
            sums = dots([(weights, self.flow.across(stages, k)) for k, _ in group])
            for k, value in [
                (k, fma(total, length, z[at.STATE + i])) for (k, i), total in zip(group, sums, strict=True)
            ]:
                point[k] = value
        point[len(self.moving)] = fma(length, share, clock[0])

    def _estimate_error(self, z: Any, clock: Any, stages: Any, point: Any) -> None:
        fifth, fourth, third, largest = 0.0, 0.0, 1e-290, z[at.SCALE]  # the start keeps 0 / 0 away
        for k, i in enumerate(self.moving):
            rates, end = self.flow.across(stages, k), point[k]
            weight = 1.0 / maximum(z[at.SCALE], abs(z[at.STATE + i]), abs(end))
            # The added zero carries a NaN or an infinity at the step's end into the estimate.
            high, middle, low = (total * weight for total in dots([(formula, rates) for formula in ESTIMATES]))
            high = fma(end + rates[12], 0.0, high)
            fifth, fourth, third = fma(high, high, fifth), fma(middle, middle, fourth), fma(low, low, third)
            largest = maximum(abs(end), largest) if i < self.layout.leading else largest
            z[self.rows.next_state + i], z[self.rows.next_rates + i] = end, rates[12]
        for i in sorted(set(range(self.layout.states)) - set(self.moving)):
            z[self.rows.next_state + i] = z[at.STATE + i]
        # The fifth-order formula is blind at some long steps, as at λh = −5.65. There the fourth-order one comes near
        # to the third, and counts too.
        share = 3.0 * fourth / fma(fourth, 10.0, third)
        expected = fma(fourth, share * share, fifth)
        # Hairer's combination of the embedded formulas, which is of eighth order.
        error = abs(clock[1]) * expected / (sqrt(fma(third, 0.01, expected)) * z[at.TOLERANCE])
        if not self.flow.code.SMOOTH:
            # It assumes smoothness. Across a kink or a jump, no formula is better than the worse of the two.
            branches = self.flow.across(stages, self.width - 1)
            clock[2] = switched = maximum(*(abs(branches[stage] - branches[0]) for stage in tableau.SAMPLED))
            rough = abs(clock[1]) * sqrt(fma(fifth, ROUGH**2, third)) / z[at.TOLERANCE]
            # A pulse could lie between two switches in one step, so those in time are found to the tolerance.
            brief = maximum(z[at.TOLERANCE] * minimum(z[at.STEP], 1.0), at.ROUNDING * abs(clock[0]))
            rough = maximum(where(switched > 1e-4 * at.TIMED, abs(clock[1]) / brief, 0.0), rough)
            rough = minimum(at.ERROR_AT_FLOOR, rough)
            error, z[at.NEXT_BRANCH] = where(switched > 0.0, rough, error), branches[12]
        size, budget = z[at.SIZE], z[at.BUDGET] - 1.0
        pairs = z[at.NEXT_ELAPSED] / (size + size)
        z[at.NEXT_SIZE] = where((error < EASY) & (size < 1.0) & (pairs == floor(pairs)), size + size, size)
        z[at.ERROR], z[at.NEXT_SCALE], z[at.BUDGET] = error, minimum(largest, 1.0), budget
        plain = (error <= 1.0) & (budget >= 0.0) & (clock[0] + clock[1] < z[at.ALARM])
        z[at.ATTENTION] = where(plain, z[at.STOPS], 1.0)

    def _commit(self, z: Any, out: Any) -> None:
        rows, accepted = self.rows, z[at.ATTENTION] == 0.0
        for output in range(self.layout.outputs):
            start = where(accepted, z[rows.watched + self.layout.guards + output], nan)
            z[rows.lows + output] = minimum(start, z[rows.lows + output])
            z[rows.highs + output] = maximum(start, z[rows.highs + output])
        moves = [(at.ELAPSED, at.NEXT_ELAPSED), (at.SIZE, at.NEXT_SIZE), (at.SCALE, at.NEXT_SCALE)]
        moves += [(at.STATE + i, rows.next_state + i) for i in self.moving]
        moves += [(rows.rates + i, rows.next_rates + i) for i in self.moving]
        moves += [(rows.watched + slot, rows.traces + slot * at.TRACE_ROWS + at.END) for slot in self.slots]
        guards = range(self.flow.code.GUARDS)
        moves += [(rows.sides + slot, rows.traces + slot * at.TRACE_ROWS + at.NEXT_SIDE) for slot in guards]
        moves += [] if self.flow.code.SMOOTH else [(at.BRANCH, at.NEXT_BRANCH)]
        for old, new in moves:
            out[old] = where(accepted, z[new], z[old])
