"""Running an ensemble's chunks on this machine, under dask's threaded scheduler."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.campaign.chunks import Chunk, Planner
from saltus.campaign.resources import available_cores
from saltus.campaign.tally import Tally, TallyPlan
from saltus.ensemble.ensemble import Ensemble

# Takes a finished chunk and its content. Several threads may call it at once, and in any order.
Deliver = Callable[[Chunk, Any], None]


@dataclass(frozen=True)
class Task:
    """What is done with every chunk. Its content is its columns, or with a `plan` the record of their tally."""

    ensemble: Ensemble
    plan: TallyPlan | None = None

    def __call__(self, chunk: Chunk, interrupt: threading.Event | None = None) -> tuple[Any, float]:
        """The chunk's content, and the seconds that it took."""
        began = time.perf_counter()
        if self.plan is None:
            first, *rest = pieces = [self.ensemble.run(*span, interrupt) for span in chunk.pieces()]
            content = {name: np.concatenate([piece[name] for piece in pieces]) for name in first} if rest else first
        else:
            tally = Tally(self.plan, chunk.start, chunk.stop)
            for start, stop in chunk.pieces():
                tally.add_columns(start, self.ensemble.run(start, stop, interrupt))
            content = tally.record()
        return content, time.perf_counter() - began


def default_threads() -> int:
    """What dask has been told, or else the cores that this job was given."""
    import dask

    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return dask.config.get("num_workers", None) or available_cores()


def run_on_threads(task: Task, planner: Planner, deliver: Deliver, threads: int) -> None:
    """One dask task a thread, each taking chunks until none is left.

    A graph of the chunks themselves would fix their sizes before their cost is known, and grow with the ensemble.
    """
    interrupt = threading.Event()

    def work() -> None:
        while chunk := planner.take(threads):
            content, seconds = task(chunk, interrupt)
            planner.learn(chunk, seconds)
            deliver(chunk, content)

    if threads == 1:
        return work()
    from dask.threaded import get

    graph = {("saltus-chunks", number): (work,) for number in range(threads)}
    try:
        get(graph, list(graph), num_workers=threads)
    finally:  # after Ctrl-C or an error, dask leaves the other threads running
        planner.cancel()
        interrupt.set()
