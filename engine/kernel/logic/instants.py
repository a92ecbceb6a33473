"""The logic of an instant: firing its events, and ending it. See docs/events.md."""

from math import inf, nan

from saltus.kernel import state as at
from saltus.kernel.job import (
    ARRIVE_TASK,
    BEGIN,
    CONVERGED,
    DIVERGED,
    DONE,
    EVENT_LIMIT,
    EXAMINE_TASK,
    FINISHED,
    MOST_ARRIVALS,
    MOST_FIRINGS,
    NONE,
    OUTSIDE_DOMAIN,
    START_STATE,
    STEP_TASK,
    UNTIL,
    ZENO,
    Job,
)
from saltus.kernel.logic.choice import OUTSIDE, choose_event
from saltus.kernel.logic.common import given, reset_task, task_of, trace_row, window
from saltus.kernel.logic.guards import (
    forget_guards,
    forget_passages,
    is_pushing,
    leave_instant,
    mark_fired,
    note_crossing,
)
from saltus.kernel.logic.hops import end_probe
from saltus.kernel.logic.inputs import hold_inputs, next_strobe, redraw, refill_budget
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish, log_event, next_sample_time, note_outputs, record_crossing
from saltus.kernel.logic.pausing import resume
from saltus.kernel.logic.switches import (
    begin_switches,
    crossed_switch,
    fire_switch,
    unsettle,
    urgent_switch,
)
from saltus.kernel.logic.zeno import NOT_YET, note_firing, take_back_skip, time_to_accumulation

NEVER = 1 << 40


