"""Aiming a step at a guard's zero, which lies in the step just tried or in the next.

An aimed step is checked like any other, so a wrong aim costs time and nothing else.
"""

from math import inf
from typing import Any

from saltus.codegen.calculus import ROUNDING
from saltus.codegen.lanes import Value, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes
from saltus.kernel import state as at
from saltus.kernel.job import SAFETY
from saltus.kernel.polynomial import derivative, powers, value
from saltus.kernel.tasks.flow import Flow

# Scratch rows. Distances are shares of the step, back from its end: the zero lies between 0 and WAY, which is 1 or −1,
# or 0 if there is none. OTHER_END is the guard's value at WAY. The zero is found at BACK, after a last CORRECTION.
# HEIGHT is the guard's value halfway from the step's start to there.
WAY, OTHER_END, BACK, CORRECTION, HEIGHT, ROWS = range(6)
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


class Aimer:
    def __init__(self, flow: Flow) -> None:
        self.rows, self.order = flow.rows, flow.method.order

    def aim(self, z: Any, own: Any, trace: Any, zero: Any) -> None:
        over_lanes(self._aim_if_wanted, z, own, trace, zero, registers=WHOLE_PACK)

    def _aim_if_wanted(self, z: Any, own: Any, trace: Any, zero: Any) -> None:
        def work() -> None:
            _locate(own[self.rows.values], trace, zero)  # a long chain, so all of the pack goes side by side
            over_lanes(self._decide, z, own, trace, zero)

        if_any(zero[WAY] != 0.0, work)

    def _decide(self, z: Any, own: Any, trace: Any, zero: Any) -> None:
        """Within reach of the step's end, call the logic. Before it, try again. After it, end the next step there."""
        back, way, error, length = zero[BACK], zero[WAY], z[at.ERROR], z[at.NEXT_ELAPSED] - z[at.ELAPSED]
        found, gain, clear = (back * way > 0.0) & (back * way < 1.0), 1.0, SAFETY * own[self.rows.bands]
        for multiple in GAINS:
            gain = where(error < multiple**-self.order, multiple, gain)
        reach = maximum(minimum(z[at.REACH] * minimum(z[at.SIZE] / length, gain), LONGEST_REACH), z[at.REACH])
        near, share, room = found & (abs(back) <= reach * z[at.ROOM]), 1.0 - back, z[at.ROOM]
        z[at.OWN_REACH], reach = where(near, reach, z[at.OWN_REACH]), reach * room
        # The polynomial cannot show a sharp bend at the step's end, so a short step is left to find the zero there.
        share -= where((back > 0.0) & (room < CRAMPED), minimum(room, 0.5 * share), 0.0)
        trace[at.VERDICT] = where(near, at.DOUBTFUL, trace[at.VERDICT])

        goal = fma(share, length, z[at.ELAPSED])
        again = found & (back > reach) & (abs(zero[CORRECTION]) < SETTLED * share)
        again &= error * _power(share, self.order) < 1.0
        # The logic must see a pending crossing, a spent budget, and whatever comes near to rounding.
        again &= (z[at.PENDING] == 0.0) & (z[at.BUDGET] >= 0.0) & (share > SHORTEST)
        again &= where(trace[at.END] < 0.0, zero[HEIGHT], -zero[HEIGHT]) > clear
        clock = abs(z[at.ORIGIN]) / z[at.STEP] + goal
        again &= (share * length > SHORTEST * SHORTEST * clock) & (back * length > ROUNDING * clock)
        ahead = found & (back < -reach) & (abs(trace[at.END]) > clear)
        z[at.LIMIT] = where(again | ahead, minimum(goal, z[at.LIMIT]), z[at.LIMIT])
        z[at.ATTENTION] += where(again, -inf, where(near, 1.0, 0.0))


def _power(base: Value, exponent: int) -> Value:
    if exponent == 1:
        return base
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _locate(start: Value, trace: Any, zero: Any) -> None:
    """Newton's method, from the zero of the parabola that fits both ends and the slope at the step's end."""
    p, way = powers((trace[at.END], trace[3], trace[2], trace[1], trace[0], start)), zero[WAY]
    bend = zero[OTHER_END] - fma(p[1], way, p[0])
    root = sqrt(fma(p[1], p[1], -4.0 * bend * p[0]))
    back = -2.0 * p[0] / (p[1] + where(p[0] * way < 0.0, root, -root))
    for _ in range(2):
        zero[CORRECTION] = correction = value(p, back) / value(derivative(p), back)
        zero[BACK] = back = back - correction
    zero[HEIGHT] = value(p, fma(back, 0.5, 0.5))
