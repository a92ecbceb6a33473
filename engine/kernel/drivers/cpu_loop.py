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
from saltus.kernel.drivers.pointers import (
    column,
    count_lanes,
    first_lane,
    floats,
    integers,
    invoke,
    lanes_above_zero,
    lanes_equal_to,
    records,
)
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
ALL_LANES, ROW = (1 << LANES) - 1, 8 * LANES
# The driver returns after this many tasks, a fraction of a second, so that a run can be interrupted.
ROUNDS = 1 << 16


@logic
def _copy(lane: int, parked: int, count: int, parking: bool) -> None:
    """Between a lane and the pool, by their addresses. Four rows at a time, the last four overlapping others."""
    last_lane, last_parked = lane + ROW * (count - 4), parked + 8 * (count - 4)
    while parked < last_parked:
        _copy_four(column(lane), floats(parked), parking)
        lane, parked = lane + 4 * ROW, parked + 4 * 8
    _copy_four(column(last_lane), floats(last_parked), parking)


@logic
def _copy_four(lane: Any, parked: Any, parking: bool) -> None:
    if parking:
        parked[0], parked[1], parked[2], parked[3] = lane[0], lane[1], lane[2], lane[3]
    else:
        lane[0], lane[1], lane[2], lane[3] = parked[0], parked[1], parked[2], parked[3]


@logic
def _move(pool: Any, job: Job, lane: int, slot: int, parking: bool) -> None:
    """Copy a member's travelling rows from its lane to the pool, or back."""
    own, parked = pool.pack + 8 * lane, pool.all_parked + 8 * slot * pool.parked
    count, rows = job.plan.parameters - at.FIRST_CARRIED, integers(pool.travelling_rows)
    _copy(own + ROW * at.FIRST_CARRIED, parked, count, parking)
    for k in range(pool.travelling):
        if parking:
            floats(parked)[count + k] = column(own)[rows[k]]
        else:
            column(own)[rows[k]] = floats(parked)[count + k]
    if pool.interpolated and records(pool.members, MEMBER)[slot].unwatched:
        _copy(own + ROW * job.plan.interpolant, parked + 8 * (count + pool.travelling), pool.interpolated, parking)


@logic
def _present(pool: Any, task: int) -> int:
    """How many members in the pack want a task."""
    return int(count_lanes(lanes_equal_to(pool.wants, task)))


@logic
def _choose(pool: Any, job: Job) -> int:
    """The task that fills the pack with the fewest moves, or else the one most wanted; DONE if none is."""
    queues, staying = records(pool.tasks, QUEUE), _present(pool, pool.task)
    goes_on = is_step(job, pool.task) and staying + queues[pool.task].waiting >= LANES
    if staying == LANES or (goes_on and 2 * staying >= LANES):
        return int(pool.task)
    # Neighbours often keep in step with each other, and then the pack goes from task to task with no moves at all.
    held = ALL_LANES ^ lanes_equal_to(pool.wants, DONE)
    followed = integers(pool.wants)[first_lane(held)] if held else DONE
    followers = _present(pool, followed) if held else 0
    if 2 * followers > LANES and (followers + queues[followed].waiting >= LANES or not is_step(job, followed)):
        return int(followed)
    if goes_on:
        return int(pool.task)
    best, most = followed, followers
    for k in range(pool.met):
        task = integers(pool.met_tasks)[k]
        demand = queues[task].waiting + (min(pool.free, job.plan.members - pool.started) if k == 0 else 0)
        if (demand := demand + _present(pool, task)) > most:
            best, most = task, demand
    return int(best)


@logic
def _park(pool: Any, job: Job, lanes: int) -> None:
    queues, wants = records(pool.tasks, QUEUE), integers(pool.wants)
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        slot, queue = integers(pool.slots)[lane], queues[wants[lane]]
        _move(pool, job, lane, slot, True)
        integers(pool.links)[slot], queue.head, queue.waiting = queue.head, slot, queue.waiting + 1
        if not queue.met:
            queue.met, integers(pool.met_tasks)[pool.met] = 1, wants[lane]
            pool.met += 1
        wants[lane] = DONE


