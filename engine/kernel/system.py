"""The formulas that the kernel runs: a model, closed by its input laws, with its switches located."""

from collections.abc import Mapping, Sequence

import sympy as sp

from saltus.codegen.lowering import Lowering
from saltus.description.events import Event
from saltus.description.expressions import ByMode, branches, in_mode, symbols_in, time
from saltus.description.model import Model
from saltus.transforms.switches import locate, with_twins

START = sp.Symbol("saltus_start_time")


class System:
    """`states` and `parameters` are names, and begin with the model's own.

    A model's metadata may ask for what only a run knows. Each definition among its `scales` becomes the largest size
    that another has had at any instant so far. Those named by `step`, `longest_step` and `elapsed` become the step, the
    longest taken so far, and the time since the start. Conditions whose names begin with its `thresholds` allow for
    rounding themselves.
    """

    def __init__(
        self, model: Model, laws: Mapping[str, ByMode], constants: Sequence[str], held: Sequence[str], on_section: bool
    ) -> None:
        self.model, self.section = model, model.section if on_section else None
        defined = {symbol.name: value for symbol, value in model.definitions.items()}
        self.scales = {
            name: of for name, of in model.metadata.get("scales", {}).items() if {name, of} <= defined.keys()
        }
        self.settings: dict[str, str] = {name: " step" for name in defined if name == model.metadata.get("step")}
        self.longest = [name for name in defined if name == model.metadata.get("longest_step")]
        clock = {}
        if (name := model.metadata.get("elapsed")) in defined:
            self.settings[START.name], clock[name] = " start_time", time - START
        fixed = [*constants, *self.settings]
        self.parameters = [*fixed, *held]

        self._formulas, self._uses = {**defined, **laws}, dict[sp.Basic, frozenset[str]]()
        self._declare([state.name for state in model.states], len(fixed))
        # A law that leads back to itself is refused now, not when its mode is first entered.
        for mode in model.modes if any(branches(law) != [0] for law in laws.values()) else ():
            self.lowering(mode, [sp.Symbol(name) for name in laws])

        located = locate(model, laws)
        self.switches, self.modes, self.outputs = located.switches, located.modes, located.outputs
        self._formulas = {
            symbol.name: with_twins(value, self.switches) for symbol, value in located.definitions.items()
        } | clock
        self._declare([state.name for state in located.states], len(fixed))
        self.events: dict[str, list[Event]] = {mode: [] for mode in self.modes}
        for event in sorted(located.events, key=lambda event: event.name in self.switches.events):
            self.events[event.mode].append(event)

    def _declare(self, states: list[str], fixed: int) -> None:
        self.states = [*states, *self.longest, *self.scales]
        self._loads = {
            "time": ("t", False),
            **{name: (f"x[{i}]", False) for i, name in enumerate(self.states)},
            **{name: (f"p[{i}]", i < fixed) for i, name in enumerate(self.parameters)},
        }
        self._formulas = {name: value for name, value in self._formulas.items() if name not in self._loads}

    def lowering(self, mode: str, hot: Sequence[sp.Basic]) -> Lowering:
        return Lowering(self._loads, {name: in_mode(value, mode) for name, value in self._formulas.items()}, hot)

    def flow(self, mode: str) -> list[sp.Expr]:
        return [*self.modes[mode].values(), *[sp.S.Zero] * (len(self.longest) + len(self.scales))]

    def is_threshold(self, name: str) -> bool:
        return name.startswith(self.model.metadata.get("thresholds", ()))

    def shown(self, mode: str) -> str:
        """The model's own mode, which this one is or slides in."""
        return self.switches.modes.get(mode, mode)

    def guards(self, mode: str) -> list[tuple[sp.Expr, bool]]:
        """A mode's distinct guards and whether they have a direction, with those first."""
        distinct = dict.fromkeys(guard_of(event) for event in self.events[mode] if event.guard is not None)
        return sorted(distinct, key=lambda guard: not guard[1])

    def first_events(self, mode: str) -> list[int | None]:
        """For each guard, the place in its mode of the first event that has it, or None if a switch does."""
        users: dict[tuple[sp.Expr, bool], list[int | None]] = {guard: [] for guard in self.guards(mode)}
        for place, event in enumerate(self.events[mode]):
            if event.guard is not None:
                users[guard_of(event)].append(None if event.name in self.switches.events else place)
        return [None if None in places else places[0] for places in users.values()]

    def is_stoppable(self, event: Event) -> bool:
        """Whether the reset can change the guard's rate."""
        if event.zeno is not None or not event.reset:
            return event.zeno is not None
        read = self._reads([event.guard], event.mode)
        read |= self._reads([rate for state, rate in self.modes[event.mode].items() if state.name in read], event.mode)
        return any(state.name in read for state in event.reset if state.name not in self.switches.phases)

    def is_still(self, mode: str) -> bool:
        if any(rate != 0 for rate in self.modes[mode].values()):
            return False
        return "time" not in self._reads([guard for guard, _ in self.guards(mode)], mode)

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


def guard_of(event: Event) -> tuple[sp.Expr, bool]:
    """An event's guard, turned so that it fires as it falls, and whether it has a direction."""
    return -event.guard if event.direction > 0 else event.guard, event.direction != 0
