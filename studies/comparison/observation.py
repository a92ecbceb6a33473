"""What members really did: their state at the horizon, their macro index there, and the order of their impacts.

That takes their event logs. A member's run depends on the study, the seed and its index alone, so one that is run again
for its log is the same run.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.campaign.chunks import Chunk
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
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


class Observer:
    """Members are given as by `Members.between`, `most_members` at a time, so that logs of `length` stay small."""

    def __init__(self, ensemble: Ensemble, linear: Linearization, horizon: float) -> None:
        self.ensemble, self.linear, self.horizon = ensemble, linear, horizon
        self.length = linear.nominal.firings + 2
        self.most_members = max(64, _LOG_BYTES // (8 * (2 * linear.count + 3) * self.length))
        self._logging: dict[tuple[float, int], Ensemble] = {}

    def everyone(self) -> Observation:
        spans = Chunk(0, self.ensemble.size, self.most_members).pieces()
        parts = [vars(self(*self.ensemble.members.between(*span))) for span in spans]
        return Observation(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def __call__(
        self,
        values: Mapping[str, Any],
        index: Any,
        known: Columns | None = None,
        interrupt: threading.Event | None = None,
    ) -> Observation:
        """`known` is the members' own result, if it ends at the horizon. With a log, it may spare any other run."""
        linear, until, length = self.linear, self.horizon, self.length
        macro = linear.stop(self.horizon).macro
        if known and "event_time" in known and known["event_time"].shape[1] >= length:
            log, length = known, known["event_time"].shape[1]
        else:
            if known and macro == len(linear.events) < len(linear.segments):
                last = linear.segments[macro].time
                until = last + _AFTER_LAST_EVENT * (self.horizon - last)
            log = self._log(values, index, until, length, interrupt)
        while True:
            walk, ending = hybrid_time(linear, log), known or log
            # Firings that were not seen can only be right for a member that still has macro events to come.
            unseen = (ending["events"] > np.minimum(log["events"], length)) & ~walk.strayed
            open_question = unseen & (walk.macro < len(linear.events))
            if (open_question & (log["events"] > length)).any():
                length *= 2
            elif open_question.any() and until < self.horizon:
                until = self.horizon
            else:
                break
            log = self._log(values, index, until, length, interrupt)
        standing = np.where(walk.inside, IN_WINDOW, np.where(walk.macro == macro, COMPARED, EXTENDED))
        ended = (ending["status"] != 0) | (ending.get("zeno_time", np.nan) <= self.horizon)
        standing[walk.strayed | unseen | ended] = LEFT
        for name in NUMERICAL_FAILURES:
            standing[ending["status"] == self.ensemble.model.statuses.index(name)] = STANDINGS.index(name)
        states = [known[name] if known else log[f"trajectory_{name}"][:, 0] for name in linear.nominal.names]
        orders = np.hstack([np.empty((len(standing), 0), np.int8), *walk.orders])
        return Observation(np.stack(states, axis=-1), walk.macro, standing, orders)

    def _log(
        self, values: Mapping[str, Any], index: Any, until: float, length: int, interrupt: threading.Event | None
    ) -> Columns:
        if (until, length) not in self._logging:
            settings = self.ensemble.settings
            settings = settings.replace(
                until=until, times=[until], record_events=length, keep=0, crossings=settings.crossings and ENDLESS
            )
            self._logging[until, length] = Ensemble(self.ensemble.model, self.ensemble.values, settings)
        return self._logging[until, length].run_values({**values, "until": until}, index, interrupt)
