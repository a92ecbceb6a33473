"""Multiple shooting: the equations that join segments of the Hamiltonian flow into an extremal, and their Jacobian.

A node is (x, p, t, h, ν): the start of a segment, its duration h, and the guard's multiplier if a reset comes just
before it. One more node at the end holds the target's multipliers μ. Each node has equations, in the same layout,
that tie it to the end (⁻) of the segment before:

| Rows | Within an arc | At a reset, K = p·Δ + ν g | At the end, K = φ + μ·ψ |
|---|---|---|---|
| x | x − x⁻ | x − Δ(x⁻) | ψ(x⁻) |
| p | p − p⁻ | ∂K/∂x − p⁻ | ∂K/∂x − p⁻ |
| t | t − t⁻ | t − t⁻ | T − t⁻ |
| h | h − h⁻ | g(x⁻) | |
| ν | | H⁻ − H + ∂K/∂t | |

The p rows at a reset are n equations in p and ν, whatever its rank. Where it has fibres, they include the consistency
condition that p⁻ annihilates them, and leave as many parts of p for the next reset to decide.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from saltus.studies.control.boundaries import Boundary, Transition
from saltus.studies.control.problem import Problem
from saltus.studies.control.segments import NU, H, Integrator, T
from saltus.studies.control.survey import Route
from saltus.values.kinds import Floats


@dataclass(frozen=True)
class Scales:
    """The sizes that make every unknown and every equation of order one, whatever the units."""

    state: Floats
    cost: float
    # How many segments the Hamiltonian flow needs in a unit of time.
    pace: float

    @property
    def phase(self) -> Floats:
        return np.concatenate([self.state, self.cost / self.state])


class Linearised(NamedTuple):
    """Scaled equations: (start, node, row), and their derivatives by that node and by the one before."""

    residual: Floats
    own: Floats
    previous: Floats


class Shooting:
    """The equations of one route, with `segments[k]` segments in its arc k. Nodes are arrays (start, node, column)."""

    def __init__(
        self, problem: Problem, route: Route, scales: Scales, segments: Sequence[int], example: Floats, tolerance: float
    ) -> None:
        """`example` is some nodes, from which the sizes of the guards and the target are taken."""
        self.problem, self.route, self.segments, self.scales = problem, route, tuple(segments), scales
        self.integrator, self.n = Integrator(problem, tolerance, problem.span / sum(segments)), len(problem.start)
        self.x, self.p, self.z = slice(self.n), slice(self.n, 2 * self.n), slice(2 * self.n)
        self.modes = np.repeat(route.modes, segments)
        self.firsts = np.cumsum([0, *segments])
        self.resets: dict[Transition, list[int]] = {}
        for transition, node in zip(route.transitions, self.firsts[1:], strict=False):
            self.resets.setdefault(transition, []).append(node)
        self.point = np.r_[: self.n, 2 * self.n]  # the columns of (x, t)
        duration = problem.span / len(segments)
        self.columns = np.tile([*scales.phase, duration, duration, 1.0], (len(self.modes) + 1, 1))
        self.rows = self.columns.copy()
        self.rows[:, NU] = scales.cost / duration
        for transition, nodes in self.resets.items():
            self.rows[nodes, H] = self.sizes(problem.reset(transition), example[:, nodes[0] - 1])[-1]
            self.columns[nodes, NU] = scales.cost / self.rows[nodes, H]
        target = self.sizes(problem.target(self.modes[-1]), example[:, -2])
        self.rows[-1, : len(target)], self.columns[-1, : len(target)] = target, scales.cost / target

    def sizes(self, boundary: Boundary, nodes: Floats) -> Floats:
        """How much each of a boundary's equations changes over one scale of the states and of time."""
        jacobian = boundary.expand(nodes[:, self.point], self.problem.constants).jacobian
        size = np.median(np.linalg.norm(np.nan_to_num(jacobian) * self.columns[0, self.point], axis=-1), axis=0)
        return np.where(size > 0, size, 1.0)

    def shoot(self, nodes: Floats) -> Floats:
        """(x, p, cost) at the end of each segment."""
        ends = np.empty((len(nodes), len(self.modes), 2 * self.n + 1))
        for mode, places in self.by_mode():
            ends[:, places] = self.integrator.ends(mode, nodes[:, places])
        return ends

    def defects(self, nodes: Floats) -> Floats:
        """The sum of squares by which the states miss their equations, which takes no derivatives."""
        points = self.shoot(nodes)[..., : self.n + 1]
        points[..., -1] = nodes[:, :-1, T] + nodes[:, :-1, H]
        misses, constants = np.zeros(nodes.shape), self.problem.constants
        misses[:, 1:-1, self.x] = nodes[:, 1:-1, self.x] - points[:, :-1, :-1]
        for transition, places in self.resets.items():
            values = self.problem.reset(transition).values(points[:, np.subtract(places, 1)], constants)
            misses[:, places, self.x], misses[:, places, H] = (
                nodes[:, places, self.x] - values[..., :-2],
                values[..., -2],
            )
        target = self.problem.target(self.modes[-1])
        misses[:, -1, : target.size] = target.values(points[:, -1], constants)[:, :-1]
        return np.nan_to_num(((misses / self.rows) ** 2).sum(axis=(1, 2)), nan=np.inf)

    def flow(self, nodes: Floats) -> tuple[Floats, Floats, Floats]:
        """Each segment's end as (x, p, t, h, H), its derivative by the node, and (ẋ, ṗ, H, ∂H/∂t) at the node."""
        count, width, z = len(nodes), nodes.shape[-1], self.z
        ends, slopes = nodes[:, :-1].copy(), np.zeros((count, len(self.modes), width, width))
        ends[..., T] += ends[..., H]
        rates = np.empty((2, count, len(self.modes), 2 * self.n + 2))
        for mode, places in self.by_mode():
            ends[:, places, z], slopes[:, places, z, z] = self.integrator.transitions(
                mode, nodes[:, places], self.scales.phase
            )
            both = np.stack([nodes[:, places], ends[:, places]])
            rates[:, :, places] = self.integrator.at(self.problem.hamiltonian[mode].rates, both)
        slopes[..., z, H] = rates[1, ..., z]
        slopes[..., z, T] = rates[1, ..., z] - (slopes[..., z, z] @ rates[0, ..., z, None])[..., 0]
        slopes[..., T, T] = slopes[..., T, H] = slopes[..., H, H] = 1
        ends[..., NU] = rates[1, ..., -2]
        slopes[..., NU, :] = (self.energy_slope(rates[1])[..., None, :] @ slopes)[..., 0, :]
        return ends, slopes, rates[0]

    def energy_slope(self, rates: Floats) -> Floats:
        """∂H/∂node, by Hamilton's equations."""
        return np.concatenate([-rates[..., self.p], rates[..., self.x], rates[..., -1:], 0 * rates[..., -2:]], axis=-1)

    def linearise(self, nodes: Floats) -> Linearised:
        return self.assemble(nodes, *self.flow(nodes))

    def assemble(self, nodes: Floats, ends: Floats, slopes: Floats, rates: Floats) -> Linearised:
        joined = np.diag(np.arange(nodes.shape[-1]) < nodes.shape[-1] + NU).astype(float)
        # `by_end` is the derivative by the end of the segment before.
        own = np.tile(joined, (*nodes.shape[:2], 1, 1))
        equations = Linearised(np.zeros(nodes.shape), own, -own)
        residual, _, by_end = equations
        residual[:, 1:, :NU] = (nodes[:, 1:] - ends)[..., :NU]
        for transition, places in self.resets.items():
            jump = self.jump(transition, ends[:, np.subtract(places, 1)], nodes[:, places], rates[:, places])
            residual[:, places], own[:, places], by_end[:, places] = jump
        residual[:, 0], own[:, 0] = self.begin(nodes[:, 0], rates[:, 0])
        residual[:, -1], own[:, -1], by_end[:, -1] = self.finish(ends[:, -1], nodes[:, -1])
        by_end[:, 1:] = by_end[:, 1:] @ slopes
        by_end[:, 0] = 0
        own *= self.columns[:, None, :] / self.rows[:, :, None]
        by_end[:, 1:] *= self.columns[:-1, None, :] / self.rows[1:, :, None]
        residual /= self.rows
        return equations

    def begin(self, node: Floats, rates: Floats) -> tuple[Floats, Floats]:
        fixed = np.isin(np.arange(node.shape[-1]), self.point)
        wanted = np.zeros(node.shape[-1])
        wanted[self.point] = [*self.route.state, self.problem.start_time]
        return (node - wanted) * fixed, np.diag(fixed)

    def jump(self, transition: Transition, end: Floats, node: Floats, rates: Floats) -> Linearised:
        n, x, p, point = self.n, self.x, self.p, self.point
        multipliers = np.concatenate([node[..., p], node[..., NU:]], axis=-1)
        reset = self.problem.reset(transition).expand(end[..., point], self.problem.constants, multipliers)
        residual, own, by_end = equations = blank(node)
        residual[..., x], residual[..., H] = node[..., x] - reset.values[..., :n], reset.values[..., n]
        residual[..., p], residual[..., T] = reset.gradient[..., :n] - end[..., p], node[..., T] - end[..., T]
        residual[..., NU] = end[..., NU] - rates[..., -2] + reset.gradient[..., n]
        dual = np.r_[p, NU]  # the rows of ∂K/∂(x, t), and the columns of its multipliers
        own[..., x, x], own[..., T, T] = np.eye(n), 1
        own[..., dual[:, None], dual] = np.swapaxes(reset.jacobian, -1, -2)
        own[..., NU, :] -= self.energy_slope(rates)
        by_end[..., x, point], by_end[..., H, point] = -reset.jacobian[..., :n, :], reset.jacobian[..., n, :]
        by_end[..., dual[:, None], point] = reset.hessian
        by_end[..., p, p], by_end[..., T, T], by_end[..., NU, NU] = -np.eye(n), -1, 1
        return equations

    def finish(self, end: Floats, node: Floats) -> Linearised:
        residual, _, by_end = equations = self.arrive(self.problem.target(self.modes[-1]), end, node)
        residual[..., T], by_end[..., T, T] = self.problem.until - end[..., T], -1
        return equations

    def arrive(self, boundary: Boundary, end: Floats, node: Floats, first: int = 0) -> Linearised:
        """p⁻ = ∂K/∂x for the multipliers that `node` holds, and the boundary's equations from `first` on."""
        n, p, point, size = self.n, self.p, self.point, boundary.size
        target = boundary.expand(end[..., point], self.problem.constants, node[..., :size])
        residual, own, by_end = equations = blank(node)
        residual[..., : size - first] = target.values[..., first:]
        by_end[..., : size - first, point] = target.jacobian[..., first:, :]
        residual[..., p] = target.gradient[..., :n] - end[..., p]
        own[..., p, :size] = np.swapaxes(target.jacobian[..., :n], -1, -2)
        by_end[..., p, point], by_end[..., p, p] = target.hessian[..., :n, :], -np.eye(n)
        return equations

    def by_mode(self) -> list[tuple[str, np.ndarray]]:
        return [(mode, np.flatnonzero(self.modes == mode)) for mode in dict.fromkeys(self.route.modes)]


def dense(own: Floats, previous: Floats) -> Floats:
    """Blocks on and below the diagonal, as (node, row, all columns)."""
    count, width, _ = own.shape
    matrix, nodes = np.zeros((count, width, count, width)), np.arange(count)
    matrix[nodes, :, nodes], matrix[nodes[1:], :, nodes[:-1]] = own, previous
    return matrix.reshape(count, width, -1)


def blank(node: Floats) -> Linearised:
    return Linearised(np.zeros(node.shape), *np.zeros((2, *node.shape, node.shape[-1])))
