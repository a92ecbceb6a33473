"""The arithmetic of the integrator, on a pack of lanes `z`. It is traced once for each mode that is entered.

A task is a series of phases, each a short loop over the lanes, so that a whole step stays in the processor's cache of
decoded instructions. Phases pass values in scratch rows: a *point* is the moving states and then the time, and a
*stage* is their rates and then the watched values.
"""

from collections.abc import Sequence
from functools import partial
from math import inf, nan
from types import SimpleNamespace
from typing import Any

from saltus.codegen.lanes import Value, dots, floor, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import layout as at
from saltus.kernel.layout import Layout

# A quantity is resolved once its polynomial's error estimate is this share of its variation over the step.
# Samples of something too fast for the step pass by chance about as rarely, and must then also look clear.
RESOLUTION = 1e-3
# Doubling a step multiplies its error estimate by 2⁸; this leaves a factor of two to spare.
EASY = 2.0**-9
# Guards' rates are differences over this share of a step, which balances rounding against curvature.
LOOK_AHEAD = 2.0**-24
# A model's own formulas are long chains, whose latency is hidden by working on this many registers at once.
INTERLEAVE = 2
# As are the sums of this many states.
SIDE_BY_SIDE = 4


class ModeTasks:
    """The tasks of one mode. `code` is its generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace) -> None:
        self.layout, self.rows, self.code = layout, layout.rows, code
        self.moving: Sequence[int] = code.MOVING  # the states whose rate is not zero
        # A mode with fewer guards than another leaves a gap before the outputs.
        self.slots = [*range(code.GUARDS), *range(layout.guards, layout.guards + layout.outputs)]
        self.width = len(self.moving) + len(self.slots)

    def prepare(self, z: Any) -> None:
        over_lanes(self._hoist, z)

    def step(self, z: Any) -> None:
        """Try one step. Nothing that travels changes, but for the budget and the spent request, until `commit`."""
        from saltus.kernel import tableau

        count, rows = len(self.moving), self.rows
        clock, point, stages = scratch(z, 2), scratch(z, count + 1), scratch(z, 13 * self.width)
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
            flow = self._watched_flow if stage in tableau.SAMPLED else self._flow
            over_lanes(flow, z, point, stages[stage * self.width :], registers=INTERLEAVE)
        over_lanes(self._estimate_error, z, clock, stages, point, registers=INTERLEAVE)
        for place, slot in enumerate(self.slots, count):
            samples, trace, output = stages[place:], z[rows.traces + slot * at.TRACE_ROWS :], slot - self.layout.guards
            if output < 0:
                over_lanes(self._trace_guard, z, samples, trace, z[rows.sides + slot :])
            else:
                over_lanes(self._trace_output, z, samples, trace, z[rows.lows + output :], z[rows.highs + output :])

    def commit(self, z: Any) -> None:
        """Move the lanes whose step needed no attention, or was accepted by the logic, to its end."""
        # Given one address, LLVM would use masked stores, which are very slow on some processors.
        over_lanes(self._commit, z, z)

    def arrive(self, z: Any) -> None:
        """Cover the last short way to an event by Heun's method, restart the grid there, and examine the guards."""
        point, stage = scratch(z, len(self.moving) + 1), scratch(z, self.width)
        over_lanes(self._euler, z, z[at.SHIFT :], point)
        over_lanes(self._flow, z, point, stage, registers=INTERLEAVE)
        over_lanes(self._heun, z, stage)
        over_lanes(partial(self._inspect, self.code.inspect_guards), z, registers=INTERLEAVE)
        self._find_rates(z, point, stage)

    def examine(self, z: Any) -> None:
        """Everything that the logic needs to know on entering the mode."""
        over_lanes(partial(self._inspect, self.code.inspect), z, registers=INTERLEAVE)
        self._find_rates(z, scratch(z, len(self.moving) + 1), scratch(z, self.width))

    def _find_rates(self, z: Any, point: Any, stage: Any) -> None:
        if self.code.GUARDS:
            over_lanes(self._euler, z, z[at.LOOK_AHEAD :], point)
            over_lanes(self._watched_flow, z, point, stage, registers=INTERLEAVE)
            over_lanes(self._difference, z, stage)

    def _hoist(self, z: Any) -> None:
        for i, value in enumerate(self.code.prepare(z[self.rows.parameters :])):
            z[self.rows.hoisted + i] = value

    def _flow(self, z: Any, point: Any, stage: Any) -> None:
        self._evaluate(self.code.flow, z, point, stage)

    def _watched_flow(self, z: Any, point: Any, stage: Any) -> None:
        self._evaluate(self.code.watched_flow, z, point, stage)

    def _evaluate(self, function: Any, z: Any, point: Any, stage: Any) -> None:
        places, rows = {i: k for k, i in enumerate(self.moving)}, self.rows
        state = [point[places[i]] if i in places else z[at.STATE + i] for i in range(self.layout.states)]
        for k, value in enumerate(function(point[len(places)], state, z[rows.parameters :], z[rows.hoisted :])):
            stage[k] = value

    def _plan_step(self, z: Any, clock: Any, stages: Any) -> None:
        """The step ends at the next point of the grid or at the stop, unless the logic asked for somewhere else."""
        elapsed, size, limit, step = z[at.ELAPSED], z[at.SIZE], z[at.LIMIT], z[at.STEP]
        to_stop = (z[at.STOP] - z[at.ORIGIN]) / step
        goal = where(limit < inf, limit, minimum((floor(elapsed / size) + 1.0) * size, to_stop))
        z[at.NEXT_ELAPSED], z[at.STOPS], z[at.LIMIT] = goal, where(goal >= to_stop, 1.0, 0.0), inf
        clock[0], clock[1] = fma(elapsed, step, z[at.ORIGIN]), (goal - elapsed) * step
        first = [*(self.rows.rates + i for i in self.moving), *(self.rows.watched + slot for slot in self.slots)]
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
        from saltus.kernel import tableau

        fifth, third, largest = 0.0, 1e-290, z[at.SCALE]  # the start keeps 0 / 0 away
        for k, i in enumerate(self.moving):
            rates, end = self._across(stages, k), point[k]
            weight = 1.0 / maximum(z[at.SCALE], abs(z[at.STATE + i]), abs(end))
            # The added zero carries a NaN or an infinity at the step's end into the estimate.
            high, low = dots([(tableau.FIFTH_ORDER_ERROR, rates), (tableau.THIRD_ORDER_ERROR, rates)])
            high, low = fma(end + rates[12], 0.0, high * weight), low * weight
            fifth, third, largest = fma(high, high, fifth), fma(low, low, third), maximum(abs(end), largest)
            z[self.rows.next_state + i], z[self.rows.next_rates + i] = end, rates[12]
        for i in sorted(set(range(self.layout.states)) - set(self.moving)):
            z[self.rows.next_state + i] = z[at.STATE + i]
        # Hairer's combination of the two embedded formulas, which is of eighth order.
        error = abs(clock[1]) * fifth / (sqrt(fma(third, 0.01, fifth)) * z[at.TOLERANCE])
        size, budget = z[at.SIZE], z[at.BUDGET] - 1.0
        pairs = z[at.NEXT_ELAPSED] / (size + size)
        z[at.NEXT_SIZE] = where((error < EASY) & (size < 1.0) & (pairs == floor(pairs)), size + size, size)
        z[at.ERROR], z[at.NEXT_SCALE], z[at.BUDGET] = error, minimum(largest, 1.0), budget
        plain = (error <= 1.0) & (budget >= 0.0) & (clock[0] + clock[1] < z[at.ALARM])
        z[at.ATTENTION] = where(plain, z[at.STOPS], 1.0)

    def _polynomial(self, z: Any, stages: Any, trace: Any) -> tuple[list[Value], Value, Value, Value]:
        """Store a watched quantity's polynomial. Returns its coefficients, its error estimate, the most that the
        estimate may be, and the tolerance on the quantity.
        """
        from saltus.kernel import tableau

        samples = self._across(stages, 0)
        start, changes = samples[0], [samples[stage] - samples[0] for stage in tableau.SAMPLED]
        *inner, error = dots(
            [(row, changes) for row in (*tableau.BERNSTEIN, tableau.FIFTH_ORDER_ERROR[tableau.SAMPLED])]
        )
        coefficients, estimate = [*(start + change for change in inner), samples[12]], abs(error)
        for row, value in enumerate([*coefficients, samples[tableau.MIDDLE], estimate]):
            trace[row] = value
        variation = abs(changes[-1]) + abs(changes[tableau.MIDDLE - tableau.SAMPLED[0]])
        fine = z[at.TOLERANCE] * maximum(abs(start), z[at.SCALE])
        return [start, *coefficients], estimate, fma(variation, RESOLUTION, fine), fine

    def _trace_guard(self, z: Any, stages: Any, trace: Any, sides: Any) -> None:
        b, estimate, allowed, _ = self._polynomial(z, stages, trace)
        # A polynomial lies within the hull of its coefficients. A root just past the end is worth a look too.
        side = sides[0]
        ahead = fma(z[at.REACH] * -10.0, abs(b[5] - b[4]), side * b[5])
        clear = minimum(*(side * value for value in b[1:5]), ahead) > at.SAFETY * estimate
        trace[at.LOOK] = look = where(estimate <= allowed, where(clear, at.CLEAR, at.DOUBTFUL), at.UNRESOLVED)
        z[at.ATTENTION] += look

    def _trace_output(self, z: Any, stages: Any, trace: Any, lows: Any, highs: Any) -> None:
        """Where an output is NaN, every comparison fails and it is passed over."""
        b, estimate, allowed, fine = self._polynomial(z, stages, trace)
        margin = fma(estimate, at.SAFETY, -fine)
        higher = maximum(*b[1:5]) + margin > maximum(b[0], b[5], highs[0])
        lower = minimum(*b[1:5]) - margin < minimum(b[0], b[5], lows[0])
        trace[at.LOOK] = look = where(estimate > allowed, at.UNRESOLVED, where(higher | lower, at.DOUBTFUL, at.CLEAR))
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
        for old, new in moves:
            out[old] = where(accepted, z[new], z[old])

    def _euler(self, z: Any, length: Any, point: Any) -> None:
        for k, i in enumerate(self.moving):
            point[k] = fma(z[self.rows.rates + i], length[0], z[at.STATE + i])
        point[len(self.moving)] = fma(z[at.ELAPSED], z[at.STEP], length[0]) + z[at.ORIGIN]

    def _heun(self, z: Any, stage: Any) -> None:
        shift = z[at.SHIFT]
        for k, i in enumerate(self.moving):
            change = (z[self.rows.rates + i] + stage[k]) * (0.5 * shift)
            z[at.STATE + i] += where(shift == 0.0, 0.0, change)
        z[at.ORIGIN], z[at.ELAPSED] = fma(z[at.ELAPSED], z[at.STEP], shift) + z[at.ORIGIN], 0.0

    def _inspect(self, function: Any, z: Any) -> None:
        rows, t = self.rows, z[at.ORIGIN]
        scale = minimum(maximum(*(abs(z[at.STATE + i]) for i in range(self.layout.states)), z[at.SCALE]), 1.0)
        rates, watched, magnitudes, whens, section, (inside, settled) = function(
            t, z[at.STATE :], z[rows.parameters :], z[rows.hoisted :], scale, z[at.SLACK]
        )
        ahead = maximum(minimum(z[at.STEP] * sqrt(z[at.SIZE]), 1.0) * LOOK_AHEAD, abs(t) * (16 * at.ROUNDING))
        stored = [*((rows.rates + i, 0.0) for i in range(self.layout.states) if i not in self.moving)]
        stored += [(rows.rates + i, rate) for i, rate in zip(self.moving, rates, strict=True)]
        stored += [(rows.watched + slot, value) for slot, value in zip(self.slots, watched, strict=True)]
        stored += [(rows.traces + slot * at.TRACE_ROWS + at.MAGNITUDE, size) for slot, size in enumerate(magnitudes)]
        stored += [*enumerate(whens, rows.whens), *enumerate(section, rows.section)]
        stored += [(at.INSIDE, inside), (at.SETTLED, settled), (at.SCALE, scale), (at.LOOK_AHEAD, (t + ahead) - t)]
        for row, value in stored:
            z[row] = value

    def _difference(self, z: Any, stage: Any) -> None:
        per_time = 1.0 / z[at.LOOK_AHEAD]
        for slot in range(self.code.GUARDS):
            rate = (stage[len(self.moving) + slot] - z[self.rows.watched + slot]) * per_time
            # An infinite or undefined rate, as of a square root at zero, says nothing.
            z[self.rows.traces + slot * at.TRACE_ROWS + at.RATE] = where(abs(rate) < inf, rate, 0.0)


class ResetTask:
    """One event's reset. `code` is its generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace) -> None:
        self.rows, self.code = layout.rows, code

    def reset(self, z: Any) -> None:
        over_lanes(self._assign, z, registers=INTERLEAVE)

    def _assign(self, z: Any) -> None:
        values = self.code.reset(z[at.ORIGIN], z[at.STATE :], z[self.rows.parameters :])
        for i, value in zip(self.code.CHANGED, values, strict=True):
            z[at.STATE + i] = value
