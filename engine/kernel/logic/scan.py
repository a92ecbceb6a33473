"""What a step's polynomials say: where a guard first crosses."""

from math import inf, sqrt

from saltus.codegen.calculus import ROUNDING
from saltus.kernel import state as at
from saltus.kernel.job import REMEASURE, SAFETY, STRAIGHT, Job
from saltus.kernel.logic.common import is_armed, trace_row
from saltus.kernel.logic.jit import Lane, logic, rare
from saltus.kernel.logic.roots import is_monotone, root, turns
from saltus.kernel.polynomial import Quintic, derivative, powers, slope_and_bend_at_end, value

# In place of a share of the step: nothing to find, or nothing can be said until the step is halved.
NOWHERE, UNSURE = inf, -1.0
# Newton's method squares a correction of this size, to below the polynomial's own error.
FINELY = 1e-5
# A long step can magnify the rounding of its stages to this many bands.
CONFIRMED = 4.0
# A step in which a guard comes to zero and moves by no more than this many bands has measured its band.
MEASURED = REMEASURE / 4


@logic
def coefficients(z: Lane, job: Job, slot: int) -> Quintic:
    row = trace_row(job, slot)
    return z[job.plan.values + slot], z[row], z[row + 1], z[row + 2], z[row + 3], z[row + at.END]


@logic
def spread(b: Quintic) -> float:
    return max(abs(b[1] - b[0]), abs(b[2] - b[0]), abs(b[3] - b[0]), abs(b[4] - b[0]), abs(b[5] - b[0]))


@logic
def _weak_near_zero(b: Quintic, doubt: float) -> bool:
    """Whether the polynomial's error could turn it round where it is close to zero."""
    weak = False
    for first, second in ((b[0], b[1]), (b[1], b[2]), (b[2], b[3]), (b[3], b[4]), (b[4], b[5])):
        weak |= (abs(second - first) <= doubt) & (abs(first) <= 3.0 * doubt)
    return weak


@logic
def _at_end(z: Lane, b: Quintic, side: float, band: float, doubt: float) -> float:
    """The share of the step at which a guard leaves its side, if that is within reach of the end."""
    slope, bend = slope_and_bend_at_end(b)
    if side * slope < -(SAFETY * band + 5.0 * doubt) and abs(b[5]) <= z[at.OWN_REACH] * z[at.ROOM] * abs(slope):
        per_slope = 1.0 / slope
        beyond = -b[5] * per_slope
        if abs(bend * beyond) < STRAIGHT * abs(slope):
            return float(1.0 + beyond - bend * beyond * beyond * per_slope)
    return NOWHERE


