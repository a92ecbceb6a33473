"""The CPU driver's memory, which outlasts a call so that the driver can stop for a compilation and go on."""

from saltus.kernel.layout import record

POOL = record(
    # Sizes: of the pool, of a member's notes, of its parked rows, and of the list of parameter rows that travel.
    "capacity notes parked travelling "
    # Progress: the next member to start, free slots, tasks met so far, the pack's task, and its prepared mode.
    "started free met task prepared "
    # Lanes that hold a member, and those of them that want the pack's task again.
    "held staying "
    # Steps computed in lanes that held a member, and in all lanes.
    "useful_steps executed_steps "
    # Addresses.
    "plan modes events sources heap pack members all_notes all_parked travelling_rows "
    "code tasks met_tasks slots wants links spare"
)
# `waiting` members are parked in a list that starts at `head`; `demand` counts those in the pack too.
QUEUE = record("head demand met")
# What the driver returns, if not a task that must be compiled first.
COMPLETE, PAUSED = -1, -2
