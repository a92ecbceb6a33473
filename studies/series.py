"""Computed curves as formulas in time, for a controller to follow: Chebyshev series, piece by piece."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from saltus.description.definitions import Definitions
from saltus.description.expressions import time
from saltus.errors import SaltusError
from saltus.values.kinds import Floats

# Up to this degree a series can be written in powers, at half the work. Above it they lose more than they gain.
LOW_DEGREE = 12
# A series stops where what is left of it is below this share of the curve's size, the tightest tolerance in use.
_NEGLIGIBLE = 1e-12
# A curve that is zero but for rounding has no shape to follow. None counts as smaller than this share of the largest.
_SMALLEST = 1e-3


class TooRough(SaltusError):
    def __init__(self, curve: int) -> None:
        super().__init__(curve)
        self.curve = curve


def fit(
    sample: Callable[[Floats], Floats], span: Sequence[float], degree: int, error: float, most_pieces: float = math.inf
) -> list[list[Chebyshev]]:
    """The pieces, in order, of each column of `sample(times)`.

    A piece is halved until its last weights, times its share of the span, are within `error` of the curve's size. So
    halving ends at a kink too.
    """
    (first, last), points, size = span, chebyshev.chebpts2(degree + 1), 0.0
    fits: dict[int, list[Chebyshev]] = {}
    pending: list[tuple[float, float, Any]] = [(first, last, None)]
    while pending:
        start, end, rough = pending.pop()
        samples = sample(start + (end - start) * (points + 1) / 2)
        size = np.maximum(size, np.abs(samples).max(axis=0))
        allowed = error * np.maximum(size, _SMALLEST * size.max(initial=0)) * (last - first) / (end - start)
        weights, left = chebyshev.chebfit(points, samples, degree), []
        for i in range(len(size)) if rough is None else rough:
            pieces = fits.setdefault(i, [])
            if np.abs(weights[-max(2, degree // 8) :, i]).max() <= allowed[i]:
                pieces.append(Chebyshev(weights[:, i], (start, end)).trim(_NEGLIGIBLE * size[i]))
            elif len(pieces) + 2 > most_pieces or not np.isfinite(size[i]):
                raise TooRough(i)
            else:
                left.append(i)
        pending += [((start + end) / 2, end, left), (start, (start + end) / 2, left)] * bool(left)
    return list(fits.values())


class Writer:
    """Beyond both ends a curve goes on as its Taylor polynomial of degree `beyond`, which must be too low to run away.

    Series of a high degree add `definitions`, whose names start with `tag`.
    """

    def __init__(self, definitions: Definitions, tag: str, beyond: int) -> None:
        self.definitions, self.tag, self.beyond = definitions, tag, beyond
        self._terms: dict[tuple[float, ...], list[sp.Expr]] = {}

    def formula(self, pieces: Sequence[Chebyshev]) -> sp.Expr:
        first, last = float(pieces[0].domain[0]), float(pieces[-1].domain[1])
        every = [self._taylor(pieces[0], first), *map(self._series, pieces), self._taylor(pieces[-1], last)]
        limits = [*(sp.Lt(time, float(piece.domain[0])) for piece in pieces), sp.Le(time, last), sp.true]
        return sp.Piecewise(*zip(every, limits, strict=True), evaluate=False)

    def _taylor(self, piece: Chebyshev, at: float) -> sp.Expr:
        return _horner([float(piece.deriv(k)(at)) / math.factorial(k) for k in range(self.beyond + 1)], time - at)

    def _series(self, piece: Chebyshev) -> sp.Expr:
        offset, slope = map(float, piece.mapparms())
        if piece.degree() <= LOW_DEGREE:
            return _horner(piece.convert(piece.domain, Polynomial).coef, offset + slope * time)
        terms = self._terms.setdefault((offset, slope), [sp.S.One])
        while len(terms) < len(piece):
            formula = 2 * terms[1] * terms[-1] - terms[-2] if len(terms) > 1 else offset + slope * time
            terms.append(sp.Symbol(f"{self.tag}_term{len(self.definitions)}"))
            self.definitions[terms[-1]] = formula
        return sp.Add(*[weight * term for weight, term in zip(piece.coef.tolist(), terms, strict=False)])


def _horner(weights: Any, variable: sp.Expr) -> sp.Expr:
    formula = sp.S.Zero
    for weight in reversed(weights):
        formula = formula * variable + float(weight)
    return formula
