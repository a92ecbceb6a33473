"""Recognising events that accumulate, and finding the limit.

One event, the anchor, is followed from firing to firing, whatever fires in between. Accumulation is its intervals
shrinking by a steady ratio while the guard's excursions have become too small for the tolerance to see. Events that
only bunch up keep their excursions.
"""

from math import inf, sqrt

from saltus.codegen.calculus import ROUNDING
from saltus.kernel import state as at
from saltus.kernel.job import SAFETY, Job
from saltus.kernel.logic.common import trace_row, window
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.switches import unsettle

NOT_YET = -1.0
# Excursions of this many rounding bands still give the ratio to about six digits.
RESOLVABLE = 1e4
# Where another guard may cross in the time left, firings go on until the excursions are this small.
LAST_RESORT = 1e2
# The limit is extrapolated to first order, so the time left is kept to this share of a step where rounding allows.
LONGEST_SKIP = 1e-4
# Its error, the square of that share, is also kept well below the tolerance, since later events magnify it.
SKIP_SHARE = 0.02
# A guard that bounces out of step with the anchor may be this many of its own excursions from the limit.
OUT_OF_STEP = 64.0


@logic
def note_firing(z: Lane, me: Member, notes: Notes, job: Job, fired: int) -> None:
    """Before a reset: how near to rounding this guard's motion is, and how soon another could reach zero."""
    plan = job.plan
    interval, me.fired_time, me.clearance = z[at.ORIGIN] - me.fired_time, z[at.ORIGIN], inf
    me.shallowest = min(me.shallowest, abs(me.rate) * interval / me.band if interval > 0.0 else inf)
    if me.event == me.anchor and me.seen >= 2 and me.remembered and me.ratio < 1.0:
        for slot in range(job.modes[me.mode].guard_count):
            row = trace_row(job, slot)
            distance, rate = abs(z[plan.values + slot]) - RESOLVABLE * z[row + at.BAND], z[row + at.RATE]
            gathering = abs(rate - notes[plan.anchor_rates + slot]) / (z[at.ORIGIN] - me.anchor_time)
            notes[plan.anchor_rates + slot] = rate
            if slot != fired:
                soonest = min(distance / abs(rate), sqrt(distance / gathering)) if distance > 0.0 else 0.0
                me.clearance = min(me.clearance, soonest)


@logic
def time_to_accumulation(z: Lane, me: Member, notes: Notes, job: Job) -> float:
    """After a reset: the time left until the limit, to whose state the lane is then moved, or else NOT_YET."""
    time, last = z[at.ORIGIN], job.plan.history
    me.since += 1
    if me.event != me.anchor:
        if me.since <= me.patience:
            return NOT_YET
        # As in Brent's search for a cycle, an anchor that never came back doubles the wait for the next.
        me.patience = min(2 * me.patience, 256) if me.seen == 1 else me.patience
        me.anchor, me.seen, me.remembered = me.event, 0, 0
    else:
        me.patience = 2 * me.since

    if me.seen and time == me.anchor_time:
        moved = False
        for i in range(job.plan.shown):
            moved |= abs(z[at.STATE + i] - notes[last + i]) > ROUNDING * abs(notes[last + i]) + z[job.plan.blur + i]
            notes[last + i] = z[at.STATE + i]
        me.since = 0
        return NOT_YET if moved else 0.0  # a cycle that takes no time and changes nothing

    if max(me.since, me.cycle) > 1:  # other events come between, and some states may be no geometric sequence
        me.cycle, me.clearance = me.since, 0.0
    gap = time - me.anchor_time
    ratio = gap / me.gap
    drift, shallowest = ratio - me.ratio, me.shallowest
    steady = me.seen >= 3 and ratio < 1.0 - 1e-6 and abs(drift) <= 0.01 * (1.0 - ratio)
    me.since, me.seen, me.anchor_time, me.gap, me.ratio, me.shallowest = 0, me.seen + 1, time, gap, ratio, inf
    shrinking, me.depth = abs(me.rate) * gap / me.depth, abs(me.rate) * gap
    me.deepest = max(me.deepest if ratio < 1.0 else 0.0, me.depth) if me.seen > 1 else 0.0
    if me.seen > 2 and _is_distant(z, me, shrinking):
        me.remembered = 0
        return NOT_YET
    steady, me.remembered = steady and me.remembered >= 2, me.remembered + 1
    left = _skip(z, me, notes, job, drift, shallowest, shrinking) if steady else NOT_YET
    if left != NOT_YET:
        return left
    for i in range(job.plan.shown):
        notes[last + job.plan.shown + i], notes[last + i] = notes[last + i], z[at.STATE + i]
        notes[last + 2 * job.plan.shown + i] = z[job.plan.rates + i]
    return NOT_YET


