"""Aiming a step at a guard's zero, which lies in the step just tried or in the next.

An aimed step is checked like any other, so a wrong aim costs time and nothing else.
"""

from functools import partial
from math import inf
from typing import Any, NamedTuple

from saltus.codegen.calculus import ROUNDING
from saltus.codegen.lanes import Value, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import NONE, REMEASURE, SAFETY, STRAIGHT
from saltus.kernel.polynomial import Quintic, derivative, powers, slope_and_bend_at_end, value
from saltus.kernel.tasks.flow import INTERLEAVE, Flow

# Scratch rows for each guard. Distances are shares of the step, back from its end: the zero lies between 0 and WAY,
# which is 1 or −1, or 0 if there is none. OTHER_END is the guard's value at WAY.
WAY, OTHER_END, ROWS = range(3)
# An aim is taken if Newton's last correction is below this share of the step that it asks for.
SETTLED = 0.01
# The shortest share of a step to try again. Its square is a share of the time that is well above rounding.
SHORTEST = 1e-5
# A step that was cut short reaches as far as a longer one would, of up to these multiples if its error allows them.
GAINS = (2.0, 4.0, 16.0)
# But its polynomial is never followed past its end by more than this share of it.
LONGEST_REACH = 0.05
# With less room than this share of a step, the guard bends too sharply at its end for the step's polynomial.
CRAMPED = 0.02


class Zero(NamedTuple):
    """A guard whose zero is sought. `armed` is the side that it fires on leaving, or 0."""

    slot: Value
    way: Value
    other_end: Value
    armed: Value
    band: Value
    estimate: Value
    verdict: Value


# The scratch rows `first` hold a Zero, its guard's coefficients, and how far back its chord comes to zero.
_BACK = len(Zero._fields) + 6


