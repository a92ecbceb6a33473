"""The logic after a step that was not plainly acceptable: halve it, aim it at an event, or accept it and go on."""

from math import inf

from saltus.kernel import layout as at
from saltus.kernel.common import is_armed, is_directed, now, pace, task_of, trace_row, window
from saltus.kernel.inputs import pass_knot
from saltus.kernel.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.layout import Job
from saltus.kernel.members import finish, next_sample_time, note_outputs, record_crossing, store_sample
from saltus.kernel.scan import NOWHERE, UNSURE, first_crossing, peak

# Halving ends at this share of the step, or at 16 units in the last place of the time.
FLOOR, TIME_FLOOR = 2.0**-44, 2.0**-48


@logic
def after_step(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Judge the step just tried, before it is committed, and return the member's next task."""
    plan, mode = job.plan, job.modes[me.mode]
    if me.aside != at.NONE:
        return _after_side_step(z, me, notes, job)
    if z[at.BUDGET] < 0.0:
        return finish(z, me, notes, job, at.STEP_LIMIT)

    start, length = z[at.ELAPSED], z[at.NEXT_ELAPSED] - z[at.ELAPSED]
    duration, clock = length * z[at.STEP], max(abs(now(z)), z[at.NEXT_ELAPSED] * z[at.STEP])
    at_floor = duration <= max(FLOOR * pace(z), TIME_FLOOR * clock)
    coincident = window(z, clock)
    fresh = start * z[at.STEP] <= 2.0 * coincident
    earliest, first, sure = NOWHERE, at.NONE, z[at.ERROR] <= (at.ERROR_AT_FLOOR if at_floor else 1.0)
    for slot in range(mode.guard_count):
        row = trace_row(job, slot)
        if z[row + at.LOOK] != at.CLEAR:
            # The band takes in the guard's own motion within the rounding of the time.
            rate = notes[plan.note_rates + slot] if fresh else 0.0
            chord = 0.0 if at_floor else abs(z[row + at.END] - z[plan.watched + slot]) / (16.0 * duration)
            noise = notes[plan.note_bands + slot]
            band = noise + max(abs(rate), chord) * coincident
            share, side = first_crossing(z, job, slot, is_directed(me, job, slot), noise, band, at_floor)
            slope = 5.0 * (z[row] - z[plan.watched + slot])
            if share == 0.0 and side * rate * duration > max(2.0 * side * slope, band) and not at_floor:
                share = UNSURE  # the polynomial has missed how the guard set out
            z[row + at.NEXT_SIDE] = side
            if share == UNSURE:
                sure = False
            elif share < earliest:
                earliest, first = share, slot
    if not sure:
        if at_floor:
            return _give_up(z, me, notes, job)
        # A step that stops at the crossing is checked like any other, and is a better guess than half of this one.
        if not (0.01 < earliest < 0.9 and z[at.ERROR] * earliest**8 < 1.0):
            return _halve(z, me, length)
    if earliest < 1.0 - z[at.OWN_REACH]:
        if start + earliest * length <= start:
            return _fire_now(z, me, first)
        z[at.LIMIT] = start + earliest * length
        return task_of(me.mode, at.STEP_TASK)

    if me.pending:  # the instant behind us is over: no guard left zero so as to fire
        me.pending = 0
        if record_crossing(z, me, notes, job):
            return at.DONE
    for output in range(plan.outputs):
        share = NOWHERE
        if z[trace_row(job, plan.guards + output) + at.LOOK] != at.CLEAR:
            share = peak(z, job, plan.guards + output, notes[plan.note_bands + plan.guards + output], at_floor)
            if share == UNSURE:
                return _halve(z, me, length)
        notes[plan.note_peaks + output] = start + share * length if share < 1.0 else inf

    z[at.ATTENTION] = 0.0
    end = z[at.ORIGIN] + z[at.NEXT_ELAPSED] * z[at.STEP]
    me.resume, me.shift, me.forced, me.length = at.STEP_TASK, 0.0, at.NONE, 0.0
    me.foreseen = z[at.LIMIT]
    if earliest < NOWHERE and end + (earliest - 1.0) * duration <= z[at.STOP] + window(z, end):
        me.resume, me.shift, me.forced, me.length = at.ARRIVE_TASK, (earliest - 1.0) * duration, first, duration
    elif z[at.STOPS] != 0.0:
        me.resume = at.ARRIVE_TASK
    me.horizon = end + me.shift
    return _next_after_accepting(z, me, notes, job)


@logic
def _halve(z: Lane, me: Member, length: float) -> int:
    z[at.LIMIT] = inf
    # A halving divides the error by 2⁸, so a larger error takes two at once. Beyond that the law no longer holds.
    z[at.SIZE] *= 0.5
    while z[at.SIZE] >= (0.5 * length if z[at.ERROR] > 2.0**9 else length):
        z[at.SIZE] *= 0.5
    return task_of(me.mode, at.STEP_TASK)


@logic
def _fire_now(z: Lane, me: Member, slot: int) -> int:
    """A guard crosses at the step's very start. If no step has been taken since the last instant, that goes on."""
    me.forced, me.shift, me.length = slot, 0.0, 0.0
    return _arrive(z, me, z[at.ELAPSED] > 0.0)


@logic
def _arrive(z: Lane, me: Member, opening: bool) -> int:
    me.arriving, me.opening, z[at.RESIDUAL] = 1, opening, 0.0 if opening else z[at.RESIDUAL]
    z[at.SHIFT], z[at.LENGTH], z[at.AIM] = me.shift, me.length, me.forced
    return task_of(me.mode, at.ARRIVE_TASK)


@rare
def _give_up(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """No step can be taken. That is an event if the flow ends on a guard, as x' = −√x does on x = 0."""
    mode = job.modes[me.mode]
    for slot in range(mode.guard_count):
        side, near = z[job.plan.sides + slot], max(notes[job.plan.note_bands + slot], z[at.TOLERANCE] * z[at.SCALE])
        armed = is_armed(side, is_directed(me, job, slot))
        if armed and z[at.ELAPSED] > 0.0 and 0.0 <= side * z[job.plan.watched + slot] <= near:
            return _fire_now(z, me, slot)
    return finish(z, me, notes, job, at.DIVERGED)


@logic
def _next_after_accepting(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Side steps go back from the accepted end, to outputs' peaks and output times, and are never committed."""
    plan = job.plan
    for output in range(plan.outputs):
        if notes[plan.note_peaks + output] < inf:
            z[at.LIMIT], z[at.ALARM], me.aside = notes[plan.note_peaks + output], -inf, output
            return task_of(me.mode, at.STEP_TASK)
    # An output time that close to the end waits, in case an event fires there.
    wanted = next_sample_time(me, job)
    if wanted < me.horizon - window(z, me.horizon) - 0.1 * z[at.TOLERANCE] * pace(z):
        z[at.LIMIT], z[at.ALARM], me.aside = (wanted - z[at.ORIGIN]) / z[at.STEP], -inf, plan.outputs
        return task_of(me.mode, at.STEP_TASK)
    z[at.LIMIT], z[at.ALARM], me.aside = me.foreseen, wanted, at.NONE
    # At most samples of a signal nothing jumps, and stepping simply goes on.
    if me.resume == at.STEP_TASK or (plan.sources and me.forced == at.NONE and pass_knot(z, me, notes, job)):
        return task_of(me.mode, at.STEP_TASK)
    return _arrive(z, me, True)


@rare
def _after_side_step(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    plan = job.plan
    z[at.BUDGET] += 1.0
    if me.aside < plan.outputs:
        notes[plan.note_peaks + me.aside] = inf
        note_outputs(z, job, trace_row(job, plan.guards) + at.END, at.TRACE_ROWS)
    else:
        store_sample(z, me, job, plan.next_state, trace_row(job, plan.guards) + at.END, at.TRACE_ROWS)
    return _next_after_accepting(z, me, notes, job)
