"""A model as the kernel sees it: tables of its modes and events, and generated code for each task."""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from saltus.codegen.lowering import Lowering
from saltus.codegen.source import Writer
from saltus.description.events import Event
from saltus.description.expressions import ByMode, branches, in_mode, nodes, symbols_in
from saltus.description.model import Model
from saltus.kernel import layout as at
from saltus.kernel.layout import Layout

_MODE_TASKS = {
    at.STEP_TASK: "step",
    at.ARRIVE_TASK: "arrive",
    at.EXAMINE_TASK: "examine",
    at.COMMIT_TASK: "commit",
    at.PREPARE_TASK: "prepare",
}


@dataclass(frozen=True)
class Unit:
    """What is compiled together: a mode's tasks, or one reset. `names` are the tasks' names, by number."""

    source: str
    names: Mapping[int, str]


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
        self.model, self.outputs, self.parameters = model, tuple(outputs), (*constants, *held)
        self.section = model.section if on_section else None
        self.mode_names = list(model.modes)
        self.by_mode: dict[str, list[Event]] = {mode: [] for mode in model.modes}
        for event in model.events:
            self.by_mode[event.mode].append(event)
        self.events = [event for events in self.by_mode.values() for event in events]
        self._formulas = {**{symbol.name: value for symbol, value in model.definitions.items()}, **laws}
        self._loads = {
            "time": ("t", False),
            **{state.name: (f"x[{i}]", False) for i, state in enumerate(model.states)},
            **{name: (f"p[{i}]", i < len(constants)) for i, name in enumerate(self.parameters)},
        }
        self.layout = Layout(
            states=len(model.states),
            leading=model.metadata.get("leading_states", len(model.states)),
            guards=max(len(self._guards(mode)) for mode in model.modes),
            outputs=len(outputs),
            parameters=len(self.parameters),
            events=max(map(len, self.by_mode.values())),
            coordinates=len(self.section.coordinates) if self.section else 0,
        )
        # The address of each task's machine code once it is compiled, and the rows that all of that code needs.
        self.code = np.zeros(len(model.modes) * at.TASKS_PER_MODE + len(self.events), np.int64)
        self.row_count = int(self.layout.rows.hoisted)
        self._units: dict[int, Unit] = {}
        self._uses: dict[sp.Basic, frozenset[str]] = {}
        self._lock = threading.Lock()
        # A law that leads back to itself is refused now, not when its mode is first entered.
        for mode in model.modes if any(branches(law) != [0] for law in laws.values()) else ():
            self._lowering(mode, [sp.Symbol(name) for name in laws])

    def unit(self, task: int) -> Unit:
        """The code for a task, generated when it is first asked for: most of a large model's modes never are."""
        mode, first_reset = task // at.TASKS_PER_MODE, len(self.mode_names) * at.TASKS_PER_MODE
        key = task if task >= first_reset else mode * at.TASKS_PER_MODE
        with self._lock:
            if key not in self._units:
                self._units[key] = (
                    self._reset_unit(task, task - first_reset) if task >= first_reset else self._mode_unit(mode)
                )
            return self._units[key]

    def units(self) -> list[Unit]:
        """Those generated so far."""
        with self._lock:
            return [self._units[task] for task in sorted(self._units)]

    def _guards(self, mode: str) -> list[tuple[sp.Expr, bool]]:
        """A mode's distinct guards and whether they have a direction, with those first."""
        distinct = dict.fromkeys(_guard(event) for event in self.by_mode[mode] if event.guard is not None)
        return sorted(distinct, key=lambda guard: not guard[1])

    def _watched(self, mode: str) -> list[sp.Expr]:
        outputs = [in_mode(self.model.outputs[name], mode) for name in self.outputs]
        return [*(guard for guard, _ in self._guards(mode)), *outputs]

    def _lowering(self, mode: str, hot: Sequence[sp.Basic]) -> Lowering:
        return Lowering(self._loads, {name: in_mode(value, mode) for name, value in self._formulas.items()}, hot)

    def _mode_unit(self, index: int) -> Unit:
        mode, section = self.mode_names[index], self.section
        flow = list(self.model.modes[mode].values())
        guards, watched, events = self._guards(mode), self._watched(mode), self.by_mode[mode]
        lowering = self._lowering(mode, [*flow, *watched])
        graph, every_rate = lowering.graph, lowering.numbers(flow)
        moving = [i for i, rate in enumerate(every_rate) if rate != graph.zero]
        rates, values = [every_rate[i] for i in moving], lowering.numbers(watched)
        scale, slack = graph.load("scale", False), graph.load("slack", False)
        inside = lowering.lenient(self.model.domain.get(mode, sp.true), scale, slack, at.ROUNDING)
        branch = graph.branch([*rates, *values], at.TIMED)
        values += [] if (smooth := graph.static[branch]) else [branch]
        common = [rates, values, [lowering.magnitude(quantity) for quantity in watched]]
        whens = lowering.numbers(event.when for event in events)
        coordinates = lowering.numbers(section.coordinates.values() if section else [])
        (settled,) = lowering.numbers([section.settled if section else sp.false])
        guarded = [graph.zero if event.guard is None else when for event, when in zip(events, whens, strict=True)]
        unguarded = graph.sum_of_products(
            [when] for event, when in zip(events, whens, strict=True) if event.guard is None
        )
        writer, waves = Writer(graph, hoist=True), []
        for name, results in (("flow", rates), ("watched_flow", [*rates, *values])):
            # Sines and cosines get a loop of their own, short enough for the processor to overlap its rounds.
            waves.append(graph.waves(results))
            writer.add(f"{name}_waves", "t, x, p, c, w", [waves[-1]])
            writer.add(name, "t, x, p, c, w", [results], {node: f"w[{k}]" for k, node in enumerate(waves[-1])})
        arguments = "t, x, p, c, scale, slack"
        writer.add("inspect", arguments, [*common, whens, coordinates, [inside, settled, unguarded]])
        # Flow does not enter a mode, so neither the domain nor the events without guards concern it.
        writer.add("inspect_guards", arguments, [*common, guarded, coordinates, [graph.one, settled, graph.zero]])
        directed = sum(directed for _, directed in guards)
        source = writer.source(
            MOVING=moving, GUARDS=len(guards), DIRECTED=directed, WAVES=list(map(len, waves)), SMOOTH=smooth
        )
        source += f"# {self.layout}\n"
        self.row_count = max(self.row_count, int(self.layout.rows.hoisted) + len(writer.hoisted))
        names = {index * at.TASKS_PER_MODE + kind: name for kind, name in _MODE_TASKS.items()}
        return Unit(source, names)

    def _reset_unit(self, task: int, index: int) -> Unit:
        event = self.events[index]
        lowering = self._lowering(event.mode, list(event.reset.values()))
        writer = Writer(lowering.graph)
        writer.add("reset", "t, x, p", [lowering.numbers(event.reset.values())])
        source = writer.source(CHANGED=[self.model.states.index(state) for state in event.reset]) + f"# {self.layout}\n"
        return Unit(source, {task: "reset"})

    def _reads(self, expressions: Sequence[sp.Basic], mode: str) -> set[str]:
        """The names that expressions use, directly or through formulas."""
        found: set[str] = set()
        stack = list(expressions)
        while stack:
            if (expression := stack.pop()) not in self._uses:
                self._uses[expression] = frozenset(symbol.name for symbol in symbols_in([expression]))
            fresh = self._uses[expression] - found
            found |= fresh
            stack += [in_mode(self._formulas[name], mode) for name in fresh if name in self._formulas]
        return found

    def _stoppable(self, event: Event) -> bool:
        """Whether the reset can change the guard's rate."""
        if event.zeno is not None or not event.reset:
            return event.zeno is not None
        read = self._reads([event.guard], event.mode)
        read |= self._reads(
            [rate for state, rate in self.model.modes[event.mode].items() if state.name in read], event.mode
        )
        return any(state.name in read for state in event.reset)

    def _still(self, mode: str) -> bool:
        if any(rate != 0 for rate in self.model.modes[mode].values()):
            return False
        return "time" not in self._reads(self._watched(mode), mode)

    @cached_property
    def is_plain(self) -> bool:
        """Whether all that a step watches is made of sums, products, small powers, sines and cosines.

        Such formulas have no narrow pulse or bump that could lie unseen between a step's stages.
        """
        watched = [*self.model.outputs.values(), *(event.guard for event in self.events if event.guard is not None)]
        formulas = [*self._formulas.values(), *watched, *self.model.modes.values()]
        still = {name for name, (_, static) in self._loads.items() if static}
        return all(
            node.is_Atom
            or node.func in (sp.Add, sp.Mul, sp.sin, sp.cos)
            or (node.is_Pow and node.exp in (2, 3, 4))
            or all(symbol.name in still for symbol in node.free_symbols)
            for formula in formulas
            for branch in branches(formula)
            for node in nodes(branch)
        )

    @cached_property
    def tables(self) -> tuple[Any, Any]:
        """Records of layout.MODE and layout.EVENT."""
        model, number = self.model, {mode: i for i, mode in enumerate(self.mode_names)}
        modes: list[tuple[int, ...]] = []
        events: list[tuple[int, ...]] = []
        groups: dict[tuple[str, int, bool], int] = {}
        first_guards: dict[tuple[str, int], sp.Expr] = {}
        for mode, own in self.by_mode.items():
            guards, namesakes = self._guards(mode), Counter[str]()
            directed_count = sum(directed for _, directed in guards)
            first, end = len(events), len(events) + len(own)
            guarded = [*(index for index, event in enumerate(own, first) if event.guard is not None), end]
            modes.append((first, guarded[0], end, len(guards), directed_count, self._still(mode)))
            for index, event in enumerate(own, first):
                watch = (at.NONE, at.NONE, False, False, at.NONE)
                if event.guard is not None:
                    key, (guard, directed) = (event.name, namesakes[event.name]), _guard(event)
                    namesakes[event.name] += 1
                    # The same surface crossed the other way is another event, as in a relay.
                    group = groups.setdefault((*key, first_guards.setdefault(key, guard) == -guard), len(groups))
                    slot = guards.index((guard, directed))
                    watch = (
                        slot,
                        group,
                        directed,
                        self._stoppable(event),
                        self.layout.rows.traces + slot * at.TRACE_ROWS,
                    )
                name, zeno = model.event_names.index(event.name), number.get(event.zeno or "", at.NONE)
                status = model.statuses.index(event.name) if event.terminal else at.NONE
                following = guarded[bisect_right(guarded, index)]
                events.append((following, name, number[event.target], status, zeno, bool(event.reset), *watch))
        return np.array(modes, at.MODE), np.array(events, at.EVENT)


def _guard(event: Event) -> tuple[sp.Expr, bool]:
    """An event's guard, turned so that it fires as it falls, and whether it has a direction."""
    return -event.guard if event.direction > 0 else event.guard, event.direction != 0
