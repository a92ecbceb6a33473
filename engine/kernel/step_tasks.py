"""The tasks that try a step and commit it."""

from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

from saltus.codegen.lanes import Value, dots, floor, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import over_lanes, scratch, unless_all
from saltus.kernel import layout as at
from saltus.kernel import tableau
from saltus.kernel.flow import INTERLEAVE, Flow

# A quantity is resolved once its polynomial's error estimate is this share of its variation over the step.
# Samples of something too fast for the step pass by chance about as rarely, and must then also look clear.
RESOLUTION = 1e-3
# Doubling a step multiplies its error estimate by 2⁸; this leaves a factor of two to spare.
EASY = 2.0**-9
# The sums of this many states fit in the registers together.
SIDE_BY_SIDE = 4
# The fifth-order formula sees a jump near either end of the step at about a quarter of its effect.
ROUGH = 4.0
# The Bernstein polynomials of degree five at θ = 2.
AT_TWO = (-1, 10, -40, 80, -80, 32)
# A resolved guard strays at most about twice as far from its start as its spread samples do. At this many times
# that distance from zero, it needs no polynomial.
FAR = 3.0


class _Samples(NamedTuple):
    """A watched quantity over a step: its error estimate, the most that this may be, and the tolerance on it."""

    values: list[Value]
    changes: list[Value]
    estimate: Value
    allowed: Value
    fine: Value


