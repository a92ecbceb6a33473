"""A step's error. Each state is judged by its own motion in the step, and by its own rounding."""

from collections.abc import Sequence
from typing import Any

from saltus.codegen.calculus import TINY
from saltus.codegen.lanes import Value, floor, fma, maximum, minimum, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import AT_REST, DURATION, SAFETY
from saltus.kernel.tasks.flow import INTERLEAVE
from saltus.kernel.tasks.rounding import Rounding

# Storing a state rounds it by this share, so a smaller error would be lost.
LAST_PLACE = 2.0**-52
# A state whose error estimates are below this share of its motion is at least roughly right.
RESOLVED = 0.25
# One whose estimates are jagged, and above this share of its peak rate, moves mostly by noise.
MOSTLY_NOISE = 0.02
# The highest power of time that is taken for a start from rest.
HIGHEST_POWER = 13.0


class ErrorEstimator:
    def __init__(self, rounding: Rounding) -> None:
        self.rounding, self.flow = rounding, rounding.flow
        self.rows, self.method = self.flow.rows, self.flow.method
        # Doubling a step multiplies its error by 2 to the order, and this leaves a factor of two to spare.
        self.easy = 2.0 ** -(self.method.order + 1)

    def estimate(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any) -> None:
        sums = scratch(z, len(self._nothing()))
        over_lanes(self._clear, z, sums)
        for k, i in enumerate(self.flow.moving):
            over_lanes(self._add_state, z, z[i:], clock, stages[k:], point[k:], sums, registers=INTERLEAVE)
        over_lanes(self._judge, z, noise, sums)
        over_lanes(self._reconsider_if_careful, z, clock, stages, point, noise, registers=WHOLE_PACK)

    def _clear(self, z: Any, sums: Any) -> None:
        for place in range(len(self._nothing())):
            sums[place] = 0.0
        for i in sorted(set(range(self.flow.layout.shown)) - set(self.flow.moving)):
            z[self.rows.next_state + i] = z[at.STATE + i]

    def _add_state(self, z: Any, own: Any, clock: Any, stages: Any, point: Any, sums: Any) -> None:
        """`own`, `stages` and `point` have one state's entries in first place."""
        estimates, rates = self.method.estimates(self.flow.across(stages, 0)), self.flow.across(stages, 0)
        end, squares = point[0], [sums[place] for place in range(len(estimates))]
        # The product with zero carries a NaN or an infinity into the error.
        weight = fma(end + rates[-1], 0.0, self._weight(z, own, clock, end, rates))
        for place, square in enumerate(_added(squares, estimates, weight)):
            sums[place] = square
        own[self.rows.next_state], own[self.rows.next_rates] = end, rates[-1]

    def _judge(self, z: Any, noise: Any, sums: Any) -> None:
        squares = [sums[place] for place in range(len(self._nothing()))]
        z[at.MOVING_ERROR] = z[at.ERROR] = error = self.method.error(squares)
        rough = self._is_wanting(z) & (noise[Rounding.CAREFUL] == 0.0) & self.method.is_rough(squares)
        z[at.JAGGED] = where(rough, 1.0, 0.0)
        z[at.CAREFUL] = where(rough & (error <= 1.0), 1.0, noise[Rounding.AT_POLE])
        z[at.POLE] = where((noise[Rounding.AT_POLE] > 0.0) & (error > 1.0), at.NEAR_POLE, 0.0)
        z[at.BUDGET], z[at.UNRESOLVED] = z[at.BUDGET] - 1.0, 0.0
        self._conclude(z)

    def _is_wanting(self, z: Any) -> Value:
        """Whether the error fails the step, or keeps it from growing."""
        return z[at.ERROR] > where(z[at.SIZE] < 1.0, self.easy, 1.0)

    def _conclude(self, z: Any) -> None:
        error, size = z[at.ERROR], z[at.SIZE]
        pairs = z[at.NEXT_ELAPSED] / (size + size)
        z[at.NEXT_SIZE] = where((error < self.easy) & (size < 1.0) & (pairs == floor(pairs)), size + size, size)
        z[at.ATTENTION] = where((error <= 1.0) & (z[at.BUDGET] >= 0.0), z[at.STOPS] + z[at.PENDING] + z[at.POLE], 1.0)

    def _reconsider_if_careful(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any) -> None:
        if_any(noise[Rounding.CAREFUL] > 0.0, lambda: over_lanes(self._reconsider, z, clock, stages, point, noise))

    def _reconsider(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any) -> None:
        lanes = (noise[Rounding.CAREFUL] > 0.0) & self._is_wanting(z)

        def work() -> None:
            self._discount_rounding(z, clock, stages, point, noise, lanes)
            self._conclude(z)

        if_any(lanes, work)
        self.rounding.widen_bands(z, clock, noise)

    def _nothing(self) -> list[Value]:
        return [0.0] * len(self.method.estimates([0.0] * len(self.method.stages)))

    def _weight(self, z: Any, own: Any, clock: Any, end: Value, rates: Sequence[Value]) -> Value:
        return clock[DURATION] / self.allowed(z, own, clock, end, rates)

    def allowed(self, z: Any, own: Any, clock: Any, end: Value, rates: Sequence[Value]) -> Value:
        """The error that a state is allowed.

        Where it turns back or settles, its earlier motion counts, but only up to its size: a decay stays relative.
        """
        length, start = clock[DURATION], own[at.STATE]
        earlier = abs(minimum(own[self.rows.swings], abs(start)))
        motion = maximum(minimum(abs(rates[0]), abs(rates[-1])) * length, earlier, abs(end - start))
        return fma(motion, z[at.TOLERANCE], fma(abs(start), LAST_PLACE, TINY))

    def _discount_rounding(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any, lanes: Value) -> None:
        """Judge the step again, by what is beyond each state's rounding."""
        flow, length, every, moving = self.flow, clock[DURATION], self._nothing(), self._nothing()
        rates = [flow.across(stages, k) for k in range(len(flow.moving))]
        errors, starting, sound = [[*map(abs, self.method.estimates(own))] for own in rates], [], []
        for k, i in enumerate(flow.moving):
            # A step that is far too long also leaves a state's first rate far behind, but not as a power of time does.
            power = rates[k][-1] * length / (change := point[k] - z[at.STATE + i])
            starting.append((abs(rates[k][0]) <= AT_REST * abs(rates[k][-1])) & (power > 1.0) & (power < HIGHEST_POWER))
            sound.append(starting[k] | (sum(errors[k]) * length <= RESOLVED * abs(change)))
        peaks = [maximum(*map(abs, self.method.spread(own))) for own in rates]
        idle = self.rounding.idle(z, point[len(flow.moving) :], noise, sound, peaks, length)
        for k, i in enumerate(flow.moving):
            excused, weight = self.rounding.of(noise, k) + idle[k], self._weight(z, z[i:], clock, point[k], rates[k])
            beyond = [maximum(0.0, error - excused) for error in errors[k]]
            every, moving = _added(every, beyond, weight), _added(moving, beyond, where(starting[k], 0.0, weight))
        poison = 0.0 * z[at.ERROR]
        error = self.method.error(every) + poison
        z[at.CAREFUL] = where(lanes & (error + error < z[at.ERROR]), 1.0, z[at.CAREFUL])
        # Where rounding alone would have failed a step, it will again, now and then, for as long as the mode lasts.
        noisy = lanes & (z[at.ERROR] > 1.0) & (error < self.easy)
        noise[Rounding.CAREFUL] = where(noisy, at.NOISY, noise[Rounding.CAREFUL])
        # A long step magnifies noise, and the shorter ones after it would follow that as if it were motion.
        for k, i in enumerate(flow.moving):
            total, blur = sum(errors[k]), z[self.rows.blur + i]
            blurs = lanes & (error <= 1.0) & (noise[Rounding.CAREFUL] == at.NOISY) & (total > MOSTLY_NOISE * peaks[k])
            blurs &= self.method.is_rough(_added(self._nothing(), errors[k], 1.0 / total))
            z[self.rows.blur + i] = where(blurs, maximum(SAFETY * total * length, blur), blur)
        z[at.ERROR] = where(lanes, error, z[at.ERROR])
        z[at.MOVING_ERROR] = where(lanes, self.method.error(moving) + poison, z[at.MOVING_ERROR])


def _added(squares: Sequence[Value], estimates: Sequence[Value], weight: Value) -> list[Value]:
    return [fma(part := estimate * weight, part, total) for total, estimate in zip(squares, estimates, strict=True)]
