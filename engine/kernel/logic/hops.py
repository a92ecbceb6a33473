"""The conditions of events on a guard whose hop from zero is lower than rounding.

Such a hop takes no time, but a `when` such as v < 0 must be read where it lands. So the member goes there and back.
"""

from math import sqrt

from saltus.kernel import state as at
from saltus.kernel.job import NONE, Job
from saltus.kernel.logic.common import arrive, trace_row
from saltus.kernel.logic.jit import Lane, Member, Notes, rare


@rare
def needs_probe(z: Lane, me: Member, notes: Notes, job: Job, slot: int) -> bool:
    """Whether a guard that a step shows crossing at once has an event with a condition, and has hopped or bounced."""
    if z[at.ELAPSED] > 0.0:
        return False
    mode, rises = job.modes[me.mode], z[job.plan.sides + slot] * notes[job.plan.departures + slot] > 0.0
    for index in range(mode.first_event, mode.end_event):
        event = job.events[index]
        if event.slot == slot and event.conditional and (rises or (me.firings and event.group == me.last_group)):
            return True
    return False


@rare
def begin_probe(z: Lane, me: Member, notes: Notes, job: Job, slot: int) -> int:
    """Go to where the guard's parabola has come down again and left its band."""
    plan, duration = job.plan, z[at.NEXT_ELAPSED] * z[at.STEP]
    fall = abs(z[trace_row(job, slot) + at.END] - z[plan.values + slot])
    rise = max(z[plan.sides + slot] * notes[plan.departures + slot], 0.0) * duration
    share = rise / (fall + rise) + sqrt(z[plan.bands + slot] / fall)
    for i in range(plan.shown):
        notes[plan.before_probe + i], notes[plan.before_probe + plan.shown + i] = z[at.STATE + i], z[plan.blur + i]
    me.probed, me.probe_time = slot, z[at.ORIGIN]
    return arrive(z, me, NONE, (share if share < 1.0 else 1.0) * duration, 0.0, False)


@rare
def end_probe(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    plan, mode, slot = job.plan, job.modes[me.mode], me.probed
    for index in range(mode.end_event - 1, mode.first_event - 1, -1):
        if job.events[index].slot == slot and z[plan.whens + index - mode.first_event] != 0.0:
            me.landing = index
    for i in range(plan.shown):
        z[at.STATE + i], z[plan.blur + i] = notes[plan.before_probe + i], notes[plan.before_probe + plan.shown + i]
    z[at.ORIGIN], me.probed = me.probe_time, NONE
    return arrive(z, me, slot, 0.0, 0.0, False)
