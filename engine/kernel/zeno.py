"""Recognising events that accumulate, and finding the limit.

One event, the anchor, is followed from firing to firing, whatever fires in between. Accumulation is its intervals
shrinking by a steady ratio while the guard's excursions have become too small for the tolerance to see. Events that
only bunch up keep their excursions.
"""

from saltus.kernel import layout as at
from saltus.kernel.common import pace
from saltus.kernel.jit import Lane, Member, Notes, inlined
from saltus.kernel.layout import Job

# Excursions of this many rounding bands still give the ratio to about six digits.
RESOLVABLE = 1e4
# The limit is extrapolated to first order, so the time left is kept to this share of a step where rounding allows.
LONGEST_SKIP = 1e-4


@inlined
def time_to_accumulation(z: Lane, me: Member, notes: Notes, job: Job, speed: float, band: float) -> float:
    """After a reset: the time left until the limit, to whose state the lane is then moved, or else 0."""
    plan, time = job.plan, z[at.ORIGIN]
    me.since += 1
    if me.event != me.anchor:
        if me.since <= me.patience:
            return 0.0
        # As in Brent's search for a cycle, an anchor that never came back doubles the wait for the next.
        me.patience = min(2 * me.patience, 256) if me.seen == 1 else me.patience
        me.anchor, me.seen = me.event, 0
    elif time == me.anchor_time:
        return 0.0
    else:
        me.patience = 2 * me.since

    gap = time - me.anchor_time
    ratio = gap / me.gap
    steady = me.seen >= 3 and ratio < 1.0 - 1e-6 and abs(ratio - me.ratio) <= 0.01 * (1.0 - ratio)
    me.since, me.seen, me.anchor_time, me.gap, me.ratio = 0, me.seen + 1, time, gap, ratio
    last, before_last = plan.note_history, plan.note_history + plan.states
    if steady:
        left, depth = gap * ratio / (1.0 - ratio), speed * gap
        unseen = depth <= z[at.TOLERANCE] * z[at.SCALE] and left <= LONGEST_SKIP * pace(z)
        if (unseen or depth <= RESOLVABLE * band) and time + left <= z[at.STOP]:
            for i in range(plan.states):
                # Aitken's limit. A counter or a toggle does not converge, and keeps its value.
                change = z[at.STATE + i] - notes[last + i]
                shrink = change / (notes[last + i] - notes[before_last + i])
                if abs(shrink) <= 0.5 * (1.0 + ratio):
                    z[at.STATE + i] += change * shrink / (1.0 - shrink)
            z[at.RESIDUAL] = max(z[at.RESIDUAL], depth)
            return float(left)
    for i in range(plan.states):
        notes[before_last + i], notes[last + i] = notes[last + i], z[at.STATE + i]
    return 0.0
