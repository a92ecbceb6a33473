"""Which members run together. No result depends on it, so chunks are sized by how long they take."""

import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

Span = tuple[int, int]

# A thread is worth starting for two packs of lanes. It takes more members than that to keep its lanes full, and
# those of the first chunk are run before anything is known of their cost.
FEWEST_MEMBERS, ENOUGH_MEMBERS, FIRST_CHUNK = 64, 1024, 2048
# One call of the kernel lasts about this many seconds, which is how soon a run can stop and show progress.
CALL_SECONDS = 0.25
# At the end chunks shrink so that all threads finish together, but not below this, where overheads start to count.
SHORTEST_SECONDS = 0.01
# Chunks that become files or cross a network grow with the run's age, so that a long run has few of them and a
# kill still loses only this share of its work, or a minute.
SHARE_OF_AGE, LONGEST_SECONDS = 0.02, 60.0
# Neighbouring members cost alike, so a shard takes up to this many stripes from all over the ensemble.
STRIPES = 16


class Chunk(NamedTuple):
    """The flat members from `start` up to `stop`, run `stride` at a time."""

    start: int
    stop: int
    stride: int

    def pieces(self) -> list[Span]:
        return list(pairwise([*range(self.start, self.stop, self.stride), self.stop]))


class Planner:
    """Deals out the spans in order, to any number of threads. Chunks start at multiples of `block`."""

    def __init__(
        self, spans: Iterable[Span], *, block: int, longest_stride: int, longest: int, fixed: int | None, ageing: bool
    ) -> None:
        self.spans = deque(spans)
        self.total = self.remaining = members_in(self.spans)
        self.block, self.longest_stride, self.longest = block, longest_stride, longest
        self.fixed, self.ageing = fixed, ageing
        self._speed = 0.0  # members a second on one thread
        self._trusted = FIRST_CHUNK
        self._began, self._lock = time.monotonic(), threading.Lock()

    def take(self, threads: int, overhead: float = 0.0) -> Chunk | None:
        """`overhead` is the seconds that each chunk costs a process which all the threads share."""
        with self._lock:
            if not self.spans:
                return None
            size = self._whole_blocks(self.fixed or self._size(threads, overhead))
            start, stop = self.spans.popleft()
            if start + size < stop:
                self.spans.appendleft((start + size, stop))
                stop = start + size
            self.remaining -= stop - start
            stride = self.fixed or max(FIRST_CHUNK, 2 * CALL_SECONDS * self._speed)
            return Chunk(start, stop, self._whole_blocks(min(stride, self.longest_stride)))

    def learn(self, chunk: Chunk, seconds: float) -> None:
        """A few quick members say little about the rest, so sizes grow at most fourfold."""
        members = chunk.stop - chunk.start
        self._speed = members / max(seconds, 1e-6)
        self._trusted = max(self._trusted, 4 * members)

    def cancel(self) -> None:
        with self._lock:
            self.spans.clear()

    def _size(self, threads: int, overhead: float) -> float:
        age = time.monotonic() - self._began if self.ageing else 0.0
        # Shorter chunks than this would come back faster than they can be taken in.
        shortest = max(SHORTEST_SECONDS, overhead * threads)
        seconds = min(max(CALL_SECONDS, SHARE_OF_AGE * age, 4 * shortest), LONGEST_SECONDS)
        share = -(-self.total // threads)
        fair = max(self.remaining / (2 * threads), min(shortest * self._speed, share))
        wanted = min(self._speed * seconds or FIRST_CHUNK, self._trusted, fair if threads > 1 else share)
        return min(max(wanted, min(max(share, FEWEST_MEMBERS), ENOUGH_MEMBERS)), self.longest)

    def _whole_blocks(self, members: float) -> int:
        return max(1, int(members // self.block)) * self.block


def members_in(spans: Iterable[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def shard_spans(size: int, block: int, index: int, count: int) -> list[Span]:
    """The members of one shard. It may have none."""
    blocks = -(-size // block)
    stripes = count * min(max(size // (count * FIRST_CHUNK), 1), STRIPES)
    spans = [(blocks * i // stripes * block, blocks * (i + 1) // stripes * block) for i in range(index, stripes, count)]
    return [(start, min(stop, size)) for start, stop in spans if start < stop]


def without(spans: Iterable[Span], done: Sequence[Span]) -> list[Span]:
    """What is left of the spans. Both lists are sorted, and neither overlaps itself."""
    left, position = [], 0
    for start, stop in spans:
        while position < len(done) and done[position][0] < stop:
            first, last = done[position]
            if first > start:
                left.append((start, first))
            start = max(start, last)
            if last > stop:
                break
            position += 1
        if start < stop:
            left.append((start, stop))
    return left


def best_cover(spans: Iterable[Span]) -> list[Span]:
    """Those of the spans that cover the most without overlapping. Two runs at once leave spans that overlap."""
    ordered = sorted(spans, key=lambda span: span[::-1])
    stops = [stop for _, stop in ordered]
    covered = [0]  # by the best choice among the first i
    for start, stop in ordered:
        covered.append(max(covered[-1], covered[bisect_right(stops, start)] + stop - start))
    chosen, count = [], len(ordered)
    while count:
        if covered[count] == covered[count - 1]:
            count -= 1
        else:
            chosen.append(ordered[count - 1])
            count = bisect_right(stops, chosen[-1][0])
    return chosen[::-1]
