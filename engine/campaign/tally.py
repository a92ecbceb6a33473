"""Statistics of members that are then thrown away. They are bit for bit the same however the members are chunked.

Counts, histograms and extremes do not depend on order. Moments do, through rounding, so they are taken over fixed
blocks of members, and the blocks are summed in order.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.campaign.histograms import BINS, Histogram
from saltus.values.kinds import Floats


@dataclass(frozen=True)
class TallyPlan:
    """What to keep. A cell is `per_cell` members in a row, and `counted` marks the statuses that enter statistics."""

    size: int
    per_cell: int
    variables: list[str]
    whole_numbers: list[str]
    edges: dict[str, Floats]
    counted: list[bool]
    modes: int
    worst: int

    @property
    def block(self) -> int:
        """Small enough that every thread gets many, and large enough that their moments take little room."""
        return min(max(1 << (self.size >> 13).bit_length(), 64), 16384)

    @property
    def cell_bytes(self) -> int:
        bins = sum(len(self.edges[name]) + 1 if name in self.edges else BINS for name in self.variables)
        return 8 * (bins + self.modes + (1 + 6 * len(self.variables)) * len(self.counted))

    def disk_bytes(self, members: int) -> int:
        """About what the parts of so many members take: their cells, and their blocks' moments for two outcomes."""
        return members // self.per_cell * self.cell_bytes + members // self.block * 80 * len(self.variables)


