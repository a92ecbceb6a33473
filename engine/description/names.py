"""The names that results use, which a model therefore cannot."""

from collections import Counter
from collections.abc import Iterable

from saltus.errors import SaltusError

# A status's code is its place here; terminal events follow, in the order of their declaration.
STATUSES = ("finished", "converged", "zeno", "diverged", "event_limit", "step_limit", "outside_domain")
NUMERICAL_FAILURES = ("diverged", "event_limit", "step_limit")

RESULT_NAMES = (
    *("time", "mode", "events", "status", "member", "until", "start_time", "zeno_time", "crossing", "crossings"),
    *("event", "event_time", "event_name", "event_mode", "output_time"),
)


def check_result_names(states: Iterable[str], outputs: Iterable[str], others: Iterable[str]) -> None:
    """Refuse names that would stand for two things in a result."""
    states, outputs = list(states), list(outputs)
    derived = [f"{prefix}_{name}" for prefix in ("initial", "trajectory", "before", "after") for name in states]
    derived += [f"{prefix}_{name}" for prefix in ("min", "max", "trajectory") for name in outputs]
    reserved = {*RESULT_NAMES, *derived, "trajectory_mode"}
    for name, count in Counter([*states, *outputs, *others]).items():
        if name in reserved:
            raise SaltusError(f"The name {name!r} is also the name of a variable in the results. Rename it.")
        if count > 1:
            raise SaltusError(f"The name {name!r} is declared {count} times. Give each quantity its own name.")
