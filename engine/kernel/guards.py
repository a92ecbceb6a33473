"""What is known of each guard during one instant, which decides whether its event is due there.

A guard at zero is due when it moves away from the side that it came from. That knowledge is kept by group of events,
so it follows an event through changes of mode. Events of one mode with the same guard share its slot.
"""

from typing import Any

from saltus.kernel import layout as at
from saltus.kernel.common import is_armed, trace_row
from saltus.kernel.jit import Lane, Member, Notes, logic
from saltus.kernel.layout import Job

# A group's notes: its standing, the side that it came from, and its rate when it fired.
STANDING, SIDE, FIRED_AT = range(at.GROUP_NOTES)
# OVERDUE: it jumped through zero. FIRED: not seen since its reset. PUSHING: its reset stopped it or turned it back.
UNKNOWN, KNOWN, OVERDUE, FIRED, PUSHING = 0.0, 1.0, 2.0, 3.0, 4.0
# A reset has stopped a guard if it leaves less than this share of its rate.
STOPPED = 1e-6


@logic
def _note(event: Any) -> int:
    return int(event.group * at.GROUP_NOTES)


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
    """For the steps to come, keep each guard's band at rest, clear rate and side, and each output's band."""
    # What is left of a very steep guard is a matter of the time's rounding, and ends with the instant.
    plan, residual = job.plan, min(z[at.RESIDUAL], at.SAFETY * z[at.TOLERANCE])
    widest = 0.0
    for slot in range(job.modes[me.mode].guard_count):
        row = trace_row(job, slot)
        notes[plan.note_bands + slot] = band = at.ROUNDING * z[row + at.MAGNITUDE] + residual
        notes[plan.note_rates + slot] = z[row + at.RATE] * abs(z[row + at.HEADING])
        z[plan.sides + slot], widest = z[row + at.NEXT_SIDE], max(widest, band)
    z[at.NOISE_BAND] = widest
    for slot in range(plan.guards, plan.guards + plan.outputs):
        notes[plan.note_bands + slot] = at.ROUNDING * z[trace_row(job, slot) + at.MAGNITUDE]


@logic
def is_quiet(z: Lane, notes: Notes, event: Any, least: float) -> bool:
    """Whether nothing is known of a guard and it stirs less than `least`, as is so for most guards at any instant."""
    return bool(z[event.row + at.STIR] < least and notes[_note(event) + STANDING] == UNKNOWN)


@logic
def is_due(z: Lane, me: Member, notes: Notes, job: Job, event: Any, allowed: bool) -> tuple[bool, bool]:
    """Whether an event's guard is due, and whether only a step can tell. `allowed` is its `when`."""
    plan, slot, note = job.plan, event.slot, _note(event)
    row, standing = event.row, notes[note + STANDING]
    at_zero, moving = z[row + at.STIR] == at.AT_ZERO, z[row + at.HEADING]
    side = z[plan.sides + slot] if me.opening else notes[note + SIDE]
    if me.opening:  # only the side from the flow is known
        standing = OVERDUE if is_armed(side, event.directed) else KNOWN

    rate = z[row + at.RATE]
    if not at_zero:
        due = standing == OVERDUE and (moving != side or slot == me.forced)
        if me.skipped > 0.0:  # it may have crossed in the time that was skipped to reach an accumulation
            earlier = z[plan.watched + slot] - rate * me.skipped
            due = moving * earlier < -z[row + at.BAND] and is_armed(-moving, event.directed)
        # Bands change within an instant, and may yet take in a guard that is nearly at zero.
        standing = OVERDUE if due else KNOWN if z[row + at.STIR] == at.NEARLY else UNKNOWN
        notes[note + STANDING], notes[note + SIDE] = standing, -moving if due else moving
        return due, False

    # Another guard may have turned it back while it was out of sight, as in a relay.
    if standing == UNKNOWN or (standing == FIRED and event.group != me.last_group):
        side = 1.0 if event.directed else 0.0
    elif standing == FIRED:
        slack = at.ROUNDING * z[row + at.MAGNITUDE] / z[at.LOOK_AHEAD]
        slack += STOPPED * abs(notes[note + FIRED_AT])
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
