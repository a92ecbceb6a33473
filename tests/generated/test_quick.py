"""A slice of the soak: each generator at least once, with few members."""

import pytest

from .catalogue import CYCLE
from .judge import FEW, judge


@pytest.mark.parametrize("seed", range(len(CYCLE)))
def test_a_generated_model_has_its_exact_answer(seed):
    verdict = judge(seed, FEW)
    assert not verdict.faults, str(verdict)
    assert verdict.undecidable < FEW / 10


# Each has a member in which a guard's band is far from its rounding: it was measured far away, at a root's edge, or
# where a guard saturates. In 4032 a step swings between its ends, and in 4210 a root rests at its edge.
RARE = {2213: 17778, 3093: 5926, 3132: 300, 3143: 10000, 3249: 6667, 4032: 300, 4210: 300}


@pytest.mark.parametrize(("seed", "members"), RARE.items())
def test_a_rare_member_has_its_exact_answer(seed, members):
    verdict = judge(seed, members)
    assert not verdict.faults, str(verdict)
