"""The attractors that have been found: one row, an *orbit*, for each attractor at each setting of the parameters."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from saltus.studies.grouping import Ints
from saltus.values.kinds import Floats

NONE = -1
APERIODIC = -1


@dataclass(frozen=True, eq=False)
class Catalogue:
    """An orbit's `period` is its number of crossings, or `APERIODIC`, or 0 where its members end with `status`.

    A member belongs to a periodic or a resting orbit if it is in its `mode` with |shape (x − centre)| ≤ 1, where
    `shape` is upper triangular. For an aperiodic one `shape` scales distances, and `reach` holds the typical and the
    largest distance of a member's crossings from its points. `points` holds each orbit's `length` points in turn.
    """

    setting: Ints
    period: Ints
    status: Ints
    mode: Ints
    length: Ints
    centre: Floats
    shape: Floats
    reach: Floats
    points: Floats

    @classmethod
    def of(cls, setting: Ints, centre: Floats, shape: Floats, **fields: np.ndarray | int) -> "Catalogue":
        count = len(setting)
        whole = {"period": 0, "status": NONE, "mode": NONE, "length": 1}
        columns = {name: np.full(count, fields.get(name, default), np.int64) for name, default in whole.items()}
        reach, points = np.asarray(fields.get("reach", np.zeros((count, 2)))), np.asarray(fields.get("points", centre))
        return cls(setting=setting, centre=centre, shape=shape, reach=reach, points=points, **columns)

    @classmethod
    def empty(cls, size: int) -> "Catalogue":
        return cls.of(np.empty(0, np.int64), np.empty((0, size)), np.empty((0, size, size)))

    def __len__(self) -> int:
        return len(self.setting)

    def joined(self, *others: "Catalogue") -> "Catalogue":
        names = [field.name for field in dataclasses.fields(self)]
        return Catalogue(**{name: np.concatenate([getattr(one, name) for one in (self, *others)]) for name in names})

    @cached_property
    def first_point(self) -> Ints:
        return np.cumsum(self.length) - self.length

    def points_of(self, row: int) -> Floats:
        return self.points[self.first_point[row] : self.first_point[row] + self.length[row]]

    def slots(self, chosen: np.ndarray, settings: int) -> Ints:
        """The chosen rows of each setting, padded with `NONE`."""
        rows = np.flatnonzero(chosen)
        table = np.full((settings, np.bincount(self.setting[rows], minlength=1).max()), NONE)
        table[self.setting[rows], ranks(self.setting[rows])] = rows
        return table

    def holding(self, slots: Ints, points: Floats, modes: Ints, statuses: Ints | int = NONE) -> Ints:
        """The first of each member's `slots` that holds its point, or `NONE`."""
        found = np.full(len(points), NONE)
        for rows in slots.T[::-1]:
            offsets = (self.shape[rows] * (points - self.centre[rows])[:, None, :]).sum(axis=2)
            # The kernel made the same test with other rounding.
            inside = ((offsets**2).sum(axis=1) <= 1 + 1e-9) & (self.mode[rows] == modes)
            found = np.where((rows != NONE) & inside & (self.status[rows] == statuses), rows, found)
        return found

    def to_variables(self) -> dict[str, xr.Variable]:
        inner = {"centre": ["orbit_row"], "shape": ["orbit_row", "orbit_column"], "reach": ["orbit_quantile"]}
        found = {f"orbit_{name}": xr.Variable(["orbit", *inner.get(name, [])], getattr(self, name)) for name in _ROWS}
        return found | {"orbit_points": xr.Variable(["orbit_point", "orbit_row"], self.points)}

    @classmethod
    def from_result(cls, result: xr.Dataset) -> "Catalogue":
        return cls(**{name: result[f"orbit_{name}"].values for name in (*_ROWS, "points")})


_ROWS = ("setting", "period", "status", "mode", "length", "centre", "shape", "reach")


def ranks(groups: Ints) -> Ints:
    """Each item's place among those of its own group."""
    order = np.argsort(groups, kind="stable")
    found = np.empty(len(groups), np.int64)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found


def diagonal(entries: Floats) -> Floats:
    return entries[..., None] * np.eye(entries.shape[-1])
