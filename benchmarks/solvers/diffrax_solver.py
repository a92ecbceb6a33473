"""diffrax's Dopri8 under vmap, on whichever device JAX chooses, for models with one mode.

Each round gathers a block of the members that still run, and takes them to their next event. So members that have
ended cost nothing, and the whole loop stays on the device.
"""

import time
from argparse import Namespace

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from problems import Problem

from solvers import Run, Solver
from solvers.system import CROSSINGS, ENTRY, FAILED, FINISHED, NUDGE, RUNNING, STATE, STATUS, TIME, System, system_of

jax.config.update("jax_enable_x64", True)
LONGEST_FLOW = 1e3  # diffeqsolve needs an end; every problem has an event long before this
FIRST_STEP = 0.1  # near the steps that the controller settles on, which saves its search after each event


def walker(system: System, block: int):
    """`walk(pool, tolerance)`, which runs every member of the pool to its end."""
    rates, jump, width = system.function(system.flows[0], "jax"), system.jump("jax"), len(system.variables)
    endings, crosses = jnp.append(system.endings, RUNNING), jnp.append(system.crosses, False)  # -1 is no event

    def flow(t, y, args=None):
        return jnp.stack(rates(t, y))

    # Of the guards that cross in one step, diffrax locates the first in its list, not the earliest. So those that
    # let a run go on come first, and an ending that has already crossed at the located event takes its place.
    goes_on = {event.guard for event in system.events if not event.terminal}
    ending = [formula not in goes_on for formula, _ in system.guards[0]]
    numbers = np.argsort(ending, kind="stable").tolist()
    rising = system.function([formula * direction for formula, direction in system.guards[0]], "jax")

    def condition(number):
        return lambda t, y, args, **options: rising(t, y)[number]

    def fire(member, guard):
        """As `System.fire`. In a model with one mode, an event with no guard can only be an ending."""
        t, x = member[TIME], member[STATE : STATE + width]
        event, *x = jump(0, guard, t, x)
        event, x = event.astype(int), jnp.stack(x)
        status = endings[event]
        entered = (status == RUNNING) & (event >= 0)
        status = jnp.where(entered, endings[jump(0, ENTRY, t, x)[0].astype(int)], status)
        crossed = crosses[event] & (status == RUNNING)
        crossings = member[CROSSINGS] + crossed
        status = jnp.where(crossings == system.problem.crossings, FINISHED, status)
        last = jnp.where(crossed, x, member[STATE + width :])
        return jnp.concatenate([jnp.stack([status, 0.0, crossings, t + NUDGE]), x + NUDGE * flow(t, x), last])

    def advance(member, tolerance):
        event = diffrax.Event(
            [condition(number) for number in numbers],
            optimistix.Newton(rtol=1e-10, atol=1e-10),  # the step after one this small is at rounding level
            direction=True,
        )
        arc = diffrax.diffeqsolve(
            diffrax.ODETerm(flow),
            diffrax.Dopri8(),
            member[TIME],
            min(system.end, LONGEST_FLOW),
            FIRST_STEP,
            member[STATE : STATE + width],
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance),
            event=event,
            adjoint=diffrax.ForwardMode(),  # plain while loops, with no checkpoints for a gradient
            throw=False,
        )
        located = jnp.array(numbers)[jnp.argmax(jnp.stack(arc.event_mask))]
        earlier = (jnp.stack(rising(arc.ts[0], arc.ys[0])) > 0) & jnp.array(ending)
        earlier = earlier.at[located].set(False)
        guard = jnp.where(earlier.any(), jnp.argmax(earlier), located)
        member = member.at[TIME].set(arc.ts[0]).at[STATE : STATE + width].set(arc.ys[0])
        stopped = member.at[STATUS].set(jnp.where(arc.ts[0] == system.end, FINISHED, FAILED))
        return jnp.where(arc.result == diffrax.RESULTS.event_occurred, fire(member, guard), stopped)

    def walk(pool, tolerance):
        def one_round(pool):
            running = pool[:, STATUS] == RUNNING
            # A short block is padded with copies of its first member, which all write the same result.
            rows = jnp.nonzero(running, size=block, fill_value=-1)[0]
            rows = jnp.where(rows < 0, rows[0], rows)
            return pool.at[rows].set(jax.vmap(advance, (0, None))(pool[rows], tolerance))

        started = jax.vmap(fire, (0, None))(pool, ENTRY)
        pool = jnp.where(pool[:, STATUS, None] == RUNNING, started, pool)
        return jax.lax.while_loop(lambda pool: (pool[:, STATUS] == RUNNING).any(), one_round, pool)

    return jax.jit(walk)


class Diffrax(Solver):
    def __init__(self, problem: Problem, options: Namespace) -> None:
        on_cpu = jax.default_backend() == "cpu"
        self.system, self.clock = system_of(problem), time.process_time if on_cpu else time.perf_counter
        self.members = max(problem.checked, options.members or (problem.share(512) if on_cpu else 2**20))
        # A block fits the cache of a CPU. On a GPU it is large, but the survivors of a basin sweep still fill it.
        block = options.diffrax_block or (64 if on_cpu else self.members // (8 if problem.basin else 1))
        self.walk = walker(self.system, min(block, self.members))
        self.note = f"Dopri8, blocks of {block}, {jax.devices()[0].device_kind}"
        self.run(1, 1e-6)

    def run(self, members: int, tolerance: float) -> Run:
        pool = self.system.pool(self.members)  # one shape, so one compilation
        pool[members:, STATUS] = FINISHED
        pool = jnp.asarray(pool).block_until_ready()
        began = self.clock()
        pool = self.walk(pool, tolerance).block_until_ready()
        seconds = self.clock() - began
        return Run(self.system.outcome(np.asarray(pool)[:members]), seconds)
