"""A slice of the soak: each generator at least once, with few members."""

import pytest

from .catalogue import CYCLE
from .judge import FEW, judge


@pytest.mark.parametrize("seed", range(len(CYCLE)))
def test_a_generated_model_has_its_exact_answer(seed):
    verdict = judge(seed, FEW)
    assert not verdict.faults, str(verdict)
    assert verdict.undecidable < FEW / 10


# Seeds with a member that is hard in its own way, and how many members it takes to meet that one.
RARE = {
    24: 192000,  # rounding fails a step only now and then
    780: 64000,  # Newton's method is slow beside a small disc
    823: 116078,  # a long step ends at the bottom of a narrow dip
    948: 159911,  # an exact step ends far from a breakaway
    2213: 17778,  # a guard's band was measured far away
    3093: 5926,  # a guard starts at a root's edge
    3132: 300,  # a peg is shallower than the band at the start
    3143: 10000,  # a graze
    3249: 6667,  # a guard saturates
    4032: 300,  # a step swings between its ends
    4210: 300,  # a root rests at its edge
}


@pytest.mark.parametrize(("seed", "members"), RARE.items())
def test_a_rare_member_has_its_exact_answer(seed, members):
    verdict = judge(seed, members)
    assert not verdict.faults, str(verdict)
