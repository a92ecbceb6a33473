"""What a member leaves in the results: logs, samples, section crossings and its end."""

from math import inf, nan

from saltus.kernel import layout as at
from saltus.kernel.common import now, window
from saltus.kernel.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.layout import Job


@logic
def next_sample_time(me: Member, job: Job) -> float:
    return float(job.heap[job.plan.times + me.samples]) if me.samples < job.plan.time_count else inf


@rare
def store_sample(z: Lane, me: Member, job: Job, states: int, outputs: int, stride: int) -> None:
    """Store the trajectory's next point, from the given rows."""
    plan, heap = job.plan, job.heap
    entry = plan.samples + (me.index * plan.time_count + me.samples) * (at.SAMPLE_STATE + plan.states + plan.outputs)
    heap[entry + at.SAMPLE_MODE] = me.mode
    for i in range(plan.states):
        heap[entry + at.SAMPLE_STATE + i] = z[states + i]
    for output in range(plan.outputs):
        heap[entry + at.SAMPLE_STATE + plan.states + output] = z[outputs + output * stride]
    me.samples += 1


@logic
def note_outputs(z: Lane, job: Job, outputs: int, stride: int) -> None:
    """Count the outputs in the given rows toward their minima and maxima."""
    plan = job.plan
    for output in range(plan.outputs):
        value = z[outputs + output * stride]
        if value < z[plan.lows + output]:
            z[plan.lows + output] = value
        if value > z[plan.highs + output]:
            z[plan.highs + output] = value


@rare
def log_event(z: Lane, me: Member, job: Job, after: bool) -> None:
    """Store the state before or after the event being fired."""
    plan, heap, event = job.plan, job.heap, job.events[me.event]
    entry = plan.log + (me.index * plan.log_length + me.events) * (at.LOG_STATE + 2 * plan.states)
    heap[entry + at.LOG_TIME] = z[at.ORIGIN]
    heap[entry + at.LOG_NAME] = event.name
    heap[entry + at.LOG_MODE] = event.target
    for i in range(plan.states):
        heap[entry + at.LOG_STATE + after * plan.states + i] = z[at.STATE + i]


@logic
def record_crossing(z: Lane, me: Member, notes: Notes, job: Job) -> bool:
    """Count the crossing whose coordinates are in the notes, and return whether it ended the member."""
    plan = job.plan
    # The notes hold the pending crossing's coordinates and whether it is settled, then the last crossing's.
    pending, last = plan.note_section, plan.note_section + plan.coordinates + 1
    for k in range(plan.coordinates):
        notes[last + k] = notes[pending + k]
    if plan.keep:
        entry = plan.kept + (me.index * plan.keep + me.crossings % plan.keep) * (at.KEPT_COORDINATES + plan.coordinates)
        job.heap[entry + at.KEPT_TIME] = z[at.ORIGIN]
        for k in range(plan.coordinates):
            job.heap[entry + at.KEPT_COORDINATES + k] = notes[last + k]
    me.crossings += 1
    settled = notes[pending + plan.coordinates] != 0.0
    if settled or me.crossings == plan.crossings:
        finish(z, me, notes, job, at.CONVERGED if settled else at.FINISHED)
        return True
    return False


@rare
def finish(z: Lane, me: Member, notes: Notes, job: Job, status: int) -> int:
    plan, heap, time = job.plan, job.heap, now(z)
    if status == at.FINISHED or status == at.CONVERGED:
        note_outputs(z, job, plan.watched + plan.guards, 1)
    while next_sample_time(me, job) <= time + window(z, time):
        store_sample(z, me, job, at.STATE, plan.watched + plan.guards, 1)

    first, stride = plan.finals + me.index, plan.members
    heap[first + at.FINAL_STATUS * stride] = status
    heap[first + at.FINAL_TIME * stride] = time
    heap[first + at.FINAL_MODE * stride] = me.mode
    heap[first + at.FINAL_EVENTS * stride] = me.events
    heap[first + at.FINAL_CROSSINGS * stride] = me.crossings
    heap[first + at.FINAL_ZENO * stride] = me.zeno_time
    heap[first + at.FINAL_STEPS * stride] = plan.max_steps - z[at.BUDGET]
    first += at.FINAL_STATE * stride
    count = plan.coordinates if plan.crossings else plan.states
    for k in range(count):
        heap[first + k * stride] = notes[plan.note_section + count + 1 + k] if plan.crossings else z[at.STATE + k]
    for output in range(plan.outputs):
        low, high = z[plan.lows + output], z[plan.highs + output]
        heap[first + (count + output) * stride] = low if low <= high else nan
        heap[first + (count + plan.outputs + output) * stride] = high if low <= high else nan
    return at.DONE
