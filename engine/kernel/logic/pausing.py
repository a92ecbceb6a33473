"""Saving a member between two steps, and restoring it. It is the same as parking it, so nothing in its run changes."""

from collections.abc import Callable
from typing import Any

from saltus.kernel import state as at
from saltus.kernel.job import PAUSE_TIME, PAUSED, STEP_TASK, Job
from saltus.kernel.logic.common import given, is_step, now, task_of
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish

FIELDS = at.MEMBER.names or ()
FIELD_COUNT = len(FIELDS)


def _for_each_field(name: str, statement: str) -> Callable[[Member, Any, int], None]:
    """numba cannot loop over a record's fields, so the loop is written out."""
    scope: dict[str, Any] = {"__name__": __name__}
    body = "".join(f"    {statement.format(field=field, place=place)}\n" for place, field in enumerate(FIELDS))
    exec(f"def {name}(me, heap, first):\n{body}", scope)
    return logic(scope[name])


_save_record = _for_each_field("_save_record", "heap[first + {place}] = me.{field}")
_load_record = _for_each_field("_load_record", "me.{field} = heap[first + {place}]")


@logic
def _place(me: Member, job: Job) -> int:
    return int(job.plan.saved + me.index * (job.plan.saved_row_count + job.plan.note_count + FIELD_COUNT))


@rare
def pause_if_due(z: Lane, me: Member, notes: Notes, job: Job, task: int) -> int:
    """Between two tasks: save and end a member that is about to step on from its pause, or else return its `task`."""
    plan, heap = job.plan, job.heap
    if not (is_step(job, task) and (now(z) >= given(me, job, PAUSE_TIME) or 0 < plan.pause_crossings <= me.crossings)):
        return task
    first = _place(me, job)
    for k in range(plan.saved_row_count):
        heap[first + k] = z[int(heap[plan.saved_rows + k])]
    for k in range(plan.note_count):
        heap[first + plan.saved_row_count + k] = notes[k]
    _save_record(me, heap, first + plan.saved_row_count + plan.note_count)
    return finish(z, me, notes, job, PAUSED)


@rare
def resume(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    plan, heap, first, index = job.plan, job.heap, _place(me, job), me.index
    for k in range(plan.saved_row_count):
        z[int(heap[plan.saved_rows + k])] = heap[first + k]
    for k in range(plan.note_count):
        notes[k] = heap[first + plan.saved_row_count + k]
    _load_record(me, heap, first + plan.saved_row_count + plan.note_count)
    me.index = index
    return task_of(me.mode, STEP_TASK)
