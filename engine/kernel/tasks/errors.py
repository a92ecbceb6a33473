"""A step's error. Each state is judged by its own motion in the step, and by its own rounding."""

from collections.abc import Sequence
from typing import Any

from saltus.codegen.calculus import TINY
from saltus.codegen.lanes import Value, floor, fma, maximum, minimum, where
from saltus.codegen.tracing import if_any
from saltus.kernel import state as at
from saltus.kernel.job import AT_REST, SAFETY
from saltus.kernel.tasks.flow import DURATION
from saltus.kernel.tasks.rounding import Rounding

# Storing a state rounds it by this share, so a smaller error would be lost.
LAST_PLACE = 2.0**-52
HIGHEST_POWER = 13.0


class ErrorEstimator:
    def __init__(self, rounding: Rounding) -> None:
        self.rounding, self.flow, self.rows, self.method = (
            rounding,
            rounding.flow,
            rounding.flow.rows,
            rounding.flow.method,
        )
        # Doubling a step multiplies its error by 2 to the order, and this leaves a factor of two to spare.
        self.easy = 2.0 ** -(self.method.order + 1)

    def estimate(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any) -> None:
        squares, poison = self._nothing(), 0.0
        for k, i in enumerate(self.flow.moving):
            rates = self.flow.across(stages, k)
            z[self.rows.next_state + i], z[self.rows.next_rates + i] = point[k], rates[-1]
            poison = fma(point[k] + rates[-1], 0.0, poison)  # which carries a NaN or an infinity into the error
            squares = _added(squares, self.method.estimates(rates), self._weight(z, clock, i, point[k], rates))
        for i in sorted(set(range(self.flow.layout.states)) - set(self.flow.moving)):
            z[self.rows.next_state + i] = z[at.STATE + i]
        z[at.MOVING_ERROR] = z[at.ERROR] = error = self.method.error(squares) + poison
        wanted = (error > 1.0) | ((error > self.easy) & (z[at.SIZE] < 1.0))
        careful = noise[Rounding.CAREFUL] > 0.0
        z[at.CAREFUL] = where(wanted & (careful | self.method.is_rough(squares)), 1.0, noise[Rounding.AT_POLE])
        z[at.POLE] = where((noise[Rounding.AT_POLE] > 0.0) & (error > 1.0), at.NEAR_POLE, 0.0)
        if_any(
            careful & wanted, lambda: self._discount_rounding(z, clock, stages, point, noise, careful & wanted, poison)
        )

        error, size, budget = z[at.ERROR], z[at.SIZE], z[at.BUDGET] - 1.0
        pairs = z[at.NEXT_ELAPSED] / (size + size)
        z[at.NEXT_SIZE] = where((error < self.easy) & (size < 1.0) & (pairs == floor(pairs)), size + size, size)
        z[at.BUDGET], z[at.UNRESOLVED] = budget, 0.0
        z[at.ATTENTION] = where((error <= 1.0) & (budget >= 0.0), z[at.STOPS] + z[at.PENDING] + z[at.POLE], 1.0)

    def _nothing(self) -> list[Value]:
        return [0.0] * len(self.method.estimates([0.0] * len(self.method.stages)))

    def _weight(self, z: Any, clock: Any, state: int, end: Value, rates: Sequence[Value]) -> Value:
        """The step's length over the error that a state is allowed. Its rates show its motion where it turns back."""
        length, start = clock[DURATION], z[at.STATE + state]
        motion = maximum(minimum(abs(rates[0]), abs(rates[-1])) * length, abs(end - start))
        return length / fma(motion, z[at.TOLERANCE], fma(abs(start), LAST_PLACE, TINY))

    def _discount_rounding(
        self, z: Any, clock: Any, stages: Any, point: Any, noise: Any, lanes: Value, poison: Value
    ) -> None:
        every, moving = self._nothing(), self._nothing()
        inherited = self.rounding.inherited(z, point[len(self.flow.moving) :], noise)
        for k, i in enumerate(self.flow.moving):
            rates = self.flow.across(stages, k)
            # A state that is zero by a symmetry, as many derivatives are, moves only by the errors of the others.
            largest = maximum(*map(abs, self.method.spread(rates)))
            idle = where(largest < SAFETY * inherited[k], SAFETY * inherited[k], 0.0)
            rounding = self.rounding.of(noise, k) + idle
            least, moved = z[self.rows.floors + i], abs(point[k] - z[at.STATE + i])
            z[self.rows.floors + i] = where(
                lanes & (z[at.ERROR] <= 1.0) & (moved * z[at.TOLERANCE] > least), 0.0, least
            )
            rounding += least / clock[DURATION]
            beyond = [maximum(0.0, abs(estimate) - rounding) for estimate in self.method.estimates(rates)]
            weight = self._weight(z, clock, i, point[k], rates)
            every = _added(every, beyond, weight)
            # A step that is far too long also leaves a state's first rate far behind, but not as a power of time does.
            power = rates[-1] * clock[DURATION] / (point[k] - z[at.STATE + i])
            from_rest = (abs(rates[0]) <= AT_REST * abs(rates[-1])) & (power > 1.0) & (power < HIGHEST_POWER)
            moving = _added(moving, beyond, where(from_rest, 0.0, weight))
        # Where rounding alone would have failed a step, it will again, now and then, for as long as the mode lasts.
        noisy = lanes & (z[at.ERROR] > 1.0) & (self.method.error(every) < self.easy)
        noise[Rounding.CAREFUL] = where(noisy, at.NOISY, noise[Rounding.CAREFUL])
        for row, squares in ((at.ERROR, every), (at.MOVING_ERROR, moving)):
            z[row] = where(lanes, self.method.error(squares) + poison, z[row])


def _added(squares: Sequence[Value], estimates: Sequence[Value], weight: Value) -> list[Value]:
    return [fma(part := estimate * weight, part, total) for total, estimate in zip(squares, estimates, strict=True)]
