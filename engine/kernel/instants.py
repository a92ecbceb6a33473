"""The logic of an instant: which events fire there, in what order, and when it is over. See docs/events.md."""

from math import inf, isfinite, nan

from saltus.kernel import layout as at
from saltus.kernel.common import given, task_of, window
from saltus.kernel.guards import forget_guards, is_due, is_pushing, is_quiet, leave_instant, mark_fired
from saltus.kernel.inputs import hold_inputs, next_strobe, redraw, refill_budget
from saltus.kernel.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.layout import Job
from saltus.kernel.members import finish, log_event, next_sample_time, note_outputs, record_crossing
from saltus.kernel.zeno import NOT_YET, note_firing, take_back_skip, time_to_accumulation

# Newton's method squares an event's error in each arrival, unless the guard is grazing.
MOST_ARRIVALS = 4
# A member's scale is no less than this over the tolerance: below it, rounding in a model's own constants shows.
SMALLEST_ERROR = 1e-15
NEVER = 1 << 40


@logic
def begin(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    """Put a new member in a lane, and return its first task."""
    plan = job.plan
    me.index, me.mode, me.events, me.crossings, me.samples = index, plan.start_mode, 0, 0, 0
    me.opening, me.entering, me.cursor, me.firings, me.forced, me.pending = 0, 1, 0, 0, at.NONE, 0
    me.aside, me.anchor, me.seen, me.since, me.patience, me.haven = at.NONE, at.NONE, 0, 2, 2, at.NONE
    me.anchor_time, me.gap, me.ratio, me.zeno_time = 0.0, 0.0, 0.0, nan
    z[at.RESIDUAL], me.skipped, me.strobes = 0.0, 0.0, 0.0
    me.ending, me.thinnest, me.disturbed, me.cycle = at.NONE, inf, 0, 0
    for i in range(plan.states):
        z[at.STATE + i] = given(me, job, at.START_STATE + i)
    for k in range(plan.varying):
        z[int(job.heap[plan.varying_rows + k])] = given(me, job, at.START_STATE + plan.states + k)
    for output in range(plan.outputs):
        z[plan.lows + output], z[plan.highs + output] = inf, -inf
        z[plan.watched + plan.guards + output] = nan
    for k in range(plan.coordinates):
        notes[plan.note_section + plan.coordinates + 1 + k] = nan
    time = given(me, job, at.START_TIME)
    z[at.ORIGIN], z[at.ELAPSED], z[at.SIZE], me.arriving, z[at.BUDGET] = time, 0.0, 1.0, 0, plan.max_steps
    z[at.SCALE] = SMALLEST_ERROR / z[at.TOLERANCE]
    while next_sample_time(me, job) < time - window(z, time):
        me.samples += 1
    for source in range(plan.sources):
        notes[plan.note_sources + source] = 0.0
    redraw(z, me, notes, job, at.NONE)
    hold_inputs(z, me, notes, job, time)
    refill_budget(z, me, job, time)

    forget_guards(notes, job)
    mode = job.modes[me.mode]
    for number in range(mode.first_event, mode.end_event):
        # A start on the section is just after its event, which does not fire again, unless it is a floor.
        event = job.events[number]
        if event.name == plan.section_event and event.slot != at.NONE and event.zeno == at.NONE:
            mark_fired(me, notes, event, nan)
    return task_of(me.mode, at.EXAMINE_TASK)


@logic
def after_examining(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Fire the first event that is due, or else end the instant."""
    plan, mode = job.plan, job.modes[me.mode]
    if me.ending != at.NONE:
        return finish(z, me, notes, job, me.ending)
    if me.skipped > 0.0 and take_back_skip(z, me, notes, job):
        return task_of(me.mode, at.EXAMINE_TASK)
    if me.arriving:
        if z[at.SHIFT] != 0.0 and me.arriving < MOST_ARRIVALS:
            me.arriving, z[at.RESIDUAL] = me.arriving + 1, 0.0
            return task_of(me.mode, at.ARRIVE_TASK)
        me.arriving, me.forced = 0, int(z[at.AIM])
    if me.opening:
        if abs(z[at.STOP] - z[at.ORIGIN]) <= window(z, z[at.ORIGIN]):
            z[at.ORIGIN] = z[at.STOP]
        note_outputs(z, job, plan.watched + plan.guards, 1)
        forget_guards(notes, job)
        me.entering, me.cursor, me.firings, me.disturbed = 0, NEVER, 0, 0

    inside, chosen, undecided = z[at.INSIDE] != 0.0 or not me.entering, mode.end_event, False
    whens, index = plan.whens - mode.first_event, mode.first_guarded
    least = at.QUIET if me.skipped > 0.0 else at.TURNED if me.opening else at.NEARLY
    while index < mode.end_event:
        event = job.events[index]
        if not is_quiet(z, notes, event, least) or event.slot == me.forced:
            allowed = z[whens + index] != 0.0
            due, waits = is_due(z, me, notes, job, event, allowed)
            chosen, undecided = min(chosen, index) if due and allowed and inside else chosen, undecided or waits
        index = event.next_guarded
    if z[at.UNGUARDED] != 0.0:
        for index in range(max(mode.first_event, me.cursor), chosen):
            if job.events[index].slot == at.NONE and z[whens + index] != 0.0:
                chosen = index
                break
    me.opening, me.skipped = 0, 0.0
    if chosen != mode.end_event:
        return _fire(z, me, notes, job, chosen)
    if not inside:
        return finish(z, me, notes, job, at.OUTSIDE_DOMAIN)
    return _close(z, me, notes, job, undecided)


@logic
def _fire(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    event = job.events[index]
    if event.zeno != at.NONE:
        me.haven, me.haven_at = event.zeno, me.events
    if me.firings >= at.MOST_FIRINGS and me.firings % 100 == 0:
        return _accumulate(z, me, notes, job)
    me.event = index
    if event.slot != at.NONE:
        if event.slot == me.forced and is_pushing(notes, event):
            return _accumulate(z, me, notes, job)
        me.rate, me.band = z[event.row + at.RATE], z[event.row + at.BAND]
        mark_fired(me, notes, event, me.rate)
        if z[event.row + at.STIR] == at.NEARLY:  # overdue by rounding alone, so still at zero after its reset
            z[at.RESIDUAL] = max(z[at.RESIDUAL], 2.0 * abs(z[job.plan.watched + event.slot]))
        note_firing(z, me, job, event.slot)
    if me.events >= job.plan.max_events:
        return finish(z, me, notes, job, at.EVENT_LIMIT)
    if me.events < job.plan.log_length:
        log_event(z, me, job, False)
    return int(job.plan.modes * at.TASKS_PER_MODE + index) if event.resets else after_reset(z, me, notes, job)


@logic
def after_reset(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    plan, event = job.plan, job.events[me.event]
    if me.events < plan.log_length:
        log_event(z, me, job, True)
    me.events, me.firings, me.forced, me.entering = me.events + 1, me.firings + 1, at.NONE, 1
    me.cursor = me.event + 1 if event.slot == at.NONE and event.target == me.mode else 0
    me.mode, me.disturbed = event.target, me.disturbed | event.resets
    total = 0.0
    for i in range(plan.states):
        total += z[at.STATE + i]
    if not isfinite(total):
        return finish(z, me, notes, job, at.DIVERGED)
    if event.status != at.NONE:
        if plan.outputs and next_sample_time(me, job) <= z[at.ORIGIN] + window(z, z[at.ORIGIN]):
            me.ending = event.status  # the last sample needs the outputs after the reset
            return task_of(me.mode, at.EXAMINE_TASK)
        return finish(z, me, notes, job, event.status)
    if plan.sources:
        redraw(z, me, notes, job, event.name)
    me.pending |= event.name == plan.section_event
    if event.slot != at.NONE:
        left = time_to_accumulation(z, me, notes, job)
        if left != NOT_YET:
            me.skipped = left
            z[at.ORIGIN] += left
            return _accumulate(z, me, notes, job)
    return task_of(me.mode, at.EXAMINE_TASK)


@rare
def _accumulate(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Enter the zeno mode of the latest event in the cycle that has one, or end there."""
    me.zeno_time, me.firings = z[at.ORIGIN], me.firings + 101 - me.firings % 100
    if me.haven == at.NONE or me.events - me.haven_at > me.patience + 1 or me.firings > 2 * at.MOST_FIRINGS:
        return finish(z, me, notes, job, at.ZENO)
    me.mode, me.haven, me.anchor, me.forced, me.entering, me.cursor = me.haven, at.NONE, at.NONE, at.NONE, 1, 0
    forget_guards(notes, job)
    return task_of(me.mode, at.EXAMINE_TASK)


@logic
def _close(z: Lane, me: Member, notes: Notes, job: Job, undecided: bool) -> int:
    """Nothing more fires here, unless the next step shows an `undecided` guard leaving zero the wrong way."""
    plan, time = job.plan, z[at.ORIGIN]
    leave_instant(z, me, notes, job)
    after, end = time + window(z, time), given(me, job, at.UNTIL)
    stopped, me.forced, me.entering, me.cursor = z[at.STOP] <= after, at.NONE, 0, NEVER
    if stopped and next_strobe(me, job) <= after:
        me.strobes, me.pending = me.strobes + 1.0, 1
    if me.pending:
        for k in range(plan.coordinates):
            notes[plan.note_section + k] = z[plan.section + k]
        notes[plan.note_section + plan.coordinates] = z[at.SETTLED]
        if end <= after or not undecided:
            me.pending = 0
            if record_crossing(z, me, notes, job):
                return at.DONE
    if end <= after:
        z[at.ORIGIN] = end
        return finish(z, me, notes, job, at.FINISHED)
    if stopped:
        hold_inputs(z, me, notes, job, time)
        refill_budget(z, me, job, time)  # which is finite: noises do not stop here, and signals end
        if plan.sources:  # an input may have jumped, and taken a guard through zero
            me.opening = 1
            return task_of(me.mode, at.EXAMINE_TASK)

    z[at.SIZE], z[at.LIMIT], z[at.ALARM] = 1.0, inf, -inf if me.pending else next_sample_time(me, job)
    if me.firings:
        refill_budget(z, me, job, time)
    if job.modes[me.mode].still:
        if z[at.STOP] == inf:
            if me.pending and record_crossing(z, me, notes, job):
                return at.DONE
            return finish(z, me, notes, job, at.CONVERGED)
        z[at.SIZE] = 2.0**1020  # nothing changes, so one step reaches the stop
    return task_of(me.mode, at.STEP_TASK)
