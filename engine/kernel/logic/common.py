"""Small things that all of the logic uses."""

from saltus.codegen.calculus import ROUNDING
from saltus.kernel import state as at
from saltus.kernel.job import ARRIVE_TASK, NOISE_BANDS, STEP_TASK, TASKS_PER_MODE, Job
from saltus.kernel.logic.jit import Lane, Member, logic


@logic
def now(z: Lane) -> float:
    return float(z[at.ORIGIN] + z[at.ELAPSED] * z[at.STEP])


@logic
def window(z: Lane, time: float) -> float:
    """Things that happen within this of each other coincide."""
    return float(ROUNDING * max(abs(time), abs(z[at.START_TIME])))


@logic
def task_of(mode: int, kind: int) -> int:
    return mode * TASKS_PER_MODE + kind


@logic
def arrive(z: Lane, me: Member, slot: int, shift: float, length: float, opening: bool) -> int:
    me.arriving, me.opening, z[at.AIM], z[at.SHIFT], z[at.LENGTH] = 1, opening, slot, shift, length
    return task_of(me.mode, ARRIVE_TASK)


@logic
def reset_task(job: Job, event: int) -> int:
    return int(job.plan.modes * TASKS_PER_MODE + event)


@logic
def is_step(job: Job, task: int) -> bool:
    return bool(0 <= task < job.plan.modes * TASKS_PER_MODE and task % TASKS_PER_MODE == STEP_TASK)


@logic
def trace_row(job: Job, slot: int) -> int:
    return int(job.plan.traces + slot * at.TRACE_ROWS)


@logic
def is_armed(side: float, directed: int) -> bool:
    """Whether a guard fires on leaving this side. Guards with a direction are all stored as falling."""
    return side > 0.0 or (side < 0.0 and not directed)


@logic
def is_directed(me: Member, job: Job, slot: int) -> bool:
    return bool(slot < job.modes[me.mode].directed_count)


@logic
def height(z: Lane, job: Job, slot: int) -> float:
    """A guard's distance from zero, or 0 if that may be noise."""
    distance = abs(z[job.plan.values + slot])
    return float(distance if distance > NOISE_BANDS * z[job.plan.bands + slot] else 0.0)


@logic
def given(me: Member, job: Job, column: int) -> float:
    """This member's entry in a column of the starts."""
    return float(job.heap[job.plan.starts + column * job.plan.members + me.index])
