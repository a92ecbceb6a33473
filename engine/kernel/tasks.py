"""The arithmetic of the integrator, on a pack of lanes `z`. It is traced once for each mode that is entered."""

from collections.abc import Sequence
from math import inf
from types import SimpleNamespace
from typing import Any

from saltus.codegen.lanes import Value, call, dot, floor, fma, maximum, minimum, scratch, sqrt, where
from saltus.kernel import layout as at
from saltus.kernel.layout import Layout

# A quantity is resolved once its polynomial's error estimate is this share of its variation over the step.
# Samples of something too fast for the step pass by chance about as rarely, and must then also look clear.
RESOLUTION = 1e-3
# Doubling a step multiplies its error estimate by 2⁸; this leaves a factor of two to spare.
EASY = 2.0**-9
# Guards' rates are differences over this share of a step, which balances rounding against curvature.
LOOK_AHEAD = 2.0**-24


class ModeTasks:
    """The tasks of one mode. `code` is its generated module, and `moving` the states whose rate is not zero."""

    def __init__(self, layout: Layout, code: SimpleNamespace, moving: Sequence[int], guards: int) -> None:
        self.layout, self.rows, self.code, self.moving, self.guards = layout, layout.rows, code, moving, guards
        # A mode with fewer guards than another leaves a gap before the outputs.
        self.slots = [*range(guards), *range(layout.guards, layout.guards + layout.outputs)]

    def prepare(self, z: Any) -> None:
        for i, value in enumerate(self.code.prepare(z[self.rows.parameters :])):
            z[self.rows.hoisted + i] = value

    def step(self, z: Any) -> None:
        """Try one step. Nothing that travels changes, but for the budget and the spent request, until `commit`."""
        from saltus.kernel import tableau

        rows, count = self.rows, len(self.moving)
        elapsed, size, limit = z[at.ELAPSED], z[at.SIZE], z[at.LIMIT]
        to_stop = (z[at.STOP] - z[at.ORIGIN]) / z[at.STEP]
        goal = where(limit < inf, limit, minimum((floor(elapsed / size) + 1.0) * size, to_stop))
        z[at.NEXT_ELAPSED], z[at.STOPS], z[at.LIMIT] = goal, where(goal >= to_stop, 1.0, 0.0), inf
        clock = scratch(z, 2)
        clock[0], clock[1] = fma(elapsed, z[at.STEP], z[at.ORIGIN]), (goal - elapsed) * z[at.STEP]

        # Each stage's rates, then its watched values.
        width, point = count + len(self.slots), scratch(z, count + 1)
        stages = scratch(z, 13 * width)

        def across_stages(place: int, first: int) -> Any:
            return _Strided(z[first:], stages[place:], width)

        rates = [across_stages(k, rows.rates + i) for k, i in enumerate(self.moving)]
        for stage in range(1, 13):
            for k, i in enumerate(self.moving):
                point[k] = fma(dot(tableau.A[stage], rates[k]), clock[1], z[at.STATE + i])
            point[count] = fma(clock[1], float(tableau.C[stage]), clock[0])
            call(self._watched_flow if stage in tableau.SAMPLED else self._flow, z, point, stages[stage * width :])

        fifth, third, largest = 0.0, 1e-290, z[at.SCALE]  # the start keeps 0 / 0 away
        for k, i in enumerate(self.moving):
            z[rows.next_state + i], z[rows.next_rates + i] = point[k], rates[k][12]
            weight = 1.0 / maximum(z[at.SCALE], abs(z[at.STATE + i]), abs(point[k]))
            # The added zero carries a NaN or an infinity at the step's end into the estimate.
            high = fma(point[k] + rates[k][12], 0.0, dot(tableau.FIFTH_ORDER_ERROR, rates[k]) * weight)
            low = dot(tableau.THIRD_ORDER_ERROR, rates[k]) * weight
            fifth, third, largest = fma(high, high, fifth), fma(low, low, third), maximum(abs(point[k]), largest)
        # Hairer's combination of the two embedded formulas, which is of eighth order.
        error = abs(clock[1]) * fifth / (sqrt(fma(third, 0.01, fifth)) * z[at.TOLERANCE])
        z[at.ERROR], z[at.NEXT_SCALE] = error, minimum(largest, 1.0)

        for i in set(range(self.layout.states)) - set(self.moving):
            z[rows.next_state + i] = z[at.STATE + i]

        looks: Value = z[at.STOPS]
        for place, slot in enumerate(self.slots, count):
            looks = looks + self._trace(z, slot, across_stages(place, rows.watched + slot))

        size, goal = z[at.SIZE], z[at.NEXT_ELAPSED]
        pairs = goal / (size + size)
        z[at.NEXT_SIZE] = where((error < EASY) & (size < 1.0) & (pairs == floor(pairs)), size + size, size)
        z[at.BUDGET] = budget = z[at.BUDGET] - 1.0
        plain = (error <= 1.0) & (looks == 0.0) & (budget >= 0.0) & (clock[0] + clock[1] < z[at.ALARM])
        z[at.ACCEPT], z[at.ATTENTION] = where(plain, 1.0, 0.0), where(plain, 0.0, 1.0)

    def _trace(self, z: Any, slot: int, samples: Any) -> Value:
        """Store a watched quantity's polynomial, and return whether the logic must look at it."""
        from saltus.kernel import tableau

        start, end, trace = samples[0], samples[12], z[self.rows.traces + slot * at.TRACE_ROWS :]
        changes = [samples[stage] - start for stage in tableau.SAMPLED]
        inner = [start + dot(weights, changes) for weights in tableau.BERNSTEIN]
        estimate = abs(dot(tableau.FIFTH_ORDER_ERROR[tableau.SAMPLED], changes))
        variation = abs(changes[-1]) + abs(changes[tableau.MIDDLE - tableau.SAMPLED[0]])
        fine = z[at.TOLERANCE] * maximum(abs(start), z[at.SCALE])
        allowed, margin = fma(variation, RESOLUTION, fine), at.SAFETY * estimate
        if slot < self.guards:
            # A polynomial lies within the hull of its coefficients. A root just past the end is worth a look too.
            side = z[self.rows.sides + slot]
            ahead = fma(z[at.REACH] * -10.0, abs(end - inner[-1]), side * end)
            clear = minimum(*(side * value for value in inner), ahead) > margin
            look = where(estimate <= allowed, where(clear, at.CLEAR, at.DOUBTFUL), at.UNRESOLVED)
        else:
            # Where an output is NaN, every comparison fails and it is passed over.
            output, margin = slot - self.layout.guards, margin - fine
            higher = maximum(*inner) + margin > maximum(start, end, z[self.rows.highs + output])
            lower = minimum(*inner) - margin < minimum(start, end, z[self.rows.lows + output])
            look = where(estimate > allowed, at.UNRESOLVED, where(higher | lower, at.DOUBTFUL, at.CLEAR))
        for row, value in enumerate([*inner, end, samples[tableau.MIDDLE], estimate, look]):
            trace[row] = value
        return look

    def commit(self, z: Any) -> None:
        """Move the lanes whose step was accepted to its end."""
        rows, accepted = self.rows, z[at.ACCEPT] > 0.0
        for output in range(self.layout.outputs):
            value = where(accepted, z[rows.watched + self.layout.guards + output], float("nan"))
            z[rows.lows + output] = minimum(value, z[rows.lows + output])
            z[rows.highs + output] = maximum(value, z[rows.highs + output])
        moves = [(at.ELAPSED, at.NEXT_ELAPSED), (at.SIZE, at.NEXT_SIZE), (at.SCALE, at.NEXT_SCALE)]
        moves += [(at.STATE + i, rows.next_state + i) for i in self.moving]
        moves += [(rows.rates + i, rows.next_rates + i) for i in self.moving]
        moves += [(rows.watched + slot, rows.traces + slot * at.TRACE_ROWS + at.END) for slot in self.slots]
        for row, source in moves:
            z[row] = where(accepted, z[source], z[row])

    def arrive(self, z: Any) -> None:
        """Cover the last short way to an event by Heun's method, restart the grid there, and examine the state."""
        shift, ahead = z[at.SHIFT], self._ahead(z, z[at.SHIFT])
        for k, i in enumerate(self.moving):
            moved = fma(z[self.rows.rates + i] + ahead[k], 0.5 * shift, z[at.STATE + i])
            z[at.STATE + i] = where(shift == 0.0, z[at.STATE + i], moved)
        z[at.ORIGIN], z[at.ELAPSED], z[at.SLACK] = fma(z[at.ELAPSED], z[at.STEP], shift) + z[at.ORIGIN], 0.0, 0.0
        call(self.examine, z)

    def examine(self, z: Any) -> None:
        """Everything that the logic needs to know at an instant."""
        rows, t = self.rows, z[at.ORIGIN]
        z[at.SCALE] = minimum(maximum(*(abs(z[at.STATE + i]) for i in range(self.layout.states)), z[at.SCALE]), 1.0)
        rates, watched, magnitudes, whens, section, (inside, settled) = self.code.inspect(
            t, z[at.STATE :], z[rows.parameters :], z[rows.hoisted :], z[at.SCALE], z[at.SLACK]
        )
        stored = [*((rows.rates + i, 0.0) for i in range(self.layout.states) if i not in self.moving)]
        stored += [(rows.rates + i, rate) for i, rate in zip(self.moving, rates, strict=True)]
        stored += [(rows.watched + slot, value) for slot, value in zip(self.slots, watched, strict=True)]
        stored += [(rows.traces + slot * at.TRACE_ROWS + at.MAGNITUDE, size) for slot, size in enumerate(magnitudes)]
        stored += [*enumerate(whens, rows.whens), *enumerate(section, rows.section)]
        for row, value in [*stored, (at.INSIDE, inside), (at.SETTLED, settled)]:
            z[row] = value
        if self.guards:
            wanted = maximum(
                minimum(z[at.STEP] * sqrt(minimum(z[at.SIZE], 1.0)), 1.0) * LOOK_AHEAD, abs(t) * (16 * at.ROUNDING)
            )
            z[at.LOOK_AHEAD] = (t + wanted) - t
            ahead, per_time = self._ahead(z, z[at.LOOK_AHEAD])[len(self.moving) :], 1.0 / z[at.LOOK_AHEAD]
            for slot in range(self.guards):
                z[rows.traces + slot * at.TRACE_ROWS + at.RATE] = (ahead[slot] - z[rows.watched + slot]) * per_time

    def _ahead(self, z: Any, length: Value) -> Any:
        """Rates and watched values after an Euler step."""
        count = len(self.moving)
        point, values = scratch(z, count + 1), scratch(z, count + len(self.slots))
        for k, i in enumerate(self.moving):
            point[k] = fma(z[self.rows.rates + i], length, z[at.STATE + i])
        point[count] = fma(z[at.ELAPSED], z[at.STEP], length) + z[at.ORIGIN]
        call(self._watched_flow, z, point, values)
        return values

    def _flow(self, z: Any, point: Any, out: Any) -> None:
        self._evaluate(self.code.flow, z, point, out)

    def _watched_flow(self, z: Any, point: Any, out: Any) -> None:
        self._evaluate(self.code.watched_flow, z, point, out)

    def _evaluate(self, function: Any, z: Any, point: Any, out: Any) -> None:
        places = {i: k for k, i in enumerate(self.moving)}
        state = [point[places[i]] if i in places else z[at.STATE + i] for i in range(self.layout.states)]
        for k, value in enumerate(
            function(point[len(places)], state, z[self.rows.parameters :], z[self.rows.hoisted :])
        ):
            out[k] = value


class ResetTask:
    """One event's reset. `code` is its generated module, and `changed` the states that it sets."""

    def __init__(self, layout: Layout, code: SimpleNamespace, changed: Sequence[int]) -> None:
        self.rows, self.code, self.changed = layout.rows, code, changed

    def reset(self, z: Any) -> None:
        values = self.code.reset(z[at.ORIGIN], z[at.STATE :], z[self.rows.parameters :])
        for i, value in zip(self.changed, values, strict=True):
            z[at.STATE + i] = value


class _Strided:
    """One quantity at each stage of a step. The first stage is the last of the step before, kept in the lane."""

    def __init__(self, first: Any, stages: Any, stride: int) -> None:
        self.first, self.stages, self.stride = first, stages, stride

    def __getitem__(self, stage: int) -> Value:
        return self.stages[stage * self.stride] if stage else self.first[0]
