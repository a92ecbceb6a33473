"""Matrices as the compiled loops take them: transposed, with rows of zeros up to a multiple of ROWS."""

import numpy as np

from saltus.values.kinds import Floats

# The doubles in the widest vector register. A processor with narrower ones takes several.
ROWS = 8


def padded(rows: int) -> int:
    return ROWS * -(-rows // ROWS)


def packed(matrix: Floats) -> Floats:
    transposed = np.zeros((matrix.shape[1], padded(len(matrix))))
    transposed[:, : len(matrix)] = matrix.T
    return transposed
