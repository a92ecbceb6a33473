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
from saltus.kernel import state as at
from saltus.kernel.drivers.pointers import column, floats, integers, invoke, records
from saltus.kernel.drivers.pool import COMPLETE, POOL, QUEUE, YIELDED
from saltus.kernel.job import (
    ARRIVE_TASK,
    COMMIT_TASK,
    DONE,
    EVENT,
    EXAMINE_TASK,
    EXTREMES_TASK,
    MODE,
    NONE,
    PLAN,
    PREPARE_TASK,
    READ_TASK,
    SAMPLE_TASK,
    SOURCE,
    TASKS_PER_MODE,
    Job,
)
from saltus.kernel.logic.common import is_step, task_of
from saltus.kernel.logic.instants import after_examining, after_reset, begin
from saltus.kernel.logic.jit import OPTIONS, RARE, logic, rare
from saltus.kernel.logic.pausing import pause_if_due
from saltus.kernel.logic.steps import after_step
from saltus.kernel.logic.watching import aim_sample, keep_sample, watch_arrival, watch_step
from saltus.kernel.state import MEMBER

LANES = lane_count()
# The driver returns after this many tasks, a fraction of a second, so that a run can be interrupted.
ROUNDS = 1 << 16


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
    parked, count = floats(pool.all_parked + 8 * slot * pool.parked), job.plan.parameters - at.FIRST_CARRIED
    z, rows = column(pool.pack + 8 * lane), integers(pool.travelling_rows)
    travelling = column(pool.pack + 8 * (lane + LANES * at.FIRST_CARRIED))
    if parking:
        _copy(parked, travelling, count)
        for k in range(pool.travelling):
            parked[count + k] = z[rows[k]]
    else:
        _copy(travelling, parked, count)
        for k in range(pool.travelling):
            z[rows[k]] = parked[count + k]
    if pool.interpolated and records(pool.members, MEMBER)[slot].unwatched:
        kept = floats(pool.all_parked + 8 * (slot * pool.parked + count + pool.travelling))
        interpolant = column(pool.pack + 8 * (lane + LANES * job.plan.interpolant))
        if parking:
            _copy(kept, interpolant, pool.interpolated)
        else:
            _copy(interpolant, kept, pool.interpolated)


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
        followed != DONE
        and 2 * followers > LANES
        and queues[followed].demand >= (LANES if is_step(job, followed) else 0)
    ):
        return int(followed)
    if is_step(job, pool.task) and queues[pool.task].demand >= LANES:
        return int(pool.task)
    best, most = DONE, 0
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
        if wants[lane] != DONE:
            _move(pool, job, lane, slot, True)
            links[slot], queues[wants[lane]].head = queues[wants[lane]].head, slot
            wants[lane] = DONE
        slot = queues[task].head
        if slot != NONE:
            queues[task].head = links[slot]
            _move(pool, job, lane, slot, False)
        elif task == task_of(job.plan.start_mode, EXAMINE_TASK) and pool.free and pool.started < job.plan.members:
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
    if task == DONE:
        integers(pool.spare)[pool.free] = integers(pool.slots)[lane]
        pool.free += 1
        return
    queues[task].demand += 1
    if not queues[task].met:
        queues[task].met, integers(pool.met_tasks)[pool.met] = 1, task
        pool.met += 1


@rare
def _watch(pool: Any, job: Job, task: int) -> None:
    """Follow the outputs and take the output times, after a step's commit or before the logic of an instant."""
    code, wants, slots, members = (
        integers(pool.code),
        integers(pool.wants),
        integers(pool.slots),
        records(pool.members, MEMBER),
    )
    mode, kind = task // TASKS_PER_MODE, task % TASKS_PER_MODE
    if kind != EXAMINE_TASK:
        for lane in range(LANES):
            z = column(pool.pack + 8 * lane)
            if wants[lane] == DONE:
                z[at.WATCH_SHARE] = 0.0
            elif kind == ARRIVE_TASK:
                watch_arrival(z, members[slots[lane]], job)
            else:
                watch_step(z, members[slots[lane]], wants[lane] == task)
        invoke(code[task_of(mode, EXTREMES_TASK)], pool.pack)
        wanted = job.plan.time_count > 0
        while wanted:
            wanted = False
            for lane in range(LANES):
                wanted |= wants[lane] != DONE and aim_sample(column(pool.pack + 8 * lane), members[slots[lane]], job)
            if not wanted:
                break
            invoke(code[task_of(mode, SAMPLE_TASK)], pool.pack)
            for lane in range(LANES):
                if wants[lane] != DONE:
                    keep_sample(column(pool.pack + 8 * lane), members[slots[lane]], job)
    if job.plan.outputs and not is_step(job, task):
        invoke(code[task_of(mode, READ_TASK)], pool.pack)


@rare
def _pause(pool: Any, job: Job) -> None:
    wants = integers(pool.wants)
    for lane in range(LANES):
        task = wants[lane]
        if task != DONE:
            slot = integers(pool.slots)[lane]
            me, notes = records(pool.members, MEMBER)[slot], floats(pool.all_notes + 8 * slot * pool.notes)
            if pause_if_due(column(pool.pack + 8 * lane), me, notes, job, task) == DONE:
                _redirect(pool, lane, DONE)
                pool.staying -= task == pool.task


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
            if task == DONE:
                return COMPLETE
            if not code[task]:
                return int(task)
            reading = task_of(task // TASKS_PER_MODE, READ_TASK)
            if job.plan.watching and task < job.plan.modes * TASKS_PER_MODE and not code[reading]:
                return int(reading)
            if _regroup(pool, job, task) and pool.travelling:
                pool.prepared = NONE
        pool.task, pool.staying = task, pool.held
        mode, stepping = task // TASKS_PER_MODE, is_step(job, task)
        if mode < job.plan.modes and mode != pool.prepared:
            invoke(code[task_of(mode, PREPARE_TASK)], pool.pack)
            pool.prepared = mode
        invoke(code[task], pool.pack)
        if job.plan.watching and mode < job.plan.modes and not stepping:
            _watch(pool, job, task)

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
            invoke(code[task_of(mode, COMMIT_TASK)], pool.pack)
            pool.useful_steps, pool.executed_steps = pool.useful_steps + pool.held, pool.executed_steps + LANES
            if job.plan.watching:
                _watch(pool, job, task)
        elif job.plan.sources:  # a reset may have drawn new parameters
            pool.prepared = NONE
        if job.plan.pausing:
            _pause(pool, job)
    return YIELDED


def driver_module() -> str:
    """The driver as a self-contained LLVM module, so that a later process can load it without importing numba."""
    # Left to itself, numba optimises each function again in every caller, and unrolls loops of three or four rounds.
    with global_compiler_lock, mock.patch.object(numba.config, "OPT", type(numba.config.OPT)(0)):
        compiled = numba.cfunc(types.int64(types.int64), **OPTIONS)(drive)
    return standalone(compiled, "saltus_drive", ["i64"], RARE)
