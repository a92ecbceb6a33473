"""heyoka in batch mode, with one integrator a mode, directed terminal events, and lanes that are refilled at once.

Resets and refills are compiled by numba, so Python only calls `step` and hears of events. That still costs time which
a C++ user would not pay, so the time inside heyoka is also measured, and tuned, on its own.
"""

import functools
import math
import os
import time
from argparse import Namespace
from collections.abc import Callable

import heyoka as hy
import numba
import numpy as np
import sympy as sp
from llvmlite.binding import get_host_cpu_features
from problems import Problem
from sympy.simplify.fu import TR10i

from saltus import time as time_symbol
from solvers import Run, Solver
from solvers.system import ENTRY, FAILED, FINISHED, MODE, RUNNING, STATE, STATUS, TIME, System, system_of

HAS_AVX512 = "+avx512f" in os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features().flatten())
DEFAULTS = {"batch": 16, "fast_math": True, "force_avx512": HAS_AVX512, "compact_mode": False}
SMALL_SYSTEM = 40  # operations. Past this, batches of 64 take minutes to compile, and were slower in every problem
NO_EVENT, IDLE = -1, -1
FLIGHT_STEP = 1.0  # the fastest for the ball: a longer one slows the search for roots
INTERRUPTED = 10  # a step that seems to take this many times the median was interrupted by another process


def translator(system: System, leaves: dict) -> Callable[[sp.Expr], hy.expression]:
    """The form with the fewest Taylor convolutions: sines of sums stay whole, and reciprocals become divisions."""
    reciprocals = {symbol: value for symbol, value in system.definitions.items() if value.is_Pow and value.exp == -1}

    @functools.cache
    def convert(node: sp.Expr) -> hy.expression:
        if node.is_number:
            return hy.expression(float(node))
        if node.is_Symbol:
            return leaves[node] if node in leaves else convert(fold(system.definitions[node]).xreplace(reciprocals))
        if node.is_Add:
            return hy.sum([convert(term) for term in node.args])
        if node.is_Mul:
            divisors = [factor.base for factor in node.args if factor.is_Pow and factor.exp == -1]
            factors = [factor for factor in node.args if not (factor.is_Pow and factor.exp == -1)]
            product = functools.reduce(lambda left, right: left * right, map(convert, factors or [sp.S.One]))
            return product / convert(sp.Mul(*divisors)) if divisors else product
        if node.is_Pow:
            return convert(node.base) ** float(node.exp)
        return {sp.sin: hy.sin, sp.cos: hy.cos, sp.exp: hy.exp}[node.func](convert(node.args[0]))

    return lambda formula: convert(formula.xreplace(system.constants))


def fold(formula: sp.Expr) -> sp.Expr:
    """SymPy takes seconds over a long formula, and the sums to fold are in short ones."""
    return TR10i(formula) if sp.count_ops(formula) < 20 else formula


@functools.cache
def equations(system: System, mode: int) -> tuple[list, list, np.ndarray]:
    """The mode's flow and guards, and the pool's columns that hold its states and then its parameters."""
    rates = dict(zip(system.variables, system.flows[mode], strict=True))
    moving = [x for x in rates if rates[x] != 0] or system.variables[:1]  # heyoka needs at least one equation
    used = system.dependencies([*rates.values(), *(guard for guard, _ in system.guards[mode])])
    still = [x for x in (*rates, time_symbol) if x in used and x not in moving]
    leaves = {x: hy.expression(x.name) for x in moving} | {x: hy.par[k] for k, x in enumerate(still)}
    if time_symbol in leaves:
        leaves[time_symbol] += hy.time
    translate = translator(system, leaves)
    return (
        [(leaves[x], translate(rates[x])) for x in moving],
        [(translate(guard), hy.event_direction(direction)) for guard, direction in system.guards[mode]],
        np.array([TIME if x == time_symbol else STATE + system.variables.index(x) for x in moving + still]),
    )


def tolerance_for(order: int) -> float:
    """heyoka takes only its order from the tolerance: ceil(1 - ln(tolerance) / 2)."""
    return math.exp(3 - 2 * order)


EXACT = tolerance_for(4)  # the least order whose last two terms vanish in free flight


