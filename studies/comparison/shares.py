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

    @classmethod
    def in_result(cls, result: xr.Dataset) -> "Shares":
        count = result.sizes["member"]
        return cls(result.attrs["confidence"], count / result["status"].size if count > 1 else 1.0)

    def of(self, name: str, hits: int, trials: int, unknown: int = 0) -> dict[str, xr.Variable]:
        """`unknown` counts numerical failures, which could have gone either way."""
        return with_ends(name, (), self._estimate(hits, trials, unknown))

    def of_each(self, name: str, dimension: str, counts: Any, doubted: Any = False) -> dict[str, xr.Variable]:
        """The share of each count. Those that are `doubted` widen the others' upper ends."""
        unknown = np.where(doubted, 0, np.sum(counts * doubted))
        return with_ends(name, (dimension,), self._estimate(counts, counts.sum(), unknown))

    def _estimate(self, count: Any, trials: Any, unknown: Any) -> Estimate:
        found = proportion(count * self.weight, trials * self.weight, self.confidence)
        return found._replace(
            high=proportion((count + unknown) * self.weight, trials * self.weight, self.confidence).high
        )
