"""The tasks of an instant: arriving at it, examining the state there, and resetting it."""

from functools import partial
from math import inf
from types import SimpleNamespace
from typing import Any

from saltus.codegen.lanes import fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import layout as at
from saltus.kernel.aiming import LONGEST_REACH
from saltus.kernel.flow import INTERLEAVE, Flow
from saltus.kernel.layout import Layout

# Guards' rates are differences over this share of a step, which balances rounding against curvature.
LOOK_AHEAD = 2.0**-24
# The last correction to an event's time is linear, which is exact to rounding within this share of the step.
LINEAR = 1e-7
# Or nearly: the longest such correction misses a guard that turns through half a cycle in the step by this share of it.
BENDING = 2e-13


class Examiner:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows, self.code, self.moving = flow, flow.layout, flow.rows, flow.code, flow.moving

    def arrive(self, z: Any) -> None:
        """Cover the last short way to an event by Heun's method, restart the grid there, and examine the guards."""
        point, stage = self.flow.new_point(z), scratch(z, self.flow.width)
        over_lanes(self._euler, z, z[at.SHIFT :], point)
        self.flow.evaluate(z, point, stage, watched=False)
        over_lanes(self._heun, z, stage)
        over_lanes(partial(self._inspect, self.code.inspect_guards), z)
        self._find_rates(z, point, stage)
        over_lanes(self._polish, z)
        over_lanes(self._place_guards, z)

    def examine(self, z: Any) -> None:
        """Everything that the logic needs to know on entering the mode."""
        over_lanes(partial(self._inspect, self.code.inspect), z)
        self._find_rates(z, self.flow.new_point(z), scratch(z, self.flow.width))
        over_lanes(self._place_guards, z)

    def _find_rates(self, z: Any, point: Any, stage: Any) -> None:
        if self.code.GUARDS:
            over_lanes(self._euler, z, z[at.LOOK_AHEAD :], point)
            self.flow.evaluate(z, point, stage, watched=True)
            over_lanes(self._difference, z, stage)

    def _trace(self, z: Any, slot: int) -> Any:
        return z[self.rows.traces + slot * at.TRACE_ROWS :]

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
        scale = minimum(maximum(*(abs(z[at.STATE + i]) for i in range(self.layout.leading)), z[at.SCALE]), 1.0)
        rates, watched, magnitudes, whens, section, (inside, settled, unguarded) = function(
            t, z[at.STATE :], z[rows.parameters :], z[rows.hoisted :], scale, z[at.RESIDUAL]
        )
        ahead = maximum(minimum(z[at.STEP] * sqrt(z[at.SIZE]), 1.0) * LOOK_AHEAD, abs(t) * (16 * at.ROUNDING))
        stored = [*((rows.rates + i, 0.0) for i in range(self.layout.states) if i not in self.moving)]
        stored += [(rows.rates + i, rate) for i, rate in zip(self.moving, rates, strict=True)]
        stored += zip(self.flow.watched_rows, watched, strict=True)
        for slot, size in zip(self.flow.slots, magnitudes, strict=True):
            stored += [(rows.traces + slot * at.TRACE_ROWS + at.MAGNITUDE, maximum(size, scale))]
        stored += [*enumerate(whens, rows.whens), *enumerate(section, rows.section)]
        stored += [(at.INSIDE, inside), (at.SETTLED, settled), (at.UNGUARDED, unguarded), (at.SCALE, scale)]
        for row, value in [*stored, (at.LOOK_AHEAD, (t + ahead) - t)]:
            z[row] = value

    def _difference(self, z: Any, stage: Any) -> None:
        per_time = 1.0 / z[at.LOOK_AHEAD]
        for slot in range(self.code.GUARDS):
            rate = (stage[len(self.moving) + slot] - z[self.rows.watched + slot]) * per_time
            # An infinite or undefined rate, as of a square root at zero, says nothing.
            self._trace(z, slot)[at.RATE] = where(abs(rate) < inf, rate, 0.0)

    def _window(self, z: Any) -> Any:
        return at.ROUNDING * maximum(abs(z[at.ORIGIN]), minimum(z[at.STEP], 1.0))

    def _moves(self, z: Any, slot: int) -> Any:
        """Whether a guard's rate is clear of rounding."""
        trace = self._trace(z, slot)
        return abs(trace[at.RATE]) * z[at.LOOK_AHEAD] > at.SAFETY * at.ROUNDING * trace[at.MAGNITUDE]

    def _polish(self, z: Any) -> None:
        """Newton's method on the first guard within reach, which becomes the aim. SHIFT keeps what is left to go."""
        rows, slots, aim, shift = self.rows, range(self.code.GUARDS), z[at.AIM], inf
        # A polynomial that passed its test by chance can miss by more than the reach, so the aim is sought further.
        near, far = 2.0 * z[at.REACH] * z[at.LENGTH], 2.0 * maximum(z[at.REACH], LONGEST_REACH) * z[at.LENGTH]
        for slot in slots:
            side, rate = z[rows.sides + slot], self._trace(z, slot)[at.RATE]
            wait = -z[rows.watched + slot] / rate
            closing = (side > 0.0) & (rate < 0.0) if slot < self.code.DIRECTED else side * rate < 0.0
            if slot < self.code.DIRECTED:  # the way back from the step's end may have undone its rise through zero
                undone = (rate > 0.0) & self._moves(z, slot) & (abs(wait) < far) & (z[at.AIM] != float(slot))
                z[rows.sides + slot] = where(undone, -1.0, side)
            first = closing & (-far < wait) & (wait < minimum(where(z[at.AIM] == float(slot), far, near), shift))
            shift, aim = where(first, wait, shift), where(first, float(slot), aim)
        coincident, longest = self._window(z), LINEAR * z[at.LENGTH]
        if self.layout.outputs:  # these are not corrected, and must still be good to the tolerance
            longest = minimum(maximum(0.01 * z[at.TOLERANCE] * z[at.LENGTH], coincident), longest)
        linear = abs(shift) <= longest
        z[at.AIM], z[at.SHIFT], shift = (
            aim,
            where(linear, 0.0, where(shift < inf, shift, 0.0)),
            where(linear, shift, 0.0),
        )
        z[at.ORIGIN] += shift
        for i in self.moving:
            z[at.STATE + i] += where(linear, shift * z[rows.rates + i], 0.0)

        # What is left of the aim still counts as zero after its reset, unless it has jumped.
        residual, bent = z[at.RESIDUAL], where(shift == 0.0, 0.0, abs(shift) / z[at.LENGTH] * (BENDING / LINEAR))
        for slot in slots:
            trace = self._trace(z, slot)
            z[rows.watched + slot] = left = fma(shift, trace[at.RATE], z[rows.watched + slot])
            allowed = fma(abs(trace[at.RATE]), coincident, z[at.TOLERANCE] * trace[at.MAGNITUDE]) * at.SAFETY
            small = (aim == float(slot)) & ((abs(left) <= allowed) | (z[at.LENGTH] == 0.0))
            unseen = minimum(0.125 * coincident * abs(trace[at.RATE]), z[at.TOLERANCE])
            unseen = fma(bent, trace[at.MAGNITUDE], unseen)
            residual = where(small, maximum(fma(abs(left), 2.0, unseen), residual), residual)
        z[at.RESIDUAL] = residual

    def _place_guards(self, z: Any) -> None:
        """Each guard's band, and its heading: its sign, or at zero the way that it clearly moves, if it does."""
        coincident = self._window(z)
        for slot in range(self.code.GUARDS):
            trace, value = self._trace(z, slot), z[self.rows.watched + slot]
            rate, rounding = trace[at.RATE], at.ROUNDING * trace[at.MAGNITUDE]
            band = fma(abs(rate), coincident, rounding + z[at.RESIDUAL])
            way = where(abs(value) <= band, where(self._moves(z, slot), rate, 0.0), value)
            trace[at.HEADING] = trace[at.NEXT_SIDE] = heading = where(way > 0.0, 1.0, where(way == 0.0, 0.0, -1.0))
            turned = where(heading == z[self.rows.sides + slot], at.QUIET, at.TURNED)
            stir = where(abs(value) <= at.SAFETY * band, at.NEARLY, turned)
            trace[at.BAND], trace[at.STIR] = band, where(abs(value) <= band, at.AT_ZERO, stir)


class Resetter:
    """One event's reset. `code` is its generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace) -> None:
        self.rows, self.code = layout.rows, code

    def reset(self, z: Any) -> None:
        over_lanes(self._assign, z, registers=INTERLEAVE)

    def _assign(self, z: Any) -> None:
        values = self.code.reset(z[at.ORIGIN], z[at.STATE :], z[self.rows.parameters :])
        for i, value in zip(self.code.CHANGED, values, strict=True):
            z[at.STATE + i] = value
