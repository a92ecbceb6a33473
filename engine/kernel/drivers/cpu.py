"""Running a chunk on one core."""

import ctypes
import threading
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from saltus.codegen import native
from saltus.codegen.tracing import Target
from saltus.kernel import state as at
from saltus.kernel.chunk import Chunk
from saltus.kernel.drivers.pool import COMPLETE, POOL, QUEUE, YIELDED
from saltus.kernel.job import DONE, EXAMINE_TASK, NONE, TASKS_PER_MODE
from saltus.kernel.program import Program
from saltus.kernel.units import Unit

# The folders that machine code is made from, so that a change to any of their source is a new entry in the cache.
SOURCES = ("kernel", "transforms")


class Interrupted(Exception):
    """A chunk was told to stop before it was complete."""


@cache
def _driver() -> Any:
    def build() -> str:
        from saltus.kernel.drivers.cpu_loop import driver_module

        return driver_module()

    (address,) = native.addresses(native.digest(*SOURCES), build, ["saltus_drive"])
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)  # which releases the GIL while it runs


def traced_module(program: Program, unit: Unit) -> str:
    from saltus.kernel.tasks.assembly import tasks_of

    target = Target(ir.Module(), native.lane_count(), native.register_width())
    for task in tasks_of(program, unit).values():
        target.define(task)
    return str(target.module)


def _compile(program: Program, task: int) -> None:
    unit = program.unit(task)
    found = native.addresses(
        unit.source + native.digest(*SOURCES), lambda: traced_module(program, unit), list(unit.names.values())
    )
    program.code[list(unit.names)] = found


def _aligned(rows: int, lanes: int) -> Any:
    """Rows that start on cache lines."""
    memory = np.zeros(rows * lanes + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + rows * lanes].reshape(rows, lanes)


def run_chunk(chunk: Chunk, stop: threading.Event | None = None) -> tuple[int, int]:
    """Fill in the chunk's results. Returns the steps computed in lanes that held a member, and in all lanes."""
    program, job, lanes = chunk.program, chunk.job, native.lane_count()
    # Enough members to fill a pack for each task that is in use, and few enough to stay in the cache.
    capacity = min(int(job.plan.members), lanes * min(max(6 * len(job.modes), 12), 96))
    start = job.plan.start_mode * TASKS_PER_MODE + EXAMINE_TASK
    interpolated = len(program.layout.blocks()["interpolant"]) if job.plan.watching else 0
    parked = job.plan.parameters - at.FIRST_CARRIED + len(chunk.travelling) + interpolated
    queues = np.zeros(len(program.code), QUEUE)
    queues["head"], queues["met"][start] = NONE, 1
    memory = {
        **{name: getattr(job, name) for name in job._fields} | {"plan": chunk.plan},
        "pack": _aligned(len(chunk.rows), lanes),
        "members": np.zeros(capacity, at.MEMBER),
        "all_notes": np.zeros(capacity * chunk.notes),
        "all_parked": np.zeros(capacity * parked),
        "travelling_rows": chunk.travelling,
        "code": program.code.copy(),
        "tasks": queues,
        "met_tasks": np.full(len(queues), start),
        "slots": np.zeros(lanes, np.int64),
        "wants": np.full(lanes, DONE),
        "links": np.zeros(capacity, np.int64),
        "spare": np.arange(capacity),
    }
    memory["pack"][:] = chunk.rows[:, None]
    sizes = {"capacity": capacity, "notes": chunk.notes, "parked": parked, "travelling": len(chunk.travelling)}
    fields = sizes | {"interpolated": interpolated, "free": capacity, "met": 1, "task": start, "prepared": NONE}
    fields |= {name: array.ctypes.data for name, array in memory.items()}
    pool = np.array([tuple(fields.get(name, 0) for name in POOL.names or ())], POOL)

    while True:
        # The code is read before the rows that it needs, which another thread's compilation may have added to.
        memory["code"][:] = program.code
        if len(old := memory["pack"]) < (rows := program.row_count):
            memory["pack"] = _aligned(rows, lanes)
            memory["pack"][: len(old)], pool["pack"] = old, memory["pack"].ctypes.data
        outcome = _driver()(pool.ctypes.data)
        if outcome == COMPLETE:
            return int(pool["useful_steps"][0]), int(pool["executed_steps"][0])
        if stop is not None and stop.is_set():
            raise Interrupted
        if outcome != YIELDED:
            _compile(program, outcome)
