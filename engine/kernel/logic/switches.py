"""The hidden events of switches, which find their cells, cross them and slide. See transforms/switches.py."""

from math import inf
from typing import Any

from saltus.kernel import state as at
from saltus.kernel.job import NONE, ZENO, Job
from saltus.kernel.logic.common import reset_task, window
from saltus.kernel.logic.guards import hold_at_zero, note_crossing
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish
from saltus.transforms.cells import STALE
from saltus.transforms.switches import FALL, RELOCATE, RISE, SLIDE

# Switches chatter if they are crossed this often, for each that there is, with no more than this many roundings of the
# time between one crossing and the next; or with excursions below the tolerance or this many bands, at this share
# of the longest interval.
MOST_SWITCHINGS, NO_TIME, HURRIED = 64, 2.0**10, 2.0**-10
# After this many of those for each switch, a rate at zero is no longer trusted, and sliding is tried.
WAVERING = 2


@logic
def _note(job: Job, switch: int) -> int:
    return int(job.plan.switch_notes + switch * at.SWITCH_NOTES)


@logic
def begin_switches(z: Lane, me: Member, notes: Notes, job: Job) -> None:
    me.switch_time, me.switchings = -inf, 0
    for switch in range(job.plan.switches):
        note = _note(job, switch)
        notes[note + at.RISEN_AT], notes[note + at.STOOD_AT], notes[note + at.CROSSED_AT] = -inf, -inf, z[at.ORIGIN]
        notes[note + at.LONGEST], notes[note + at.LARGEST] = 0.0, 0.0
    unsettle(z, job)


@logic
def unsettle(z: Lane, job: Job) -> None:
    """Have every switch find its cell afresh."""
    for switch in range(job.plan.switches):
        z[int(job.heap[job.plan.phase_rows + switch])] = STALE


@logic
def _holds(z: Lane, me: Member, job: Job, index: int) -> bool:
    return bool(z[job.plan.whens + index - job.modes[me.mode].first_event] != 0.0)


