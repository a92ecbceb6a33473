from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saltus.campaign.chunks import Planner, best_cover, members_in, shard_spans, without
from saltus.campaign.resources import available_cores
from saltus.storage.streaming import boxes

spans = st.lists(
    st.tuples(st.integers(0, 30), st.integers(1, 9)).map(lambda s: (s[0], sum(s))), max_size=7, unique=True
)
seeded = settings(derandomize=True, deadline=None, database=None)


def members(spans):
    return [index for start, stop in spans for index in range(start, stop)]


@pytest.mark.parametrize(("size", "block", "count"), [(2, 1, 5), (1000, 64, 3), (100_003, 1, 7), (300_001, 128, 3)])
def test_shards_share_out_every_member_once(size, block, count):
    shards = [shard_spans(size, block, index, count) for index in range(count)]
    assert sorted(index for shard in shards for index in members(shard)) == list(range(size))
    assert all(start % block == 0 for shard in shards for start, _ in shard)
    assert np.ptp([members_in(shard) for shard in shards]) <= 16 * block


@seeded
@given(spans, spans)
def test_spans_subtract_like_sets(wanted, done):
    wanted, done = best_cover(wanted), best_cover(done)
    assert members(without(wanted, done)) == sorted(set(members(wanted)) - set(members(done)))


@seeded
@given(spans)
def test_the_best_cover_is_the_best_of_all_subsets(given):
    subsets = [members(subset) for n in range(len(given) + 1) for subset in combinations(given, n)]
    assert len(set(members(best_cover(given)))) == max(len(m) for m in subsets if len(m) == len(set(m)))
    assert all(a[1] <= b[0] for a, b in pairwise(best_cover(given)))


@seeded
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_boxes_hold_a_flat_range_in_order(shape, data):
    array = np.arange(np.prod(shape)).reshape(shape)
    start = data.draw(st.integers(0, array.size - 1))
    stop = data.draw(st.integers(start + 1, array.size))
    pieces = [array[box].ravel() for box in boxes(start, stop, shape)]
    assert np.concatenate(pieces).tolist() == list(range(start, stop))
    assert len(pieces) < 2 * len(shape)


def test_chunks_follow_the_speed_and_shrink_at_the_end():
    planner = Planner([(0, 10**7)], block=64, longest_stride=10**6, longest=10**6, fixed=None, ageing=False)
    sizes = []
    while chunk := planner.take(threads=2):
        sizes.append(chunk.stop - chunk.start)
        planner.learn(chunk, sizes[-1] * 1e-6)
    assert sum(sizes) == 10**7
    assert all(size % 64 == 0 for size in sizes)
    assert max(sizes) == pytest.approx(250_000, abs=64)
    assert max(sizes[-3:]) <= 10_000


def test_a_job_uses_the_cores_that_it_was_given(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert available_cores() == 1