class Stepper:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows = flow, flow.layout, flow.rows
        self.moving, self.slots, self.width = flow.moving, flow.slots, flow.width

    def step(self, z: Any) -> None:
        """Try one step. Nothing that travels changes, but for the budget and the spent request, until `commit`."""
        count, rows = len(self.moving), self.rows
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
        over_lanes(self._estimate_error, z, clock, stages, point, registers=INTERLEAVE)
        guards = {directed: partial(self._trace_guard, directed) for directed in (False, True)}
        for place, slot in enumerate(self.slots, count):
            samples, trace, output = stages[place:], z[rows.traces + slot * at.TRACE_ROWS :], slot - self.layout.guards
            if output < 0:
                over_lanes(guards[slot < self.flow.code.DIRECTED], z, clock, samples, trace, z[rows.sides + slot :])
            else:
                over_lanes(
                    self._trace_output, z, clock, samples, trace, z[rows.lows + output :], z[rows.highs + output :]
                )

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
        clock[0], clock[1] = fma(elapsed, step, z[at.ORIGIN]), (goal - elapsed) * step
        first = [*(self.rows.rates + i for i in self.moving), *self.flow.watched_rows]
        for place, row in enumerate(first):
            stages[place] = z[row]

    def _across(self, stages: Any, place: int) -> list[Value]:
        return [stages[place + stage * self.width] for stage in range(13)]

    def _combine(self, weights: Any, share: float, z: Any, clock: Any, stages: Any, point: Any) -> None:
        length = clock[1]
        for first in range(0, len(self.moving), SIDE_BY_SIDE):
            group = list(enumerate(self.moving))[first : first + SIDE_BY_SIDE]
            sums = dots([(weights, self._across(stages, k)) for k, _ in group])
            for k, value in [
                (k, fma(total, length, z[at.STATE + i])) for (k, i), total in zip(group, sums, strict=True)
            ]:
                point[k] = value
        point[len(self.moving)] = fma(length, share, clock[0])

    def _estimate_error(self, z: Any, clock: Any, stages: Any, point: Any) -> None:
        fifth, third, largest = 0.0, 1e-290, z[at.SCALE]  # the start keeps 0 / 0 away
        for k, i in enumerate(self.moving):
            rates, end = self._across(stages, k), point[k]
            weight = 1.0 / maximum(z[at.SCALE], abs(z[at.STATE + i]), abs(end))
            # The added zero carries a NaN or an infinity at the step's end into the estimate.
            high, low = dots([(tableau.FIFTH_ORDER_ERROR, rates), (tableau.THIRD_ORDER_ERROR, rates)])
            high, low = fma(end + rates[12], 0.0, high * weight), low * weight
            fifth, third = fma(high, high, fifth), fma(low, low, third)
            largest = maximum(abs(end), largest) if i < self.layout.leading else largest
            z[self.rows.next_state + i], z[self.rows.next_rates + i] = end, rates[12]
        for i in sorted(set(range(self.layout.states)) - set(self.moving)):
            z[self.rows.next_state + i] = z[at.STATE + i]
        # Hairer's combination of the two embedded formulas, which is of eighth order.
        error = abs(clock[1]) * fifth / (sqrt(fma(third, 0.01, fifth)) * z[at.TOLERANCE])
        if not self.flow.code.SMOOTH:
            # It assumes smoothness. Across a kink or a jump, no formula is better than the worse of the two.
            branches = self._across(stages, self.width - 1)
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

    def _resolve(self, z: Any, clock: Any, stages: Any, trace: Any) -> _Samples:
        values = self._across(stages, 0)
        changes = [values[stage] - values[0] for stage in tableau.SAMPLED]
        error, misfit = dots([(weights, changes) for weights in tableau.CHECKS])
        variation = abs(changes[-1]) + abs(changes[tableau.MIDDLE - tableau.SAMPLED[0]])
        if not self.flow.code.SMOOTH:  # a kink near an end of the step hardly shows in the estimate
            variation = where(clock[2] > 0.0, 0.0, variation)
        fine = z[at.TOLERANCE] * maximum(abs(values[0]), z[at.SCALE])
        trace[at.END] = values[12]
        return _Samples(values, changes, abs(error) + abs(misfit), fma(variation, RESOLUTION, fine), fine)

    def _polynomial(self, samples: _Samples, trace: Any) -> list[Value]:
        """Store a watched quantity's Bernstein coefficients, and return all six."""
        start = samples.values[0]
        inner = [start + change for change in dots([(weights, samples.changes) for weights in tableau.BERNSTEIN])]
        for row, value in [
            *enumerate(inner),
            (at.MIDDLE, samples.values[tableau.MIDDLE]),
            (at.ESTIMATE, samples.estimate),
        ]:
            trace[row] = value
        return [start, *inner, samples.values[12]]

    def _trace_guard(self, directed: bool, z: Any, clock: Any, stages: Any, trace: Any, sides: Any) -> None:
        samples, side = self._resolve(z, clock, stages, trace), sides[0]
        resolved, margin = samples.estimate <= samples.allowed, at.SAFETY * samples.estimate
        moved = maximum(*(abs(samples.changes[stage - tableau.SAMPLED[0]]) for stage in tableau.SPREAD))
        far = resolved & (side * samples.values[0] > fma(moved, FAR, margin))
        trace[at.LOOK] = at.CLEAR

        def look_closer() -> None:
            # A polynomial lies within the hull of its coefficients. A root in the step to come is worth a look too.
            b = self._polynomial(samples, trace)
            (ahead,) = dots([(AT_TWO, b)])
            ahead = where(side > 0.0, ahead, inf) if directed else side * ahead
            clear = far | (minimum(*(side * value for value in b[1:]), ahead) > margin)
            trace[at.LOOK] = look = where(resolved, where(clear, at.CLEAR, at.DOUBTFUL), at.UNRESOLVED)
            z[at.ATTENTION] += look

        unless_all(far, look_closer)

    def _trace_output(self, z: Any, clock: Any, stages: Any, trace: Any, lows: Any, highs: Any) -> None:
        """Where an output is NaN, every comparison fails and it is passed over."""
        samples = self._resolve(z, clock, stages, trace)
        b, margin = self._polynomial(samples, trace), fma(samples.estimate, at.SAFETY, -samples.fine)
        higher = maximum(*b[1:5]) + margin > maximum(b[0], b[5], highs[0])
        lower = minimum(*b[1:5]) - margin < minimum(b[0], b[5], lows[0])
        doubt = where(higher | lower, at.DOUBTFUL, at.CLEAR)
        trace[at.LOOK] = look = where(samples.estimate > samples.allowed, at.UNRESOLVED, doubt)
        z[at.ATTENTION] += look

    def _commit(self, z: Any, out: Any) -> None:
        rows, accepted = self.rows, z[at.ATTENTION] == 0.0
        for output in range(self.layout.outputs):
            value = where(accepted, z[rows.watched + self.layout.guards + output], nan)
            z[rows.lows + output] = minimum(value, z[rows.lows + output])
            z[rows.highs + output] = maximum(value, z[rows.highs + output])
        moves = [(at.ELAPSED, at.NEXT_ELAPSED), (at.SIZE, at.NEXT_SIZE), (at.SCALE, at.NEXT_SCALE)]
        moves += [(at.STATE + i, rows.next_state + i) for i in self.moving]
        moves += [(rows.rates + i, rows.next_rates + i) for i in self.moving]
        moves += [(rows.watched + slot, rows.traces + slot * at.TRACE_ROWS + at.END) for slot in self.slots]
        moves += [] if self.flow.code.SMOOTH else [(at.BRANCH, at.NEXT_BRANCH)]
        for old, new in moves:
            out[old] = where(accepted, z[new], z[old])
