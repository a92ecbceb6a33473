"""The Runge-Kutta method, and the polynomial through a step that its stages give for any smooth quantity.

The method is Dormand and Prince's of order 8 (Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I,
section II.10), with SciPy's coefficients. Only compiling imports this module.
"""

from functools import cache
from math import comb, prod

import numpy as np
from scipy.integrate import DOP853

from saltus.values.kinds import Floats

Tree = tuple["Tree", ...]

# The thirteenth stage is the step's end, and the first stage of the next step.
A = np.zeros((13, 13))
A[:12, :12], A[12, :12] = DOP853.A, DOP853.B
C = np.append(DOP853.C, 1.0)
FIFTH_ORDER_ERROR, THIRD_ORDER_ERROR = DOP853.E5, DOP853.E3
# The fourth divided difference of the rates. Of all sets of stages, these best cover the zeros of the fifth-order
# formula: for y' = λy with Re λ ≤ 0 and |λh| up to 10, the error is then at most 45 times the estimate.
_NODES = [0, 5, 8, 9, 10]
FOURTH_ORDER_ERROR = np.zeros(13)
FOURTH_ORDER_ERROR[_NODES] = np.linalg.inv(np.vander(C[_NODES]))[0]
FOURTH_ORDER_ERROR /= abs(FOURTH_ORDER_ERROR).max()
# The stages before these are too inaccurate to say anything about a guard.
SAMPLED = range(5, 13)
MIDDLE = 9  # at three fifths of the step
SPREAD = (6, MIDDLE, 10, 12)  # at 1/4, 3/5, 6/7 and 1
DEGREE = 5


@cache
def trees(size: int) -> list[Tree]:
    """The rooted trees with `size` nodes, each as the sorted tuple of its root's subtrees."""
    grown = {tuple(sorted((*root, branch))) for k in range(1, size) for branch in trees(k) for root in trees(size - k)}
    return sorted(grown) or [()]


def _stage_weights(tree: Tree) -> Floats:
    return prod((A @ _stage_weights(branch) for branch in tree), start=np.ones(13))


def _size(tree: Tree) -> int:
    return 1 + sum(map(_size, tree))


def _density(tree: Tree) -> int:
    return _size(tree) * prod(map(_density, tree))


def _polynomial_weights() -> tuple[Floats, Floats]:
    """w with b[k] − g(0) = Σ w[k, i]·(g(stage i) − g(0)), for the four inner Bernstein coefficients b of g.

    The polynomial matches g along the true solution to sixth order in the step if, for each tree of up to six nodes,
    the stages' elementary weights combine to those of the solution: size / density times θ^(size − 1). There is one
    stage to spare, so a second result is the combination that vanishes to that order.
    """
    forest = [tree for size in range(2, DEGREE + 2) for tree in trees(size)]
    stages = np.array([_stage_weights(tree)[SAMPLED] for tree in forest])
    shares = np.array([[comb(k, _size(t) - 1) / comb(DEGREE, _size(t) - 1) for k in range(1, DEGREE)] for t in forest])
    exact = shares * np.array([[_size(tree) / _density(tree)] for tree in forest])
    return np.linalg.lstsq(stages, exact, rcond=1e-11)[0].T, np.linalg.svd(stages)[2][-1]


BERNSTEIN, _MISFIT = _polynomial_weights()
# Both are small for a smooth quantity, and hardly ever both for one that the step does not resolve.
CHECKS = (FIFTH_ORDER_ERROR[SAMPLED], _MISFIT)
