"""Aiming a step at a guard's zero, which lies in the step just tried or in the next.

An aimed step is checked like any other, so a wrong aim costs time and nothing else.
"""

from math import inf
from typing import Any

from saltus.codegen.lanes import fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes
from saltus.kernel import layout as at
from saltus.kernel.polynomial import derivative, powers, value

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


def aim(z: Any, start: Any, trace: Any, zero: Any) -> None:
    over_lanes(_aim_if_wanted, z, start, trace, zero, registers=WHOLE_PACK)


def _aim_if_wanted(z: Any, start: Any, trace: Any, zero: Any) -> None:
    def work() -> None:
        _locate(start, trace, zero)  # a long chain, so all of the pack goes side by side
        over_lanes(_decide, z, trace, zero)

    if_any(zero[WAY] != 0.0, work)


def _locate(start: Any, trace: Any, zero: Any) -> None:
    """Newton's method, from the zero of the parabola that fits both ends and the slope at the step's end."""
    p, way = powers((trace[at.END], trace[3], trace[2], trace[1], trace[0], start[0])), zero[WAY]
    bend = zero[OTHER_END] - fma(p[1], way, p[0])
    root = sqrt(fma(p[1], p[1], -4.0 * bend * p[0]))
    back = -2.0 * p[0] / (p[1] + where(p[0] * way < 0.0, root, -root))
    for _ in range(2):
        zero[CORRECTION] = correction = value(p, back) / value(derivative(p), back)
        zero[BACK] = back = back - correction
    zero[HEIGHT] = value(p, fma(back, 0.5, 0.5))


def _decide(z: Any, trace: Any, zero: Any) -> None:
    """Within reach of the step's end, call the logic. Before it, try again. After it, end the next step there."""
    back, way, error, length = zero[BACK], zero[WAY], z[at.ERROR], z[at.NEXT_ELAPSED] - z[at.ELAPSED]
    found, gain = (back * way > 0.0) & (back * way < 1.0), 1.0
    for multiple in GAINS:
        gain = where(error < multiple**-8, multiple, gain)
    reach = maximum(minimum(z[at.REACH] * minimum(z[at.SIZE] / length, gain), LONGEST_REACH), z[at.REACH])
    near, share = found & (abs(back) <= reach), 1.0 - back
    z[at.OWN_REACH] = where(near, reach, z[at.OWN_REACH])
    trace[at.LOOK] = where(near, at.DOUBTFUL, trace[at.LOOK])

    goal, fourth = fma(share, length, z[at.ELAPSED]), (share * share) * (share * share)
    again = found & (back > reach) & (abs(zero[CORRECTION]) < SETTLED * share) & (error * fourth * fourth < 1.0)
    # The logic must see a side step, a spent budget, and whatever comes near to rounding.
    again &= (z[at.ALARM] > -inf) & (z[at.BUDGET] >= 0.0) & (share > SHORTEST)
    again &= where(trace[at.END] < 0.0, zero[HEIGHT], -zero[HEIGHT]) > at.SAFETY * z[at.NOISE_BAND]
    again &= share * length > SHORTEST * SHORTEST * (maximum(abs(z[at.ORIGIN]) / z[at.STEP], 1.0) + goal)
    ahead = found & (back < -reach) & (abs(trace[at.END]) > at.SAFETY * z[at.NOISE_BAND])
    z[at.LIMIT] = where(again | ahead, minimum(goal, z[at.LIMIT]), z[at.LIMIT])
    z[at.ATTENTION] += where(again, -inf, where(near, 1.0, 0.0))
