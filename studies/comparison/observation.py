"""What members really did: their state at the horizon, their macro index there, and the order of their impacts.

Event logs are large, so members are run again a chunk at a time, and only what the logs say is kept. A member's run
depends on the study, the seed and its index alone, so it is the same run.
"""

import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.campaign.chunks import Chunk, Planner
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.execution import Task, default_threads, run_on_threads
from saltus.studies.homogenization.hybrid_time import hybrid_time
from saltus.studies.homogenization.linear import Linearization
from saltus.studies.homogenization.nominal import ENDLESS

# On the nominal's own segment; on a neighbouring one, extended; between micro events; outside the growing sequences.
STANDINGS = ("compared", "compared_on_extension", "in_micro_window", "left_assumptions", *NUMERICAL_FAILURES)
COMPARED, EXTENDED, IN_WINDOW, LEFT = range(4)

_LOG_BYTES = 8_000_000
# Where final states are known, the logs stop this share of the way from the nominal's last event to the horizon.
_AFTER_LAST_EVENT = 0.1


@dataclass
class Observation:
    states: Any  # (members, states)
    macro: Any
    standing: Any
    orders: Any  # (members, the characters summed): the guards of each macro event as they fired, padded with −1


def observe(
    ensemble: Ensemble, linear: Linearization, horizon: float, known: Columns | None = None, threads: int | None = None
) -> Observation:
    """`known` is the ensemble's own result, flat, if it ended at the horizon."""
    size, width = ensemble.size, sum(event.character for event in linear.events)
    found = Observation(
        np.empty((size, linear.count)),
        np.empty(size, np.int32),
        np.empty(size, np.int16),
        np.empty((size, width), np.int8),
    )

    def deliver(chunk: Chunk, part: Observation) -> None:
        for name, column in vars(part).items():
            getattr(found, name)[chunk.start : chunk.stop] = column

    longest = max(64, _LOG_BYTES // (8 * (2 * linear.count + 3) * (linear.nominal.firings + 2)))
    planner = Planner([(0, size)], block=1, longest_stride=longest, longest=longest, fixed=None, ageing=False)
    task = _Observer(ensemble, None, linear, horizon, known)
    run_on_threads(task, planner, deliver, 1 if size <= longest else threads or default_threads())
    return found


@dataclass(frozen=True)
class _Observer(Task):
    linear: Any = None
    horizon: float = 0.0
    known: Columns | None = None

    def __call__(self, chunk: Chunk, interrupt: threading.Event | None = None) -> tuple[Any, float]:
        began, linear, model = time.perf_counter(), self.linear, self.ensemble.model
        own = self.known and {name: column[chunk.start : chunk.stop] for name, column in self.known.items()}
        macro, until, length = linear.stop(self.horizon).macro, self.horizon, linear.nominal.firings + 2
        if own and macro < len(linear.segments):
            last = linear.segments[macro].time
            until = last + _AFTER_LAST_EVENT * (self.horizon - last) if macro == len(linear.events) else until
        while True:
            log = self._run(chunk, until, length, interrupt)
            walk, ending = hybrid_time(linear, log), own or log
            # Firings that were not seen can only be right for a member that still has macro events to come.
            unseen = (ending["events"] > np.minimum(log["events"], length)) & ~walk.strayed
            open_question = unseen & (walk.macro < len(linear.events))
            if (open_question & (log["events"] > length)).any():
                length *= 2
            elif open_question.any() and until < self.horizon:
                until = self.horizon
            else:
                break
        standing = np.where(walk.inside, IN_WINDOW, np.where(walk.macro == macro, COMPARED, EXTENDED))
        standing[
            walk.strayed | unseen | (ending["status"] != 0) | (ending.get("zeno_time", np.nan) <= self.horizon)
        ] = LEFT
        for name in NUMERICAL_FAILURES:
            standing[ending["status"] == model.statuses.index(name)] = STANDINGS.index(name)
        states = [own[name] if own else log[f"trajectory_{name}"][:, 0] for name in linear.nominal.names]
        orders = np.hstack([np.empty((len(standing), 0), np.int8), *walk.orders])
        return Observation(np.stack(states, axis=-1), walk.macro, standing, orders), time.perf_counter() - began

    def _run(self, chunk: Chunk, until: float, length: int, interrupt: threading.Event | None) -> Columns:
        settings = self.ensemble.settings
        settings = settings.replace(
            until=until, times=[until], record_events=length, keep=0, crossings=settings.crossings and ENDLESS
        )
        return Ensemble(self.ensemble.model, self.ensemble.values, settings).run(chunk.start, chunk.stop, interrupt)