@logic
def _is_distant(z: Lane, me: Member, shrinking: float) -> bool:
    """Whether three more firings like this one would still be far from any skip, so that no states need be kept."""
    ratio, share = min(me.ratio, 1.0), min(shrinking, 1.0)
    long = me.gap * ratio * ratio * ratio > SAFETY * LONGEST_SKIP * z[at.STEP]
    return bool(long and me.depth * share * share * share > SAFETY * RESOLVABLE * me.band)


@logic
def _is_crowded(me: Member, left: float) -> bool:
    """Whether another guard may cross in the time left. It may gather speed, and its limit can be a last change off."""
    return bool(me.clearance < 4.0 * max(left, me.gap))


@rare
def _skip(z: Lane, me: Member, notes: Notes, job: Job, drift: float, shallowest: float, shrinking: float) -> float:
    """Go to the limit if that is as accurate as going on, or if rounding will soon make going on impossible."""
    ratio, tolerance, last = me.ratio, z[at.TOLERANCE], job.plan.history
    ahead = ratio + drift * min(ratio / (1.0 - ratio * ratio), 1.0)  # the ratio settles as the intervals shrink
    left, depth = me.gap * ahead / (1.0 - ahead), me.depth
    # A flow that is a polynomial allows a step far longer than its own time scale.
    crowded, pace = _is_crowded(me, left), min(z[at.STEP], z[at.ORIGIN] - z[at.START_TIME])
    short = left <= min(LONGEST_SKIP, SKIP_SHARE * sqrt(tolerance)) * pace
    accurate = short and left * abs(drift) <= tolerance * pace * (1.0 - ratio) ** 2
    unseen = depth <= tolerance * me.deepest and accurate and not crowded
    limit = LAST_RESORT if crowded else RESOLVABLE
    # Excursions that shrink quickly may be lost in rounding by the next firing.
    blurred = depth * min(4.0 * shrinking, 1.0) <= limit * me.band or (
        shallowest <= limit and left <= LONGEST_SKIP * pace
    )
    if not (unseen or blurred) or z[at.ORIGIN] + left > z[at.STOP]:
        return NOT_YET
    for i in range(job.plan.shown):
        # Aitken's limit. A counter or a toggle does not converge, and keeps its value.
        change = z[at.STATE + i] - notes[last + i]
        shrink = change / (notes[last + i] - notes[last + job.plan.shown + i])
        notes[last + i] = z[at.STATE + i]  # in case the skip is taken back
        if abs(shrink) <= 0.5 * (1.0 + ratio):
            z[at.STATE + i] += change * shrink / (1.0 - shrink)
        # A state whose rate dies away may have been taken a little past its limit, and a guard with it.
        rate = abs(z[job.plan.rates + i])
        if rate <= 0.5 * (1.0 + ratio) * abs(notes[last + 2 * job.plan.shown + i]):
            z[job.plan.blur + i] = max(z[job.plan.blur + i], rate * me.gap * (OUT_OF_STEP if crowded else 1.0))
    return float(left)


@rare
def take_back_skip(z: Lane, me: Member, notes: Notes, job: Job) -> bool:
    """In the zeno mode: if another guard may have crossed in the time skipped, enter it at the last firing instead.

    Firing that event late could leave it past zero for good, as with a ball that bounces too little to get out.
    Only the states that stand still in this mode keep their limits.
    """
    plan = job.plan
    if not _is_crowded(me, me.skipped):
        return False
    for i in range(plan.shown):
        if z[plan.rates + i] != 0.0:
            z[at.STATE + i] = notes[plan.history + i]
            z[plan.blur + i] = abs(z[plan.rates + i]) * window(z, me.anchor_time) / 8.0
    z[at.ORIGIN], me.skipped = me.anchor_time, 0.0
    unsettle(z, job)
    return True
