"""The input that minimises ½ uᵀR u + bᵀu within a box, as a chain of definitions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import sympy as sp

from saltus.errors import SaltusError
from saltus.mechanics.algebra import Steps, Vector, dot, eliminate

# Bounded inputs that the cost couples take 3^k trial solutions, each of which is compiled.
MOST_COUPLED = 4

Limits = tuple[sp.Expr | None, sp.Expr | None]


def minimiser(
    steps: Steps,
    inputs: Sequence[sp.Symbol],
    curvature: Sequence[Vector],
    slope: Vector,
    limits: Mapping[sp.Symbol, Limits],
) -> dict[sp.Symbol, sp.Expr]:
    """R is `curvature`, positive definite, and b is `slope`."""
    best: dict[sp.Symbol, sp.Expr] = {}
    for group in _coupled(curvature):
        own = [inputs[i] for i in group]
        if len(bounded := [u.name for u in own if u in limits]) > MOST_COUPLED:
            raise SaltusError(
                f"The running cost couples the bounded inputs {', '.join(bounded)}, and the limit is {MOST_COUPLED}. "
                "Drop some bounds, or the cost's products of different inputs."
            )
        matrix = [[curvature[i][j] for j in group] for i in group]
        found = _within(steps, matrix, [slope[i] for i in group], [limits.get(u, (None, None)) for u in own])
        best |= dict(zip(own, found, strict=True))
    return best


def _coupled(curvature: Sequence[Vector]) -> Iterator[list[int]]:
    return map(sorted, sp.Matrix(curvature).applyfunc(lambda entry: int(entry != 0)).connected_components())


def _within(steps: Steps, matrix: Sequence[Vector], slope: Vector, limits: Sequence[Limits]) -> list[sp.Expr]:
    """The minimum lies on some face of the box, and is the least of the faces' minima, each clipped to the box."""
    faces = product(*[[None, *(end for end in ends if end is not None)] for ends in limits])
    best: list[sp.Expr] = []
    for face in faces if len(slope) > 1 else [(None,)]:
        free, point = [i for i, end in enumerate(face) if end is None], [end or sp.S.Zero for end in face]
        right = [-slope[i] - dot(matrix[i], point) for i in free]
        solution, _ = eliminate(steps, [[matrix[i][j] for j in free] for i in free], right)
        for i, value in zip(free, solution, strict=True):
            low, high = limits[i]
            value = value if low is None else steps.choose(steps.above(low, value), low, value)
            point[i] = value if high is None else steps.choose(steps.above(value, high), high, value)
        best = best or point
        # The difference of two values, factored so that it stays accurate where the points nearly meet.
        change = [a - b for a, b in zip(point, best, strict=True)]
        middle = [b + (dot(row, point) + dot(row, best)) / 2 for row, b in zip(matrix, slope, strict=True)]
        better = steps.above(0, steps.let(dot(change, middle)))
        best = [steps.choose(better, a, b) for a, b in zip(point, best, strict=True)]
    return best