@functools.cache
def is_quadratic(system: System, mode: int) -> bool:
    """Whether the mode's states and guards are all quadratic in time, as in free flight."""
    formulas = [*system.flows[mode], *(guard for guard, _ in system.guards[mode])]
    if any(f.has(*system.definitions) or not f.is_polynomial(*system.variables) for f in formulas):
        return False
    rates, formulas = dict(zip(system.variables, system.flows[mode], strict=True)), [*system.variables, *formulas]
    for _ in range(3):
        formulas = [f.diff(time_symbol) + sum(f.diff(x) * rate for x, rate in rates.items()) for f in formulas]
    return all(f == 0 for f in formulas)


@functools.cache
def compiled_for(system: System) -> tuple[Callable, Callable]:
    fire, end = system.fire, system.end

    @numba.njit
    def enter(pool):
        for member in pool:
            fire(member, ENTRY)

    @numba.njit
    def keep(mode, columns, queue, loaded, pool, lanes, state, pars, clock, offset, series, last_step):
        """After a step: fire events, store the members that leave, and load the next of the queue. -1 when done."""
        held, fired, moving, busy = lanes[0], lanes[1], len(state), 0
        for lane in range(len(held)):
            if held[lane] != IDLE:
                member, now = pool[held[lane]], clock[lane] + offset[lane]
                if fired[lane] == NO_EVENT and now < end and math.isfinite(state[0, lane]):
                    busy += 1
                    continue
                member[TIME] = now
                for k in range(moving):
                    member[columns[k]] = state[k, lane]
                if now >= end:  # reading the end off the step's Taylor series is cheaper than limiting every step
                    member[STATUS], into_step = FINISHED, last_step[lane] - (now - end)
                    for k in range(moving):
                        member[columns[k]] = 0.0
                        for coefficient in series[k, ::-1, lane]:
                            member[columns[k]] = member[columns[k]] * into_step + coefficient
                elif fired[lane] != NO_EVENT:
                    fire(member, fired[lane])
                else:
                    member[STATUS] = FAILED
                if member[STATUS] != RUNNING or member[MODE] != mode:
                    held[lane] = IDLE
            fired[lane] = NO_EVENT
            if held[lane] == IDLE and loaded < len(queue):
                held[lane] = queue[loaded]
                loaded += 1
            busy += held[lane] != IDLE
            member = pool[queue[0] if held[lane] == IDLE else held[lane]]  # an idle lane still needs a sane state
            for k in range(moving):
                state[k, lane] = member[columns[k]]
            offset[lane] = member[TIME] - clock[lane]
            for k in range(moving, len(columns)):
                pars[k - moving, lane] = offset[lane] if columns[k] == TIME else member[columns[k]]
        return loaded if busy else -1

    return enter, keep


class Lanes:
    """The integrator of one mode. Variables with no rate there, and each lane's time offset, are its parameters."""

    def __init__(self, system: System, mode: int, events: str | None, tolerance: float, batch: int, **flags) -> None:
        flow, guards, self.columns = equations(system, mode)
        # heyoka sizes a step by its last two terms. In free flight they are zero: the step is exact, and needs an end.
        exact = is_quadratic(system, mode)
        tolerance, longest = (EXACT, FLIGHT_STEP) if exact else (tolerance, system.problem.until)
        self.step_limit = ([longest] * batch,) if longest else ()
        self.mode, self.polled = mode, events == "polled"
        self.lanes = np.full((2, batch), IDLE)
        guards = [
            hy.t_event_batch(
                guard,
                direction=direction,
                cooldown=0.0,  # the nudge after each event does its job, and a cooldown would outlive the member
                **({} if self.polled else {"callback": self.listener(number)}),
            )
            for number, (guard, direction) in enumerate(guards if events else [])
        ]
        self.integrator = hy.taylor_adaptive_batch(
            flow, np.zeros((len(flow), batch)), tol=tolerance, t_events=guards, **flags
        )

    def listener(self, number: int) -> Callable:
        fired = self.lanes[1]

        def listen(integrator, sign, lane):
            fired[lane] = number
            return False

        return listen


