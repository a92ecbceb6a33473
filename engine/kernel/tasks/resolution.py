"""Whether a stretch of time could hide a narrow feature of the formulas, judged from their primitives' arguments.

Each argument is made of primitives that pass their own tests, so its polynomial can be trusted, from the inside out.
"""

from typing import Any, NamedTuple

from saltus.codegen import primitives
from saltus.codegen.lanes import Value, maximum, minimum, sqrt, where
from saltus.codegen.tracing import if_any, over_lanes
from saltus.kernel import state as at
from saltus.kernel.job import START
from saltus.kernel.polynomial import Quintic, slope_and_bend_at_end
from saltus.kernel.tasks.rounding import Rounding

# An angle may change by half a turn.
HALF_TURN = 3.1
# An exponent may change by this much, and by its distance from zero. Beyond FLAT, the function is 0 or overflows.
FEW_UNITS, FLAT = 6.0, 750.0
# The distance from a singular point may change by this factor.
RATIO = 8.0
# A power may rise to e to this above its values at both ends.
RISE = 2.0
# An argument's polynomial is trusted to this many times its error estimate.
TRUST = 4.0
# A method's spread samples cover this share of the step.
COVERED = 0.75
# At a singular point itself there is no room, and an event must still be reached.
LEAST_ROOM = 1e-9


class Hull(NamedTuple):
    """Bounds on a quantity over a stretch, with its polynomial and the margin that they leave for its error."""

    b: Quintic
    margin: Value
    low: Value
    high: Value


def hull(b: Quintic, misfit: Value) -> Hull:
    """If any sample is NaN, so are the bounds, and every test passes: that branch is not taken, or the step fails."""
    margin = TRUST * misfit
    return Hull(
        b, margin, minimum(b[0], b[5], minimum(*b[1:5]) - margin), maximum(b[0], b[5], maximum(*b[1:5]) + margin)
    )


def hides(kind: str, argument: Hull, rounding: Value, exponent: Value) -> Value:
    """Whether a primitive could have a feature between the samples."""
    b, margin, low, high = argument
    change, distance = high - low, maximum(low, -high)
    if kind == primitives.WAVE:
        narrow = change > HALF_TURN
    elif kind == primitives.EXPONENTIAL:
        narrow = (change > FEW_UNITS + maximum(0.0, distance)) & (distance < FLAT)
    elif kind == primitives.POLE:
        narrow = (change > (RATIO - 1.0) * distance) & (_passes_briskly(b, change) ^ True)
    elif kind == primitives.ROOT:
        # A root is bounded, so a stretch may begin or end where its argument is zero.
        # Its rounding is known at the start, and may be far less at the end.
        least = minimum(b[0], b[5])
        dips = (minimum(*b[1:5]) + margin + rounding < 0.5 * least) | (margin > 0.25 * high)
        narrow = (
            (high > RATIO * low)
            & (dips | (least > where(b[0] <= b[5], rounding, rounding / 1024.0)))
            & (least >= -rounding)
        )
    else:
        ends = maximum(abs(b[0]), abs(b[5]))
        narrow = (exponent > primitives.HIGHEST_PLAIN_POWER) & (exponent * (maximum(-low, high) - ends) > RISE * ends)
    return narrow & (change > rounding)


def room_at_end(b: Quintic) -> Value:
    """The share of a step in which a quantity could change by its own size, about the step's end."""
    size, slope, bend = map(abs, (b[5], *slope_and_bend_at_end(b)))
    room = size / (slope + sqrt(size * bend))
    return where(room < 1.0, maximum(room, LEAST_ROOM), 1.0)


def _passes_briskly(b: Quintic, change: Value) -> Value:
    """Whether a divisor goes straight through zero. A true pole then shows in every sample, and 0/0 does no harm."""
    way = where(b[5] > b[0], 1.0, -1.0)
    steady = minimum(*(way * (b[k + 1] - b[k]) for k in range(5))) > change / (5.0 * RATIO)
    return steady & (minimum(-way * b[0], way * b[5]) > change / RATIO**2)


def _is_plainly_resolved(kind: str, spread: list[Value], exponent: Value) -> Value:
    """A quick test on a few samples, with room for what the argument does before and between them."""
    low, high = minimum(*spread), maximum(*spread)
    change = high - low
    if kind == primitives.WAVE:
        return (change > COVERED * HALF_TURN) ^ True
    if kind == primitives.EXPONENTIAL:
        return (change > 0.5 * FEW_UNITS) ^ True
    doubtful = change * (3.0 if kind != primitives.PEAK else exponent) > maximum(low, -high)
    return (doubtful & (exponent > primitives.HIGHEST_PLAIN_POWER) if kind == primitives.PEAK else doubtful) ^ True


class Resolver:
    """The test of a step."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding, self.flow = rounding, rounding.flow
        self.code, self.method = self.flow.code, self.flow.method

    def check(self, z: Any, clock: Any, stages: Any, noise: Any) -> None:
        if self.code.KINDS:
            over_lanes(self._screen, z, clock, stages, noise)

    def _screen(self, z: Any, clock: Any, stages: Any, noise: Any) -> None:
        flow, first = self.flow, self.flow.first_argument
        plain: Value = True
        for k, (kind, exponent) in enumerate(zip(self.code.KINDS, self._exponents(z), strict=True)):
            plain = plain & _is_plainly_resolved(kind, self.method.spread(flow.across(stages, first + k)), exponent)

        def look_closer() -> None:
            for k, value in enumerate(self.code.arguments(*flow.here(z, clock[START]))):
                stages[first + k] = value
            unresolved, across, room = plain & False, plain & False, z[at.ROOM]
            for k, (kind, exponent) in enumerate(zip(self.code.KINDS, self._exponents(z), strict=True)):
                values = flow.across(stages, first + k)
                rounding = self.rounding.of(noise, first + k)
                argument = hull(self.method.polynomial(values), self.method.misfit(values, rounding))
                unresolved |= hides(kind, argument, rounding, exponent)
                if kind in (primitives.POLE, primitives.ROOT):
                    room = minimum(room_at_end(argument.b), room)
                if kind == primitives.POLE:
                    across |= (values[0] > 0.0) ^ (values[-1] > 0.0)
            unresolved &= plain ^ True
            z[at.UNRESOLVED] = flag = where(unresolved, 1.0, 0.0)
            z[at.POLE] = where(across & (plain ^ True) & (z[at.POLE] == 0.0), at.ACROSS_POLE, z[at.POLE])
            z[at.ROOM] = where(plain, z[at.ROOM], room)
            z[at.ATTENTION] += flag

        if_any(plain ^ True, look_closer)

    def _exponents(self, z: Any) -> list[Value]:
        return self.code.exponents(z[self.flow.rows.parameters :], z[self.flow.rows.hoisted :])
