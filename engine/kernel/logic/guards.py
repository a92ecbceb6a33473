"""What is known of each guard during one instant, which decides whether its event is due there.

A guard at zero is due when it moves away from the side that it came from. That knowledge is kept by group of events,
so it follows an event through changes of mode. Events of one mode with the same guard share its slot.
"""

from typing import Any

from saltus.kernel import state as at
from saltus.kernel.job import NONE, SAFETY, Job
from saltus.kernel.logic.common import height, is_armed, trace_row, window
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.state import FIRED_AT, LEVEL, LEVEL_INSTANT, SIDE, STANDING
from saltus.transforms.switches import CLOCKED, CROSSED, FOLLOWED

# A group's standing. OVERDUE: it jumped through zero. FIRED: not seen since its reset.
# PUSHING: its reset stopped it or turned it back.
UNKNOWN, KNOWN, OVERDUE, FIRED, PUSHING = 0.0, 1.0, 2.0, 3.0, 4.0
# A reset has stopped a guard if it leaves less than this share of its rate.
STOPPED = 1e-6
# A guard that fires outside its band blurs the states by their motion to its zero, if that is within this many
# roundings of the time.
WIDEST_BLUR = 2.0**14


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
def note_arrival(z: Lane, me: Member, notes: Notes, job: Job, event: Any) -> None:
    """The flow has driven a guard to zero."""
    note_level(z, me, notes, job, event)
    notes[_note(event) + STANDING], notes[_note(event) + SIDE] = KNOWN, z[job.plan.sides + event.slot]


@logic
def is_pushing(notes: Notes, event: Any) -> bool:
    return bool(notes[_note(event) + STANDING] == PUSHING)


@logic
def leave_instant(z: Lane, me: Member, notes: Notes, job: Job) -> None:
    """For the steps to come, keep each guard's band at rest, its side, its height and its rate."""
    plan = job.plan
    for slot in range(job.modes[me.mode].guard_count):
        row = trace_row(job, slot)
        z[plan.bands + slot], z[plan.sides + slot] = z[row + at.RESTING_BAND], z[row + at.NEXT_SIDE]
        notes[plan.departures + slot] = z[row + at.RATE]
        notes[plan.heights + slot] = height(z, job, slot)


@rare
def forget_passages(z: Lane, me: Member, job: Job) -> None:
    """Before a kink or a knot: a guard that is passing zero has no side yet, so being turned back is no crossing."""
    for slot in range(job.modes[me.mode].directed_count, job.modes[me.mode].guard_count):
        if z[trace_row(job, slot) + at.NEARNESS] == at.AT_ZERO and z[trace_row(job, slot) + at.HEADING] != 0.0:
            z[job.plan.sides + slot] = 0.0


@logic
def note_level(z: Lane, me: Member, notes: Notes, job: Job, event: Any) -> None:
    """Bands change with the mode and the state, and a guard that was at zero must not be lost through that alone."""
    notes[_note(event) + LEVEL] = max(2.0 * abs(z[job.plan.values + event.slot]), z[event.row + at.RESTING_BAND])
    notes[_note(event) + LEVEL_INSTANT] = me.instant


@logic
def hold_at_zero(z: Lane, me: Member, notes: Notes, job: Job, event: Any) -> bool:
    """Give a guard the band that it had earlier in this instant if it is still in that, and return whether it is."""
    row, level = event.row, notes[_note(event) + LEVEL]
    if notes[_note(event) + LEVEL_INSTANT] != me.instant or level <= z[row + at.RESTING_BAND]:
        return False
    if not abs(z[job.plan.values + event.slot]) <= level:
        return False
    rate, least = z[row + at.RATE], level * z[at.URGENCY]
    z[row + at.HEADING] = z[row + at.NEXT_SIDE] = 1.0 if rate > least else -1.0 if rate < -least else 0.0
    z[row + at.NEARNESS], z[row + at.RESTING_BAND], z[row + at.BAND] = at.AT_ZERO, level, max(level, z[row + at.BAND])
    return True


@logic
def note_crossing(z: Lane, me: Member, notes: Notes, job: Job, event: Any) -> None:
    """As a guard fires: unless it has jumped, what is left of it must still count as zero after the reset."""
    plan, value = job.plan, abs(z[job.plan.values + event.slot])
    nearly = z[event.row + at.NEARNESS] >= at.NEARLY
    crossed = nearly or event.slot == me.forced
    if plan.cause != NONE:  # for a variational model
        followed = me.firings > 0 or me.switch_time == z[at.ORIGIN]
        z[plan.cause] = CROSSED if crossed else FOLLOWED if followed else CLOCKED
    if event.group != NONE and (nearly or (crossed and value <= z[at.TOLERANCE] * notes[plan.heights + event.slot])):
        note_level(z, me, notes, job, event)
        if value + value > max(abs(z[event.row + at.RATE]) * window(z, z[at.ORIGIN]), z[event.row + at.BAND] / 8.0):
            _blur(z, job, 2.0 * value / abs(z[event.row + at.RATE]))


@rare
def _blur(z: Lane, job: Job, time: float) -> None:
    for i in range(job.plan.shown if time <= WIDEST_BLUR * window(z, z[at.ORIGIN]) else 0):
        z[job.plan.blur + i] = max(z[job.plan.blur + i], abs(z[job.plan.rates + i]) * time)


@logic
def is_quiet(z: Lane, me: Member, notes: Notes, event: Any, least: float) -> bool:
    """Whether nothing is known of a guard and its nearness is less than `least`, as is so for most."""
    unknown = notes[_note(event) + STANDING] == UNKNOWN and notes[_note(event) + LEVEL_INSTANT] != me.instant
    return bool(z[event.row + at.NEARNESS] < least and unknown)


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

    note_level(z, me, notes, job, event)
    # Another guard may have turned it back while it was out of sight, as in a relay.
    if standing == UNKNOWN or (standing == FIRED and event.group != me.last_group):
        side = 1.0 if event.directed else 0.0
    elif standing == FIRED:
        slack = z[row + at.RESTING_BAND] * z[at.URGENCY] / SAFETY + STOPPED * abs(notes[note + FIRED_AT])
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
