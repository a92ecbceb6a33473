"""A projection to 100 nodes, and no measurement: the real chunk planner, on a simulated clock.

Its inputs are round figures from campaign_overhead.py.
"""

import heapq
from unittest import mock

from saltus.campaign import chunks

MEMBERS, MEMBER_SECONDS, CORES = 10**9, 15e-6, 32
SCHEDULING_SECONDS, MERGING_SECONDS, BLOCK = 0.01, 0.01, 16384


def simulated(spans: list[chunks.Span], threads: int, overhead: float) -> tuple[float, int]:
    """The seconds that a summary takes, and its number of chunks, if each costs one shared process `overhead`."""
    now, count, running = 0.0, 0, []
    free = [0.0] * threads
    slots = 2 * threads if overhead else threads
    with mock.patch.object(chunks, "time", mock.Mock(monotonic=lambda: now)):
        planner = chunks.Planner(spans, block=BLOCK, longest_stride=BLOCK, longest=MEMBERS, fixed=None, ageing=True)
        while planner.remaining or running:
            while len(running) < slots and (chunk := planner.take(slots, overhead / 2)):
                seconds = (chunk.stop - chunk.start) * MEMBER_SECONDS
                heapq.heappush(free, end := max(now, heapq.heappop(free)) + seconds)
                heapq.heappush(running, (end, chunk, seconds))
            end, chunk, seconds = heapq.heappop(running)
            now, count = max(now, end) + overhead, count + 1
            planner.learn(chunk, seconds)
    return now, count


if __name__ == "__main__":
    print(f"Projected: a summary of {MEMBERS:,} members of {1e6 * MEMBER_SECONDS:g} us, on nodes of {CORES} cores")
    for nodes in (1, 10, 100):
        spans = chunks.shard_spans(MEMBERS, BLOCK, 0, nodes)
        alone, count = simulated(spans, CORES, 0.0)
        parts = nodes * (count / CORES + len(spans) / 2)  # a stripe's last part is half full, on average
        together, count = simulated([(0, MEMBERS)], nodes * CORES, SCHEDULING_SECONDS)
        print(
            f"{nodes:3} nodes: shards {alone:4.0f} s, then {parts * MERGING_SECONDS:3.0f} s to merge; "
            f"a dask cluster {together:4.0f} s, then {count * MERGING_SECONDS:3.0f} s to merge"
        )