class Tally:
    """The statistics of the members from `start` up to `stop`, which must be added in order."""

    def __init__(self, plan: TallyPlan, start: int, stop: int) -> None:
        self.plan, self.first_cell = plan, start // plan.per_cell
        cells, statuses = (stop - 1) // plan.per_cell + 1 - self.first_cell, len(plan.counted)
        self.members = np.zeros((cells, statuses), np.int64)
        self.modes = np.zeros((cells, plan.modes), np.int64)
        self.examples = np.full((statuses, plan.worst), plan.size)
        self.histograms = {n: Histogram(cells, plan.edges.get(n), n in plan.whole_numbers) for n in plan.variables}
        # For each variable, the values and members of its lowest, and of the lowest of its negative.
        self.extremes: dict[str, list[Any]] = {
            name: [(np.empty(0), np.empty(0, np.int64))] * 2 for name in plan.variables
        }
        # For each block, cell and status: cell * statuses + status, and each variable's `_moments`.
        self.blocks: list[tuple[np.ndarray, Floats]] = []

    def add_columns(self, start: int, columns: Mapping[str, np.ndarray]) -> None:
        plan, status = self.plan, columns["status"]
        index = np.arange(start, start + len(status))
        cell, statuses = index // plan.per_cell - self.first_cell, len(plan.counted)
        counted = np.array(plan.counted)[status]
        np.add.at(self.modes.reshape(-1), (cell * plan.modes + columns["mode"])[counted], 1)
        key = (index // plan.block - start // plan.block + cell - cell[0]) * statuses + status
        order = np.argsort(key.astype(np.min_scalar_type(key.max())), kind="stable")  # short keys sort in linear time
        firsts = np.flatnonzero(np.diff(key[order], prepend=-1))
        lengths, leaders = np.diff(firsts, append=len(key)), order[firsts]
        np.add.at(self.members, (cell[leaders], status[leaders]), lengths)
        for code in np.unique(status[leaders]):
            self._add_examples(code, index[status == code][: plan.worst])
        moments = np.empty((len(firsts), len(plan.variables), 5))
        for number, name in enumerate(plan.variables):
            values = columns[name].astype(float, copy=False)
            moments[:, number] = _moments(values[order], firsts, lengths)
            valid = counted & np.isfinite(values)
            kept: Any = slice(None) if valid.all() else valid
            values, members = values[kept], index[kept]
            self.histograms[name].add_values(cell[kept], values)
            self._add_extremes(name, [(values, members), (-values, members)])
        self.blocks.append(((cell[leaders] + self.first_cell) * statuses + status[leaders], moments))

    def add_record(self, record: Mapping[str, Any]) -> None:
        first = record["first_cell"] - self.first_cell
        cells = slice(first, first + len(record["members"]))
        self.members[cells] += record["members"]
        self.modes[cells] += record["modes"]
        for code, members in enumerate(record["examples"]):
            self._add_examples(code, members)
        for name in self.plan.variables:
            self.histograms[name].add_record(first, record["histograms"][name])
            self._add_extremes(name, record["extremes"][name])
        self.blocks.append(record["blocks"])

    def record(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("first_cell", "members", "modes", "examples", "extremes")}
        blocks = [np.concatenate(arrays) for arrays in zip(*self.blocks, strict=True)]
        return {**plain, "blocks": blocks, "histograms": {n: item.record() for n, item in self.histograms.items()}}

    def _add_examples(self, code: int, members: np.ndarray) -> None:
        self.examples[code] = np.sort(np.concatenate([self.examples[code], members]))[: self.plan.worst]

    def _add_extremes(self, name: str, candidates: list[Any]) -> None:
        """Of equal values, the earlier member is kept."""
        worst = self.plan.worst
        for side, (values, members) in enumerate(candidates):
            if len(values) > worst:
                near = values <= np.partition(values, worst - 1)[worst - 1]
                values, members = values[near], members[near]
            values, members = map(np.concatenate, zip(self.extremes[name][side], (values, members), strict=True))
            order = np.argsort(values, kind="stable")[:worst]
            self.extremes[name][side] = values[order], members[order]


class Total(Tally):
    """The whole ensemble's tally, from its chunks' records in order.

    Moments are summed about the mean of each group's first block, so that a large mean does not swamp a small
    spread: the shifted-data form of the variance.
    """

    def __init__(self, plan: TallyPlan) -> None:
        super().__init__(plan, 0, plan.size)
        shape = (self.members.size, len(plan.variables))
        self.count, self.sum, self.squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self.shift, self.min, self.max = np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, np.nan)

    def add_record(self, record: Mapping[str, Any]) -> None:
        super().add_record(record)
        groups, moments = self.blocks.pop()
        for number in range(len(self.plan.variables)):
            present = moments[:, number, 0] > 0
            self._add_blocks(number, groups[present], moments[present, number])

    @np.errstate(over="ignore", invalid="ignore")
    def _add_blocks(self, number: int, groups: np.ndarray, moments: Floats) -> None:
        count, mean, squares, least, most = moments.T
        shift = self.shift[:, number]
        seen, firsts = np.unique(groups, return_index=True)
        shift[seen] = np.where(np.isnan(shift[seen]), mean[firsts], shift[seen])
        offset = mean - shift[groups]
        np.add.at(self.count[:, number], groups, count)  # `at` adds one term after another
        np.add.at(self.sum[:, number], groups, count * offset)
        np.add.at(self.squares[:, number], groups, squares + count * offset**2)
        np.fmin.at(self.min[:, number], groups, least)
        np.fmax.at(self.max[:, number], groups, most)


@np.errstate(over="ignore", invalid="ignore")
def _moments(values: Floats, firsts: np.ndarray, lengths: np.ndarray) -> Floats:
    """For each run of values: how many are finite, and their mean, squared deviations, least and most."""
    finite = np.isfinite(values)
    if gaps := not finite.all():
        values = np.where(finite, values, np.nan)
    count = np.add.reduceat(finite, firsts, dtype=np.int64) if gaps else lengths
    least, most = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)

    def total(terms: Floats) -> Floats:
        return np.add.reduceat(np.where(finite, terms, 0.0) if gaps else terms, firsts)

    mean = np.clip(total(values) / count, least, most)  # so that equal values have no spread at all
    return np.column_stack([count, mean, total((values - np.repeat(mean, lengths)) ** 2), least, most])
