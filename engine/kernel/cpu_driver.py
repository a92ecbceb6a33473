"""The CPU driver: keeps one pack of lanes full of members that want the same task.

Members that want another task are parked in a pool, in one queue for each task, and finished ones make room for new.
A member's arithmetic never depends on its lane or its neighbours, so none of this can change a result.
"""

from typing import Any
from unittest import mock

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from saltus.codegen.native import lane_count, standalone
from saltus.kernel import layout as at
from saltus.kernel.common import is_step, task_of
from saltus.kernel.instants import after_examining, after_reset, begin
from saltus.kernel.jit import OPTIONS, RARE, logic
from saltus.kernel.layout import Job
from saltus.kernel.pointers import column, floats, integers, invoke, records
from saltus.kernel.pool import COMPLETE, PAUSED, POOL, QUEUE
from saltus.kernel.steps import after_step

LANES = lane_count()
# The driver returns after this many tasks, a fraction of a second, so that a run can be interrupted.
ROUNDS = 1 << 16
PLAN, MODE, EVENT, SOURCE, MEMBER = at.PLAN, at.MODE, at.EVENT, at.SOURCE, at.MEMBER


@logic
def _copy(target: Any, source: Any, count: int) -> None:
    """Four at a time, the last four overlapping those before."""
    k = count - 4
    while True:
        target[k], target[k + 1], target[k + 2], target[k + 3] = source[k], source[k + 1], source[k + 2], source[k + 3]
        if k == 0:
            return
        k = max(k - 4, 0)


@logic
def _move(pool: Any, job: Job, lane: int, slot: int, parking: bool) -> None:
    """Copy a member's travelling rows from its lane to the pool, or back."""
    parked, count = floats(pool.all_parked + 8 * slot * pool.parked), job.plan.parameters - at.TRAVELLING
    z, rows = column(pool.pack + 8 * lane), integers(pool.travelling_rows)
    travelling = column(pool.pack + 8 * (lane + LANES * at.TRAVELLING))
    if parking:
        _copy(parked, travelling, count)
        for k in range(pool.travelling):
            parked[count + k] = z[rows[k]]
    else:
        _copy(travelling, parked, count)
        for k in range(pool.travelling):
            z[rows[k]] = parked[count + k]


@logic
def _choose(pool: Any, job: Job) -> int:
    """The task that fills the pack with the fewest moves, or else the one most wanted; DONE if none is."""
    queues, wants = records(pool.tasks, QUEUE), integers(pool.wants)
    if is_step(job, pool.task) and queues[pool.task].demand >= LANES and pool.staying * 2 >= LANES:
        return int(pool.task)
    # Neighbours often keep in step with each other, and then the pack goes from task to task with no moves at all.
    followed, followers = wants[0], 0
    for lane in range(LANES):
        followers += wants[lane] == followed
    if (
        followed != at.DONE
        and 2 * followers > LANES
        and queues[followed].demand >= (LANES if is_step(job, followed) else 0)
    ):
        return int(followed)
    if is_step(job, pool.task) and queues[pool.task].demand >= LANES:
        return int(pool.task)
    best, most = at.DONE, 0
    for k in range(pool.met):
        task = integers(pool.met_tasks)[k]
        demand = queues[task].demand + (min(pool.free, job.plan.members - pool.started) if k == 0 else 0)
        if demand > most:
            best, most = task, demand
    return best


@logic
def _regroup(pool: Any, job: Job, task: int) -> bool:
    """Park the lanes that want another task and fill them. Returns whether any lane got a member."""
    queues, members, links = records(pool.tasks, QUEUE), records(pool.members, MEMBER), integers(pool.links)
    slots, wants, filled = integers(pool.slots), integers(pool.wants), False
    pool.held = LANES
    for lane in range(LANES):
        if wants[lane] == task:
            continue
        z, slot = column(pool.pack + 8 * lane), slots[lane]
        if wants[lane] != at.DONE:
            _move(pool, job, lane, slot, True)
            links[slot], queues[wants[lane]].head = queues[wants[lane]].head, slot
            wants[lane] = at.DONE
        slot = queues[task].head
        if slot != at.NONE:
            queues[task].head = links[slot]
            _move(pool, job, lane, slot, False)
        elif task == task_of(job.plan.start_mode, at.EXAMINE_TASK) and pool.free and pool.started < job.plan.members:
            pool.free -= 1
            slot = integers(pool.spare)[pool.free]
            begin(z, members[slot], floats(pool.all_notes + 8 * slot * pool.notes), job, pool.started)
            pool.started += 1
            queues[task].demand += 1
        else:
            pool.held -= 1
            continue
        slots[lane], wants[lane], filled = slot, task, True
    return filled


@logic
def _redirect(pool: Any, lane: int, task: int) -> None:
    queues, wants = records(pool.tasks, QUEUE), integers(pool.wants)
    queues[wants[lane]].demand -= 1
    wants[lane] = task
    if task == at.DONE:
        integers(pool.spare)[pool.free] = integers(pool.slots)[lane]
        pool.free += 1
        return
    queues[task].demand += 1
    if not queues[task].met:
        queues[task].met, integers(pool.met_tasks)[pool.met] = 1, task
        pool.met += 1


def drive(address: int) -> int:
    pool = records(address, POOL)[0]
    job = Job(
        records(pool.plan, PLAN)[0],
        records(pool.modes, MODE),
        records(pool.events, EVENT),
        records(pool.sources, SOURCE),
        floats(pool.heap),
    )
    code, wants, attention = integers(pool.code), integers(pool.wants), floats(pool.pack + 8 * LANES * at.ATTENTION)
    for _ in range(ROUNDS):
        task = pool.task
        if pool.staying < LANES:
            task = _choose(pool, job)
            if task == at.DONE:
                return COMPLETE
            if not code[task]:
                return int(task)
            if _regroup(pool, job, task) and pool.travelling:
                pool.prepared = at.NONE
        pool.task, pool.staying = task, pool.held
        mode, stepping = task // at.TASKS_PER_MODE, is_step(job, task)
        if mode < job.plan.modes and mode != pool.prepared:
            invoke(code[task_of(mode, at.PREPARE_TASK)], pool.pack)
            pool.prepared = mode
        invoke(code[task], pool.pack)

        for lane in range(LANES):
            if (stepping and attention[lane] <= 0.0) or wants[lane] != task:
                continue
            z, slot = column(pool.pack + 8 * lane), integers(pool.slots)[lane]
            me, notes = records(pool.members, MEMBER)[slot], floats(pool.all_notes + 8 * slot * pool.notes)
            if stepping:
                following = after_step(z, me, notes, job)
            elif mode < job.plan.modes:
                following = after_examining(z, me, notes, job)
            else:
                following = after_reset(z, me, notes, job)
            if following != task:
                _redirect(pool, lane, following)
                pool.staying -= 1
        if stepping:
            invoke(code[task_of(mode, at.COMMIT_TASK)], pool.pack)
            pool.useful_steps, pool.executed_steps = pool.useful_steps + pool.held, pool.executed_steps + LANES
        elif job.plan.sources:  # a reset may have drawn new parameters
            pool.prepared = at.NONE
    return PAUSED


def driver_module() -> str:
    """The driver as a self-contained LLVM module, so that a later process can load it without importing numba."""
    # Left to itself, numba optimises each function again in every caller, and unrolls loops of three or four rounds.
    with global_compiler_lock, mock.patch.object(numba.config, "OPT", type(numba.config.OPT)(0)):
        compiled = numba.cfunc(types.int64(types.int64), **OPTIONS)(drive)
    return standalone(compiled, "saltus_drive", ["i64"], RARE)
