"""Shares of an ensemble's members, with their intervals, as variables of a comparison."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from saltus.studies.derived import with_ends
from saltus.studies.statistics import Estimate, proportion


@dataclass(frozen=True)
class Shares:
    """The cells of an ensemble share their draws, so one member counts as `weight` of an independent trial."""

    confidence: float
    weight: float

    def of(self, name: str, hits: Any, unknown: Any = False, among: Any = True) -> dict[str, xr.Variable]:
        """`unknown` marks numerical failures, which could have gone either way."""
        hits, unknown, among = np.broadcast_arrays(hits, unknown, among)
        counts = (np.count_nonzero(marked & among) for marked in (hits & ~unknown, among, unknown))
        return with_ends(name, (), self._estimate(*counts))

    def of_each(self, name: str, dimension: str, codes: Any, length: int, unknown: Any = ()) -> dict[str, xr.Variable]:
        """The share of each code. Those in `unknown` widen the others' upper ends."""
        counts = np.bincount(codes, minlength=length)
        doubted = np.isin(np.arange(length), unknown)
        return with_ends(name, (dimension,), self._estimate(counts, len(codes), ~doubted * counts[doubted].sum()))

    def _estimate(self, count: Any, trials: Any, unknown: Any) -> Estimate:
        found = proportion(count * self.weight, trials * self.weight, self.confidence)
        return found._replace(
            high=proportion((count + unknown) * self.weight, trials * self.weight, self.confidence).high
        )


def confusion(predicted: Any, observed: Any, rows: int, columns: int) -> Any:
    return np.bincount(predicted * columns + observed, minlength=rows * columns).reshape(rows, columns)
