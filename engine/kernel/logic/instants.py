"""The logic of an instant: which events fire there, in what order, and when it is over. See docs/events.md."""

from math import inf, nan
from typing import Any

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
from saltus.kernel.logic.common import given, reset_task, task_of, trace_row, window
from saltus.kernel.logic.guards import (
    forget_guards,
    hold_at_zero,
    is_due,
    is_pushing,
    is_quiet,
    leave_instant,
    mark_fired,
    note_arrival,
    note_crossing,
)
from saltus.kernel.logic.inputs import hold_inputs, next_strobe, redraw, refill_budget
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish, log_event, next_sample_time, note_outputs, record_crossing
from saltus.kernel.logic.pausing import resume
from saltus.kernel.logic.switches import (
    begin_switches,
    crossed_switch,
    fire_switch,
    is_jump_ahead,
    unsettle,
    urgent_switch,
)
from saltus.kernel.logic.zeno import NOT_YET, note_firing, take_back_skip, time_to_accumulation

NEVER = 1 << 40
# In place of an event, for a state that is outside its mode's domain.
OUTSIDE = -2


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
    me.noisy = 0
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

    chosen, undecided = _choose_event(z, me, notes, job, arrived)
    me.opening, me.skipped = 0, 0.0
    if chosen == OUTSIDE:
        return finish(z, me, notes, job, OUTSIDE_DOMAIN)
    return _close(z, me, notes, job, undecided) if chosen == NONE else _fire(z, me, notes, job, chosen)


@logic
def _choose_event(z: Lane, me: Member, notes: Notes, job: Job, arrived: bool) -> tuple[int, bool]:
    """The event to fire, or NONE or OUTSIDE; and whether a step must yet show which way a guard leaves zero.

    The task's outlook knows nothing of earlier firings, so it serves up to the examination after the first.
    """
    mode, outlook = job.modes[me.mode], z[at.OUTLOOK]
    first = NONE if outlook < 0.0 else mode.first_event + int(outlook)
    plain = not (me.involved or me.opening != arrived or outlook == at.UNCLEAR)
    if plain and arrived:
        return _first_allowed(z, me, notes, job, first), False
    plain = plain and (me.firings == 0 or _others_rise(z, me, notes, job, first))
    if plain and outlook == at.CALM:
        return NONE, False
    me.involved = 1
    return _first_due(z, me, notes, job, first if plain else mode.first_guarded, plain)


@logic
def _first_allowed(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    """Of the events on a guard that plainly fires, from `index` on, the first whose `when` holds."""
    mode, chosen = job.modes[me.mode], NONE
    while index != NONE:
        note_arrival(z, me, notes, job, job.events[index])
        chosen = index if chosen == NONE and z[job.plan.whens + index - mode.first_event] != 0.0 else chosen
        index = job.events[index].next_alike
    me.involved = chosen == NONE
    return int(chosen)


@logic
def _others_rise(z: Lane, me: Member, notes: Notes, job: Job, first: int) -> bool:
    """Whether the events on the guard that has just fired are safe in the band that it had then, unless they are
    those from `first` on, which get the full rule.
    """
    index, safe = job.events[me.event].first_alike, True
    while index != NONE:
        if job.events[index].sequel != NONE:
            event = job.events[job.events[index].sequel]
            if event.first_alike != first and hold_at_zero(z, me, notes, job, event):
                safe &= event.directed != 0 and z[event.row + at.HEADING] > 0.0
        index = job.events[index].next_alike
    return safe


@logic
def _first_due(z: Lane, me: Member, notes: Notes, job: Job, index: int, alike: bool) -> tuple[int, bool]:
    """The choice among the events without guards, and those with any guard or the same one from `index` on."""
    plan, mode = job.plan, job.modes[me.mode]
    inside, chosen, undecided = z[at.INSIDE] != 0.0 or not me.entering, mode.end_event, False
    whens = plan.whens - mode.first_event
    least = at.AWAY if me.skipped > 0.0 else at.TURNED if me.opening else at.NEARLY
    while index != NONE:
        event = job.events[index]
        if not is_quiet(z, me, notes, event, least) or event.slot == me.forced:
            # The domain ends at the guards, so it has the same leniency.
            inside |= hold_at_zero(z, me, notes, job, event) and z[plan.values + event.slot] < 0.0
            allowed = z[whens + index] != 0.0
            due, waits = is_due(z, me, notes, job, event, allowed)
            if due and plan.switches and _awaits_jump(z, me, job, event):
                due, z[event.row + at.NEXT_SIDE] = False, -z[event.row + at.HEADING]
            chosen, undecided = min(chosen, index) if due and allowed else chosen, undecided or waits
        index = event.next_alike if alike else event.next_guarded
    chosen = chosen if inside else mode.end_event
    if z[at.UNGUARDED] != 0.0:
        for index in range(max(mode.first_event, me.cursor), chosen):
            if job.events[index].slot == NONE and z[whens + index] != 0.0:
                chosen = index
                break
    return chosen if chosen != mode.end_event else NONE if inside else OUTSIDE, undecided


@logic
def _awaits_jump(z: Lane, me: Member, job: Job, event: Any) -> bool:
    """Whether a guard is due only by its rate at zero, in a cell that the motion is about to leave."""
    brought = event.slot == me.forced or (me.opening != 0 and me.switch_time != z[at.ORIGIN])
    return bool(z[event.row + at.NEARNESS] == at.AT_ZERO and not brought and is_jump_ahead(z, me, job))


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
def _close(z: Lane, me: Member, notes: Notes, job: Job, undecided: bool) -> int:
    """Nothing more fires here, unless the next step shows an `undecided` guard leaving zero the wrong way."""
    plan, time = job.plan, z[at.ORIGIN]
    if me.firings:
        z[at.SIZE], z[at.CAREFUL] = 1.0, 0.0
        refill_budget(z, me, job, time)
    switch = crossed_switch(z, me, notes, job, False) if plan.switches else NONE
    leave_instant(z, me, notes, job)
    if switch != NONE:  # it may take a guard through zero
        me.opening = 1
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
            me.opening = 1
            return task_of(me.mode, EXAMINE_TASK)

    z[at.SIZE], z[at.LIMIT], me.failed_at = min(z[at.SIZE], 1.0), inf, nan
    if job.modes[me.mode].still:
        if z[at.STOP] == inf:
            if z[at.PENDING] and record_crossing(z, me, notes, job):
                return DONE
            return finish(z, me, notes, job, CONVERGED)
        z[at.SIZE] = 2.0**1020  # nothing changes, so one step reaches the stop
    return task_of(me.mode, STEP_TASK)
