"""Optimal control by direct transcription, with CasADi and IPOPT: the independent check and the peer in speed.

Nothing here uses Saltus or the maximum principle. Each phase is Legendre-Gauss collocation with a free duration.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import casadi as ca
import numpy as np


@dataclass(frozen=True)
class Phase:
    """`flow(x, u)` gives the rates and the running cost. Every phase but the last ends where `guard(x)` is zero."""

    flow: Callable
    guard: Callable | None = None
    reset: Callable | None = None


class Transcription:
    """Built once and solved from many guesses. `target(x)` is zero at the end, and `bounds` are (low, high) lists."""

    def __init__(
        self,
        phases: Sequence[Phase],
        start: Sequence[float],
        inputs: int,
        until: float,
        target: Callable,
        *,
        degree: int = 6,
        intervals: int = 2,
        bounds: tuple[Sequence[float], Sequence[float]] | None = None,
        terminal_cost: Callable = lambda x: 0,
    ) -> None:
        self.start, self.until, self.shape = np.array(start, float), until, (len(phases), intervals, degree, inputs)
        slopes, ending, weights = ca.collocation_coeff(ca.collocation_points(degree, "legendre"))
        durations = ca.SX.sym("durations", len(phases))
        low, high = bounds or ([-np.inf] * inputs, [np.inf] * inputs)
        variables, self.low, self.high = [durations], [1e-3 * until] * len(phases), [until] * len(phases)
        equations, cost, state = [ca.sum1(durations) - until], 0, ca.DM(start)
        for k, phase in enumerate(phases):
            step = durations[k] / intervals
            for _ in range(intervals):
                points, controls = ca.SX.sym("x", len(start), degree), ca.SX.sym("u", inputs, degree)
                end = ca.SX.sym("end", len(start))
                variables += [ca.vec(points), end, ca.vec(controls)]
                self.low += [-np.inf] * len(start) * (degree + 1) + [*low] * degree
                self.high += [np.inf] * len(start) * (degree + 1) + [*high] * degree
                both = ca.horzcat(state, points)
                for j in range(degree):
                    rates, running = phase.flow(points[:, j], controls[:, j])
                    equations.append(both @ slopes[:, j] - step * ca.vertcat(*rates))
                    cost += step * weights[j] * running
                equations.append(both @ ending - end)
                state = end
            if phase.guard:
                equations.append(phase.guard(state))
                state = ca.vertcat(*phase.reset(state))
        problem = {"x": ca.vertcat(*variables), "f": cost + terminal_cost(state)}
        problem["g"] = ca.vertcat(*equations, *target(state))
        quiet = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes", "show_eval_warnings": False}
        self.solver = ca.nlpsol("direct", "ipopt", problem, quiet | {"ipopt.tol": 1e-8, "ipopt.max_iter": 200})

    def solve(self, durations: Sequence[float]) -> tuple[float, np.ndarray]:
        """The cost and the reset times, from these durations, the start held still and no input. NaN if it fails."""
        phases, intervals, degree, inputs = self.shape
        block = np.concatenate([np.tile(self.start, degree + 1), np.zeros(inputs * degree)])
        guess = np.concatenate([durations, np.tile(block, phases * intervals)])
        found = self.solver(x0=guess, lbx=self.low, ubx=self.high, lbg=0, ubg=0)
        cost = float(found["f"]) if self.solver.stats()["success"] else np.nan
        return cost, np.cumsum(found["x"].full().ravel()[: phases - 1])


def ball(resets: int, **options: object) -> Transcription:
    """The ball of "Optimal Control of Hybrid Systems with Submersive Resets"."""

    def flow(x, u):
        return [x[1], u[0] - 1, u[1]], (u[0] ** 2 + u[1] ** 2 + x[2] ** 2) / 2

    phases = [Phase(flow, lambda x: x[0], lambda x: [x[0], -x[1], 1])] * resets + [Phase(flow)]
    return Transcription(phases, [0.5, 0, 1], 2, 5.0, lambda x: [x[0] - 1, x[1], x[2]], **options)


def lander(**options: object) -> Transcription:
    """A rod with thrusters fixed to it lands on its frictionless tip, and ends upright and still at x = 1.

    The state is (x, y, θ) and their rates. The mass, gravity and half-length are 1, the inertia is 1/3, and the tip's
    height is y − cos θ. The impact is plastic.
    """
    inverse_mass = ca.DM([1, 1, 3])

    def normal(x):
        return ca.vertcat(0, 1, ca.sin(x[2]))

    def stopped(x, rates, bias=0):
        """The rates, less the push along the normal that makes normal·rates + bias zero."""
        response = inverse_mass * normal(x)
        return rates - response * (ca.dot(normal(x), rates) + bias) / ca.dot(normal(x), response)

    def flight(x, u):
        sine, cosine = ca.sin(x[2]), ca.cos(x[2])
        forces = ca.vertcat(u[0] * cosine - u[1] * sine, u[0] * sine + u[1] * cosine - 1, u[2])
        return [x[3:], inverse_mass * forces], ca.sumsqr(u) / 2

    def contact(x, u):
        (rates, free), cost = flight(x, u)
        return [rates, stopped(x, free, ca.cos(x[2]) * x[5] ** 2)], cost

    phases = [Phase(flight, lambda x: x[1] - ca.cos(x[2]), lambda x: [x[:3], stopped(x, x[3:])]), Phase(contact)]
    return Transcription(phases, [0, 1.5, 0.4, 0.3, 0, 0], 3, 2.5, lambda x: [x[0] - 1, x[2], x[3], x[5]], **options)
