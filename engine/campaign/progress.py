"""Progress on standard error: a bar for a terminal or a notebook, and whole lines for a log."""

import sys
import threading
import time
from datetime import timedelta
from typing import Any

# A line follows after this many seconds, or a tenth of the run's age up to the second figure, so logs stay short.
_LINE_SECONDS = (5.0, 600.0)


class Progress:
    def __init__(self, shown: bool, total: int, done: int = 0) -> None:
        self.shown, self.total, self.done, self._kept = shown, total, done, done
        self._began = self._last = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        if self._kept:
            self.say(f"Resuming: {self._kept:,} of {self.total:,} members are already done.")
        if self.shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from tqdm import tqdm

            self._bar = tqdm(total=self.total, initial=self.done, unit=" members", unit_scale=True, leave=False)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            elif self.done > self._kept:
                self._line()
            self.shown = False  # threads may still be finishing after an interrupt

    def advance(self, members: int) -> None:
        with self._lock:
            self.done += members
            if self._bar is not None:
                self._bar.update(members)
            elif self.done < self.total and self._is_due():
                self._line()

    def waiting(self, reason: str) -> None:
        if self._is_due():
            self.say(reason)

    def say(self, text: str) -> None:
        self._last = time.monotonic()
        if self._bar is not None:
            self._bar.write(text, file=sys.stderr)
        elif self.shown:
            print(f"[{time.strftime('%H:%M:%S')}] {text}", file=sys.stderr, flush=True)

    def _is_due(self) -> bool:
        now = time.monotonic()
        return now - self._last >= min(max(_LINE_SECONDS[0], (now - self._began) / 10), _LINE_SECONDS[1])

    def _line(self) -> None:
        speed = (self.done - self._kept) / max(time.monotonic() - self._began, 1e-6)
        text = f"{self.done:,} of {self.total:,} members ({100 * self.done // self.total}%), {speed:,.0f} a second"
        left = timedelta(seconds=round((self.total - self.done) / speed))
        self.say(f"{text}, {left} left" if self.done < self.total else text)
