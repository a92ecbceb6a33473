"""The phases of a step that follow its guards: their polynomials, and what those plainly show."""

from functools import partial
from math import inf, nan
from typing import Any

from saltus.codegen.lanes import Value, dots, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import if_any, over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import NOISE_BANDS, REMEASURE, SAFETY
from saltus.kernel.polynomial import Quintic, slope_and_bend_at_end
from saltus.kernel.tasks.aiming import OTHER_END, ROWS, WAY, Aimer
from saltus.kernel.tasks.resolution import LEAST_ROOM
from saltus.kernel.tasks.rounding import POLE_WIDTH, Rounding

# A guard is resolved once its polynomial's error estimate is this share of its value and its variation over the step.
# So the integrator's own error can never take it through zero: it is followed more closely as it comes nearer.
RESOLUTION = 1e-3
# The Bernstein polynomials of degree five at θ = 2.
AT_TWO = (-1, 10, -40, 80, -80, 32)
# A resolved guard strays at most about twice as far from its chord as its spread samples do. At this many times
# that distance from zero, it needs no polynomial.
FAR = 3.0


class GuardTracer:
    """Phases get `own`, the lane from the guard's slot on, which has its entry of each block in first place."""

    def __init__(self, rounding: Rounding) -> None:
        self.flow, self.rows, self.method = rounding.flow, rounding.flow.rows, rounding.flow.method
        kinds = [(directed, poles) for directed in (False, True) for poles in (False, True)]
        self._phases, self._aimer = {kind: partial(self._trace, *kind) for kind in kinds}, Aimer(self.flow)

    def trace(self, z: Any, stages: Any, noise: Any) -> None:
        code, zeros = self.flow.code, scratch(z, ROWS * self.flow.code.GUARDS)
        for slot in range(code.GUARDS):
            trace, values = z[self.rows.traces + slot * at.TRACE_ROWS :], stages[self.flow.first_guard + slot :]
            phase = self._phases[slot < code.DIRECTED, slot in code.WITH_POLES]
            over_lanes(phase, z, z[slot:], values, trace, zeros[slot * ROWS :], noise)
        if code.GUARDS:
            self._aimer.aim(z, zeros)

    def _trace(
        self, directed: bool, poles: bool, z: Any, own: Any, stages: Any, trace: Any, zero: Any, noise: Any
    ) -> None:
        values, side, band = self.flow.across(stages, 0), own[self.rows.sides], own[self.rows.bands]
        start, bow = values[0], self.method.bow(values)
        moved, beyond = abs(values[-1] - start) + bow, fma(side, self.method.ahead(values), bow)
        far = minimum(side * start, beyond, side * values[-1]) > fma(bow, FAR, SAFETY * self.method.roughness(values))
        faint = (abs(start) + moved < REMEASURE * band) & (moved > 0.0)
        z[at.CAREFUL] = where(faint, maximum(z[at.CAREFUL], 1.0), z[at.CAREFUL])
        if poles:  # within rounding of a pole a guard says nothing, and it comes out on either side without firing
            blind = (noise[Rounding.AT_POLE] > 0.0) & (band * POLE_WIDTH > abs(start)) & (abs(values[-1]) < inf)
            blind &= (z[at.POLE] != 0.0) | (side * values[-1] >= 0.0)  # or else it is only steep
            far, side = far | blind, where(blind, where(values[-1] > 0.0, 1.0, -1.0), side)
        trace[at.END], trace[at.VERDICT], trace[at.NEXT_SIDE], zero[WAY] = values[-1], at.CLEAR, side, 0.0

        def look_closer() -> None:
            values = self.flow.across(stages, 0)  # again, as there are too few registers to have kept them
            estimate = self.method.misfit(values, band)
            resolved, margin = far | (estimate <= fma(abs(start) + moved, RESOLUTION, band)), SAFETY * estimate
            b = self.method.polynomial(values)
            for row, entry in [*enumerate(b[1:5]), (at.ESTIMATE, estimate)]:
                trace[row] = entry
            clear, next_side = _clearance(b, side, directed, margin, fma(band, SAFETY, margin))
            trace[at.VERDICT] = verdict = where(resolved, where(far | clear, at.CLEAR, at.DOUBTFUL), at.ROUGH)
            trace[at.NEXT_SIDE] = where(far, side, next_side)
            # The logic excuses what lies within the band, so that must have been measured here.
            stale = faint & (verdict != at.CLEAR) & (noise[Rounding.CAREFUL] == 0.0) & (z[at.ELAPSED] > 0.0)
            z[at.ATTENTION] += where(stale, -inf, verdict)
            lands = (abs(b[5]) < NOISE_BANDS * band) & (moved > 0.0) & (far ^ True)
            z[at.CAREFUL] = where(lands, maximum(z[at.CAREFUL], 1.0), z[at.CAREFUL])

            # An arrival must stay well short of a turn that lies just beyond its zero.
            slope, bend = slope_and_bend_at_end(b)
            square = fma(slope, slope, where(side * b[5] < 0.0, maximum(-4.0 * b[5] * bend, 0.0), 0.0))  # at the zero
            dips, room = (square > abs(b[5] * bend)) & (far ^ True), sqrt(square) / abs(bend)
            z[at.ROOM] = where(dips, minimum(maximum(room, LEAST_ROOM), z[at.ROOM]), z[at.ROOM])

            (ahead,) = dots([(AT_TWO, b)])
            # An end within its error of zero counts too, if the guard comes there from well outside that.
            end, least = where(resolved & (far ^ True), b[5], nan), where(abs(b[4]) > 2.0 * margin, 0.0, margin)
            armed = where(end > 0.0, 1.0, 0.0 if directed else -1.0)
            coming = (armed * end > least) & (armed * ahead < 0.0)
            crossed = (side * end <= -least) & (side > 0.0 if directed else side != 0.0)
            zero[WAY] = where(crossed, 1.0, where(coming, -1.0, 0.0))
            zero[OTHER_END] = where(crossed, b[0], ahead)

        if_any(far ^ True, look_closer)


def _clearance(b: Quintic, side: Value, directed: bool, margin: Value, beyond: Value) -> tuple[Value, Value]:
    """Whether a guard surely does not fire, and its side at the end if so.

    A polynomial lies within the hull of its coefficients, and changes sign no more often than they do. A guard with a
    direction may rise through zero once, if it ends `beyond` that.
    """
    if not directed:
        return minimum(*(side * entry for entry in b[1:])) > margin, side
    below, room = where(side < 0.0, inf, -inf), inf
    for entry in b[1:5]:
        room, below = minimum(maximum(entry, below), room), minimum(-entry, below)
    stays = where(side > 0.0, b[5], minimum(-b[5], below)) > margin
    return (room > margin) & (stays | (b[5] > beyond)), where(b[5] > 0.0, 1.0, -1.0)