@logic
def begin(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    """Put a new member in a lane, and return its first task."""
    plan = job.plan
    me.index, me.mode, me.events, me.crossings, me.samples = index, plan.start_mode, 0, 0, 0
    me.opening, me.entering, me.cursor, me.firings, me.forced, me.arriving = 0, 1, 0, 0, NONE, 0
    me.anchor, me.seen, me.since, me.patience, me.zeno_mode, me.cycle = NONE, 0, 2, 2, NONE, 0
    me.anchor_time, me.gap, me.ratio, me.zeno_time, me.skipped, me.strobes = 0.0, 0.0, 0.0, nan, 0.0, 0.0
    me.ending, me.shallowest, me.disturbed, me.unwatched, me.delays, me.retries = NONE, inf, 0, 0, 0, 0
    me.crawl_time, me.stall_time, me.fired_time, me.resuming, me.involved = -inf, nan, -inf, plan.resuming, 0
    me.noisy, me.probed, me.landing, me.remembered = 0, NONE, NONE, 0
    for i in range(plan.shown):
        value = given(me, job, START_STATE + i)
        z[at.STATE + i], z[plan.blur + i], notes[plan.largest + i] = value, 0.0, abs(value)
    for i in range(plan.shown, plan.states):
        z[at.STATE + i] = 0.0
    for slot in range(plan.guards):
        notes[plan.anchor_rates + slot], notes[plan.heights + slot] = 0.0, 0.0
    for group in range(plan.groups):
        notes[group * at.GROUP_NOTES + at.LEVEL_INSTANT] = nan
    for k in range(plan.varying):
        z[int(job.heap[plan.varying_rows + k])] = given(me, job, START_STATE + plan.shown + k)
    for output in range(plan.outputs):
        z[plan.lows + output], z[plan.highs + output], z[plan.readings + output] = inf, -inf, nan
    for k in range(plan.coordinates):
        notes[plan.last_crossing + k] = nan
    time = me.instant = z[at.START_TIME] = z[at.ORIGIN] = given(me, job, BEGIN)
    z[at.ELAPSED], z[at.SIZE], z[at.BUDGET], z[at.PENDING], z[at.CAREFUL] = 0.0, 1.0, plan.max_steps, 0.0, 0.0
    begin_switches(z, me, notes, job)
    while next_sample_time(me, job) < time - window(z, time):
        me.samples += 1
    for source in range(plan.sources):
        notes[plan.cursors + source] = 0.0
    redraw(z, me, notes, job, NONE)
    hold_inputs(z, me, notes, job, time)
    refill_budget(z, me, job, time)

    forget_guards(notes, job)
    mode = job.modes[me.mode]
    for number in range(mode.first_event, mode.end_event):
        # A start on the section is just after its event, which does not fire again, unless it is a floor.
        event = job.events[number]
        if event.name == plan.section_event and event.slot != NONE and event.zeno == NONE:
            mark_fired(me, notes, event, nan)
    return task_of(me.mode, EXAMINE_TASK)


@logic
def after_examining(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Fire the first event that is due, or else end the instant."""
    plan, arrived = job.plan, me.arriving != 0
    if me.resuming:
        return resume(z, me, notes, job)
    if me.probed != NONE:
        return end_probe(z, me, notes, job)
    if me.ending != NONE:
        return finish(z, me, notes, job, me.ending)
    if arrived:
        if z[at.SHIFT] != 0.0 and me.arriving < MOST_ARRIVALS:
            me.arriving += 1
            return task_of(me.mode, ARRIVE_TASK)
        me.arriving, me.forced = 0, int(z[at.AIM])
        if me.forced != NONE and z[at.LENGTH] > 0.0 and z[trace_row(job, me.forced) + at.NEARNESS] == at.AWAY:
            me.forced = NONE  # the guard has not come to zero after all, and steps go on toward it
        if me.opening and me.instant != z[at.ORIGIN]:
            me.instant, me.involved = z[at.ORIGIN], 0
        else:
            me.involved = 1
    if me.opening:
        if abs(z[at.STOP] - z[at.ORIGIN]) <= window(z, z[at.ORIGIN]):
            z[at.ORIGIN] = z[at.STOP]
        note_outputs(z, job)
        forget_guards(notes, job)
        me.entering, me.cursor, me.firings, me.disturbed = 0, NEVER, 0, 0
    switch = urgent_switch(z, me, notes, job) if plan.switches else NONE
    if switch != NONE:
        return fire_switch(z, me, notes, job, switch)
    if me.skipped > 0.0 and take_back_skip(z, me, notes, job):
        return task_of(me.mode, EXAMINE_TASK)

    chosen, undecided = choose_event(z, me, notes, job, arrived)
    me.opening, me.skipped, me.landing = 0, 0.0, NONE
    if chosen == OUTSIDE:
        return finish(z, me, notes, job, OUTSIDE_DOMAIN)
    return _close(z, me, notes, job, undecided) if chosen == NONE else _fire(z, me, notes, job, chosen)


@logic
def _fire(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    event = job.events[index]
    if event.zeno != NONE:
        me.zeno_mode, me.zeno_event = event.zeno, me.events
    if me.firings >= MOST_FIRINGS and me.firings % 100 == 0:
        return _accumulate(z, me, notes, job)
    me.event = index
    if event.slot != NONE:
        if event.slot == me.forced and is_pushing(notes, event):
            return _accumulate(z, me, notes, job)
        me.rate, me.band = z[event.row + at.RATE], z[event.row + at.BAND]
        if me.firings == 0:  # the steps' band decides whether the next hop is seen
            me.band = max(me.band, z[job.plan.bands + event.slot])
        mark_fired(me, notes, event, me.rate)
        note_crossing(z, me, notes, job, event)
        note_firing(z, me, notes, job, event.slot)
    if me.events >= job.plan.max_events:
        return finish(z, me, notes, job, EVENT_LIMIT)
    if me.events < job.plan.log_length:
        log_event(z, me, job, False)
    return reset_task(job, index) if event.resets else after_reset(z, me, notes, job)


@logic
def after_reset(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    plan, event = job.plan, job.events[me.event]
    if event.role:  # a switch enters no mode, and leaves the instant as it found it
        me.mode = event.target
        return task_of(me.mode, EXAMINE_TASK)
    if me.events < plan.log_length:
        log_event(z, me, job, True)
    me.events, me.firings, me.forced, me.entering = me.events + 1, me.firings + 1, NONE, 1
    me.cursor = me.event + 1 if event.slot == NONE and event.target == me.mode else 0
    me.mode, me.disturbed = event.target, me.disturbed | event.resets
    total = 0.0
    for i in range(plan.shown):
        total += 0.0 * z[at.STATE + i]
    if total != 0.0:
        return finish(z, me, notes, job, DIVERGED)
    if event.status != NONE:
        if plan.outputs and next_sample_time(me, job) <= z[at.ORIGIN] + window(z, z[at.ORIGIN]):
            me.ending = event.status  # the last sample needs the outputs after the reset
            return task_of(me.mode, EXAMINE_TASK)
        return finish(z, me, notes, job, event.status)
    if plan.sources:
        redraw(z, me, notes, job, event.name)
    if event.name == plan.section_event:
        z[at.PENDING] = 1.0
    if event.slot != NONE:
        left = time_to_accumulation(z, me, notes, job)
        if left != NOT_YET:
            me.skipped = left
            z[at.ORIGIN] += left
            return _accumulate(z, me, notes, job)
    return task_of(me.mode, EXAMINE_TASK)


@rare
def _accumulate(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Enter the zeno mode of the latest event in the cycle that has one, or end there."""
    me.zeno_time, me.firings, me.involved = z[at.ORIGIN], me.firings + 101 - me.firings % 100, 1
    if me.zeno_mode == NONE or me.events - me.zeno_event > me.patience + 1 or me.firings > 2 * MOST_FIRINGS:
        return finish(z, me, notes, job, ZENO)
    me.mode, me.zeno_mode, me.anchor, me.forced, me.entering, me.cursor = me.zeno_mode, NONE, NONE, NONE, 1, 0
    forget_guards(notes, job)
    unsettle(z, job)
    return task_of(me.mode, EXAMINE_TASK)


@logic
def _reopen(z: Lane, me: Member, job: Job) -> None:
    me.opening = 1
    if me.firings:
        forget_passages(z, me, job)


@logic
def _close(z: Lane, me: Member, notes: Notes, job: Job, undecided: bool) -> int:
    """Nothing more fires here, unless the next step shows an `undecided` guard leaving zero the wrong way."""
    plan, time = job.plan, z[at.ORIGIN]
    if me.firings:
        z[at.SIZE], z[at.CAREFUL] = 1.0, 0.0
        refill_budget(z, me, job, time)
    switch = crossed_switch(z, me, notes, job, False) if plan.switches else NONE
    leave_instant(z, me, notes, job)
    if switch != NONE:  # it may take a guard through zero
        _reopen(z, me, job)
        return fire_switch(z, me, notes, job, switch)
    after, end = time + window(z, time), given(me, job, UNTIL)
    stopped, me.forced, me.entering, me.cursor = z[at.STOP] <= after, NONE, 0, NEVER
    if stopped and next_strobe(z, me, job) <= after:
        me.strobes, z[at.PENDING] = me.strobes + 1.0, 1.0
    if z[at.PENDING]:
        for k in range(plan.coordinates):
            notes[plan.crossing + k] = z[plan.section + k]
        notes[plan.crossing + plan.coordinates] = z[at.SETTLED]
        if end <= after or not undecided:
            z[at.PENDING] = 0.0
            if record_crossing(z, me, notes, job):
                return DONE
    if end <= after:
        z[at.ORIGIN] = end
        return finish(z, me, notes, job, FINISHED)
    if stopped:
        hold_inputs(z, me, notes, job, time)
        refill_budget(z, me, job, time)  # which is finite: noises do not stop here, and signals end
        if plan.sources:  # an input may have jumped, and taken a guard through zero
            _reopen(z, me, job)
            return task_of(me.mode, EXAMINE_TASK)

    z[at.SIZE], z[at.LIMIT], me.failed_at = min(z[at.SIZE], 1.0), inf, nan
    if job.modes[me.mode].still:
        if z[at.STOP] == inf:
            if z[at.PENDING] and record_crossing(z, me, notes, job):
                return DONE
            return finish(z, me, notes, job, CONVERGED)
        z[at.SIZE] = 2.0**1020  # nothing changes, so one step reaches the stop
    return task_of(me.mode, STEP_TASK)
