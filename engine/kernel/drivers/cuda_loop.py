"""The CUDA driver: each thread is one lane, and takes a new member whenever its own has ended.

The tasks and the logic are the CPU's. A warp runs its threads' different tasks one after another, so threads that
have come to an instant wait until enough of them have, while the others go on stepping.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda

from saltus.codegen.tracing import Target
from saltus.kernel import state as at
from saltus.kernel.job import (
    ARRIVE_TASK,
    COMMIT_TASK,
    DONE,
    EXAMINE_TASK,
    EXTREMES_TASK,
    NONE,
    PREPARE_TASK,
    READ_TASK,
    SAMPLE_TASK,
    STEP_TASK,
    TASKS_PER_MODE,
    Job,
)
from saltus.kernel.logic.common import is_step, task_of
from saltus.kernel.logic.instants import after_examining, after_reset, begin
from saltus.kernel.logic.jit import logic
from saltus.kernel.logic.pausing import pause_if_due
from saltus.kernel.logic.steps import after_step
from saltus.kernel.logic.watching import aim_sample, keep_sample, watch_arrival, watch_step
from saltus.kernel.state import MEMBER

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
# A block is one warp, so that its vote costs nothing. The simulator pays for each thread.
THREADS = 2 if SIMULATED else 32
# Threads that must be waiting before the warp turns to their instants.
QUORUM = max(1, 5 * THREADS // 8)

Tasks = Mapping[int, Callable[[Any], None]]


def build_kernel(tasks: Tasks, row_count: int, note_count: int, watching: bool) -> Callable[..., None]:
    """A function for cuda.jit. A member that wants a task which is not among `tasks` marks it in `missing`."""
    modes_first = {task: body for task, body in tasks.items() if body.__name__ != "reset"}

    def of_kind(*kinds: int) -> Any:
        return _dispatcher({task: body for task, body in modes_first.items() if task % TASKS_PER_MODE in kinds})

    prepare, step, commit = of_kind(PREPARE_TASK), of_kind(STEP_TASK), of_kind(COMMIT_TASK)
    examine = of_kind(ARRIVE_TASK, EXAMINE_TASK)
    reset = _dispatcher({task: body for task, body in tasks.items() if task not in modes_first})

    read, extremes, sample, bare = of_kind(READ_TASK), of_kind(EXTREMES_TASK), of_kind(SAMPLE_TASK), _bare()

    @logic
    def watch(z: Any, me: Any, job: Job) -> None:
        extremes(z, task_of(me.mode, EXTREMES_TASK))
        while aim_sample(z, me, job):
            sample(z, task_of(me.mode, SAMPLE_TASK))
            keep_sample(z, me, job)

    def saltus_kernel(
        plans: Any, modes: Any, events: Any, sources: Any, heap: Any, rows: Any, started: Any, missing: Any
    ) -> None:
        job = Job(plans[0], modes, events, sources, bare(heap))
        z, notes = bare(cuda.local.array(row_count, np.float64)), bare(cuda.local.array(note_count, np.float64))
        me = cuda.local.array(1, MEMBER)[0]
        for row in range(len(rows)):
            z[row] = rows[row]
        task, prepared, more = DONE, NONE, True
        while True:
            stepping = is_step(job, task)
            steppers = cuda.syncthreads_count(np.int32(stepping))
            waiting = cuda.syncthreads_count(np.int32(not stepping and (more or task != DONE)))
            if steppers and waiting < QUORUM:
                if stepping:
                    step(z, task)
                    commit_task = task_of(me.mode, COMMIT_TASK)
                    if z[at.ATTENTION] > 0.0:
                        task = after_step(z, me, notes, job)
                    commit(z, commit_task)
                    if watching and task != DONE:
                        watch_step(z, me, is_step(job, task))
                        watch(z, me, job)
                    if job.plan.pausing:
                        task = pause_if_due(z, me, notes, job, task)
                continue
            if not waiting:
                return
            while not is_step(job, task):
                if task >= job.plan.modes * TASKS_PER_MODE:
                    if reset(z, task):
                        task = after_reset(z, me, notes, job)
                        prepared = NONE if job.plan.sources else prepared
                    else:
                        missing[task], task = 1, DONE
                if task == DONE:
                    index = cuda.atomic.add(started, 0, 1) if more else job.plan.members
                    if index >= job.plan.members:
                        more = False
                        break
                    task = begin(z, me, notes, job, index)
                    prepared = NONE if job.plan.varying or job.plan.sources else prepared
                if me.mode != prepared and prepare(z, task_of(me.mode, PREPARE_TASK)):
                    prepared = me.mode
                if examine(z, task):
                    if watching:
                        watch_arrival(z, me, job)
                        watch(z, me, job)
                        read(z, task_of(me.mode, READ_TASK))
                    task = after_examining(z, me, notes, job)
                    if job.plan.pausing:
                        task = pause_if_due(z, me, notes, job, task)
                    prepared = NONE if job.plan.sources else prepared
                else:
                    missing[task], task = 1, DONE

    return saltus_kernel


def _bare() -> Any:
    """A device function from an array to its first element's address, whose indices need no test of their sign."""
    if SIMULATED:
        return lambda array: array
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return context.make_array(signature.args[0])(context, builder, arguments[0]).data

    return intrinsic(lambda _, array: (types.CPointer(array.dtype)(array), emit))


def _dispatcher(tasks: Tasks) -> Any:
    """A device function that runs a task on a lane, by its number, and returns whether it is one of `tasks`."""
    if SIMULATED:

        def simulated(z: Any, task: int) -> bool:
            if task in tasks:
                tasks[task](z)
            return task in tasks

        return simulated

    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        target, after = Target(builder.module, lanes=1, register=1), builder.append_basic_block()
        origins, switch = [(False, builder.block)], builder.switch(arguments[1], after)
        for number, task in tasks.items():
            builder.position_at_end(case := builder.append_basic_block())
            switch.add_case(number, case)
            builder.call(target.define(task), [arguments[0]])
            builder.branch(after)
            origins.append((True, case))
        builder.position_at_end(after)
        found = builder.phi(ir.IntType(1))
        for value, block in origins:
            found.add_incoming(ir.IntType(1)(value), block)
        return found

    return intrinsic(lambda _, z, task: (types.boolean(z, types.int64), emit))
