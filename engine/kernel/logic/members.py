"""What a member leaves in the results: logs, samples, section crossings and its end."""

from math import inf, nan

from saltus.kernel import state as at
from saltus.kernel.job import (
    CONVERGED,
    DONE,
    FINAL_CROSSINGS,
    FINAL_EVENTS,
    FINAL_MODE,
    FINAL_STATE,
    FINAL_STATUS,
    FINAL_STEPS,
    FINAL_TIME,
    FINAL_ZENO,
    FINISHED,
    KEPT_COORDINATES,
    KEPT_TIME,
    LOG_MODE,
    LOG_NAME,
    LOG_STATE,
    LOG_TIME,
    SAMPLE_MODE,
    SAMPLE_STATE,
    Job,
)
from saltus.kernel.logic.common import now, window
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare


@logic
def next_sample_time(me: Member, job: Job) -> float:
    return float(job.heap[job.plan.times + me.samples]) if me.samples < job.plan.time_count else inf


@rare
def store_sample(z: Lane, me: Member, job: Job, states: int, outputs: int) -> None:
    """Store the trajectory's next point, from the given rows."""
    plan, heap = job.plan, job.heap
    entry = plan.samples + (me.index * plan.time_count + me.samples) * (SAMPLE_STATE + plan.shown + plan.outputs)
    heap[entry + SAMPLE_MODE] = job.modes[me.mode].shown
    for i in range(plan.shown):
        heap[entry + SAMPLE_STATE + i] = z[states + i]
    for output in range(plan.outputs):
        heap[entry + SAMPLE_STATE + plan.shown + output] = z[outputs + output]
    me.samples += 1


@logic
def note_outputs(z: Lane, job: Job) -> None:
    """Count the outputs' present values toward their minima and maxima."""
    plan = job.plan
    for output in range(plan.outputs):
        value = z[plan.readings + output]
        if value < z[plan.lows + output]:
            z[plan.lows + output] = value
        if value > z[plan.highs + output]:
            z[plan.highs + output] = value


@rare
def log_event(z: Lane, me: Member, job: Job, after: bool) -> None:
    """Store the state before or after the event being fired."""
    plan, heap, event = job.plan, job.heap, job.events[me.event]
    entry = plan.log + (me.index * plan.log_length + me.events) * (LOG_STATE + 2 * plan.shown)
    heap[entry + LOG_TIME] = z[at.ORIGIN]
    heap[entry + LOG_NAME] = event.name
    heap[entry + LOG_MODE] = job.modes[event.target].shown
    for i in range(plan.shown):
        heap[entry + LOG_STATE + after * plan.shown + i] = z[at.STATE + i]


@logic
def record_crossing(z: Lane, me: Member, notes: Notes, job: Job) -> bool:
    """Count the crossing whose coordinates are in the notes, and return whether it ended the member."""
    plan = job.plan
    pending, last = plan.crossing, plan.last_crossing
    for k in range(plan.coordinates):
        notes[last + k] = notes[pending + k]
    if plan.keep:
        entry = plan.kept + (me.index * plan.keep + me.crossings % plan.keep) * (KEPT_COORDINATES + plan.coordinates)
        job.heap[entry + KEPT_TIME] = z[at.ORIGIN]
        for k in range(plan.coordinates):
            job.heap[entry + KEPT_COORDINATES + k] = notes[last + k]
    me.crossings += 1
    settled = notes[pending + plan.coordinates] != 0.0
    if settled or me.crossings == plan.crossings:
        finish(z, me, notes, job, CONVERGED if settled else FINISHED)
        return True
    return False


@rare
def finish(z: Lane, me: Member, notes: Notes, job: Job, status: int) -> int:
    plan, heap, time = job.plan, job.heap, now(z)
    if status in (FINISHED, CONVERGED):
        note_outputs(z, job)
    while next_sample_time(me, job) <= time + window(z, time):
        store_sample(z, me, job, at.STATE, plan.readings)

    first, stride = plan.finals + me.index, plan.members
    heap[first + FINAL_STATUS * stride] = status
    heap[first + FINAL_TIME * stride] = time
    heap[first + FINAL_MODE * stride] = job.modes[me.mode].shown
    heap[first + FINAL_EVENTS * stride] = me.events
    heap[first + FINAL_CROSSINGS * stride] = me.crossings
    heap[first + FINAL_ZENO * stride] = me.zeno_time
    # For the pilot. A step that fails costs about two, with its logic and the care that follows.
    heap[first + FINAL_STEPS * stride] = plan.max_steps - z[at.BUDGET] + me.retries
    first += FINAL_STATE * stride
    count = plan.coordinates if plan.crossings else plan.shown
    for k in range(count):
        heap[first + k * stride] = notes[plan.last_crossing + k] if plan.crossings else z[at.STATE + k]
    for output in range(plan.outputs):
        low, high = z[plan.lows + output], z[plan.highs + output]
        heap[first + (count + output) * stride] = low if low <= high else nan
        heap[first + (count + plan.outputs + output) * stride] = high if low <= high else nan
    return DONE