@logic
def _fill(pool: Any, job: Job, task: int, lanes: int) -> int:
    """Give empty lanes members that want a task, as far as there are any. Returns the lanes that stay empty."""
    queue, starting = records(pool.tasks, QUEUE)[task], task == task_of(job.plan.start_mode, EXAMINE_TASK)
    while lanes and (queue.waiting or (starting and pool.free and pool.started < job.plan.members)):
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        if queue.waiting:
            slot = queue.head
            queue.head, queue.waiting = integers(pool.links)[slot], queue.waiting - 1
            _move(pool, job, lane, slot, False)
        else:
            pool.free -= 1
            slot = integers(pool.spare)[pool.free]
            me, notes = records(pool.members, MEMBER)[slot], floats(pool.all_notes + 8 * slot * pool.notes)
            begin(column(pool.pack + 8 * lane), me, notes, job, pool.started)
            pool.started += 1
        integers(pool.slots)[lane], integers(pool.wants)[lane] = slot, task
    return lanes


@logic
def _redirect(pool: Any, lane: int, task: int) -> None:
    integers(pool.wants)[lane] = task
    if task == DONE:
        integers(pool.spare)[pool.free] = integers(pool.slots)[lane]
        pool.free += 1


def _for_lanes(rule: Any) -> Any:
    """A loop that gives each of some lanes the task that `rule` chooses."""

    @logic
    def follow(pool: Any, job: Job, lanes: int) -> None:
        while lanes:
            lane, lanes = first_lane(lanes), lanes & (lanes - 1)
            slot = integers(pool.slots)[lane]
            me, notes = records(pool.members, MEMBER)[slot], floats(pool.all_notes + 8 * slot * pool.notes)
            _redirect(pool, lane, rule(column(pool.pack + 8 * lane), me, notes, job))

    return follow


_follow_step, _follow_examining, _follow_reset = map(_for_lanes, (after_step, after_examining, after_reset))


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


def drive(address: int) -> int:
    pool = records(address, POOL)[0]
    job = Job(
        records(pool.plan, PLAN)[0],
        records(pool.modes, MODE),
        records(pool.events, EVENT),
        records(pool.sources, SOURCE),
        floats(pool.heap),
    )
    code = integers(pool.code)
    for _ in range(ROUNDS):
        task = _choose(pool, job)
        if task == DONE:
            return COMPLETE
        mode, stepping = task // TASKS_PER_MODE, is_step(job, task)
        if not code[task]:
            return int(task)
        if job.plan.watching and mode < job.plan.modes and not code[task_of(mode, READ_TASK)]:
            return int(task_of(mode, READ_TASK))
        held, others = ALL_LANES, ALL_LANES ^ lanes_equal_to(pool.wants, task)
        if others:
            _park(pool, job, others & ~lanes_equal_to(pool.wants, DONE))
            held ^= _fill(pool, job, task, others)
            pool.prepared = NONE if pool.travelling and held & others else pool.prepared
        pool.task = task
        if mode < job.plan.modes and mode != pool.prepared:
            invoke(code[task_of(mode, PREPARE_TASK)], pool.pack)
            pool.prepared = mode
        invoke(code[task], pool.pack)

        if stepping:
            _follow_step(pool, job, held & lanes_above_zero(pool.pack + ROW * at.ATTENTION))
            invoke(code[task_of(mode, COMMIT_TASK)], pool.pack)
            pool.useful_steps, pool.executed_steps = pool.useful_steps + count_lanes(held), pool.executed_steps + LANES
        if job.plan.watching and mode < job.plan.modes:
            _watch(pool, job, task)
        if mode >= job.plan.modes:
            _follow_reset(pool, job, held)
        elif not stepping:
            _follow_examining(pool, job, held)
        if job.plan.sources and not stepping:  # a reset may have drawn new parameters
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
