"""Recognising events that accumulate, and finding the limit.

One event, the anchor, is followed from firing to firing, whatever fires in between. Accumulation is its intervals
shrinking by a steady ratio while the guard's excursions have become too small for the tolerance to see. Events that
only bunch up keep their excursions.
"""

from math import inf

from saltus.kernel import layout as at
from saltus.kernel.common import pace, trace_row
from saltus.kernel.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.layout import Job

NOT_YET = -1.0
# Excursions of this many rounding bands still give the ratio to about six digits.
RESOLVABLE = 1e4
# Where another guard may cross in the time left, firings go on until the excursions are this small.
LAST_RESORT = 1e2
# The limit is extrapolated to first order, so the time left is kept to this share of a step where rounding allows.
LONGEST_SKIP = 1e-4


@logic
def note_firing(z: Lane, me: Member, job: Job, fired: int) -> None:
    """Before a reset: how near to rounding this guard's motion is, and how soon another could reach zero."""
    me.thinnest, me.clearance = min(me.thinnest, abs(me.rate) / me.band), inf
    if me.seen >= 3 and me.ratio < 1.0:
        for slot in range(job.modes[me.mode].guard_count):
            distance = max(abs(z[job.plan.watched + slot]) - z[at.TOLERANCE] * z[at.SCALE], 0.0)
            speed = abs(z[trace_row(job, slot) + at.RATE])
            if slot != fired and distance < me.clearance * speed:
                me.clearance = distance / speed


@logic
def time_to_accumulation(z: Lane, me: Member, notes: Notes, job: Job) -> float:
    """After a reset: the time left until the limit, to whose state the lane is then moved, or else NOT_YET."""
    time, last = z[at.ORIGIN], job.plan.note_history
    me.since += 1
    if me.event != me.anchor:
        if me.since <= me.patience:
            return NOT_YET
        # As in Brent's search for a cycle, an anchor that never came back doubles the wait for the next.
        me.patience = min(2 * me.patience, 256) if me.seen == 1 else me.patience
        me.anchor, me.seen = me.event, 0
    else:
        me.patience = 2 * me.since

    if me.seen and time == me.anchor_time:
        moved = False
        for i in range(job.plan.states):
            moved |= abs(z[at.STATE + i] - notes[last + i]) > at.ROUNDING * max(z[at.SCALE], abs(notes[last + i]))
            notes[last + i] = z[at.STATE + i]
        me.since = 0
        return NOT_YET if moved else 0.0  # a cycle that takes no time and changes nothing

    gap = time - me.anchor_time
    ratio = gap / me.gap
    drift, thinnest = abs(ratio - me.ratio), me.thinnest
    steady = me.seen >= 3 and ratio < 1.0 - 1e-6 and drift <= 0.01 * (1.0 - ratio)
    me.since, me.seen, me.anchor_time, me.gap, me.ratio, me.thinnest = 0, me.seen + 1, time, gap, ratio, inf
    left = _skip(z, me, notes, job, drift, thinnest) if steady else NOT_YET
    if left != NOT_YET:
        return left
    for i in range(job.plan.states):
        notes[last + job.plan.states + i], notes[last + i] = notes[last + i], z[at.STATE + i]
    return NOT_YET


@rare
def _skip(z: Lane, me: Member, notes: Notes, job: Job, drift: float, thinnest: float) -> float:
    """Go to the limit if that is as accurate as going on, or if rounding will soon make going on impossible."""
    ratio, tolerance, last = me.ratio, z[at.TOLERANCE], job.plan.note_history
    left, depth = me.gap * ratio / (1.0 - ratio), abs(me.rate) * me.gap
    crowded = me.clearance < 2.0 * left
    accurate = left <= LONGEST_SKIP * pace(z) and left * drift <= tolerance * pace(z) * (1.0 - ratio) ** 2
    unseen = depth <= tolerance * z[at.SCALE] and accurate and not crowded
    limit = LAST_RESORT if crowded else RESOLVABLE
    blurred = depth <= limit * me.band or (thinnest * me.gap <= limit and left <= LONGEST_SKIP * pace(z))
    if not (unseen or blurred) or z[at.ORIGIN] + left > z[at.STOP]:
        return NOT_YET
    for i in range(job.plan.states):
        # Aitken's limit. A counter or a toggle does not converge, and keeps its value.
        change = z[at.STATE + i] - notes[last + i]
        shrink = change / (notes[last + i] - notes[last + job.plan.states + i])
        if abs(shrink) <= 0.5 * (1.0 + ratio):
            z[at.STATE + i] += change * shrink / (1.0 - shrink)
    # A guard that was bouncing out of step with the anchor may have been taken a little past zero.
    slack = min(depth, RESOLVABLE * me.band) * 64.0 if crowded else depth
    z[at.RESIDUAL] = max(z[at.RESIDUAL], min(slack, tolerance))
    return float(left)
