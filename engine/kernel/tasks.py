"""The arithmetic of the integrator, by task. It is traced once for each mode that is entered, and each reset."""

from collections.abc import Callable
from typing import Any

from saltus.codegen.source import load_source
from saltus.kernel import layout as at
from saltus.kernel.flow import Flow
from saltus.kernel.instant_tasks import Examiner, Resetter
from saltus.kernel.program import Unit
from saltus.kernel.step_tasks import Stepper


def tasks_of(unit: Unit, layout: at.Layout) -> dict[int, Callable[[Any], None]]:
    """Functions of a pack of lanes, by their tasks' numbers."""
    code = load_source(unit.source)
    if len(unit.names) == 1:
        owners: list[object] = [Resetter(layout, code)]
    else:
        owners = [flow := Flow(layout, code), Stepper(flow), Examiner(flow)]
    return {task: getattr(owner, name) for task, name in unit.names.items() for owner in owners if hasattr(owner, name)}
