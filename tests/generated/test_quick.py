"""A slice of the soak: each generator at least once, with few members."""

import pytest

from .catalogue import CYCLE
from .judge import FEW, judge


@pytest.mark.parametrize("seed", range(len(CYCLE)))
def test_a_generated_model_has_its_exact_answer(seed):
    verdict = judge(seed, FEW)
    assert not verdict.faults, str(verdict)
    assert verdict.undecidable < FEW / 10
