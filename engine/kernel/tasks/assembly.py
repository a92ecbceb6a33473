"""From a generated module to its tasks."""

from collections.abc import Callable
from typing import Any

from saltus.codegen.source import load_source
from saltus.kernel.program import Program
from saltus.kernel.tasks.flow import Flow
from saltus.kernel.tasks.instants import Examiner, Resetter
from saltus.kernel.tasks.stepping import Stepper
from saltus.kernel.tasks.watching import Watcher
from saltus.kernel.units import WATCHING_TASKS, Unit


def tasks_of(program: Program, unit: Unit, watchable: bool = True) -> dict[int, Callable[[Any], None]]:
    """Functions of a pack of lanes, by their tasks' numbers."""
    code, layout = load_source(unit.source), program.layout
    if len(unit.names) == 1:
        owners: list[object] = [Resetter(layout, code)]
    elif tuple(unit.names.values()) == WATCHING_TASKS:
        owners = [Watcher(layout, code, program.method)]
    else:
        owners = [flow := Flow(layout, code, program.method), Stepper(flow, watchable), Examiner(flow)]
    return {task: getattr(owner, name) for task, name in unit.names.items() for owner in owners if hasattr(owner, name)}
