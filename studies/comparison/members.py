"""The members of a comparison: an ensemble that adds to each member what the theory and the maps say of it."""

import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.chunks import Chunk
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.errors import SaltusError
from saltus.studies.comparison import blocks
from saltus.studies.comparison.findings import FINDINGS
from saltus.studies.comparison.first_order import FirstOrder
from saltus.studies.comparison.maps import MapComparison


class Comparison(Ensemble):
    """It resumes, shards and uses clusters as any ensemble does. `stored` is the result of `plain`, if there is one."""

    def __init__(
        self,
        plain: Ensemble,
        stored: xr.Dataset | None,
        first_order: FirstOrder | None,
        maps: Sequence[MapComparison],
        attrs: Mapping[str, Any],
    ) -> None:
        super().__init__(plain.model, plain.values, plain.settings)
        self.stored, self.first_order, self.maps = stored, first_order, maps
        parts: list[FirstOrder | MapComparison] = [*([first_order] if first_order else []), *maps]
        self.frame = xr.merge([part.frame for part in parts], combine_attrs="no_conflicts").assign_attrs(attrs)
        self._described = {name: attrs for part in parts for name, attrs in part.described.items()}
        self._stored_names = [] if stored is None else _by_member(stored)
        # One run gives both the result and the log that the theory needs.
        self._running = plain
        if stored is None and first_order and first_order.ends_at_horizon:
            length = max(first_order.observer.length, plain.settings.record_events)
            self._running = Ensemble(plain.model, plain.values, plain.settings.replace(record_events=length))
        self._own_names = self._stored_names or list(plain.run(0, 0))
        self._empty = {name: column[:0] for name, column in self.run(0, 1).items()}

    @property
    def member_bytes(self) -> int:
        return sum(column.itemsize * int(np.prod(column.shape[1:])) for column in self._empty.values())

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        if start == stop:
            return self._empty
        most = self.first_order.observer.most_members if self.first_order else stop - start
        pieces = [self._piece(*span, interrupt) for span in Chunk(start, stop, most).pieces()]
        columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        for one in self.maps:
            columns = _joined(columns, one.columns(start, stop, interrupt))
        return columns

    def _piece(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        values, index = self.members.between(start, stop)
        if self.stored is not None:
            own = blocks.read(self.stored, self._stored_names, start, stop)
        else:
            own = self.varied(values) | self._running.run_values(values, index, interrupt)
        added = self.first_order.columns(values, index, own, interrupt) if self.first_order else {}
        if self.stored is None and 0 < (asked := self.settings.record_events) < self._running.settings.record_events:
            own |= {name: column[:, :asked] for name, column in own.items() if _is_logged(name, column)}
        return _joined({name: own[name] for name in self._own_names}, added)

    def describe(self, name: str) -> dict[str, Any] | None:
        if self.stored is not None and name in self._stored_names:
            return dict(self.stored[name].attrs)
        return self._described.get(name)

    def dimensions(self, name: str) -> tuple[str, ...] | None:
        if self.stored is not None and name in self._stored_names:
            return tuple(map(str, self.stored[name].dims[len(self.shape) :]))
        return None

    def annotate(self, result: xr.Dataset) -> xr.Dataset:
        if self.stored is not None:
            rest = self.stored.drop_vars(self._stored_names).compute()
            result = result.assign_coords(rest.coords).assign(rest.data_vars).assign_attrs(rest.attrs)
        attrs = {**self.frame.attrs, "saltus_findings": " ".join(FINDINGS)}
        added = [*(name for name in self._empty if name not in self._own_names), *self.frame.variables, *attrs]
        result = result.assign_coords(self.frame.coords).assign(self.frame.data_vars)
        return result.assign_attrs(attrs, study="compare", comparison_names=json.dumps(added))


def _joined(own: Columns, added: Columns) -> Columns:
    """The first member is run as the comparison is built, so a clash is refused before any work."""
    for name in own.keys() & added.keys():
        raise SaltusError(f"The name {name!r} is also that of a variable in this study's result. Rename it.")
    return own | added


def _by_member(result: xr.Dataset) -> list[str]:
    dims = result["status"].dims
    return [str(n) for n, one in result.data_vars.items() if one.dims[: len(dims)] == dims and one.dtype.kind in "iuf"]


def _is_logged(name: str, column: Any) -> bool:
    return column.ndim > 1 and not name.startswith("trajectory_")
