"""Following members until they are in an attractor of the catalogue, or end, or run out of crossings."""

import threading

import numpy as np

from saltus.description.names import NUMERICAL_FAILURES, STATUSES
from saltus.ensemble.columns import Columns
from saltus.mechanics.transitions import INDETERMINATE
from saltus.studies.basins import clouds
from saltus.studies.basins.catalogue import APERIODIC, NONE, Catalogue
from saltus.studies.basins.walker import Walker
from saltus.studies.grouping import Ints, places_by_value
from saltus.values.kinds import Floats

FINISHED, CONVERGED, ZENO = (STATUSES.index(name) for name in ("finished", "converged", "zeno"))
# What the kernel cannot recognise is looked for after this many crossings. A walk starts anew each time, since a
# section need not hold enough to go on from bit for bit, and that adds a third to the work at most.
_STAGES = (128, 512, 2048, 8192)


class Fates:
    """A member's fate depends on the catalogue and on that member alone."""

    def __init__(self, walker: Walker, catalogue: Catalogue) -> None:
        self.walker, self.catalogue = walker, catalogue
        count, size = len(walker.table), len(walker.coordinates)
        kinds = (catalogue.period > 0, catalogue.period == 0, catalogue.period == APERIODIC)
        self.cycles, self.rests, self.clouds = (catalogue.slots(kind, count) for kind in kinds)
        # The number of slots is part of the compiled model, so it takes few values.
        slots = max(2, 1 << (self.cycles.shape[1] - 1).bit_length())
        self.traps = np.zeros((count, slots, 1 + size + size * (size + 1) // 2))
        self.traps[..., 0] = NONE
        numbers = np.column_stack([catalogue.mode, catalogue.centre, catalogue.shape[:, *np.triu_indices(size)]])
        self.traps[np.nonzero(self.cycles != NONE)] = numbers[self.cycles[self.cycles != NONE]]

        assert walker.model.section
        self.strobed_rest = walker.model.section.period is not None and bool(walker.still.any())
        no_rest = (*NUMERICAL_FAILURES, "finished", "outside_domain", INDETERMINATE)
        self._can_rest = np.array([name not in no_rest for name in walker.model.statuses])

    def follow(
        self, starts: Floats, settings: Ints, crossings: int, interrupt: threading.Event | None = None
    ) -> tuple[Ints, Columns]:
        """Each member's row in the catalogue, or `NONE`, and the columns of its walk."""
        staged = self.clouds.size or self.strobed_rest
        stages = [*(stage for stage in _STAGES if staged and 2 * stage <= crossings), crossings]
        rows, columns = self._stage(starts, settings, stages[0], interrupt)
        for stage in stages[1:]:
            if len(left := np.flatnonzero((rows == NONE) & (columns["status"] == FINISHED))):
                rows[left], more = self._stage(starts[left], settings[left], stage, interrupt)
                for name, column in columns.items():
                    column[left] = more[name]
        return rows, columns

    def at_rest(self, columns: Columns) -> np.ndarray:
        """Members that ended as their events accumulated, or in a mode where nothing moves."""
        status = columns["status"]
        return np.asarray((status == ZENO) | (self._can_rest[status] & self.walker.still[columns["mode"]]))

    def undecided(self, rows: Ints, columns: Columns) -> np.ndarray:
        return np.asarray((rows == NONE) & ((columns["status"] == FINISHED) | self.at_rest(columns)))

    def rows_of(self, columns: Columns, settings: Ints, crossings: int) -> Ints:
        """Of members in a trap or at rest. Under a stroboscope, those at rest become `converged` only here."""
        status, modes, ends = columns["status"], columns["mode"], self.walker.points(columns)
        rows, own = np.full(len(status), NONE), np.flatnonzero((status == CONVERGED) & (columns["crossings"] > 0))
        rows[own] = self.catalogue.holding(self.cycles[settings[own]], ends[own], modes[own])
        if self.strobed_rest and len(own := np.flatnonzero((status == FINISHED) & self.walker.still[modes])):
            # What a whole period of the forcing does not wake stays at rest.
            later = self.walker.restart(ends[own], settings[own], modes[own], np.ones(len(own), int))
            status[own[(later["events"] == 0) & (columns["crossings"][own] == crossings)]] = CONVERGED
        own = np.flatnonzero((rows == NONE) & self.at_rest(columns))
        rows[own] = self.catalogue.holding(self.rests[settings[own]], ends[own], modes[own], status[own])
        return rows

    def _stage(
        self, starts: Floats, settings: Ints, crossings: int, interrupt: threading.Event | None
    ) -> tuple[Ints, Columns]:
        walker = self.walker
        kept = {"keep": clouds.WINDOW} if self.clouds.size and crossings >= clouds.WINDOW else {}
        columns = walker.walk(starts, settings, crossings, traps=self.traps, interrupt=interrupt, **kept)
        rows, status = self.rows_of(columns, settings, crossings), columns["status"]
        if kept:
            own = np.flatnonzero(status == FINISHED)
            rows[own] = self._nearest_cloud(walker.points(columns, "trajectory_")[own], settings[own])
            status[own[rows[own] != NONE]] = CONVERGED
        return rows, {name: column for name, column in columns.items() if not name.startswith("trajectory_")}

    def _nearest_cloud(self, tails: Floats, settings: Ints) -> Ints:
        rows, least = np.full(len(tails), NONE), np.full(len(tails), np.inf)
        for setting, own in places_by_value(settings):
            for row in self.clouds[setting][self.clouds[setting] != NONE]:
                distance = clouds.remoteness(self.catalogue, row, clouds.tree_of(self.catalogue, row), tails[own])
                nearer = distance < least[own]
                rows[own[nearer]], least[own[nearer]] = row, distance[nearer]
        return rows
