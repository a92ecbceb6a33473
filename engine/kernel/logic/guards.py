"""What is known of each guard during one instant, which decides whether its event is due there.

A guard at zero is due when it moves away from the side that it came from. That knowledge is kept by group of events,
so it follows an event through changes of mode. Events of one mode with the same guard share its slot.
"""

from typing import Any

from saltus.codegen.calculus import ROUNDING
from saltus.kernel import state as at
from saltus.kernel.job import NONE, SAFETY, Job
from saltus.kernel.logic.common import is_armed, trace_row, window
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.state import FIRED_AT, SIDE, STANDING
from saltus.transforms.switches import CLOCKED, CROSSED, FOLLOWED

# A group's standing. OVERDUE: it jumped through zero. FIRED: not seen since its reset.
# PUSHING: its reset stopped it or turned it back.
UNKNOWN, KNOWN, OVERDUE, FIRED, PUSHING = 0.0, 1.0, 2.0, 3.0, 4.0
# A reset has stopped a guard if it leaves less than this share of its rate.
STOPPED = 1e-6
# To take in a guard that fires just outside its band, a state's blur may grow by this factor, or to this share of the
# state, or to its motion in this many roundings of the time.
WIDEST_FACTOR, WIDEST_SHARE, WIDEST_WINDOWS = 32.0, 1e-9, 2.0**14


@logic
def _note(event: Any) -> int:
    return int(event.group * at.GROUP_NOTES)  # they come first in the notes


@logic
def forget_guards(notes: Notes, job: Job) -> None:
    for group in range(job.plan.groups):
        notes[group * at.GROUP_NOTES + STANDING] = UNKNOWN


@logic
def mark_fired(me: Member, notes: Notes, event: Any, rate: float) -> None:
    me.last_group = event.group
    notes[_note(event) + STANDING], notes[_note(event) + FIRED_AT] = FIRED, rate


@logic
def is_pushing(notes: Notes, event: Any) -> bool:
    return bool(notes[_note(event) + STANDING] == PUSHING)


@logic
def leave_instant(z: Lane, me: Member, notes: Notes, job: Job) -> None:
    """For the steps to come, keep each guard's band at rest, its side, its height and its clear rate."""
    plan = job.plan
    for slot in range(job.modes[me.mode].guard_count):
        row = trace_row(job, slot)
        z[plan.bands + slot], z[plan.sides + slot] = z[row + at.RESTING_BAND], z[row + at.NEXT_SIDE]
        notes[plan.departures + slot] = z[row + at.RATE] * abs(z[row + at.HEADING])
        notes[plan.heights + slot] = abs(z[plan.values + slot])


@rare
def widen_blur(z: Lane, me: Member, job: Job, event: Any) -> None:
    """A guard that fires a rounding or so outside its band must still be at zero after its reset."""
    plan, nearness = job.plan, z[event.row + at.NEARNESS]
    if nearness == at.AT_ZERO or (nearness != at.NEARLY and event.slot != me.forced):
        return
    twice = 2.0 * abs(z[plan.values + event.slot])
    factor, wait = twice / z[event.row + at.BAND], twice / abs(z[event.row + at.RATE])
    wait = wait if wait <= WIDEST_WINDOWS * window(z, z[at.ORIGIN]) else 0.0
    for i in range(plan.states):
        own = abs(z[at.STATE + i]) * min(factor * ROUNDING, WIDEST_SHARE) if z[plan.rates + i] != 0.0 else 0.0
        z[plan.blur + i] = max(z[plan.blur + i] * min(factor, WIDEST_FACTOR), own, abs(z[plan.rates + i]) * wait)


@logic
def note_cause(z: Lane, me: Member, job: Job, event: Any) -> None:
    """Tell a variational model whether a guard has come to zero or has jumped past it, and with what."""
    if job.plan.cause != NONE:
        crossed = z[event.row + at.NEARNESS] >= at.NEARLY or event.slot == me.forced
        followed = me.firings > 0 or me.switch_time == z[at.ORIGIN]
        z[job.plan.cause] = CROSSED if crossed else FOLLOWED if followed else CLOCKED


@logic
def is_quiet(z: Lane, notes: Notes, event: Any, least: float) -> bool:
    """Whether nothing is known of a guard and its nearness is less than `least`, as is so for most guards at any instant."""
    return bool(z[event.row + at.NEARNESS] < least and notes[_note(event) + STANDING] == UNKNOWN)


@logic
def is_due(z: Lane, me: Member, notes: Notes, job: Job, event: Any, allowed: bool) -> tuple[bool, bool]:
    """Whether an event's guard is due, and whether only a step can tell. `allowed` is its `when`."""
    plan, slot, note = job.plan, event.slot, _note(event)
    row, standing = event.row, notes[note + STANDING]
    at_zero, moving = z[row + at.NEARNESS] == at.AT_ZERO, z[row + at.HEADING]
    side = z[plan.sides + slot] if me.opening else notes[note + SIDE]
    if me.opening:  # only the side from the flow is known
        standing = OVERDUE if is_armed(side, event.directed) else KNOWN

    rate = z[row + at.RATE]
    if not at_zero:
        due = standing == OVERDUE and (moving != side or slot == me.forced)
        if me.skipped > 0.0:  # it may have crossed in the time that was skipped to reach an accumulation
            earlier = z[plan.values + slot] - rate * me.skipped
            due = moving * earlier < -z[row + at.BAND] and is_armed(-moving, event.directed)
        # Bands change within an instant, and may yet take in a guard that is nearly at zero.
        standing = OVERDUE if due else KNOWN if z[row + at.NEARNESS] == at.NEARLY else UNKNOWN
        notes[note + STANDING], notes[note + SIDE] = standing, -moving if due else moving
        return due, False

    # Another guard may have turned it back while it was out of sight, as in a relay.
    if standing == UNKNOWN or (standing == FIRED and event.group != me.last_group):
        side = 1.0 if event.directed else 0.0
    elif standing == FIRED:
        slack = z[row + at.LEAST_RATE] / SAFETY + STOPPED * abs(notes[note + FIRED_AT])
        changed = event.stoppable or (me.disturbed != 0 and abs(rate - notes[note + FIRED_AT]) > slack)
        # It may have fired on its way up, in a hop lower than its band. The reset has then turned it down.
        if changed and (side * rate >= -slack or side * notes[note + FIRED_AT] > slack):
            standing = PUSHING
        else:
            side = -1.0 if event.directed and moving else 0.0
    # A floor that was being passed through counts again once a later reset has stopped that.
    stopped = notes[note + STANDING] == KNOWN and moving == 0.0 and event.stoppable != 0 and me.entering != 0
    if event.directed and (moving > 0.0 or stopped):
        side = 1.0
    armed = is_armed(side, event.directed)
    driven, forced = armed and moving == -side, armed and slot == me.forced
    if forced and not (allowed or driven):  # only the step saw it move, and it passes without firing
        side, standing, armed = -side, KNOWN, False
    notes[note + STANDING], notes[note + SIDE] = PUSHING if standing == PUSHING and not driven else KNOWN, side
    if moving == 0.0 and (armed or z[row + at.NEXT_SIDE] == 0.0):
        z[row + at.NEXT_SIDE] = side
    return driven or forced, armed and moving == 0.0
