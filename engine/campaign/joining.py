"""Putting the tallies of chunks, which finish in any order, back in order."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from saltus.campaign.chunks import Chunk, Span
from saltus.campaign.tally import Tally, TallyPlan


class Joiner:
    """Hands the records of the spans to `keep` in order, with up to `batch` neighbours joined into one.

    With a batch of one chunk a thread, a node writes as few parts as a single thread would.
    """

    def __init__(self, plan: TallyPlan, spans: Sequence[Span], keep: Callable[[Span, Any], None], batch: int) -> None:
        self.plan, self.keep, self.batch = plan, keep, batch
        self._ahead = deque(spans)
        self._early: dict[int, tuple[Span, Any]] = {}
        self._ready: list[tuple[Span, Any]] = []
        self._lock = threading.Lock()

    def add(self, chunk: Chunk, record: Any) -> None:
        with self._lock:
            self._early[chunk.start] = (chunk.start, chunk.stop), record
            while self._ahead and self._ahead[0][0] in self._early:
                start, end = self._ahead.popleft()
                self._ready.append(self._early.pop(start))
                if (stop := self._ready[-1][0][1]) < end:
                    self._ahead.appendleft((stop, end))
                if stop == end or len(self._ready) >= self.batch:
                    self._hand_over()

    def salvage(self) -> None:
        """Hand over what is finished but still waiting, after the run was stopped. It may have gaps."""
        with self._lock:
            while self._early or self._ready:
                self.keep(*(self._ready.pop() if self._ready else self._early.popitem()[1]))

    def _hand_over(self) -> None:
        ready, self._ready = self._ready, []
        span, record = (ready[0][0][0], ready[-1][0][1]), ready[0][1]
        if len(ready) > 1:
            tally = Tally(self.plan, *span)
            for _, each in ready:
                tally.add_record(each)
            record = tally.record()
        self.keep(span, record)
