"""Running chunks on the workers of a dask client. Results come back, so the workers need no shared disk."""

import copy
import dataclasses
import io
import json
import pickle
import queue
import threading
import time
import uuid
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import sympy as sp

from saltus.campaign.chunks import Chunk, Planner
from saltus.campaign.execution import Deliver, Task
from saltus.campaign.progress import Progress
from saltus.description.model import Model
from saltus.errors import RunError
from saltus.storage.model_data import formula_from_data, formula_to_data, model_from_data
from saltus.storage.provenance import model_text, versions
from saltus.values.kinds import Floats

# Chunks in flight for each thread: one running, and one to start while the first comes back.
_AHEAD = 2
# About what a chunk costs the scheduler and this process, whatever its size.
_CHUNK_SECONDS = 0.01
_POLL_SECONDS = 0.5
_UNPACKING = threading.Lock()


def run_on_client(client: Any, task: Task, planner: Planner, deliver: Deliver, progress: Progress, wait: float) -> None:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    name = f"saltus-{uuid.uuid4().hex}"
    # A task, not scattered data: the scheduler can make it again after the last worker that held it has died.
    package = client.submit(bytes, pack(task), key=f"{name}-ensemble")
    pending: dict[Any, Chunk] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threads, counted, staffed = 0, -np.inf, time.monotonic()
    try:
        while pending or planner.remaining:
            if (now := time.monotonic()) - counted >= _POLL_SECONDS:
                threads, counted = sum(client.nthreads().values()), now
                staffed = now if threads else staffed
            if not threads:
                progress.waiting("Waiting for workers.")
                if now - staffed > wait:
                    raise RunError(f"The cluster has had no worker for {wait:g} s. Check its logs, or raise `wait`.")
            slots = _AHEAD * max(threads, 1)
            while len(pending) < slots and (chunk := planner.take(slots, _CHUNK_SECONDS / _AHEAD)):
                arguments = (package, versions(), tuple(chunk), _windows(task, chunk))
                pending[future := client.submit(_run, *arguments, key=(name, chunk.start))] = chunk
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            (content, seconds), chunk = future.result(), pending.pop(future)
            future.release()
            planner.learn(chunk, seconds)
            deliver(chunk, content)
    except KilledWorker as error:
        raise RunError(f"Workers keep dying on one chunk. Check their memory and time limits. {error}") from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise RunError(f"The cluster was lost, or cancelled the run ({error}).") from error
    finally:
        for future in (*pending, package):
            future.release()


def pack(task: Task) -> bytes:
    """The task without its per-member arrays, of which each chunk brings its own share."""
    ensemble = copy.copy(task.ensemble)
    ensemble.assignment, ensemble.members = copy.copy(ensemble.assignment), copy.copy(ensemble.members)
    ensemble.values, ensemble.assignment.numbers, ensemble.members.arrays = {}, {}, {}
    settings = ensemble.settings
    ensemble.settings = settings.replace(start_time=np.min(settings.start_time), until=np.max(settings.until))
    _Packer(file := io.BytesIO()).dump(dataclasses.replace(task, ensemble=ensemble))
    return file.getvalue()


class _Packer(cloudpickle.Pickler):
    """SymPy rearranges a formula when it is unpickled, which changes its rounding. So formulas travel as text."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Model):
            return _model, (model_text(item),)
        if isinstance(item, sp.Basic):
            return formula_from_data, (formula_to_data(item),)
        return super().reducer_override(item)


@lru_cache(maxsize=64)
def _model(text: str) -> Model:
    """A model keeps its compiled code, so a worker keeps its models."""
    return model_from_data(json.loads(text))


class _Window:
    """Stands in for a per-member array of which only the values from `first` on are here. It wraps round."""

    def __init__(self, array: Floats, first: int, length: int) -> None:
        self.first, self.count = first % len(array), len(array)
        self.values = array.take(self.first + np.arange(min(length, len(array))), mode="wrap")

    def __getitem__(self, index: np.ndarray) -> Floats:
        return self.values[(index - self.first) % self.count]


def _windows(task: Task, chunk: Chunk) -> dict[str, _Window]:
    arrays = task.ensemble.members.arrays
    return {name: _Window(array, chunk.start, chunk.stop - chunk.start) for name, array in arrays.items()}


_unpack = lru_cache(maxsize=4)(pickle.loads)


def _run(package: bytes, expected: str, chunk: tuple[int, int, int], windows: dict[str, Any]) -> tuple[Any, float]:
    if versions() != expected:
        raise RunError(f"A worker has {versions()}, and the study has {expected}. Give them one environment.")
    with _UNPACKING:
        task = _unpack(package)
    ensemble = copy.copy(task.ensemble)
    ensemble.members = copy.copy(ensemble.members)
    ensemble.members.arrays = windows
    return Task(ensemble, task.plan)(Chunk(*chunk))
