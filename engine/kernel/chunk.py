"""A chunk of members, laid out for a driver: what goes in, and views of what comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from saltus.kernel import job as at
from saltus.kernel import state
from saltus.kernel.job import Job
from saltus.kernel.program import Program
from saltus.kernel.snapshot import HISTORIES, Snapshot
from saltus.values.kinds import Floats

# The parameter rows that each kind of source writes.
SOURCE_ROWS = {at.SIGNAL: 3, at.NOISE: 5, at.PER_EVENT: 1}


@dataclass(frozen=True)
class Source:
    """A signal, a noise or a per-event draw, whose rows start at `parameter`.

    A table is abscissas and ordinates. A signal may have several, of which each member follows one.
    """

    kind: int
    parameter: str
    key: int = 0
    tables: Sequence[tuple[Floats, Floats]] = ()
    event: int = at.NONE
    std: float = 0.0
    spacing: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What all members of a chunk are to do. `max_steps` of 0 means no limit but on members that are stuck."""

    tolerance: float
    start_mode: int
    max_events: int
    max_steps: int = 0
    crossings: int = 0
    pause_crossings: int = 0
    keep: int = 0
    log_length: int = 0
    times: Floats = field(default_factory=lambda: np.empty(0))
    sources: Sequence[Source] = ()


