"""What is known of each guard during one instant, which decides whether it is due there.

A guard at zero is due when it moves away from the side that it came from. That knowledge is kept by group, so it
follows a guard through changes of mode.
"""

from saltus.kernel import layout as at
from saltus.kernel.common import window
from saltus.kernel.jit import Lane, Member, Notes, inlined
from saltus.kernel.layout import Job
from saltus.kernel.scan import trace_row

# A group's notes: its standing, the side that it came from, and its rate when it fired.
STANDING, SIDE, FIRED_AT = range(at.GROUP_NOTES)
# OVERDUE: it jumped through zero. FIRED: not seen since its reset. PUSHING: its reset stopped it or turned it back.
UNKNOWN, KNOWN, OVERDUE, FIRED, PUSHING = 0.0, 1.0, 2.0, 3.0, 4.0
# A reset has stopped a guard if it leaves less than this share of its rate.
STOPPED = 1e-6


@inlined
def _note(job: Job, group: int) -> int:
    return int(job.plan.note_groups + group * at.GROUP_NOTES)


@inlined
def forget_guards(notes: Notes, job: Job) -> None:
    for group in range(job.plan.groups):
        notes[_note(job, group) + STANDING] = UNKNOWN


@inlined
def recall_guards(z: Lane, me: Member, notes: Notes, job: Job) -> None:
    """At a new instant, only the sides from the flow are known."""
    forget_guards(notes, job)
    mode = job.modes[me.mode]
    for slot in range(mode.guard_count):
        guard, side = job.guards[mode.first_guard + slot], z[job.plan.sides + slot]
        crossed = side * z[job.plan.watched + slot] < 0.0 and (side > 0.0 or not guard.directed)
        notes[_note(job, guard.group) + STANDING] = OVERDUE if crossed else KNOWN
        notes[_note(job, guard.group) + SIDE] = side


@inlined
def mark_fired(notes: Notes, job: Job, group: int, rate: float) -> None:
    notes[_note(job, group) + STANDING], notes[_note(job, group) + FIRED_AT] = FIRED, rate


@inlined
def is_pushing(notes: Notes, job: Job, group: int) -> bool:
    return bool(notes[_note(job, group) + STANDING] == PUSHING)


@inlined
def update_guard(z: Lane, me: Member, notes: Notes, job: Job, slot: int) -> tuple[bool, bool]:
    """Whether a guard is due, and whether only a step can tell. Sets its band and its side for the steps to come."""
    plan, guard, row = job.plan, job.guards[job.modes[me.mode].first_guard + slot], trace_row(job, slot)
    note, value, rate = _note(job, guard.group), z[plan.watched + slot], z[row + at.RATE]
    rounding = at.ROUNDING * max(z[at.SCALE], z[row + at.MAGNITUDE])
    # An infinite or undefined rate, as of a root or a jump, says nothing.
    rate = rate if abs(rate) * z[at.LOOK_AHEAD] < 1e300 else 0.0
    band = rounding + abs(rate) * window(z, z[at.ORIGIN]) + me.residual
    notes[plan.note_bands + slot] = band
    standing, side = notes[note + STANDING], notes[note + SIDE]

    if not abs(value) <= band:
        z[plan.sides + slot] = here = 1.0 if value > 0.0 else -1.0
        # It may also have crossed in the time that was skipped to reach an accumulation.
        skipped = here * (value - rate * me.skipped) < -band and (here < 0.0 or not guard.directed)
        due = skipped or slot == me.forced or (standing == OVERDUE and here != side)
        notes[note + STANDING], notes[note + SIDE] = OVERDUE if due else UNKNOWN, -here
        return due, False

    noise = rounding / z[at.LOOK_AHEAD]
    moving = 0.0 if abs(rate) <= at.SAFETY * noise else 1.0 if rate > 0.0 else -1.0
    if standing == UNKNOWN:
        side = 1.0 if guard.directed else 0.0
    elif standing == FIRED:
        slack = noise + STOPPED * abs(notes[note + FIRED_AT])
        changed = guard.stoppable or abs(rate - notes[note + FIRED_AT]) > slack
        if changed and side * rate >= -slack:
            standing = PUSHING
        else:
            side = -1.0 if guard.directed and moving else 0.0
    if guard.directed and moving > 0.0:
        side = 1.0
    armed = side > 0.0 or (side < 0.0 and not guard.directed)
    driven = armed and moving == -side
    notes[note + STANDING], notes[note + SIDE] = PUSHING if standing == PUSHING and not driven else KNOWN, side
    z[plan.sides + slot] = moving if moving else side
    return driven or slot == me.forced, armed and not moving


@inlined
def reject(z: Lane, me: Member, notes: Notes, job: Job, slot: int) -> None:
    """A guard was due, but its event's `when` failed. If only the step could see it move, it is now past zero."""
    note = _note(job, job.guards[job.modes[me.mode].first_guard + slot].group)
    if z[job.plan.sides + slot] == notes[note + SIDE]:
        z[job.plan.sides + slot] = notes[note + SIDE] = -notes[note + SIDE]
        notes[note + STANDING] = KNOWN