class Heyoka(Solver):
    """The whole run, as a Python user would time it."""

    tolerances = tuple(map(tolerance_for, range(7, 21)))
    patience = 3

    def __init__(self, problem: Problem, options: Namespace) -> None:
        self.system, self.members, self.built = system_of(problem), problem.share(1024), {}
        self.enter, self.keep = compiled_for(self.system)
        if all(is_quadratic(self.system, mode) for mode in range(len(self.system.modes))):
            self.tolerances = (EXACT,)
        self.run(1, self.tolerances[0])
        size = max(len(lanes.integrator.decomposition) for lanes in next(iter(self.built.values())))
        batches = (8, 16, 32, 64) if size <= SMALL_SYSTEM else (8, 16, 32)
        self.variants = [{"batch": batch, "force_avx512": wide} for batch in batches for wide in {HAS_AVX512, False}]

    def describe(self, tolerance: float, **settings) -> str:
        order = math.ceil(1 - math.log(tolerance) / 2)
        return f"order {order}, batch {settings['batch']}" + ", force_avx512" * settings["force_avx512"]

    def integrators(self, events: str | None, tolerance: float, **settings) -> list[Lanes]:
        settings = DEFAULTS | settings
        key = (events, tolerance, *settings.items())
        if key not in self.built:
            modes = range(len(self.system.modes))
            self.built[key] = [Lanes(self.system, mode, events, tolerance, **settings) for mode in modes]
        return self.built[key]

    def drain(self, lanes: Lanes, pool: np.ndarray, queue: np.ndarray, durations: list[float]) -> None:
        """Run the queued members until each has ended or left the mode. Polled steps are timed into `durations`."""
        integrator, keep = lanes.integrator, self.keep
        integrator.set_time(0.0)
        limit = lanes.step_limit
        step, now, offset, loaded = integrator.step, time.perf_counter, np.zeros(integrator.batch_size), 0
        arrays = (pool, lanes.lanes, integrator.state, integrator.pars, integrator.time, offset)
        arrays += (integrator.tc, integrator.last_h)
        while (loaded := keep(lanes.mode, lanes.columns, queue, loaded, *arrays)) >= 0:
            if not lanes.polled:
                step(*limit)
                continue
            began = now()
            step(*limit)
            durations.append(now() - began)
            # Guard k stops its lane with the code -k - 1; the other codes lie below -2**32.
            codes = [result[0].value for result in integrator.step_res]
            lanes.lanes[1] = [-code - 1 if code > -(2**32) else NO_EVENT for code in codes]

    def walk(self, integrators: list[Lanes], members: int) -> tuple[Run, list[list[float]]]:
        pool, durations = self.system.pool(members), [[] for _ in integrators]
        began = time.process_time()
        self.enter(pool)
        while (pool[:, STATUS] == RUNNING).any():
            for lanes in integrators:
                queue = np.flatnonzero((pool[:, STATUS] == RUNNING) & (pool[:, MODE] == lanes.mode))
                if len(queue):
                    self.drain(lanes, pool, queue, durations[lanes.mode])
        seconds = time.process_time() - began
        return Run(self.system.outcome(pool), seconds), durations

    def run(self, members: int, tolerance: float, **settings) -> Run:
        return self.walk(self.integrators("callbacks", tolerance, **settings), members)[0]


class HeyokaInside(Heyoka):
    """Only the time inside `step`, with no Python callback in it: near what a driver in C++ would take."""

    def run(self, members: int, tolerance: float, **settings) -> Run:
        whole, durations = self.walk(self.integrators("polled", tolerance, **settings), members)
        self.steps = [len(of_mode) for of_mode in durations]
        inside = sum(np.where(np.array(d) < INTERRUPTED * np.median(d), d, np.median(d)).sum() for d in durations if d)
        return Run(whole.outcome, inside)

    def flow_alone(self, tolerance: float, **settings) -> float:
        """Seconds for as many steps as the last run took, with no guards, in heyoka's own loop. NaN for free flight."""
        if any(lanes.step_limit for lanes in self.integrators("polled", tolerance, **settings)):
            return math.nan
        bare = self.integrators(None, tolerance, **settings)
        return sum(self.steps[lanes.mode] * self.bare_step(lanes) for lanes in bare)

    def bare_step(self, lanes: Lanes) -> float:
        integrator, steps = lanes.integrator, 1000
        starts = self.system.pool(integrator.batch_size)[:, lanes.columns].T
        integrator.state[:] = starts[: integrator.dim]
        integrator.pars[:] = starts[integrator.dim :][: len(integrator.pars)]
        integrator.set_time(0.0)
        began = time.process_time()
        integrator.propagate_for(1e9, max_steps=steps)
        return (time.process_time() - began) / max(result[3] for result in integrator.propagate_res)
