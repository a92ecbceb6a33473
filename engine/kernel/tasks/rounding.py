"""The rounding of a mode's formulas at the start of a careful step.

Every test of a step is relative, so none would ever pass for a quantity that is only rounding. Measuring that costs
half a step, and a step is careful only after signs that it is needed.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

from saltus.codegen.calculus import ROUNDING
from saltus.codegen.lanes import Value, fma, maximum, minimum, where
from saltus.codegen.primitives import POLE
from saltus.codegen.tracing import if_any, over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import DURATION, LEAST_BAND, NOISE_BANDS, SAFETY, START
from saltus.kernel.tasks.flow import Flow

# The rounding of an acceleration reaches a velocity in one round, a position in the second, and its guard in the third.
ROUNDS = 3
# A rate that is less than this share of its size is mostly rounding, and passes that on to its state.
FAINT = 2.0**-20
# A band shrinks only once this share of the run so far has passed since the last instant, and so never within a hop.
SETTLING = 2.0**-20
# Noise is remembered up to this many times the present rounding. A wider band came from a passing steepness.
LASTING = 2.0**10
# Within this many times its rounding of a pole, an argument says nothing about the formulas that divide by it.
POLE_WIDTH = 2.0**10


class Rounding:
    """The scratch rows `noise` hold whether the step is careful and whether it starts at a pole, and then a stage's
    worth of sizes, the arguments' values, and the states' sizes.
    """

    CAREFUL, AT_POLE, SIZES = range(3)

    def __init__(self, flow: Flow) -> None:
        self.flow, self.rows = flow, flow.rows
        self._arguments = self.SIZES + flow.width
        self._states = self._arguments + len(flow.code.KINDS)

    def measure(self, z: Any, clock: Any) -> Any:
        noise = scratch(z, self._states + self.flow.layout.states)
        over_lanes(self._measure_if_careful, z, clock, noise)
        return noise

    def of(self, noise: Any, place: int) -> Value:
        """The rounding of one entry of a stage, or zero in a step that is not careful."""
        size = noise[self.SIZES + place]
        return where((noise[self.CAREFUL] > 0.0) & (size < inf), ROUNDING * size, 0.0)

    def idle(
        self, z: Any, time: Any, noise: Any, sound: Sequence[Value], peaks: Sequence[Value], length: Value
    ) -> list[Value]:
        """The error of each rate whose peak is hardly more than what it has from the errors of other states, or 0.

        A state that is zero by a symmetry, as many derivatives are, moves by that alone. It is measured at the step's
        end, at `time`, as far as the states are `sound` there, and then passed on once more.
        """
        flow, count = self.flow, self.flow.layout.states
        ends, of_states, found = scratch(z, count), scratch(z, count), scratch(z, self._states)
        for i in range(count):
            ends[i], of_states[i] = z[at.STATE + i], noise[self._states + i]
        errors: list[Value] = [0.0] * len(flow.moving)
        for _ in range(2):
            for k, i in enumerate(flow.moving):
                ends[i] = where(sound[k] | (errors[k] > 0.0), z[self.rows.next_state + i], z[at.STATE + i])
                error = fma(z[at.TOLERANCE], abs(ends[i] - z[at.STATE + i]), errors[k] * length)
                of_states[i] = fma(error, 1.0 / ROUNDING, noise[self._states + i])
            over_lanes(self._store_sizes, z, ends, time, of_states, found)
            inherited = [SAFETY * ROUNDING * found[k] for k in range(len(flow.moving))]
            errors = [
                where((peak < e) & (e < inf), minimum(e, SAFETY * peak), 0.0)
                for peak, e in zip(peaks, inherited, strict=True)
            ]
        return errors

    def widen_bands(self, z: Any, clock: Any, noise: Any) -> None:
        """Among noisy states, a guard is at zero as far as their blur could take it."""
        noisy = noise[self.CAREFUL] == at.NOISY

        def work() -> None:
            layout = self.flow.layout
            of_states, found = scratch(z, layout.states), scratch(z, self._states)
            for i in range(layout.states):
                of_states[i] = z[self.rows.blur + i] * (1.0 / ROUNDING) if i < layout.shown else 0.0
            over_lanes(self._store_sizes, z, z[at.STATE :], clock[START:], of_states, found)
            for slot in range(self.flow.code.GUARDS):
                size, band = found[self.flow.first_guard + slot], z[self.rows.bands + slot]
                z[self.rows.bands + slot] = where(noisy & (size < inf), maximum(ROUNDING * size, band), band)

        if self.flow.code.GUARDS:
            if_any(noisy, work)

    def stay_careful(self, z: Any, noise: Any) -> None:
        """The bands of a step that is tried again were measured over too long a time."""
        stays = (z[at.ATTENTION] != 0.0) | (noise[self.CAREFUL] == at.NOISY)
        z[at.CAREFUL] = where(stays, maximum(z[at.CAREFUL], noise[self.CAREFUL]), z[at.CAREFUL])

    def _measure_if_careful(self, z: Any, clock: Any, noise: Any) -> None:
        careful = z[at.CAREFUL] > 0.0
        noise[self.CAREFUL], noise[self.AT_POLE] = z[at.CAREFUL], 0.0

        def work() -> None:
            for i in range(self.flow.layout.states):
                noise[self._states + i] = abs(z[at.STATE + i])
            for _ in range(ROUNDS):
                over_lanes(self._propagate, z, clock, noise)
            settled = z[at.ELAPSED] * z[at.STEP] >= SETTLING * (clock[START] - z[at.START_TIME])
            for slot in range(self.flow.code.GUARDS):
                band = self._band(z[slot:], self.of(noise, self.flow.first_guard + slot), z[at.CAREFUL] == at.NOISY)
                band = where(settled, band, maximum(band, z[self.rows.bands + slot]))
                z[self.rows.bands + slot] = where(careful, band, z[self.rows.bands + slot])
            for k, kind in enumerate(self.flow.code.KINDS):
                if kind == POLE:
                    near = abs(noise[self._arguments + k]) < POLE_WIDTH * self.of(noise, self.flow.first_argument + k)
                    noise[self.AT_POLE] = where(near, 1.0, noise[self.AT_POLE])

        if_any(careful, work)

    def _propagate(self, z: Any, clock: Any, noise: Any) -> None:
        found = noise[self.SIZES :]
        over_lanes(self._store_sizes, z, z[at.STATE :], clock[START:], noise[self._states :], found)
        # A flow that is a polynomial allows a step far longer than the run so far, whose rounding lies far ahead.
        elapsed = clock[START] - z[at.START_TIME]
        span = where(elapsed > 0.0, minimum(elapsed, clock[DURATION]), clock[DURATION])
        for k, i in enumerate(self.flow.moving):
            faint = (abs(z[self.rows.rates + i]) <= FAINT * found[k]) & (found[k] < inf)
            noise[self._states + i] = fma(where(faint, found[k], 0.0), span, abs(z[at.STATE + i]))

    def _store_sizes(self, z: Any, state: Any, time: Any, of_states: Any, out: Any) -> None:
        sizes = self.flow.code.sizes(time[0], state, z[self.rows.parameters :], z[self.rows.hoisted :], of_states)
        for place, value in enumerate(sizes):
            out[place] = value

    def _band(self, own: Any, rounding: Value, noisy: Value) -> Value:
        """A guard that rests just past zero stays in its band, as long as it drifts no faster than rounding.

        Among `noisy` states, one near zero keeps its band: what longer steps have let in outlasts them.
        """
        value, band = own[self.rows.values], own[self.rows.bands]
        kept = minimum(maximum(2.0 * abs(value), fma(rounding, 0.125, abs(value))), fma(rounding, 0.125, band))
        past = (own[self.rows.sides] * where(value > 0.0, 1.0, -1.0) <= 0.0) & (abs(value) <= SAFETY * band)
        lasting = minimum(fma(rounding, 0.125, band), LASTING * rounding)
        lasting = where(noisy & (abs(value) <= NOISE_BANDS * band), lasting, 0.0)
        return maximum(where(past, kept, 0.0), lasting, rounding) + LEAST_BAND
