"""Histograms that can be added up in any order, and give the same counts as if all values had come at once."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.values.kinds import Floats

BINS = 128


class Histogram:
    """Counts for each of `cells`. Given `edges`, it has one more bin on each side for what lies outside them.

    Without, its bins are [i, i + 1) * 2^exponent, for the least exponent at which `BINS` of them hold every value.
    So no range need be guessed: when it widens, whole bins merge.
    """

    def __init__(self, cells: int, edges: Floats | None, whole_numbers: bool) -> None:
        self.given = edges
        self.counts = np.zeros((cells, BINS if edges is None else len(edges) + 1), np.int64)
        self.low, self.high, self.origin = math.inf, -math.inf, 0
        self.exponent = 0 if whole_numbers else -1000  # 2^1000 is still a double

    def add_values(self, cells: np.ndarray, values: Floats) -> None:
        if not len(values):
            return
        if self.given is None:
            self._widen(float(values.min()), float(values.max()))
            bins = _bin_of(values, self.exponent) - self.origin
        else:
            # The last edge belongs to the bin below it, as in numpy.histogram.
            bins = np.searchsorted(self.given, values, side="right") - (values == self.given[-1])
        first, width = cells.min(), self.counts.shape[1]
        counts = np.bincount((cells - first) * width + bins)
        self.counts.reshape(-1)[first * width : first * width + len(counts)] += counts

    def add_record(self, first_cell: int, record: Mapping[str, Any]) -> None:
        counts = record["counts"]
        if self.given is None and counts.any():
            self._widen(record["low"], record["high"])
            counts = self._merged(counts, record["origin"], record["exponent"])
        self.counts[first_cell : first_cell + len(counts)] += counts

    def record(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("counts", "low", "high", "origin", "exponent")}

    def result(self) -> tuple[np.ndarray, Floats]:
        """The counts, and the edges of their bins."""
        if self.given is not None:
            return self.counts, np.concatenate([[-np.inf], self.given, [np.inf]])
        used = np.flatnonzero(self.counts.any(axis=0)).max(initial=0) + 1
        return self.counts[:, :used], np.ldexp(self.origin + np.arange(used + 1.0), self.exponent)

    def _widen(self, low: float, high: float) -> None:
        self.low, self.high = min(self.low, low), max(self.high, high)
        ends, before = np.array([self.low, self.high]), (self.origin, self.exponent)
        if largest := np.abs(ends).max():  # no bin is narrower than the spacing of doubles
            self.exponent = max(self.exponent, math.frexp(largest)[1] - 52)
        while np.ptp(_bin_of(ends, self.exponent)) >= BINS:
            self.exponent += 1
        self.origin = int(_bin_of(ends, self.exponent)[0])
        self.counts = self._merged(self.counts, *before)

    def _merged(self, counts: np.ndarray, origin: int, exponent: int) -> np.ndarray:
        """Counts in finer bins, moved to this histogram's."""
        if (origin, exponent) == (self.origin, self.exponent):
            return counts
        merged, used = np.zeros(counts.shape, counts.dtype), np.flatnonzero(counts.any(axis=0))
        targets = ((origin + used) >> min(self.exponent - exponent, 63)) - self.origin
        distinct, firsts = np.unique(targets, return_index=True)
        merged[:, distinct] = np.add.reduceat(counts[:, used], firsts, axis=1)
        return merged


def _bin_of(values: Floats, exponent: int) -> np.ndarray:
    bins = np.floor(values * 2.0**-exponent).astype(np.int64)
    return bins - ((bins == 0) & (values < 0))  # the product underflowed