@logic
def first_crossing(
    z: Lane, job: Job, slot: int, directed: bool, band: float, at_floor: bool, brief: bool, run_up: bool
) -> tuple[float, float]:
    """The share of the step at which a guard first crosses so as to fire, and its side before that.

    With no such crossing, the side is the one at the step's end. A guard's side is the sign that it had when it was
    last outside `band`, or 0 if it has yet to leave. The share is 0 if it never leaves the band before it crosses,
    and above 1 if the crossing is within reach beyond the step's end. A `brief` step has no error of its own.
    """
    row, b, side = trace_row(job, slot), coefficients(z, job, slot), z[job.plan.sides + slot]
    # Across a pole, the part of the band that is the guard's motion would excuse any misfit.
    excused = band if (b[0] > 0.0) == (b[5] > 0.0) else z[job.plan.bands + slot]
    if z[row + at.VERDICT] == at.ROUGH and not z[row + at.ESTIMATE] <= excused:
        return _across_jump(b[0], b[5], side, directed, band, z[at.POLE] != 0.0) if at_floor else (UNSURE, side)

    doubt = SAFETY * z[row + at.ESTIMATE] + ROUNDING * (abs(b[2] - b[0]) + abs(b[5] - b[0]))
    clear = min(side * b[1], side * b[2], side * b[3], side * b[4]) > max(doubt, band)
    share = _at_end(z, b, side, band, doubt) if clear and is_armed(side, directed) else NOWHERE
    if share < NOWHERE:
        return share, side
    if clear and side * b[5] > max(doubt, band) + spread(b):  # however it turns
        return NOWHERE, side
    # One monotone piece, or two that meet at `turn`.
    turn, height = 0.0, b[0]
    if not is_monotone(b, max(doubt, band)):
        # A touch is settled to rounding, in a step so short that the band has been measured there.
        at_zero = abs(b[0]) <= band
        fine = SAFETY * band if at_zero or spread(b) <= MEASURED * band else 0.0
        shape = _straightened(z, b, side, band, doubt) if at_zero else b
        trusted = at_floor or (run_up and at_zero) or doubt <= fine
        count, heading = turns(shape, 0.5 * band)
        if (count > 1 and not (at_floor or spread(b) <= fine)) or (not trusted and _weak_near_zero(shape, doubt)):
            return UNSURE, side
        if count == 1:
            turn = root(derivative(powers(b)), 0.0, 1.0, heading, FINELY)
            height = value(powers(b), turn)
            if not trusted and abs(height) <= doubt + band:
                return UNSURE, side
            if side * height < -band and is_armed(side, directed):
                if side * b[0] <= band:  # a dip from zero may be the polynomial's own, so a shorter step must end in it
                    return (0.0 if at_floor else UNSURE), side
                return root(powers(b), 0.0, turn, side, FINELY), side
            if abs(height) > band + doubt:
                side = 1.0 if height > 0.0 else -1.0

    if is_armed(side, directed):
        share = _at_end(z, b, side, band, doubt)
        if share < NOWHERE:
            return share, side
        # One that comes straight down from well outside its band is taken to its very zero.
        straight = turn == 0.0 and side * b[0] > SAFETY * band and side * (b[4] - b[5]) > band + doubt
        if side * b[5] < (-band / SAFETY if straight else -band):
            if side * b[5] >= -min(CONFIRMED * band + doubt, SAFETY * band) and not (brief or straight):
                return NOWHERE, side  # the step's own error could have done this, so it waits to be confirmed
            if max(side * b[0], side * height) <= band:
                return 0.0, side
            return root(powers(b), turn, 1.0, side, 0.1 * sqrt(z[at.REACH])), side
        if side * b[5] <= 0.0 and side * b[0] > MEASURED * band and not at_floor:
            return UNSURE, side  # its band is from too far away to excuse this
    return NOWHERE, (side if abs(b[5]) <= band else 1.0 if b[5] > 0.0 else -1.0)


@logic
def _straightened(z: Lane, b: Quintic, side: float, band: float, doubt: float) -> Quintic:
    """Without its flat start, a guard that curves away from zero as a slide or a lift does from rest.

    That is safe where a dip within the doubt would be below the tolerance.
    """
    shallow = 10.0 * max(SAFETY * band, z[at.TOLERANCE] * spread(b))
    if abs(b[1]) <= doubt < 0.1 * side * b[2] and doubt * (doubt / abs(b[2])) <= shallow:
        return b[2] / 3.0, b[2] / 1.5, b[2], b[3], b[4], b[5]
    if max(abs(b[1]), abs(b[2])) <= doubt < 0.1 * side * b[3] and doubt * sqrt(doubt / abs(b[3])) <= shallow:
        return b[3] / 4.0, b[3] / 2.0, b[3] / 1.5, b[3], b[4], b[5]
    return b


@rare
def falls_steadily(z: Lane, job: Job, slot: int, band: float) -> bool:
    """Whether every part of the step takes a guard the same way by more than its band, as noise does not."""
    return is_monotone(coefficients(z, job, slot), max(band, SAFETY * z[trace_row(job, slot) + at.ESTIMATE]))


@rare
def may_hop(z: Lane, job: Job, slot: int, side: float, rise: float, band: float) -> bool:
    """Whether a guard that seems to cross at once may first have hopped. Its first rate would move it by `rise`.

    The polynomial may have missed that rate by more than `band` explains, or the step be far too long to show the hop.
    """
    b = coefficients(z, job, slot)
    missed, fall = abs(5.0 * (b[1] - b[0]) - rise) > max(5.0 * SAFETY * band, 0.5 * abs(rise)), abs(b[5] - b[0])
    visible = 4.0 * z[job.plan.bands + slot] * (fall / abs(rise)) < side * rise  # its top is outside the band
    return bool(missed or (visible and SAFETY * abs(rise) < fall))


@rare
def _across_jump(start: float, end: float, side: float, directed: bool, band: float, pole: bool) -> tuple[float, float]:
    """A guard that even the shortest step cannot resolve. A jump through zero fires after it; a pole does not."""
    if start != start or end != end:
        return UNSURE, side
    if abs(end) <= band:
        return NOWHERE, side
    if side * end < 0.0 and not pole and is_armed(side, directed):
        return 1.0, side
    return NOWHERE, 1.0 if end > 0.0 else -1.0
