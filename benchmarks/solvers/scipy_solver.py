"""SciPy's DOP853, one member at a time, with the rates and guards compiled by numba. It also gives the reference."""

import time
from argparse import Namespace

import numba
import numpy as np
from problems import Outcome, Problem
from scipy.integrate import solve_ivp

from solvers import Run, Solver
from solvers.system import ENTRY, FAILED, FINISHED, MODE, RUNNING, STATE, STATUS, TIME, system_of

# Just above the least that SciPy accepts. Its error is then about 1e-12, and its steps are too short to miss a guard.
REFERENCE_TOLERANCE = 3e-14
LONGEST_FLOW = 1e3  # solve_ivp needs an end; every problem has an event long before this


class SciPy(Solver):
    note = "DOP853"

    def __init__(self, problem: Problem, options: Namespace, compiled: bool = True) -> None:
        self.system, self.members = system_of(problem), problem.checked
        self.guards = [[self.guard(*guard, compiled) for guard in guards] for guards in self.system.guards]
        self.run(1, 1e-6)

    def guard(self, formula, direction, compiled):
        value = self.system.function([formula], "math")
        value = numba.njit(value) if compiled else value

        def guard(t, x):
            return value(t, x)[0]

        guard.terminal, guard.direction = True, direction
        return guard

    def walk(self, member: np.ndarray, tolerance: float, max_step: float) -> None:
        system = self.system
        x = member[STATE : STATE + len(system.variables)]
        system.fire(member, ENTRY)
        while member[STATUS] == RUNNING:
            mode = int(member[MODE])
            arc = solve_ivp(
                lambda t, y, mode=mode: system.rates(mode, t, y),
                (member[TIME], min(system.end, LONGEST_FLOW)),
                x.copy(),
                "DOP853",
                events=self.guards[mode],
                rtol=tolerance,
                atol=tolerance,
                max_step=max_step,
            )
            member[TIME], x[:] = arc.t[-1], arc.y[:, -1]
            if arc.status == 1:
                system.fire(member, next(k for k, found in enumerate(arc.t_events) if len(found)))
            else:
                member[STATUS] = FINISHED if arc.t[-1] == system.end else FAILED

    def run(self, members: int, tolerance: float, max_step: float = np.inf) -> Run:
        pool = self.system.pool(members)
        began = time.process_time()
        for member in pool:
            self.walk(member, tolerance, max_step)
        seconds = time.process_time() - began
        return Run(self.system.outcome(pool), seconds)

    def reference(self) -> Outcome:
        longest = (self.system.problem.until or np.inf) / 64  # a body at rest would step past the force that lifts it
        return self.run(self.members, REFERENCE_TOLERANCE, longest).outcome
