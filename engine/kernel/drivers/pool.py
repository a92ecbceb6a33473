"""The CPU driver's memory, which outlasts a call so that the driver can stop for a compilation and go on."""

from saltus.kernel.state import record

_POOL = (
    # Sizes: of the pool, of a member's notes, of its parked rows, of its own parameters and of its interpolant.
    "capacity notes parked travelling interpolated "
    # Progress: the next member to start, free slots, tasks met so far, the pack's task, and its prepared mode.
    "started free met task prepared "
    # Steps computed in lanes that held a member, and in all lanes.
    "useful_steps executed_steps "
    # Addresses.
    "plan modes events sources heap pack members all_notes all_parked travelling_rows "
    "code tasks met_tasks slots wants links spare"
)
POOL = record(dict.fromkeys(_POOL.split(), int))
# `waiting` members are parked in a list that starts at `head`.
QUEUE = record(dict.fromkeys(["head", "waiting", "met"], int))
# What the driver returns, if not a task that must be compiled first.
COMPLETE, YIELDED = -1, -2
