"""A problem as plain functions and tables, so that every peer gets the same equations, guards and resets."""

import functools
from collections.abc import Callable, Iterable, Mapping

import numba
import numpy as np
import sympy as sp
from problems import Outcome, Problem

from saltus import time

# The columns of a pool of members, one row each. The state follows, then the state at the last crossing.
STATUS, MODE, CROSSINGS, TIME, STATE = range(5)
RUNNING, FAILED, FINISHED = -1, -2, 0
ENTRY = -1  # in place of a guard's number: the member has just entered its mode
# The peers would find a guard that sits at zero again and again, so each start and event is followed by an Euler
# step of this length. It is above the rounding of a located event, and its error is below the rounding of the state.
NUDGE = 1e-11


class System:
    """Parameters that all members share are folded in as constants. Those that vary join the state, with no rate.

    Inputs' laws become definitions. Modes that only an accumulation of events leads to are left out.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, problem.model()
        model, section = self.model, self.model.section
        varied = [sp.Symbol(name) for name in problem.box if name not in section.coordinates]
        self.variables = [*model.states, *varied]
        shared = {p: problem.fixed.get(p.name, x) for p, x in model.parameters.items() if p not in varied}
        self.constants = {p: sp.Float(x, 17) for p, x in shared.items()}
        self.definitions = {}
        for symbol, formula in ({u: problem.fixed[u.name] for u in model.inputs} | dict(model.definitions)).items():
            folded = formula.xreplace(self.constants)
            (self.constants if folded.is_number else self.definitions)[symbol] = folded
        self.modes = [next(iter(model.modes))]
        for mode in self.modes:
            self.modes += dict.fromkeys(e.target for e in model.events if e.mode == mode and e.target not in self.modes)
        self.events = events = [event for event in model.events if event.mode in self.modes]
        self.flows = [[model.modes[mode].get(x, sp.S.Zero) for x in self.variables] for mode in self.modes]
        self.guards = [
            list(dict.fromkeys((e.guard, e.direction) for e in events if e.mode == mode and e.guard is not None))
            for mode in self.modes
        ]
        self.periodic = section.period is not None
        self.end = problem.crossings * float(section.period.xreplace(self.constants)) if self.periodic else np.inf
        self.targets = np.array([self.modes.index(event.target) for event in events])
        self.endings = np.array([model.statuses.index(e.name) if e.terminal else RUNNING for e in events])
        self.crosses = np.array([event.name == section.event for event in events])

    def dependencies(self, formulas: Iterable[sp.Expr]) -> set[sp.Symbol]:
        used = set().union(*(formula.free_symbols for formula in formulas))
        for symbol, formula in reversed(self.definitions.items()):
            used |= formula.free_symbols if symbol in used else set()
        return used

    def function(self, formulas: Iterable[sp.Expr], module: str, *leading: sp.Symbol, named: Mapping = {}) -> Callable:
        """`f(*leading, t, x)`, which returns a tuple. The formulas may use further definitions in `named`."""
        # One statement a result: numba's analysis grows exponentially with the branches of a single expression.
        results = {sp.Symbol(f"result{k}"): sp.Float(f) if f.is_Integer else f for k, f in enumerate(formulas)}
        used = self.dependencies([*named.values(), *results.values()])
        steps = [(symbol, formula) for symbol, formula in self.definitions.items() if symbol in used]
        steps += [(symbol, formula.xreplace(self.constants)) for symbol, formula in {**named, **results}.items()]
        return sp.lambdify([*leading, time, self.variables], tuple(results), module, cse=lambda given: (steps, given))

    def jump(self, module: str) -> Callable:
        """`f(mode, guard, t, x)`: the number of the first event whose condition holds (or -1), then the new state."""
        mode, guard, fired = sp.symbols("mode_number guard_number event_number")
        events, named = self.events, {}
        for k, event in enumerate(events):
            home = self.modes.index(event.mode)
            number = ENTRY if event.guard is None else self.guards[home].index((event.guard, event.direction))
            named[sp.Symbol(f"holds{k}")] = sp.Eq(mode, home) & sp.Eq(guard, number) & event.when
        named[fired] = sp.Piecewise(*((float(k), holds) for k, holds in enumerate(named)), (-1.0, True))
        after = [
            sp.Piecewise(*((e.reset[x], sp.Eq(fired, k)) for k, e in enumerate(events) if x in e.reset), (x, True))
            for x in self.variables
        ]
        return self.function([fired, *after], module, mode, guard, named=named)

    @functools.cached_property
    def rates(self) -> Callable:
        """Compiled `f(mode, t, x)`."""
        mode = sp.Symbol("mode_number")
        rates = [
            sp.Piecewise(*((sp.Float(0) + f, sp.Eq(mode, k)) for k, f in enumerate(by_mode)), (0.0, True))
            for by_mode in zip(*self.flows, strict=True)
        ]
        return numba.njit(self.function(rates, "math", mode), error_model="numpy")

    @functools.cached_property
    def fire(self) -> Callable:
        """Compiled `f(member, guard)`, which carries one row of a pool through all the events of an instant."""
        jump, rates = numba.njit(self.jump("math"), error_model="numpy"), self.rates
        targets, endings, crosses = self.targets, self.endings, self.crosses
        width, wanted = len(self.variables), self.problem.crossings

        @numba.njit(error_model="numpy")
        def fire(member, guard):
            x, crossed = member[STATE : STATE + width], False
            while True:
                result = jump(int(member[MODE]), guard, member[TIME], x)
                event, guard = int(result[0]), ENTRY
                if event < 0:
                    break
                if endings[event] != RUNNING:
                    member[STATUS] = endings[event]
                    return
                for k in range(width):
                    x[k] = result[k + 1]
                member[MODE] = targets[event]
                crossed |= crosses[event]
            if crossed:
                for k in range(width):
                    member[STATE + width + k] = x[k]
                member[CROSSINGS] += 1
                if member[CROSSINGS] == wanted:
                    member[STATUS] = FINISHED
            rate = rates(int(member[MODE]), member[TIME], x)
            for k in range(width):
                x[k] += NUDGE * rate[k]
            member[TIME] += NUDGE

        return fire

    def pool(self, members: int) -> np.ndarray:
        """Members at their starts, before any event."""
        starts, section = self.problem.starts(members), self.model.section
        given = {name: starts.get(name, self.problem.fixed.get(name, 0.0)) for name in (*section.coordinates, *starts)}
        formulas = [section.embed.get(x, x).xreplace(self.constants) for x in self.variables]
        pool = np.zeros((members, STATE + 2 * len(formulas)))
        pool[:, STATUS] = RUNNING
        for k, column in enumerate(sp.lambdify(list(given), formulas)(*given.values())):
            pool[:, STATE + k] = pool[:, STATE + len(formulas) + k] = column
        return pool

    def outcome(self, pool: np.ndarray) -> Outcome:
        status = pool[:, STATUS].astype(int)
        names = np.where(status < 0, "failed", np.array(self.model.statuses)[status])
        now, at_crossing = np.split(pool[:, STATE:].T, 2)
        if self.periodic:  # nothing happens at the earlier crossings, so the peers do not stop there
            return Outcome(names, np.where(status == FINISHED, self.problem.crossings, 0), self.project(now))
        return Outcome(names, pool[:, CROSSINGS].astype(int), self.project(at_crossing))

    @functools.cached_property
    def project(self) -> Callable:
        coordinates = self.function(self.model.section.coordinates.values(), "numpy")
        return lambda states: np.transpose(coordinates(0.0, states))


system_of = functools.cache(System)
