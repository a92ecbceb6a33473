"""A chunk of members, laid out for a driver: what goes in, and views of what comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from saltus.kernel import layout as at
from saltus.kernel.layout import Job
from saltus.kernel.program import Program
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
    keep: int = 0
    log_length: int = 0
    times: Floats = field(default_factory=lambda: np.empty(0))
    sources: Sequence[Source] = ()


class Chunk:
    """`count` members. Each entry of `values` is a number or has one element a member.

    Its keys are the states, the program's constants, `step`, `start_time`, `until`, `period` and `draw_index` (with
    a leading space, as no name has), and each signal's first parameter for the table that a member follows.
    """

    def __init__(
        self,
        program: Program,
        orders: Orders,
        count: int,
        values: Mapping[str, Any],
        allocate: Callable[[int], Any] = np.empty,
    ) -> None:
        layout, rows, (modes, events) = program.layout, program.layout.rows, program.tables
        row_of = {" step": at.STEP} | {name: rows.parameters + i for i, name in enumerate(program.parameters)}
        drawn = {source.parameter for source in orders.sources}
        given = {row_of[name]: value for name, value in values.items() if name in row_of and name not in drawn}
        varying = [row for row, value in given.items() if np.ndim(value)]
        self.program, self.rows = program, np.zeros(program.row_count)
        for row in given.keys() - varying:
            self.rows[row] = given[row]
        # Heun's error over this share of a step is under a hundredth of the tolerance.
        self.rows[[at.TOLERANCE, at.REACH]] = orders.tolerance, 0.3 * orders.tolerance ** (1 / 3)
        rewritten = [row_of[s.parameter] + k for s in orders.sources for k in range(SOURCE_ROWS[s.kind])]
        self.travelling = np.array([*varying, *rewritten], np.int64)

        columns = [values[name] for name in (" start_time", " until", " period", " draw_index")]
        columns += [*(values[state.name] for state in program.model.states), *(given[row] for row in varying)]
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

        kept_state = layout.coordinates if orders.crossings else layout.states
        shapes = {
            "tables": (sum(map(len, tables)),),
            "times": (len(orders.times),),
            "varying_rows": (len(varying),),
            "starts": (len(columns), count),
            "finals": (at.FINAL_STATE + kept_state + 2 * layout.outputs, count),
            "log": (count, orders.log_length, at.LOG_STATE + 2 * layout.states),
            "samples": (count, len(orders.times), at.SAMPLE_STATE + layout.states + layout.outputs),
            "kept": (count, orders.keep, at.KEPT_COORDINATES + layout.coordinates),
        }
        places_in_heap, size = _places({name: int(np.prod(shape)) for name, shape in shapes.items()})
        heap = allocate(size)
        self.parts = {name: np.ndarray(shape, float, heap, 8 * places_in_heap[name]) for name, shape in shapes.items()}
        self.parts["tables"][:], self.parts["times"][:] = np.concatenate([[], *tables]), orders.times
        self.parts["varying_rows"][:], heap[places_in_heap["log"] :] = varying, np.nan
        for index, column in enumerate(columns):
            self.parts["starts"][index] = column

        groups = int(events["group"].max(initial=-1)) + 1
        places_in_notes, self.notes = _places(
            {
                "note_groups": groups * at.GROUP_NOTES,
                "note_bands": layout.guards + layout.outputs,
                "note_rates": layout.guards,
                "note_peaks": layout.outputs,
                "note_history": 2 * layout.states,
                "note_section": 2 * layout.coordinates + 1,
                "note_sources": len(sources),
            }
        )
        section = program.section
        plan = {
            **vars(layout),
            **{name: rows[name] for name in rows.dtype.names},
            **vars(orders),
            **places_in_heap,
            **places_in_notes,
            **{"groups": groups, "modes": len(modes), "sources": len(sources), "members": count},
            **{"varying": len(varying), "time_count": len(orders.times)},
            "section_event": program.model.event_names.index(section.event) if section and section.event else at.NONE,
        }
        self.plan = np.rec.array([tuple(plan[name] for name in at.PLAN.names or ())], dtype=at.PLAN)
        self.job = Job(self.plan[0], modes, events, np.array(sources, at.SOURCE), heap)


def _places(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = accumulate(sizes.values(), initial=0)
    return dict(zip(sizes, starts, strict=True)), total
