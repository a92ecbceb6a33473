"""The phases of a step that watch guards and outputs: their polynomials, and what those plainly show."""

from functools import partial
from math import inf
from typing import Any, NamedTuple

from saltus.codegen.lanes import Value, dots, fma, maximum, minimum, where
from saltus.codegen.tracing import if_any, over_lanes, scratch
from saltus.kernel import aiming, tableau
from saltus.kernel import layout as at
from saltus.kernel.flow import Flow
from saltus.kernel.polynomial import Quintic

# A quantity is resolved once its polynomial's error estimate is this share of its variation over the step.
# Samples of something too fast for the step pass by chance about as rarely, and must then also look clear.
RESOLUTION = 1e-3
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


class Watcher:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows = flow, flow.layout, flow.rows
        self._guards = {directed: partial(self._trace_guard, directed) for directed in (False, True)}

    def watch(self, z: Any, switched: Any, stages: Any) -> None:
        """Leave each watched quantity's trace. `switched` is positive where a formula changed its piece."""
        rows, zero = self.rows, scratch(z, aiming.ROWS)
        for place, slot in enumerate(self.flow.slots, len(self.flow.moving)):
            trace, output = z[rows.traces + slot * at.TRACE_ROWS :], slot - self.layout.guards
            shared = z, switched, stages[place:], trace
            if output < 0:
                over_lanes(self._guards[slot < self.flow.code.DIRECTED], *shared, z[rows.sides + slot :], zero)
                aiming.aim(z, z[rows.watched + slot :], trace, zero)
            else:
                over_lanes(self._trace_output, *shared, z[rows.lows + output :], z[rows.highs + output :])

    def _resolve(self, z: Any, switched: Any, stages: Any, trace: Any) -> _Samples:
        values = self.flow.across(stages, 0)
        changes = [values[stage] - values[0] for stage in tableau.SAMPLED]
        error, misfit = dots([(weights, changes) for weights in tableau.CHECKS])
        variation = abs(changes[-1]) + abs(changes[tableau.MIDDLE - tableau.SAMPLED[0]])
        if not self.flow.code.SMOOTH:  # a kink near an end of the step hardly shows in the estimate
            variation = where(switched[0] > 0.0, 0.0, variation)
        fine = z[at.TOLERANCE] * maximum(abs(values[0]), z[at.SCALE])
        trace[at.END] = values[12]
        return _Samples(values, changes, abs(error) + abs(misfit), fma(variation, RESOLUTION, fine), fine)

    def _trace_guard(
        self, directed: bool, z: Any, switched: Any, stages: Any, trace: Any, sides: Any, zero: Any
    ) -> None:
        samples, side = self._resolve(z, switched, stages, trace), sides[0]
        resolved, margin = samples.estimate <= samples.allowed, at.SAFETY * samples.estimate
        moved = maximum(*(abs(samples.changes[stage - tableau.SAMPLED[0]]) for stage in tableau.SPREAD))
        far = resolved & (side * samples.values[0] > fma(moved, FAR, margin))
        trace[at.LOOK], trace[at.NEXT_SIDE], zero[aiming.WAY] = at.CLEAR, side, 0.0

        def look_closer() -> None:
            b, beyond = _polynomial(samples, trace), fma(z[at.NOISE_BAND], at.SAFETY, margin)
            clear, next_side = _clearance(b, side, directed, margin, beyond)
            trace[at.LOOK] = look = where(resolved, where(far | clear, at.CLEAR, at.DOUBTFUL), at.UNRESOLVED)
            trace[at.NEXT_SIDE] = where(far, side, next_side)
            z[at.ATTENTION] += look

            (ahead,) = dots([(AT_TWO, b)])
            end = where(far, 0.0, where(resolved, b[5], 0.0))
            coming = (end > margin) & (ahead < 0.0) if directed else (abs(end) > margin) & (end * ahead < 0.0)
            crossed = (maximum(side, 0.0) if directed else side) * end < -margin
            zero[aiming.WAY] = where(crossed, 1.0, where(coming, -1.0, 0.0))
            zero[aiming.OTHER_END] = where(crossed, b[0], ahead)

        if_any(far ^ True, look_closer)

    def _trace_output(self, z: Any, switched: Any, stages: Any, trace: Any, lows: Any, highs: Any) -> None:
        """Where an output is NaN, every comparison fails and it is passed over."""
        samples = self._resolve(z, switched, stages, trace)
        b, margin = _polynomial(samples, trace), fma(samples.estimate, at.SAFETY, -samples.fine)
        higher = maximum(*b[1:5]) + margin > maximum(b[0], b[5], highs[0])
        lower = minimum(*b[1:5]) - margin < minimum(b[0], b[5], lows[0])
        doubt = where(higher | lower, at.DOUBTFUL, at.CLEAR)
        trace[at.LOOK] = look = where(samples.estimate > samples.allowed, at.UNRESOLVED, doubt)
        z[at.ATTENTION] += look


def _polynomial(samples: _Samples, trace: Any) -> Quintic:
    """Store a watched quantity's Bernstein coefficients, and return all six."""
    start = samples.values[0]
    inner = [start + change for change in dots([(weights, samples.changes) for weights in tableau.BERNSTEIN])]
    for row, entry in [*enumerate(inner), (at.MIDDLE, samples.values[tableau.MIDDLE]), (at.ESTIMATE, samples.estimate)]:
        trace[row] = entry
    return start, inner[0], inner[1], inner[2], inner[3], samples.values[12]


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
