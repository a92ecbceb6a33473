"""What the kernel's parts share besides a member's state: task numbers, the tables of a job, and constants.

A member alternates between *tasks*, which are arithmetic on a whole pack of lanes, and *logic*, which reads one lane's
rows and chooses that member's next task.
"""

from typing import Any, NamedTuple

import numpy as np

from saltus.codegen.calculus import TINY
from saltus.description.names import STATUSES
from saltus.kernel.state import NOTE_BLOCKS, ROW_BLOCKS, record

# A step's polynomial is trusted to this many times its error estimate.
SAFETY = 16.0
# A guard's band is at least this, which is well above the error that TINY allows in a state.
LEAST_BAND = 1e10 * TINY
# A guard that comes within this many bands of zero has its band measured again, as its terms may have shrunk.
REMEASURE = 2.0**20
# A step's polynomial magnifies the rounding of its stages to at most this many bands.
NOISE_BANDS = 256.0
# A guard is reached from a step's end only if its bend changes its slope by less than about this share on the way.
STRAIGHT = 0.01
# A state starts from rest if its rate at a step's start is less than this share of that at the end.
AT_REST = 1e-6
# This many firings with no time passing are accumulation; twice as many end the member, whatever its zeno modes.
MOST_FIRINGS = 1000
# Newton's method squares an event's error in each arrival, unless the guard is grazing.
MOST_ARRIVALS = 8

# Tasks are numbered TASKS_PER_MODE·mode + kind, and then one for each event's reset. Members wait for the first three
# kinds, and a driver runs the others beside them. The last three are compiled apart, and only for a run that watches.
STEP_TASK, ARRIVE_TASK, EXAMINE_TASK, COMMIT_TASK, PREPARE_TASK, READ_TASK, EXTREMES_TASK, SAMPLE_TASK = range(8)
TASKS_PER_MODE = 8
DONE = -1

# A step's clock, with which its interpolant begins too: when it starts, and how long it takes.
START, DURATION, CLOCK_ROWS = range(3)
# Columns of `starts`, which are followed by the states, the varying parameters, and each signal's table.
BEGIN, UNTIL, PERIOD, DRAW_INDEX, PAUSE_TIME, START_STATE = range(6)
# Columns of `finals`, which are followed by the states or coordinates, the minima and the maxima.
FINAL_STATUS, FINAL_TIME, FINAL_MODE, FINAL_EVENTS, FINAL_CROSSINGS, FINAL_ZENO, FINAL_STEPS, FINAL_STATE = range(8)
# An entry of the event log, which goes on with the states before and after; and of a trajectory, or of the kept
# crossings, which go on with the states and outputs, or the coordinates.
LOG_TIME, LOG_NAME, LOG_MODE, LOG_STATE = range(4)
SAMPLE_MODE, SAMPLE_STATE = range(2)
KEPT_TIME, KEPT_COORDINATES = range(2)

FINISHED, CONVERGED, ZENO, DIVERGED, EVENT_LIMIT, STEP_LIMIT, OUTSIDE_DOMAIN = range(len(STATUSES))
PAUSED = -1  # in place of a status, for a member that is to go on from its Snapshot
SIGNAL, NOISE, PER_EVENT = range(3)
NONE = -1


def _integers(names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), int)


PLAN = record(
    # Counts. The first `shown` states are the model's own.
    _integers("states shown guards outputs coordinates groups switches modes sources members varying")
    # Where each block of the schema starts, in a lane or in the notes.
    | {block.name: int for block in (*ROW_BLOCKS, *NOTE_BLOCKS)}
    # Places in the heap.
    | _integers("varying_rows phase_rows starts times finals log samples kept saved_rows saved")
    # A saved member is its carried rows, its notes and its record. `cause` is the row of that state, or NONE.
    | _integers("saved_row_count note_count pausing resuming cause")
    # The settings.
    | _integers(
        "order watching start_mode section_event max_events crossings pause_crossings keep log_length time_count"
    )
    | {"max_steps": float}
)
# The model's own events come before those of its switches, and guards with a direction before the others. A mode that
# slides along a switch is `shown` as the mode that it slides in.
MODE = record(_integers("first_event first_guarded end_event end_switch guard_count directed_count still shown"))
# `slot` is the guard's place in its mode, and its trace starts at `row`; they, `status` and `zeno` are NONE where there
# is none. Events in one `group` are one event in several modes. The `sequel` is the one in the target mode.
# A `stoppable` guard's rate can change in the reset.
# An event of a `switch` has a `role`, is `timed` if that switch is a matter of time alone, and `jumps` if a formula
# does there.
EVENT = record(
    _integers("name target status zeno resets slot group sequel directed conditional stoppable row")
    | _integers("switch role timed jumps")
    # The next of the model's events with any guard, and the first and the next with this one; or NONE.
    | _integers("next_guarded first_alike next_alike")
)
# Something that rewrites parameter rows during a run. A signal's table is named in `starts`, from `column` on.
SOURCE = record(
    _integers("kind row column table length event") | {"strength": float, "spacing": float, "key": np.uint64}
)


class Job(NamedTuple):
    """One chunk of members. `heap` holds their starts, the tables that they read, and their results."""

    plan: Any
    modes: Any
    events: Any
    sources: Any
    heap: Any
