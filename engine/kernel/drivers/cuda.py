"""Running a chunk on an NVIDIA GPU, through numba-cuda."""

import itertools
import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from saltus.errors import SaltusError
from saltus.kernel.chunk import Chunk
from saltus.kernel.job import READ_TASK, TASKS_PER_MODE
from saltus.kernel.program import Program

# A kernel is compiled whole, so a model with up to this many modes gets them all at once. A larger one gets those
# that have been entered so far, and is compiled again if a member finds another.
MODES_AT_ONCE = 8
# Each multiprocessor has registers for this many warps of a kernel that uses them all.
WARPS_AT_ONCE = 8
# Notes come in multiples of this, so that one more source of draws seldom needs another kernel.
_NOTE_GRAIN = 8

_KERNELS: WeakKeyDictionary[Program, dict[Any, Any]] = WeakKeyDictionary()
_LOCK, _THREAD, _TURNS = threading.Lock(), threading.local(), itertools.count()


def gpu_count() -> int:
    """The GPUs that this process can use, of which there must be one."""
    if not find_spec("numba_cuda"):
        raise SaltusError("device='cuda' needs numba-cuda. Install Saltus with its extra [cuda], or use device='cpu'.")
    from numba import cuda

    if not cuda.is_available():
        raise SaltusError(
            f"device='cuda' was asked for, but no GPU can be used here ({cuda.cuda_error() or 'none was found'}). "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use device='cpu'."
        )
    return len(cuda.gpus)


def kernel_function(program: Program, note_count: int, watching: bool) -> Any:
    """The kernel as a plain function, for cuda.jit or cuda.compile_ptx."""
    from saltus.kernel.drivers.cuda_loop import build_kernel
    from saltus.kernel.tasks.assembly import tasks_of

    units = _units(program, watching)
    tasks = {task: body for unit in units for task, body in tasks_of(program, unit, watching).items()}
    return build_kernel(tasks, program.row_count, note_count, watching)


def _units(program: Program, watching: bool) -> list[Any]:
    """A mode is watched from the first, or a member could be left between its step and the watching of that."""
    if len(program.mode_names) <= MODES_AT_ONCE:
        resets = [program.first_reset + index for index, event in enumerate(program.events) if event.reset]
        for task in (*range(0, program.first_reset, TASKS_PER_MODE), *resets):
            program.unit(task)
    firsts = [min(unit.names) for unit in program.units()]
    moving = [task for task in firsts if task >= program.first_reset or task % TASKS_PER_MODE == 0]
    reading = [task + READ_TASK for task in moving if watching and task < program.first_reset]
    return [program.unit(task) for task in (*moving, *reading)]


def _kernel(program: Program, notes: int, watching: bool) -> Any:
    from numba import cuda

    with _LOCK:
        kernels = _KERNELS.setdefault(program, {})
        key = len(_units(program, watching)), -(-notes // _NOTE_GRAIN) * _NOTE_GRAIN, watching
        if key not in kernels:
            kernels[key] = cuda.jit(kernel_function(program, key[1], watching))
        return kernels[key]


def _stream() -> Any:
    """This thread's own stream. Threads take the GPUs in turn, and each worker of a local cluster keeps to one."""
    from numba import cuda

    if not hasattr(_THREAD, "stream"):
        count, turn = gpu_count(), next(_TURNS)
        if "distributed" in sys.modules:
            from distributed import Worker

            turn = next((worker.name for worker in Worker._instances if isinstance(worker.name, int)), turn)
        cuda.select_device(turn % count)
        _THREAD.stream = cuda.stream()
    return _THREAD.stream


def _kept(name: str, length: int, allocate: Callable[[int], Any]) -> Any:
    """This thread's buffer of that name. Freeing a GPU's memory would make every stream wait, so buffers are reused."""
    if len(vars(_THREAD).get(name, ())) < length:
        setattr(_THREAD, name, allocate(length))
    return getattr(_THREAD, name)[:length]


def host_heap(length: int) -> Any:
    """Pinned memory for a chunk, which a GPU copies at full speed. It is this thread's until its next chunk."""
    _stream()
    from numba import cuda

    return _kept("pinned", length, cuda.pinned_array)


def run_chunk(chunk: Chunk) -> None:
    """Fill in the chunk's results."""
    stream = _stream()
    from numba import cuda

    from saltus.kernel.drivers.cuda_loop import SIMULATED, THREADS

    def upload(name: str, array: Any) -> Any:
        array = np.resize(array, max(len(array), 1))  # CUDA has no empty arrays
        on_device = _kept(name, len(array), lambda length: cuda.device_array(length, array.dtype))
        on_device.copy_to_device(array, stream=stream)
        return on_device

    program, job = chunk.program, chunk.job
    resident = 1 if SIMULATED else WARPS_AT_ONCE * cuda.get_current_device().MULTIPROCESSOR_COUNT
    blocks = min(resident, -(-int(job.plan.members) // THREADS))
    finals, histories = int(job.plan.finals), int(job.plan.log)
    heap = _kept("heap", len(job.heap), cuda.device_array)
    for part in (slice(finals), slice(histories, None)):
        if len(job.heap[part]):
            heap[part].copy_to_device(job.heap[part], stream=stream)
    tables = {"plan": chunk.plan, "modes": job.modes, "events": job.events, "sources": job.sources}
    given, rows = [upload(*table) for table in tables.items()], upload("rows", chunk.rows)
    while True:
        started, missing = upload("started", np.zeros(1, np.int64)), upload("missing", np.zeros_like(program.code))
        _kernel(program, chunk.notes, bool(job.plan.watching))[blocks, THREADS, stream](
            *given, heap, rows, started, missing
        )
        heap[finals:].copy_to_host(job.heap[finals:], stream=stream)
        stream.synchronize()
        wanted = missing.copy_to_host(stream=stream)
        stream.synchronize()
        if not wanted.any():
            return
        for task in np.flatnonzero(wanted):
            program.unit(int(task))
