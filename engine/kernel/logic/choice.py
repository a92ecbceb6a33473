"""Which event fires next at an instant. See docs/events.md."""

from typing import Any

from saltus.kernel import state as at
from saltus.kernel.job import NONE, Job
from saltus.kernel.logic.guards import hold_at_zero, is_due, is_quiet, note_arrival
from saltus.kernel.logic.jit import Lane, Member, Notes, logic
from saltus.kernel.logic.switches import is_jump_ahead

# In place of an event, for a state that is outside its mode's domain.
OUTSIDE = -2


@logic
def choose_event(z: Lane, me: Member, notes: Notes, job: Job, arrived: bool) -> tuple[int, bool]:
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
            allowed = z[whens + index] != 0.0 or index == me.landing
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