class Chunk:
    """`count` members. Each entry of `values` is a number or has one element a member.

    Its keys are the states, the program's constants, `step`, `start_time`, `until`, `period` and `draw_index` (with
    a leading space, as no name has), and each signal's first parameter for the table that a member follows. With
    `pause_time` among those, members pause there or at the orders' `pause_crossings`. They go on from `resumed`.
    """

    def __init__(
        self,
        program: Program,
        orders: Orders,
        count: int,
        values: Mapping[str, Any],
        allocate: Callable[[int], Any] = np.empty,
        resumed: Snapshot | None = None,
        watching: bool = True,
    ) -> None:
        layout, rows, (modes, events) = program.layout, program.layout.rows, program.tables
        system, shown = program.system, layout.shown
        row_of = {" step": state.STEP} | {name: rows.parameters + i for i, name in enumerate(system.parameters)}
        values = {**values, **{name: values[setting] for name, setting in system.settings.items()}}
        drawn = {source.parameter for source in orders.sources}
        given = {row_of[name]: value for name, value in values.items() if name in row_of and name not in drawn}
        varying = [row for row, value in given.items() if np.ndim(value)]
        self.program, self.rows = program, np.zeros(program.row_count)
        for row in given.keys() - varying:
            self.rows[row] = given[row]
        # An arrival's error over this share of a step is far below the tolerance, even at many times the share.
        self.rows[[state.TOLERANCE, state.REACH]] = orders.tolerance, 0.3 * orders.tolerance ** (1 / 3)
        self.rows[state.WATCHING] = watching = watching and bool(layout.outputs or len(orders.times))
        rewritten = [row_of[s.parameter] + k for s in orders.sources for k in range(SOURCE_ROWS[s.kind])]
        self.travelling = np.array([*varying, *rewritten], np.int64)

        columns = [values[name] for name in (" start_time", " until", " period", " draw_index")]
        columns.append(values.get(" pause_time", np.inf))
        columns += [*(values[symbol.name] for symbol in program.model.states), *(given[row] for row in varying)]
        tables: list[Floats] = []
        sources = []
        for source in orders.sources:
            lengths = np.array([len(abscissas) for abscissas, _ in source.tables] or [0])
            places = sum(map(len, tables)) + 2 * (np.cumsum(lengths) - lengths)
            tables += [part for table in source.tables for part in table]
            fields = (source.kind, row_of[source.parameter], len(columns), places[0], lengths[0], source.event)
            sources.append((*fields, source.std, source.spacing, source.key))
            if source.kind == at.SIGNAL:
                columns += [places[values[source.parameter]], lengths[values[source.parameter]]]

        groups, switches = int(events["group"].max(initial=-1)) + 1, system.switches
        self.note_blocks = layout.notes(groups, len(switches.phases), len(sources))
        self.notes = max(block.stop for block in self.note_blocks.values())
        self.saved_rows = [*range(state.FIRST_CARRIED, rows.parameters), *rewritten]
        saved = len(self.saved_rows) + self.notes + len(state.MEMBER.names or ())
        pausing = " pause_time" in values or orders.pause_crossings > 0
        lists: dict[str, Any] = {
            "tables": np.concatenate([[], *tables]),
            "times": orders.times,
            "varying_rows": varying,
            "phase_rows": [state.STATE + system.states.index(name) for name in switches.phases],
            "saved_rows": self.saved_rows,
        }
        shapes = {
            **{name: (len(entries),) for name, entries in lists.items()},
            "starts": (len(columns), count),
            "finals": (
                at.FINAL_STATE + (layout.coordinates if orders.crossings else shown) + 2 * layout.outputs,
                count,
            ),
            "log": (count, orders.log_length, at.LOG_STATE + 2 * shown),
            "samples": (count, len(orders.times), at.SAMPLE_STATE + shown + layout.outputs),
            "kept": (count, orders.keep, at.KEPT_COORDINATES + layout.coordinates),
            "saved": (count, saved if pausing or resumed else 0),
        }
        places_in_heap, size = _places({name: int(np.prod(shape)) for name, shape in shapes.items()})
        heap = allocate(size)
        self.parts = {name: np.ndarray(shape, float, heap, 8 * places_in_heap[name]) for name, shape in shapes.items()}
        heap[places_in_heap["log"] :] = np.nan
        for name, entries in (lists | (resumed.parts if resumed else {})).items():
            self.parts[name][:] = entries
        for index, column in enumerate(columns):
            self.parts["starts"][index] = column

        section = program.section
        plan = {
            **vars(layout),
            **{name: rows[name] for name in rows.dtype.names},
            **vars(orders),
            **places_in_heap,
            **{name: block.start for name, block in self.note_blocks.items()},
            **{"switches": len(switches.phases), "order": program.method.order, "watching": watching},
            **{"saved_row_count": len(self.saved_rows), "note_count": self.notes},
            **{"pausing": pausing, "resuming": resumed is not None},
            "cause": state.STATE + system.states.index(switches.cause) if switches.cause else at.NONE,
            **{"groups": groups, "modes": len(modes), "sources": len(sources), "members": count},
            **{"varying": len(varying), "time_count": len(orders.times)},
            "section_event": program.model.event_names.index(section.event) if section and section.event else at.NONE,
        }
        self.plan = np.rec.array([tuple(plan[name] for name in at.PLAN.names or ())], dtype=at.PLAN)
        self.job = Job(self.plan[0], modes, events, np.array(sources, at.SOURCE), heap)

    def snapshot(self) -> Snapshot:
        """The members that have paused, once the chunk has run."""
        paused = np.flatnonzero(self.parts["finals"][at.FINAL_STATUS] == at.PAUSED)
        first, blocks = state.FIRST_CARRIED, self.program.layout.blocks()
        places: dict[str, Any] = {
            item.name: row - first for row, item in enumerate(state.SCHEMA[: state.STATE]) if row >= first
        }
        carried = [item.name for item in state.ROW_BLOCKS if item.phase is state.CARRIED]
        places |= {name: np.array(blocks[name], int) - first for name in carried}
        places |= {name: np.array(block, int) + len(self.saved_rows) for name, block in self.note_blocks.items()}
        places |= {name: k for k, name in enumerate(state.MEMBER.names or (), len(self.saved_rows) + self.notes)}
        return Snapshot(paused, {name: self.parts[name][paused] for name in ("saved", *HISTORIES)}, places)


def _places(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = accumulate(sizes.values(), initial=0)
    return dict(zip(sizes, starts, strict=True)), total
