"""The Levenberg-Marquardt method on the shooting equations, for many starts at once.

It needs no regular Jacobian, which matters here: after a plastic impact some states cannot be steered, so that their
co-states are not unique and a target that fixes them is redundant.
"""

import numpy as np

from saltus.studies.control.segments import NU, H, T
from saltus.studies.control.shooting import Linearised, Shooting
from saltus.values.kinds import Floats

# The damping stays above the rounding of the normal equations, whose entries are scaled to order one.
LEAST_DAMPING, MOST_DAMPING = 1e-14, 1e4
# A segment may shrink or grow by this factor in one step.
STRETCH = 2.0
# An arc shorter than this share of the horizon is two resets merging, which is a solution with fewer.
SHORTEST = 1e-5
# A start is given up when this many steps have not halved its sum of squares.
PATIENCE = 10
# A step may multiply the sum of squares by this. Newton's method cuts across curved valleys that descent crawls along:
# on a pendulum's swing-up, seven times as many starts converge.
OVERSHOOT = 1e3
# The weight of the pull towards minima. On the ball with ten resets, six times as many starts converge with it.
CAUTION = 3.0


def polish(shooting: Shooting, nodes: Floats, goal: float, iterations: int, damping: float) -> tuple[Floats, Floats]:
    """The best nodes of each start, and their largest scaled residual: NaN where it could not be integrated."""

    def linearised(nodes: Floats) -> tuple[Linearised, Floats]:
        residual, own, previous = equations = shooting.linearise(nodes)
        # Zero times the Jacobian's sum passes on its NaN.
        return equations, (residual**2).sum(axis=(1, 2)) + 0 * (own + previous).sum(axis=(1, 2, 3))

    reached, errors = nodes.copy(), np.full(len(nodes), np.nan)
    nodes, active, dampings = nodes.copy(), np.arange(len(nodes)), np.full(len(nodes), damping)
    current, squares = linearised(nodes)
    least, waited = squares.copy(), np.zeros(len(nodes))
    for iteration in range(iterations + 1):
        now = _error(shooting, nodes, current.residual) + 0 * squares
        record = ~(errors[active] <= now)
        reached[active[record]], errors[active[record]] = nodes[record], now[record]
        apart = nodes[:, shooting.firsts[:-1], H] * shooting.segments > SHORTEST * shooting.problem.span
        going = (now > goal) & (dampings < MOST_DAMPING) & (waited < PATIENCE) & apart.all(axis=1)
        if iteration == iterations or not going.any():
            break
        if not going.all():
            kept = (nodes, active, dampings, squares, least, waited, *current)
            nodes, active, dampings, squares, least, waited, *parts = (array[going] for array in kept)
            current = Linearised(*parts)
        trial = _moved(shooting, nodes, _step(_downhill(shooting, current), dampings))
        tried, outcome = linearised(trial)
        taken = outcome < squares * OVERSHOOT
        dampings = np.maximum(dampings * np.where(outcome < squares, 0.1, np.where(taken, 1, 100)), LEAST_DAMPING)
        for old, new in zip((nodes, squares, *current), (trial, outcome, *tried), strict=True):
            old[taken] = new[taken]
        halved = squares < least / 2
        least, waited = np.where(halved, squares, least), np.where(halved, 0, waited + 1)
    return reached, errors


def _error(shooting: Shooting, nodes: Floats, residual: Floats) -> Floats:
    """Co-states that are far above their scale are judged against their own size. States never are."""
    sizes = np.abs(nodes[:, :-1, shooting.p] / shooting.scales.phase[shooting.p]).max(axis=(1, 2), initial=1.0)
    errors = np.abs(residual).max(axis=1)
    errors[:, shooting.p] /= sizes[:, None]
    errors[:, NU] /= sizes**2
    return errors.max(axis=1)


def _downhill(shooting: Shooting, equations: Linearised) -> Linearised:
    """The jump in H at a reset is the cost's derivative by the reset's time. Adding to its curvature turns Newton's
    step towards descent, and as the addition vanishes with the jump, convergence stays quadratic.
    """
    residual, own = equations.residual, equations.own.copy()
    own[:, shooting.firsts[1:-1], NU, T] += CAUTION * np.abs(residual[..., NU]).max(axis=1, keepdims=True)
    return Linearised(residual, own, equations.previous)


def _step(equations: Linearised, dampings: Floats) -> Floats:
    """Solve (JᵀJ + damping) step = −Jᵀr. JᵀJ is block tridiagonal, so the work grows as the number of nodes."""
    residual, own, previous = equations
    own_t, next_t = np.swapaxes(own, -1, -2), np.swapaxes(previous[:, 1:], -1, -2)
    diagonal, right = own_t @ own, -own_t @ residual[..., None]
    diagonal[:, :-1] += next_t @ previous[:, 1:]
    right[:, :-1] -= next_t @ residual[:, 1:, :, None]
    entries = np.einsum("...ii->...i", diagonal)
    entries += dampings[:, None, None] + LEAST_DAMPING * entries
    upper = np.zeros_like(own)
    upper[:, :-1] = next_t @ own[:, 1:]
    rows = np.concatenate([upper, right], axis=-1)
    for k in range(own.shape[1]):
        if k:
            fill = np.swapaxes(upper[:, k - 1], -1, -2) @ rows[:, k - 1]
            diagonal[:, k] -= fill[..., :-1]
            rows[:, k, :, -1] -= fill[..., -1]
        try:
            rows[:, k] = np.linalg.solve(diagonal[:, k], rows[:, k])
        except np.linalg.LinAlgError:  # a wild start's block has cancelled to nothing, and it alone stands still
            regular = np.linalg.slogdet(diagonal[:, k]).sign != 0
            rows[regular, k], rows[~regular, k] = np.linalg.solve(diagonal[regular, k], rows[regular, k]), 0
    step = rows[..., -1].copy()
    for k in reversed(range(own.shape[1] - 1)):
        step[:, k] -= (rows[:, k, :, :-1] @ step[:, k + 1, :, None])[..., 0]
    return np.nan_to_num(step, posinf=0, neginf=0)


def _moved(shooting: Shooting, nodes: Floats, step: Floats) -> Floats:
    """The step, shortened where it would change a duration too much."""
    step = step * shooting.columns
    change = step[:, :-1, H] / nodes[:, :-1, H]
    excess = np.maximum(change / (STRETCH - 1), change / (1 / STRETCH - 1)).max(axis=1, initial=1.0)
    return nodes + step / excess[:, None, None]
