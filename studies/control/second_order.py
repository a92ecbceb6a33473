"""Whether an extremal is a local minimum: between two minima lies a saddle, which solves the same equations."""

import numpy as np

from saltus.studies.control.segments import NU, H, T
from saltus.studies.control.shooting import Shooting, dense
from saltus.values.kinds import Floats

# Singular values and eigenvalues below this share of the largest are errors of the transition matrices.
NOISE = 1e-7


def descent_directions(shooting: Shooting, nodes: Floats) -> np.ndarray:
    """The Morse index of each extremal: how many independent variations lower its cost. A minimum has none.

    Vary the nodes so that the state's equations go on holding, and let the co-state and H jump. The cost then changes
    by Σ r_p·δx⁻ + r_H δt over the nodes, where r are the residuals of those jumps, so its second variation is
    Σ δr_p·δx⁻ + δr_H δt. As no segment holds a conjugate point, these broken extremals show every way down.
    """
    ends, slopes, rates = shooting.flow(nodes)
    _, own, previous = shooting.assemble(nodes, ends, slopes, rates)
    x, p, rows, columns = shooting.x, shooting.p, shooting.rows, shooting.columns
    count, width = columns.shape
    # `pairing` has, in the rows of r_p and r_H, the δx⁻ and δt that each is multiplied by.
    pairing = np.zeros_like(slopes)
    pairing[..., p, :], pairing[..., NU, :] = slopes[..., x, :], slopes[..., T, :]
    # Within an arc H has no row. Its jump there is −ẋ·δr_p.
    inner = np.setdiff1d(np.arange(1, count - 1), shooting.firsts)
    pairing[:, inner - 1, p] -= rates[:, inner, x, None] * slopes[:, inner - 1, T][:, :, None]
    pairing *= rows[1:, :, None] * columns[:-1, None, :] / shooting.scales.cost
    held = np.r_[x, T, H]

    indices = np.zeros(len(nodes), int)
    for i in range(len(nodes)):
        jacobian = dense(own[i], previous[i, 1:])
        form = dense(np.zeros_like(own[i]), pairing[i]).reshape(count * width, -1).T @ jacobian.reshape(
            count * width, -1
        )
        free = null_space(jacobian[:, held].reshape(-1, count * width))
        eigenvalues = np.linalg.eigvalsh(free @ (form + form.T) @ free.T)
        indices[i] = (eigenvalues < -NOISE * np.abs(eigenvalues).max(initial=1.0)).sum()
    return indices


def null_space(matrix: Floats) -> Floats:
    """An orthonormal basis, as rows."""
    _, sizes, directions = np.linalg.svd(matrix)
    return directions[(sizes > NOISE * sizes[0]).sum() :]
