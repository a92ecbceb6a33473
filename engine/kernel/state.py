"""The schema of a member's state: each field's name, type, phase and meaning.

The rows of a lane, the record that the logic keeps, and the contents of a Snapshot all come from here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np


class Phase(Enum):
    SETTING = "a row that the job fills, and that is the same throughout a member's run"
    REPORT = "a row that a task leaves for the logic or for the next task on the same pack"
    CARRIED = "a row that goes with the member wherever it is parked"
    WATCHED = "the same, but only in a run that follows outputs or has output times"
    PRIVATE = "the logic's own, which tasks never see"


class Field(NamedTuple):
    """A single value, or with `per` a block of `width` values for each of that count of a Layout."""

    name: str
    type: type
    phase: Phase
    meaning: str
    per: str = ""
    width: int = 1


SCHEMA: list[Field] = []
SETTING, REPORT, CARRIED, WATCHED, PRIVATE = Phase


def _row(name: str, phase: Phase, meaning: str) -> int:
    SCHEMA.append(Field(name, float, phase, meaning))
    return len(SCHEMA) - 1


STEP = _row("step", SETTING, "the spacing of the grid")
TOLERANCE = _row("tolerance", SETTING, "the error allowed, as a share of each state's motion")
REACH = _row("reach", SETTING, "the share of a step within which an event is reached without another step")
WATCHING = _row("watching", SETTING, "1 if steps leave their interpolants")

ATTENTION = _row("attention", REPORT, "positive if the logic must see the step, 0 to commit it, negative to retry")
ERROR = _row("error", REPORT, "the step's error over that allowed")
MOVING_ERROR = _row("moving_error", REPORT, "in a careful step, the same without the states that start from rest")
JAGGED = _row("jagged", REPORT, "1 if the error of a step that was not careful could be that of noise")
UNRESOLVED = _row("unresolved", REPORT, "1 if a primitive's argument shows that the step could hide something")
POLE = _row("pole", REPORT, "NEAR_POLE if only the rounding at a pole excuses the error, ACROSS_POLE if it passes one")
STOPS = _row("stops", REPORT, "1 if the step ends at the stop")
NEXT_ELAPSED = _row("next_elapsed", REPORT, "`elapsed` at the step's end")
NEXT_SIZE = _row("next_size", REPORT, "`size` after the step")
OWN_REACH = _row("own_reach", REPORT, "`reach` for this step, which counts times `room`")
ROOM = _row("room", REPORT, "the share of the step, up to 1, within which no formula bends sharply at its end")
URGENCY = _row("urgency", REPORT, "one over the time within which a guard that clearly moves leaves its band")
OUTLOOK = _row("outlook", REPORT, "the place in its mode of the first event on the one guard that matters")
INSIDE = _row("inside", REPORT, "1 if the examined state is in its mode's domain")
UNGUARDED = _row("unguarded", REPORT, "how many events without a guard have their `when` true there")
SETTLED = _row("settled", REPORT, "1 if the section's `settled` holds there")
WATCH_SHARE = _row("watch_share", REPORT, "how much of the interpolant to search for extremes; 0 for none")
SAMPLE_TIME = _row("sample_time", REPORT, "the output time to interpolate to; NaN for none")

START_TIME = _row("start_time", CARRIED, "when the member began")
ORIGIN = _row("origin", CARRIED, "the time of the last instant, where the grid starts")
ELAPSED = _row("elapsed", CARRIED, "the time since then, in units of `step`")
SIZE = _row("size", CARRIED, "the present steps' length in those units: 1, or 1/2, 1/4, ... after halving")
STOP = _row("stop", CARRIED, "the next time at which a step must end")
LIMIT = _row("limit", CARRIED, "the `elapsed` at which the next step is aimed to end, if it is finite")
BUDGET = _row("budget", CARRIED, "the steps that are left")
CAREFUL = _row("careful", CARRIED, "1 if the next step must measure its formulas' rounding, NOISY if all must")
PENDING = _row("pending", CARRIED, "1 while a section crossing waits for its instant to be over")
AIM = _row("aim", CARRIED, "the slot of the guard that is within reach, or NONE")
SHIFT = _row("shift", CARRIED, "the time that the arrival has yet to cover")
LENGTH = _row("length", CARRIED, "the duration of the step before the arrival, times its `room`")
STATE, FIRST_CARRIED = len(SCHEMA), START_TIME

# The attention for a step that plainly ends within reach of the guard at `aim`, and of nothing else.
ARRIVES = 0.5
# The outlook, unless it is one guard, which on arrival plainly fires: none can fire, or more than one may.
CALM, UNCLEAR = -1.0, -2.0
NEAR_POLE, ACROSS_POLE = 1.0, 2.0
NOISY = 2.0

# A guard's trace. After a step: its inner Bernstein coefficients, which come first, its last value, their error, a
# verdict, and its side at the end.
END, ESTIMATE, VERDICT, NEXT_SIDE = range(4, 8)
CLEAR, DOUBTFUL, ROUGH = 0.0, 1.0, 2.0
# After an examination: its rate, its band at rest and with its motion in the time's rounding,
# how near to zero it is, and its sign or at zero the way that it clearly moves. NEXT_SIDE is set too.
RATE, RESTING_BAND, BAND, NEARNESS, HEADING, TRACE_ROWS = range(8, 14)
# Nearness: away from zero; the same, on another side than the flow left it on; nearly at zero; at zero.
AWAY, TURNED, NEARLY, AT_ZERO = 0.0, 1.0, 2.0, 3.0
# What is known of a group of events at an instant: its standing, the side that its guard came from, its rate when it
# fired, and the level up to which that guard counts as zero, with the instant for which this holds.
STANDING, SIDE, FIRED_AT, LEVEL, LEVEL_INSTANT, GROUP_NOTES = range(6)

# Of a switch: when it was last crossed upward, and at all; its longest interval and largest excursion between
# crossings; and when its argument was last found standing on a threshold.
RISEN_AT, CROSSED_AT, LONGEST, LARGEST, STOOD_AT, SWITCH_NOTES = range(6)

SCHEMA += [
    Field("state", float, CARRIED, "the model's states, and then those that the kernel adds", "states"),
    Field("rates", float, CARRIED, "the rates of the model's own", "shown"),
    Field(
        "blur", float, CARRIED, "how far off each of those may be, by noise or as an instant's time is rounded", "shown"
    ),
    # A state that starts from rest has instead, as a negative number, a share of the motion that lies ahead of it.
    Field(
        "swings", float, CARRIED, "the most that each of the model's own has moved in a step since an event", "shown"
    ),
    Field("values", float, CARRIED, "the guards' values", "guards"),
    Field("sides", float, CARRIED, "the sign that each had when it was last outside its band, or 0", "guards"),
    Field("bands", float, CARRIED, "how near to zero each counts as zero", "guards"),
    Field("readings", float, CARRIED, "the outputs' values", "outputs"),
    Field("lows", float, CARRIED, "their minima so far", "outputs"),
    Field("highs", float, CARRIED, "their maxima so far", "outputs"),
    Field("parameters", float, SETTING, "constants and inputs' pieces; those that vary are carried", "parameters"),
    Field("next_state", float, REPORT, "the state at the step's end", "states"),
    Field("next_rates", float, REPORT, "its rates", "states"),
    Field("traces", float, REPORT, "what the task found of each guard", "guards", TRACE_ROWS),
    Field("whens", float, REPORT, "each event's condition", "events"),
    Field("section", float, REPORT, "the section's coordinates", "coordinates"),
    Field("sample", float, REPORT, "the states and then the outputs at `sample_time`", "sampled"),
    Field("interpolant", float, WATCHED, "the last step: its times, inputs' pieces and polynomials", "interpolated"),
    Field("hoisted", float, REPORT, "what a mode makes of the constants, in as many rows as it needs", "nothing"),
    #
    Field("index", int, PRIVATE, "its place in the chunk"),
    Field("mode", int, PRIVATE, "its mode"),
    Field("event", int, PRIVATE, "the event that fired last"),
    Field("events", int, PRIVATE, "how many have fired"),
    Field("crossings", int, PRIVATE, "how often it has crossed the section"),
    Field("samples", int, PRIVATE, "the output times that are behind it"),
    Field("strobes", float, PRIVATE, "the periods of a stroboscopic section that are behind it"),
    Field("unwatched", int, PRIVATE, "whether its last step waits for an arrival, to be watched up to there"),
    Field("resuming", int, PRIVATE, "whether it has yet to be restored from its Snapshot"),
    # Steps that fail.
    Field("failed_at", float, PRIVATE, "the time from which a step last failed"),
    Field("failures", int, PRIVATE, "how many have failed from there"),
    Field("failed_size", float, PRIVATE, "the `size` of the first of them"),
    Field("failed_error", float, PRIVATE, "and its error"),
    Field("noisy", int, PRIVATE, "whether a shorter step has ever failed to lessen a jagged error"),
    Field("retries", int, PRIVATE, "how many have failed in all"),
    Field("run_up", int, PRIVATE, "how many of the last of those failed only for states that start from rest"),
    Field("crawl_time", float, PRIVATE, "when it last took a failed step, as none could be shorter"),
    Field("crawls", int, PRIVATE, "how many of those it has taken in quick succession"),
    Field("stall_time", float, PRIVATE, "the last instant that a step sent back to the logic"),
    Field("stall", int, PRIVATE, "the mode and guard for which that first happened there"),
    Field("stalls", int, PRIVATE, "how often it has happened there"),
    Field("delays", int, PRIVATE, "how many such instants in a row it has left by letting time pass"),
    # The present instant.
    Field("instant", float, PRIVATE, "the time of the arrival that began it"),
    Field("arriving", int, PRIVATE, "the arrivals tried so far"),
    Field("opening", int, PRIVATE, "whether only the flow has told the guards' sides"),
    Field("entering", int, PRIVATE, "whether the mode has just been entered"),
    Field("cursor", int, PRIVATE, "the first event without a guard that may still fire"),
    Field("forced", int, PRIVATE, "the slot of a guard that a step has shown to cross here, or NONE"),
    Field("involved", int, PRIVATE, "whether anything is noted here of other guards than the first that fired"),
    Field("probed", int, PRIVATE, "the slot of a guard whose hop is being followed, or NONE"),
    Field("probe_time", float, PRIVATE, "the time to come back to"),
    Field("landing", int, PRIVATE, "the first event whose `when` holds where that hop lands, or NONE"),
    Field("firings", int, PRIVATE, "the events fired here"),
    Field("disturbed", int, PRIVATE, "whether one of them had a reset"),
    Field("last_group", int, PRIVATE, "the group of the last one with a guard"),
    Field("rate", float, PRIVATE, "that guard's rate as it fired"),
    Field("band", float, PRIVATE, "and its band"),
    Field("ending", int, PRIVATE, "the status to end with once the outputs are known, or NONE"),
    Field("switch_time", float, PRIVATE, "when a switch was last crossed"),
    Field("switchings", int, PRIVATE, "how many in a row before it were crossed as in chatter"),
    # The watch for accumulation.
    Field("anchor", int, PRIVATE, "the event whose firings are followed, or NONE"),
    Field("anchor_time", float, PRIVATE, "when it last fired"),
    Field("seen", int, PRIVATE, "how often it has fired"),
    Field("remembered", int, PRIVATE, "how many of those firings in a row have left their `history`"),
    Field("since", int, PRIVATE, "the firings since then"),
    Field("cycle", int, PRIVATE, "the firings in its last interval"),
    Field("patience", int, PRIVATE, "how many may come before another event becomes the anchor"),
    Field("gap", float, PRIVATE, "its last interval"),
    Field("ratio", float, PRIVATE, "that over the interval before"),
    Field("depth", float, PRIVATE, "its guard's excursion in that interval, roughly"),
    Field("deepest", float, PRIVATE, "the largest of those since the intervals began to shrink"),
    Field("fired_time", float, PRIVATE, "when any guard last fired"),
    Field("shallowest", float, PRIVATE, "the least excursion, in bands, of a guard that fired in the last interval"),
    Field("clearance", float, PRIVATE, "how soon another guard could reach zero"),
    Field("skipped", float, PRIVATE, "the time just skipped to reach a limit"),
    Field("zeno_mode", int, PRIVATE, "the zeno mode of the latest event that has one, or NONE"),
    Field("zeno_event", int, PRIVATE, "the count of events when that one fired"),
    Field("zeno_time", float, PRIVATE, "when events last accumulated"),
    #
    Field("group_notes", float, PRIVATE, "what is known of each group of events", "groups", GROUP_NOTES),
    Field("departures", float, PRIVATE, "each guard's rate on leaving the last instant", "guards"),
    Field("heights", float, PRIVATE, "its largest value at a failed step since then", "guards"),
    Field("anchor_rates", float, PRIVATE, "its rate when the anchor last fired", "guards"),
    Field("largest", float, PRIVATE, "each state's largest value at the start or at a failed step", "states"),
    Field(
        "history",
        float,
        PRIVATE,
        "the states after the anchor's last two firings, and the rates before the last",
        "states",
        3,
    ),
    Field("before_probe", float, PRIVATE, "the states to come back to, and their blur", "shown", 2),
    Field("crossing", float, PRIVATE, "the pending crossing's coordinates, and whether it is settled", "crossed"),
    Field("last_crossing", float, PRIVATE, "the last crossing's coordinates", "coordinates"),
    Field("switch_notes", float, PRIVATE, "what is known of each switch", "switches", SWITCH_NOTES),
    Field("cursors", float, PRIVATE, "each signal's piece, or the count of each parameter's draws", "sources"),
]


def record(fields: Mapping[str, type]) -> np.dtype:
    # Unless a record is marked as aligned, a GPU reads it a byte at a time.
    kinds = {int: np.int64, float: np.float64}
    plain = np.dtype([(name, kinds.get(kind, kind)) for name, kind in fields.items()], align=True)
    return np.dtype((np.record, plain), align=True)


MEMBER = record({field.name: field.type for field in SCHEMA if field.phase is PRIVATE and not field.per})
ROW_BLOCKS = [field for field in SCHEMA if field.per and field.phase is not PRIVATE]
NOTE_BLOCKS = [field for field in SCHEMA if field.per and field.phase is PRIVATE]


@dataclass(frozen=True)
class Layout:
    """The counts that place one model's blocks. Those of guards and events are the most in any mode."""

    states: int
    shown: int  # the first states, which are the model's own
    guards: int
    outputs: int
    parameters: int
    held: int  # the last parameters, which are inputs' pieces
    events: int
    coordinates: int
    coefficients: int  # of the method's interpolant

    @cached_property
    def rows(self) -> Any:
        """The first row of each block."""
        starts = {name: block.start for name, block in self.blocks().items()}
        return np.rec.array([tuple(starts.values())], dtype=record(dict.fromkeys(starts, int)))[0]

    def blocks(self) -> dict[str, range]:
        return _place(ROW_BLOCKS, self._counts(), STATE)

    def notes(self, groups: int, switches: int, sources: int) -> dict[str, range]:
        """Where the private blocks lie in a member's notes."""
        return _place(NOTE_BLOCKS, self._counts() | {"groups": groups, "switches": switches, "sources": sources}, 0)

    def polynomial_of(self, place: int) -> int:
        """Where a moving state's start and coefficients lie in the interpolant, after the step's times and pieces."""
        return 2 + self.held + place * (1 + self.coefficients)

    def _counts(self) -> dict[str, int]:
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        interpolated = self.polynomial_of(self.states)
        derived = {"sampled": self.states + self.outputs, "interpolated": interpolated, "crossed": self.coordinates + 1}
        return own | derived | {"nothing": 0}


def _place(blocks: list[Field], counts: Mapping[str, int], first: int) -> dict[str, range]:
    edges = list(accumulate((counts[block.per] * block.width for block in blocks), initial=first))
    return {block.name: range(start, end) for block, start, end in zip(blocks, edges, edges[1:], strict=False)}
