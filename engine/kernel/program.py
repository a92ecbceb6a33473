"""A model as the kernel sees it: tables of its modes and events, and generated code for each task."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.events import Event
from saltus.description.expressions import ByMode
from saltus.description.model import Model
from saltus.kernel import job as jobs
from saltus.kernel.job import NONE, TASKS_PER_MODE
from saltus.kernel.methods.dop853 import METHOD
from saltus.kernel.state import TRACE_ROWS, Layout
from saltus.kernel.system import System, guard_of
from saltus.kernel.units import Unit, mode_unit, reset_unit, watching_unit
from saltus.transforms.switches import LEAVE


class Program:
    """A model closed by its input laws. Nothing here depends on a number that a run is given.

    `laws` gives each input, and each further name that laws use, as a formula. `constants` are the parameter rows
    that hold still between events, and `held` those that change at the knots of a signal or a noise.
    """

    def __init__(
        self,
        model: Model,
        laws: Mapping[str, ByMode],
        constants: Sequence[str],
        held: Sequence[str],
        outputs: Sequence[str],
        on_section: bool,
    ) -> None:
        self.model, self.outputs, self.method = model, tuple(outputs), METHOD
        self.system = system = System(model, laws, constants, held, on_section)
        self.section, self.mode_names = system.section, list(system.modes)
        self.events = [event for events in system.events.values() for event in events]
        self.layout = Layout(
            states=len(system.states),
            shown=len(model.states),
            guards=max(len(system.guards(mode)) for mode in system.modes),
            outputs=len(outputs),
            parameters=len(system.parameters),
            held=len(held),
            events=max(map(len, system.events.values())),
            coordinates=len(self.section.coordinates) if self.section else 0,
            coefficients=self.method.coefficients,
        )
        self.first_reset = len(system.modes) * TASKS_PER_MODE
        # The address of each task's machine code once it is compiled, and the rows that all of that code needs.
        self.code = np.zeros(self.first_reset + len(self.events), np.int64)
        self.row_count = int(self.layout.rows.hoisted)
        self._units: dict[int, Unit] = {}
        self._lock = threading.Lock()

    def unit(self, task: int) -> Unit:
        """The code for a task, generated when it is first asked for: most of a large model's modes never are."""
        index, kind = divmod(task, TASKS_PER_MODE)
        key = task if task >= self.first_reset else task - kind + (jobs.READ_TASK if kind >= jobs.READ_TASK else 0)
        with self._lock:
            if key not in self._units:
                if task >= self.first_reset:
                    unit = reset_unit(self.system, self.layout, self.events[task - self.first_reset], key)
                elif kind >= jobs.READ_TASK:
                    unit = watching_unit(self.system, self.layout, self.mode_names[index], self.outputs, key)
                else:
                    unit = mode_unit(self.system, self.layout, self.mode_names[index], key)
                self._units[key] = unit
                self.row_count = max(self.row_count, int(self.layout.rows.hoisted) + unit.hoisted)
            return self._units[key]

    def units(self) -> list[Unit]:
        """Those generated so far."""
        with self._lock:
            return [self._units[task] for task in sorted(self._units)]

    @cached_property
    def tables(self) -> tuple[Any, Any]:
        """Records of job.MODE and job.EVENT."""
        system, number = self.system, {mode: i for i, mode in enumerate(self.mode_names)}
        modes: list[tuple[int, ...]] = []
        events: list[tuple[int, ...]] = []
        groups: dict[tuple[str, int, bool], int] = {}
        first_guards: dict[tuple[str, int], Any] = {}
        for mode, every in system.events.items():
            guards, namesakes, first = system.guards(mode), Counter[str](), len(events)
            end = first + sum(event.name not in system.switches.events for event in every)
            counts = len(guards), sum(directed for _, directed in guards)
            shown = number[system.switches.modes.get(mode, mode)]
            modes.append((first, NONE, end, first + len(every), *counts, system.is_still(mode), shown))
            for index, event in enumerate(every, first):
                fields = dict.fromkeys(jobs.EVENT.names or (), NONE) | self._plain_fields(event, number)
                if event.guard is not None:
                    fields["slot"] = slot = guards.index(guard_of(event))
                    fields["row"] = self.layout.rows.traces + slot * TRACE_ROWS
                if index >= end and event.guard is not None and fields["role"] != LEAVE:
                    fields["group"] = groups.setdefault(("", fields["switch"], False), len(groups))
                if index < end and event.guard is not None:
                    key, (guard, _) = (event.name, namesakes[event.name]), guard_of(event)
                    namesakes[event.name] += 1
                    # The same surface crossed the other way is another event, as in a relay.
                    fields["group"] = groups.setdefault(
                        (*key, first_guards.setdefault(key, guard) == -guard), len(groups)
                    )
                    fields["stoppable"] = system.is_stoppable(event)
                events.append(tuple(fields.values()))
        return _linked(np.array(modes, jobs.MODE), np.array(events, jobs.EVENT))

    def _plain_fields(self, event: Event, number: Mapping[str, int]) -> dict[str, int]:
        model, switches = self.model, self.system.switches
        switch, role = switches.events.get(event.name, (NONE, 0))
        return {
            "name": NONE if role else model.event_names.index(event.name),
            "target": number[event.target],
            "status": model.statuses.index(event.name) if event.terminal else NONE,
            "zeno": number.get(event.zeno or "", NONE),
            "resets": bool(event.reset),
            "directed": event.direction != 0,
            "conditional": event.when != sp.true,
            "stoppable": False,
            **{"switch": switch, "role": role, "timed": bool(role) and switches.timed[switch]},
            "jumps": bool(role) and event.name not in switches.kinks,
        }


def _linked(modes: Any, events: Any) -> tuple[Any, Any]:
    """Fill in the fields that lead from one of the model's events to another."""
    places: dict[tuple[int, int], int] = {}
    for number, mode in enumerate(modes):
        guarded = [i for i in range(mode["first_event"], mode["end_event"]) if events["slot"][i] != NONE]
        mode["first_guarded"], *events["next_guarded"][guarded] = [*guarded, NONE]
        for slot in set(events["slot"][guarded]):
            alike = [i for i in guarded if events["slot"][i] == slot]
            events["first_alike"][alike], events["next_alike"][alike] = alike[0], [*alike[1:], NONE]
        places |= {(number, events["group"][i]): i for i in guarded}
    events["sequel"] = [places.get(pair, NONE) for pair in zip(events["target"], events["group"], strict=True)]
    return modes, events
