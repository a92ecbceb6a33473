"""What the kernel's parts say to each other: the rows of a lane, the tables of a job, and shared constants.

A member alternates between *tasks*, which are branch-free arithmetic on a whole pack of lanes (tasks.py), and
*logic*, which reads one lane's rows and chooses that member's next task (steps.py, instants.py).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from saltus.description.names import STATUSES

# Rounding level, relative to a quantity's terms or to the time: 64 units in the last place.
ROUNDING = 2.0**-46
# A step's polynomial is trusted to this many times its error estimate, which is about a quarter of the error of a
# polynomial one degree lower.
SAFETY = 16.0
# In the shortest step, a jump in the flow cannot be placed any better, so this multiple of the tolerance passes.
ERROR_AT_FLOOR = 1e4

# This many firings with no time passing are accumulation; twice as many end the member, whatever its zeno modes.
MOST_FIRINGS = 1000

# Tasks are numbered TASKS_PER_MODE·mode + kind, and then one for each event's reset.
STEP_TASK, ARRIVE_TASK, EXAMINE_TASK, COMMIT_TASK, PREPARE_TASK = range(5)
TASKS_PER_MODE = 5
DONE = -1

# Rows that the job fills. REACH is the share of a step within which an event is reached without another step.
STEP, TOLERANCE, REACH = range(3)
# Rows that a task leaves for the logic. It sees a step where ATTENTION is positive. The step is committed where
# ATTENTION is 0, or the logic makes it so, and otherwise tried again. OWN_REACH is this step's REACH.
SETTLED, ATTENTION, ERROR, STOPS, NEXT_ELAPSED, NEXT_SIZE, NEXT_SCALE, NEXT_BRANCH, OWN_REACH = range(3, 12)
LOOK_AHEAD, INSIDE, UNGUARDED = ERROR, STOPS, ATTENTION  # the same rows, after an examination
# Rows that travel with the member. Time is ORIGIN + ELAPSED·STEP, and SIZE is 1, or 1/2, 1/4, ... after halving.
# SCALE is the largest |state| so far, up to 1. Steps end at STOP, and call the logic from ALARM on.
ORIGIN, ELAPSED, SIZE, SCALE, STOP, ALARM, BUDGET, LIMIT, RESIDUAL, NOISE_BAND, AIM, BRANCH, STATE = range(12, 25)
# BRANCH changes whenever a formula with several pieces goes from one to another.
TRAVELLING = ORIGIN
TIMED = 1e8  # how much more it changes at a switch that is a matter of time alone
# A step ends at LIMIT, if that is finite. RESIDUAL widens the guards' bands, and NOISE_BAND is the widest of them.
# An arrival goes SHIFT further, to the guard in the slot AIM, after a step of LENGTH.
SHIFT, LENGTH = LIMIT, ALARM

# Each watched quantity (a guard or an output) has a trace. Its first five rows are the Bernstein coefficients of its
# polynomial after the first, the last being its value at the step's end.
END, MIDDLE, ESTIMATE, LOOK, NEXT_SIDE, TRACE_ROWS = range(4, 10)
CLEAR, DOUBTFUL, UNRESOLVED = 0.0, 1.0, 2.0
RATE, MAGNITUDE, BAND, STIR, HEADING = range(5)  # the same rows, after an examination
# What stirs a guard: nothing, being on another side than the flow left it on, being nearly at zero, or being there.
QUIET, TURNED, NEARLY, AT_ZERO = 0.0, 1.0, 2.0, 3.0

# Columns of `starts`, which are followed by the states, the varying parameters, and each signal's table.
START_TIME, UNTIL, PERIOD, DRAW_INDEX, START_STATE = range(5)
# Columns of `finals`, which are followed by the states or coordinates, the minima and the maxima.
FINAL_STATUS, FINAL_TIME, FINAL_MODE, FINAL_EVENTS, FINAL_CROSSINGS, FINAL_ZENO, FINAL_STEPS, FINAL_STATE = range(8)
# An entry of the event log, which goes on with the states before and after; and of a trajectory, or of the kept
# crossings, which go on with the states and outputs, or the coordinates.
LOG_TIME, LOG_NAME, LOG_MODE, LOG_STATE = range(4)
SAMPLE_MODE, SAMPLE_STATE = range(2)
KEPT_TIME, KEPT_COORDINATES = range(2)

FINISHED, CONVERGED, ZENO, DIVERGED, EVENT_LIMIT, STEP_LIMIT, OUTSIDE_DOMAIN = range(len(STATUSES))
SIGNAL, NOISE, PER_EVENT = range(3)
NONE = -1


@dataclass(frozen=True)
class Layout:
    """Where the rows of one model lie. Counts of guards and events are the most in any mode."""

    states: int
    leading: int  # the first states, which alone set the scale
    guards: int
    outputs: int
    parameters: int
    events: int
    coordinates: int

    @cached_property
    def rows(self) -> Any:
        watched = self.guards + self.outputs
        sizes = {
            **{"state": self.states, "rates": self.states, "watched": watched, "sides": self.guards},
            **{"lows": self.outputs, "highs": self.outputs, "parameters": self.parameters},
            **{"next_state": self.states, "next_rates": self.states, "traces": watched * TRACE_ROWS},
            **{"whens": self.events, "section": self.coordinates, "hoisted": 0},
        }
        return np.rec.array([tuple(accumulate(sizes.values(), initial=STATE))[:-1]], dtype=record(" ".join(sizes)))[0]


def record(integers: str, floats: str = "", words: str = "") -> np.dtype:
    kinds = ((integers, np.int64), (floats, np.float64), (words, np.uint64))
    # Unless a record is marked as aligned, a GPU reads it a byte at a time.
    fields = np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)
    return np.dtype((np.record, fields), align=True)


PLAN = record(
    # Counts, and rows of a lane.
    "states guards outputs coordinates groups modes sources members varying "
    "rates watched sides lows highs parameters next_state traces whens section "
    # Places in a member's notes.
    "note_bands note_rates note_peaks note_history note_section note_sources "
    # Places in the heap.
    "varying_rows starts times finals log samples kept "
    # The settings.
    "start_mode section_event max_events crossings keep log_length time_count",
    "max_steps",
)
# A mode's guards with a direction come first.
MODE = record("first_event first_guarded end_event guard_count directed_count still")
# `slot` is the guard's place in its mode, and its trace starts at `row`; they, `status` and `zeno` are NONE where there
# is none. Events in one `group` are one event in several modes. A `stoppable` guard's rate can change in the reset.
EVENT = record("next_guarded name target status zeno resets slot group directed stoppable row")
# Something that rewrites parameter rows during a run. A signal's table is named in `starts`, from `column` on.
SOURCE = record("kind row column table length event", "strength spacing", "key")
MEMBER = record(
    # Where it is, and what it has done.
    "index mode event events crossings samples "
    # The current instant.
    "opening entering cursor firings disturbed last_group ending forced arriving pending "
    # Side steps, and the task that follows them.
    "aside resume "
    # The watch for accumulation.
    "anchor seen since cycle patience haven haven_at",
    "rate band clearance thinnest length skipped horizon foreseen shift strobes anchor_time gap ratio zeno_time",
)
# A member's notes begin with this many for each group.
GROUP_NOTES = 3


class Job(NamedTuple):
    """One chunk of members. `heap` holds their starts, the tables that they read, and their results."""

    plan: Any
    modes: Any
    events: Any
    sources: Any
    heap: Any
