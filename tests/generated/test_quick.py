"""A slice of the soak: each generator at least once, with few members."""

import pytest

from .catalogue import CYCLE
from .judge import FEW, judge


@pytest.mark.parametrize("seed", range(len(CYCLE)))
def test_a_generated_model_has_its_exact_answer(seed):
    verdict = judge(seed, FEW)
    assert not verdict.faults, str(verdict)
    assert verdict.undecidable < FEW / 10


# Each has a member that is hard in its own way. Its rounding fails a step only now and then (24); a guard's band was
# measured far away (2213, 3132), at a root's edge (3093) or where the guard saturates (3249); it grazes (3143); a step
# swings between its ends (4032); or a root rests at its edge (4210).
RARE = {24: 5000, 2213: 17778, 3093: 5926, 3132: 300, 3143: 10000, 3249: 6667, 4032: 300, 4210: 300}


@pytest.mark.parametrize(("seed", "members"), RARE.items())
def test_a_rare_member_has_its_exact_answer(seed, members):
    verdict = judge(seed, members)
    assert not verdict.faults, str(verdict)