class Aimer:
    def __init__(self, flow: Flow) -> None:
        self.rows, self.order, self.code = flow.rows, flow.method.order, flow.code
        self.slots = range(self.code.GUARDS)
        self._phases = {directed: partial(self._keep_first, directed) for directed in (False, True)}

    def aim(self, z: Any, zeros: Any) -> None:
        first, found = scratch(z, _BACK + 1), scratch(z, 3)
        over_lanes(self._aim_if_wanted, z, zeros, first, found, registers=WHOLE_PACK)

    def _aim_if_wanted(self, z: Any, zeros: Any, first: Any, found: Any) -> None:
        def consider(slot: int) -> None:
            trace, found[0] = z[self.rows.traces + slot * at.TRACE_ROWS :], slot
            phase = self._phases[slot < self.code.DIRECTED]
            over_lanes(phase, z[slot:], trace, zeros[slot * ROWS :], found, first)

        def work() -> None:
            over_lanes(_locate, first, found, registers=INTERLEAVE)
            over_lanes(self._decide, z, first, found)

        first[_BACK], first[Zero._fields.index("way")] = -inf, 0.0
        for slot in self.slots:
            if_any(zeros[slot * ROWS + WAY] != 0.0, partial(consider, slot))
        if_any(first[_BACK] > -inf, work)

    def _keep_first(self, directed: bool, own: Any, trace: Any, zero: Any, slot: Any, first: Any) -> None:
        """The guard whose chord comes to zero first."""
        rows, way, end = self.rows, zero[WAY], trace[at.END]
        armed = maximum(own[rows.sides], 0.0) if directed else own[rows.sides]
        fields = Zero(slot[0], way, zero[OTHER_END], armed, own[rows.bands], trace[at.ESTIMATE], trace[at.VERDICT])
        back = way * end / (end - fields.other_end) if self.code.GUARDS > 1 else 0.0
        sooner = (way != 0.0) & (back > first[_BACK])
        for place, entry in enumerate([*fields, own[rows.values], *(trace[k] for k in range(at.END + 1)), back]):
            first[place] = where(sooner, entry, first[place]) if self.code.GUARDS > 1 else entry

    def _decide(self, z: Any, first: Any, found: Any) -> None:
        """Within reach of the step's end, arrive. Before it, try again. After it, end the next step there."""
        (zero, b), (back, correction, height) = _read(first), (found[k] for k in range(3))
        error, length = z[at.ERROR], z[at.NEXT_ELAPSED] - z[at.ELAPSED]
        exists = (zero.way != 0.0) & (back * zero.way >= 0.0) & (back * zero.way < 1.0)
        gain, clear = 1.0, SAFETY * zero.band
        for multiple in GAINS:
            gain = where(error < multiple**-self.order, multiple, gain)
        reach = maximum(minimum(z[at.REACH] * minimum(z[at.SIZE] / length, gain), LONGEST_REACH), z[at.REACH])
        near, share, room = exists & (abs(back) <= reach * z[at.ROOM]), 1.0 - back, z[at.ROOM]
        z[at.OWN_REACH], reach = where(near, reach, z[at.OWN_REACH]), reach * room
        # The polynomial cannot show a sharp bend at the step's end, so a short step is left to find the zero there.
        share -= where((back > 0.0) & (room < CRAMPED), minimum(room, 0.5 * share), 0.0)

        goal = fma(share, length, z[at.ELAPSED])
        clock = abs(z[at.ORIGIN]) / z[at.STEP] + goal
        timely = share * length > SHORTEST * SHORTEST * clock
        again = exists & (back > reach) & (abs(correction) < SETTLED * share)
        again &= error * _power(share, self.order) < 1.0
        # The logic must see a pending crossing, a spent budget, and whatever comes near to rounding.
        again &= (z[at.PENDING] == 0.0) & (z[at.BUDGET] >= 0.0) & (share > SHORTEST)
        again &= (where(b[5] < 0.0, height, -height) > clear) & timely & (back * length > ROUNDING * clock)
        ahead = exists & (back < -reach) & (abs(b[5]) > clear)
        z[at.LIMIT] = where(again | ahead, minimum(goal, z[at.LIMIT]), z[at.LIMIT])

        plain = near & timely & (z[at.ATTENTION] == zero.verdict) & _comes_straight_down(zero, b, back)
        plain &= fma(goal, z[at.STEP], z[at.ORIGIN]) < z[at.STOP]
        duration = length * z[at.STEP]
        z[at.AIM], z[at.SHIFT] = where(near, zero.slot, NONE), where(plain, -back * duration, z[at.SHIFT])
        z[at.LENGTH] = where(plain, duration * room, z[at.LENGTH])
        z[at.ATTENTION] = where(plain, at.ARRIVES, z[at.ATTENTION] + where(again, -inf, where(near, 1.0, 0.0)))


def _read(first: Any) -> tuple[Zero, Quintic]:
    *fields, b0, b1, b2, b3, b4, b5 = (first[place] for place in range(_BACK))
    return Zero(*fields), (b0, b1, b2, b3, b4, b5)


def _comes_straight_down(zero: Zero, b: Quintic, back: Value) -> Value:
    """Whether a guard stays far beyond all doubt on its armed side, until it comes to zero at the step's end."""
    slope, bend = slope_and_bend_at_end(b)
    lowest = minimum(*(zero.armed * entry for entry in (b[4] - b[5], *b[1:5])))
    doubt = fma(zero.estimate, SAFETY, fma(zero.band, REMEASURE, SHORTEST * abs(b[2])))
    return (lowest > doubt) & (abs(bend * back) < STRAIGHT * abs(slope))


def _power(base: Value, exponent: int) -> Value:
    if exponent == 1:
        return base
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _locate(first: Any, found: Any) -> None:
    """Newton's method, from the zero of the parabola that fits both ends and the slope at the step's end.

    It leaves the zero, its last correction, and the guard's value halfway from the step's start to there.
    """
    zero, b = _read(first)
    p = powers((b[5], b[4], b[3], b[2], b[1], b[0]))
    bend = zero.other_end - fma(p[1], zero.way, p[0])
    root = sqrt(fma(p[1], p[1], -4.0 * bend * p[0]))
    back = -2.0 * p[0] / (p[1] + where(where(p[0] == 0.0, -p[1], p[0] * zero.way) < 0.0, root, -root))
    for _ in range(2):
        correction = value(p, back) / value(derivative(p), back)
        back -= correction
    found[0], found[1], found[2] = back, correction, value(p, fma(back, 0.5, 0.5))
