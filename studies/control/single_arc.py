"""The equations of one arc between two resets, and pictures of the sets that they define."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from saltus.studies.control.admissible import admissible
from saltus.studies.control.boundaries import Transition
from saltus.studies.control.newton import polish
from saltus.studies.control.problem import Problem
from saltus.studies.control.search import DAMPING, ITERATIONS, NEAR, ROUGH
from saltus.studies.control.second_order import null_space
from saltus.studies.control.segments import NU, H, T
from saltus.studies.control.shooting import Linearised, Scales, Shooting, blank, dense
from saltus.studies.control.survey import Route
from saltus.values.kinds import Floats

# An arc with no condition at its end runs for this share of the horizon: enough to see that it leaves the guard.
GLIMPSE = 1e-3
CHART_POINTS = 25


class SingleArc(Shooting):
    """It begins with the jump from `came`, and ends on the guard of `goes` with the consistency condition.

    `came` is a transition and the row (x, p, t, h, H) just before it. Without it the first co-state is free, and
    the solutions are the paper's Ξ. Without `goes` they are its Δ̃.
    """

    def __init__(
        self,
        came: tuple[Transition, Floats] | None,
        goes: Transition | None,
        problem: Problem,
        route: Route,
        scales: Scales,
        segments: Sequence[int],
        example: Floats,
        tolerance: float,
    ) -> None:
        super().__init__(problem, route, scales, segments, example, tolerance)
        self.came, self.goes = came, goes
        if came:
            self.rows[0, H] = self.sizes(problem.reset(came[0]), came[1][None])[-1]
            self.columns[0, NU] = scales.cost / self.rows[0, H]
        if goes:
            sizes = self.sizes(problem.reset(goes), example[:, -2])
            self.rows[-1, 0], self.columns[-1, : len(sizes)] = (
                sizes[-1],
                scales.cost / np.append(scales.state, sizes[-1]),
            )

    def begin(self, node: Floats, rates: Floats) -> tuple[Floats, Floats]:
        if not self.came:
            return super().begin(node, rates)
        return self.jump(self.came[0], np.broadcast_to(self.came[1], node.shape), node, rates)[:2]

    def finish(self, end: Floats, node: Floats) -> Linearised:
        """p⁻ annihilates the next reset's fibres exactly if a co-state after it, held in `node`, pulls back to p⁻."""
        if self.goes:
            return self.arrive(self.problem.reset(self.goes), end, node, first=self.n)
        residual, _, by_end = equations = blank(node)
        residual[..., T], by_end[..., T, T] = self.problem.start_time + GLIMPSE * self.problem.span - end[..., T], -1
        return equations

    def last_points(self, nodes: Floats) -> Floats:
        """(x, t) at the end."""
        return np.column_stack([self.shoot(nodes)[:, -1, self.x], nodes[:, -2, T] + nodes[:, -2, H]])

    def defects(self, nodes: Floats) -> Floats:
        if not self.goes:
            return np.zeros(len(nodes))
        guards = self.problem.reset(self.goes).values(self.last_points(nodes), self.problem.constants)[:, self.n]
        return np.nan_to_num(guards**2, nan=np.inf)

    def clear(self, nodes: Floats) -> np.ndarray:
        """Whether each arc ends in time, with no event on its way. The replay starts a moment after the reset."""
        later = nodes.copy()
        later[:, 0, H] *= GLIMPSE
        later[:, 0, self.z] = np.nan_to_num(self.integrator.ends(self.modes[0], later[:, 0])[:, :-1])
        later[:, 0, T] += later[:, 0, H]
        later[:, 0, H] = nodes[:, 0, H] - later[:, 0, H]
        return admissible(self, later, from_start=False) & (nodes[:, -2, T] + nodes[:, -2, H] <= self.problem.until)


def charts(arc: SingleArc, nodes: Floats) -> dict[str, Floats]:
    """The curves or surfaces Δ̃ and Ξ through a solution's co-state, each as (row, column, co-state)."""
    fixed = (arc.problem, arc.route, arc.scales, arc.segments, nodes[None], ROUGH)
    brief = nodes.copy()
    brief[:-1] = nodes[0]
    brief[:-1, H] = GLIMPSE * arc.problem.span / len(arc.modes)
    brief[:-1, T] += brief[0, H] * np.arange(len(arc.modes))
    found = {
        "solutions": _chart(SingleArc(arc.came, None, *fixed), brief),
        "admissible": _chart(SingleArc(None, arc.goes, *fixed), nodes),
    }
    return {name: chart for name, chart in found.items() if chart is not None}


def _chart(arc: SingleArc, nodes: Floats) -> Floats | None:
    """Hold on a grid the one or two co-states that the set varies most, and solve for everything else."""
    _, own, previous = arc.linearise(nodes[None])
    free = null_space(dense(own[0], previous[0, 1:]).reshape(nodes.size, -1))
    _, sizes, tangents = np.linalg.svd(free[:, arc.p], full_matrices=False)
    tangents, costate = tangents[sizes > NEAR], nodes[0, arc.p]
    if len(tangents) not in (1, 2):
        return None
    # Widths like the co-state's own parts show the set's shape about it.
    scale = arc.scales.phase[arc.p]
    widths = np.maximum(np.abs(costate), 0.05 * scale * np.abs(costate / scale).max())
    tangents = tangents * scale / widths
    held = max(map(list, combinations(range(arc.n), len(tangents))), key=lambda c: abs(np.linalg.det(tangents[:, c])))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, CHART_POINTS)] * len(held), indexing="ij"), axis=-1)
    starts = np.tile(nodes, (grid.size // len(held), 1, 1))
    starts[:, 0, np.add(held, arc.n)] += grid.reshape(-1, len(held)) * widths[held]
    arc.columns[0, np.add(held, arc.n)] = 0
    reached, errors = polish(arc, starts, NEAR, ITERATIONS, DAMPING)
    good = (errors <= NEAR) & (arc.clear(reached) if arc.goes else True)
    return np.where(good[:, None], reached[:, 0, arc.p], np.nan).reshape(CHART_POINTS, -1, arc.n)