@rare
def urgent_switch(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """What comes before the model's own events: a stale cell, a switch in time that the flow has reached, or one that
    leaves a cell as soon as it has entered it, so that the motion never has the values of that cell.
    """
    mode = job.modes[me.mode]
    for index in range(mode.end_event, mode.end_switch):
        if job.events[index].role == RELOCATE and _holds(z, me, job, index):
            return int(index)
    return crossed_switch(z, me, notes, job, True) if me.opening else NONE


@rare
def crossed_switch(z: Lane, me: Member, notes: Notes, job: Job, only_urgent: bool) -> int:
    """The first event of a switch whose argument is outside its cell, or is leaving it. All others stay armed."""
    mode = job.modes[me.mode]
    # A rate that is only rounding can lead to and fro, and then it is left to a step to tell the way.
    wavering = me.switch_time == z[at.ORIGIN] and me.switchings > WAVERING * job.plan.switches
    for index in range(mode.end_event, mode.end_switch):
        event = job.events[index]
        if event.slot == NONE or (only_urgent and not (event.timed or _goes_on(z, me, job, event))):
            continue
        if event.group != NONE and _holds(z, me, job, index):
            hold_at_zero(z, me, notes, job, event)
        z[event.row + at.NEXT_SIDE], value = 1.0, z[job.plan.values + event.slot]
        headed = z[event.row + at.HEADING] < 0.0 and value == value
        leaves = (headed and not (wavering and z[event.row + at.NEARNESS] == at.AT_ZERO)) or event.slot == me.forced
        if leaves and _holds(z, me, job, index):
            since = z[at.ORIGIN] - notes[_note(job, event.switch) + at.RISEN_AT]
            turned_back = since <= window(z, z[at.ORIGIN]) or _is_hurried(z, me, notes, job, event, WAVERING)
            return _slide_or(z, me, job, index) if event.role == FALL and turned_back else int(index)
    return NONE if only_urgent else _standing_switch(z, me, notes, job)


@logic
def _goes_on(z: Lane, me: Member, job: Job, event: Any) -> bool:
    """Whether an event is a jump of the switch that has just changed its cell."""
    return bool(event.jumps and me.switch_time == z[at.ORIGIN] and job.events[me.event].switch == event.switch)


@logic
def _standing_switch(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """An argument that has come to stand on a threshold is in neither cell, so its switch must find its own."""
    mode, relocate = job.modes[me.mode], NONE
    for index in range(mode.end_event, mode.end_switch):
        event = job.events[index]
        relocate = index if event.role == RELOCATE else relocate  # which comes first for each switch
        if event.jumps and event.role in (RISE, FALL) and _holds(z, me, job, index):
            stands = z[event.row + at.NEARNESS] == at.AT_ZERO and z[event.row + at.RATE] == 0.0
            if stands and notes[_note(job, event.switch) + at.STOOD_AT] != z[at.ORIGIN]:
                notes[_note(job, event.switch) + at.STOOD_AT] = z[at.ORIGIN]
                return int(relocate)
    return NONE


@rare
def is_jump_ahead(z: Lane, me: Member, job: Job) -> bool:
    """Whether the flow is about to jump at this instant, so that its present rates are not those of the motion."""
    mode, ahead = job.modes[me.mode], False
    for index in range(mode.end_event, mode.end_switch):
        event = job.events[index]
        if event.jumps and event.slot != NONE and _holds(z, me, job, index):
            ahead |= z[event.row + at.HEADING] < 0.0 or event.slot == me.forced
    return bool(ahead)


@rare
def is_jumps_guard(me: Member, job: Job, slot: int) -> bool:
    """Such a guard goes before others that leave zero with it, since they may not do so after the jump."""
    mode, found = job.modes[me.mode], False
    for index in range(mode.end_event, mode.end_switch):
        found |= job.events[index].slot == slot and job.events[index].jumps != 0
    return bool(found)


@logic
def _is_hurried(z: Lane, me: Member, notes: Notes, job: Job, event: Any, after: int) -> bool:
    """Whether a crossing goes on a chatter of more than `after` crossings for each switch."""
    note, gap = _note(job, event.switch), z[at.ORIGIN] - notes[_note(job, event.switch) + at.CROSSED_AT]
    least = max(z[at.TOLERANCE] * notes[note + at.LARGEST], NO_TIME * z[event.row + at.BAND])
    faint = abs(z[event.row + at.RATE]) * gap <= least
    hurried = faint and gap <= HURRIED * notes[note + at.LONGEST] and not event.timed
    at_once = z[at.ORIGIN] - me.switch_time <= NO_TIME * window(z, z[at.ORIGIN])
    return bool((hurried or at_once) and me.switchings > after * job.plan.switches)


@logic
def _slide_or(z: Lane, me: Member, job: Job, fall: int) -> int:
    """A switch that has just risen and is pushed back is pushed into from both sides."""
    for index in range(fall, job.modes[me.mode].end_switch):
        event = job.events[index]
        if event.role == SLIDE and event.switch == job.events[fall].switch and _holds(z, me, job, index):
            me.forced = NONE if job.events[fall].slot == me.forced else me.forced
            return int(index)
    return fall


@rare
def fire_switch(z: Lane, me: Member, notes: Notes, job: Job, index: int) -> int:
    event, time = job.events[index], z[at.ORIGIN]
    me.event, me.involved = index, 1
    if event.slot != NONE:
        note_crossing(z, me, notes, job, event)
        note = _note(job, event.switch)
        me.switchings = me.switchings + 1 if _is_hurried(z, me, notes, job, event, -1) else 0
        gap, notes[note + at.CROSSED_AT] = time - notes[note + at.CROSSED_AT], time
        notes[note + at.LONGEST] = max(notes[note + at.LONGEST], gap)
        notes[note + at.LARGEST] = max(notes[note + at.LARGEST], abs(z[event.row + at.RATE]) * gap)
        me.switch_time, me.forced = time, NONE if event.slot == me.forced else me.forced
        if me.switchings > MOST_SWITCHINGS * job.plan.switches:
            me.zeno_time = time
            return finish(z, me, notes, job, ZENO)
        if event.role == RISE:
            notes[note + at.RISEN_AT] = time
    return reset_task(job, index)
