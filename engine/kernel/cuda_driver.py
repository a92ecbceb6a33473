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
from saltus.kernel import layout as at
from saltus.kernel.common import is_step, task_of
from saltus.kernel.instants import after_examining, after_reset, begin
from saltus.kernel.layout import Job
from saltus.kernel.steps import after_step

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
# A block is one warp, so that its vote costs nothing. The simulator pays for each thread.
THREADS = 2 if SIMULATED else 32
# Threads that must be waiting before the warp turns to their instants.
QUORUM = max(1, 5 * THREADS // 8)
MEMBER = at.MEMBER

Tasks = Mapping[int, Callable[[Any], None]]


def build_kernel(tasks: Tasks, row_count: int, note_count: int) -> Callable[..., None]:
    """A function for cuda.jit. A member that wants a task which is not among `tasks` marks it in `missing`."""
    modes_first = {task: body for task, body in tasks.items() if body.__name__ != "reset"}

    def of_kind(*kinds: int) -> Any:
        return _dispatcher({task: body for task, body in modes_first.items() if task % at.TASKS_PER_MODE in kinds})

    prepare, step, commit = of_kind(at.PREPARE_TASK), of_kind(at.STEP_TASK), of_kind(at.COMMIT_TASK)
    examine = of_kind(at.ARRIVE_TASK, at.EXAMINE_TASK)
    reset = _dispatcher({task: body for task, body in tasks.items() if task not in modes_first})

    bare = _bare()

    def saltus_kernel(
        plans: Any, modes: Any, events: Any, sources: Any, heap: Any, rows: Any, started: Any, missing: Any
    ) -> None:
        job = Job(plans[0], modes, events, sources, bare(heap))
        z, notes = bare(cuda.local.array(row_count, np.float64)), bare(cuda.local.array(note_count, np.float64))
        me = cuda.local.array(1, MEMBER)[0]
        for row in range(len(rows)):
            z[row] = rows[row]
        task, prepared, more = at.DONE, at.NONE, True
        while True:
            stepping = is_step(job, task)
            steppers = cuda.syncthreads_count(np.int32(stepping))
            waiting = cuda.syncthreads_count(np.int32(not stepping and (more or task != at.DONE)))
            if steppers and waiting < QUORUM:
                if stepping:
                    step(z, task)
                    commit_task = task_of(me.mode, at.COMMIT_TASK)
                    if z[at.ATTENTION] > 0.0:
                        task = after_step(z, me, notes, job)
                    commit(z, commit_task)
                continue
            if not waiting:
                return
            while not is_step(job, task):
                if task >= job.plan.modes * at.TASKS_PER_MODE:
                    if reset(z, task):
                        task = after_reset(z, me, notes, job)
                        prepared = at.NONE if job.plan.sources else prepared
                    else:
                        missing[task], task = 1, at.DONE
                if task == at.DONE:
                    index = cuda.atomic.add(started, 0, 1) if more else job.plan.members
                    if index >= job.plan.members:
                        more = False
                        break
                    task = begin(z, me, notes, job, index)
                    prepared = at.NONE if job.plan.varying or job.plan.sources else prepared
                if me.mode != prepared and prepare(z, task_of(me.mode, at.PREPARE_TASK)):
                    prepared = me.mode
                if examine(z, task):
                    task = after_examining(z, me, notes, job)
                    prepared = at.NONE if job.plan.sources else prepared
                else:
                    missing[task], task = 1, at.DONE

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
