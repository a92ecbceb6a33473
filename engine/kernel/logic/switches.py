"""The hidden events of switches, which find their cells, cross them and slide. See transforms/switches.py."""

from saltus.kernel import state as at
from saltus.kernel.job import NONE, ZENO, Job
from saltus.kernel.logic.common import reset_task, window
from saltus.kernel.logic.guards import hold_at_zero, note_crossing
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish
from saltus.transforms.cells import STALE
from saltus.transforms.switches import FALL, RELOCATE, RISE, SLIDE

# Switches chatter if they are crossed this often, for each that there is, with no more than this many roundings of the
# time between one crossing and the next.
MOST_SWITCHINGS, NO_TIME = 64, 2.0**10
WAVERING = 2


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
    """What comes before the model's own events: a stale cell, or a switch in time that the flow has reached."""
    mode = job.modes[me.mode]
    for index in range(mode.end_event, mode.end_switch):
        if job.events[index].role == RELOCATE and _holds(z, me, job, index):
            return int(index)
    return crossed_switch(z, me, notes, job, True) if me.opening else NONE


@rare
def crossed_switch(z: Lane, me: Member, notes: Notes, job: Job, only_timed: bool) -> int:
    """The first event of a switch whose argument is outside its cell, or is leaving it. All others stay armed."""
    mode = job.modes[me.mode]
    # A rate that is only rounding can lead to and fro, and then it is left to a step to tell the way.
    wavering = me.switch_time == z[at.ORIGIN] and me.switchings > WAVERING * job.plan.switches
    for index in range(mode.end_event, mode.end_switch):
        event = job.events[index]
        if event.slot == NONE or (only_timed and not event.timed):
            continue
        if event.group != NONE and _holds(z, me, job, index):
            hold_at_zero(z, me, notes, job, event)
        z[event.row + at.NEXT_SIDE], value = 1.0, z[job.plan.values + event.slot]
        headed = z[event.row + at.HEADING] < 0.0 and value == value
        leaves = (headed and not (wavering and z[event.row + at.NEARNESS] == at.AT_ZERO)) or event.slot == me.forced
        if leaves and _holds(z, me, job, index):
            turned_back = z[at.ORIGIN] - notes[job.plan.rises + event.switch] <= window(z, z[at.ORIGIN])
            return _slide_or(z, me, job, index) if event.role == FALL and turned_back else int(index)
    return NONE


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
    me.event = index
    if event.slot != NONE:
        note_crossing(z, me, notes, job, event)
        me.switchings = me.switchings + 1 if time - me.switch_time <= NO_TIME * window(z, time) else 0
        me.switch_time, me.forced = time, NONE if event.slot == me.forced else me.forced
        if me.switchings > MOST_SWITCHINGS * job.plan.switches:
            me.zeno_time = time
            return finish(z, me, notes, job, ZENO)
        if event.role == RISE:
            notes[job.plan.rises + event.switch] = time
    return reset_task(job, index)
