"""Segments of the Hamiltonian flow, each one member of a batch. A node is the row (x, p, t, h, ν) that starts one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.ensemble.columns import Columns
from saltus.studies.control.formulas import Function, named
from saltus.studies.control.hamiltonian import COST, DIRECTIONS
from saltus.studies.control.problem import Problem
from saltus.values.kinds import Floats

T, H, NU = -3, -2, -1
# A segment takes a few steps, and some dozens more at each kink of a bounded control. Beyond this it has gone wild.
MOST_STEPS = 1000


@dataclass(frozen=True)
class Integrator:
    """Nodes come in arrays of any shape. Where an integration fails, its results are NaN."""

    problem: Problem
    tolerance: float
    step: float

    def run(self, model: Model, nodes: Floats, values: Mapping[str, Any], **options: Any) -> Columns:
        """One member for each of a flat array of nodes."""
        options = {"start_time": nodes[:, T], "until": nodes[:, T] + nodes[:, H], "max_steps": MOST_STEPS, **options}
        values = {**named(self.problem.hamiltonian.phase, nodes), **values}
        return self.problem.run(model, values, tolerance=self.tolerance, step=self.step, **options)

    def ends(self, mode: str, nodes: Floats) -> Floats:
        """(x, p, cost) at the end of each segment."""
        model = self.problem.hamiltonian[mode].arcs
        columns = self.run(model, nodes.reshape(-1, nodes.shape[-1]), {COST.name: 0.0})
        return finals(columns, model.states).reshape(*nodes.shape[:-1], -1)

    def transitions(self, mode: str, nodes: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """(x, p) at the ends, and the transition matrices. Each member carries a few columns, seeded at `scale`."""
        phase, tangents = self.problem.hamiltonian.phase, self.problem.hamiltonian[mode].tangents
        flat, size = nodes.reshape(-1, nodes.shape[-1]), len(phase)
        copies = size // DIRECTIONS
        seeds = np.tile(np.diag(scale).reshape(copies, -1), (len(flat), 1))
        names = [tangents.name(symbol.name, k) for k in range(DIRECTIONS) for symbol in phase]
        values = {state.name: 0.0 for state in tangents.model.states[size:]} | dict(zip(names, seeds.T, strict=True))
        ends = finals(
            self.run(tangents.model, flat.repeat(copies, axis=0), values), [*(symbol.name for symbol in phase), *names]
        )
        matrices = ends[:, size:].reshape(*nodes.shape[:-1], size, size)
        return ends[::copies, :size].reshape(*nodes.shape[:-1], size), np.swapaxes(matrices, -1, -2) / scale

    def at(self, function: Function, nodes: Floats) -> Floats:
        """One of a mode's functions of (x, p, t)."""
        return function(self.problem.constants | named(self.problem.hamiltonian.phase, nodes) | {"time": nodes[..., T]})


def finals(columns: Columns, names: Sequence[object]) -> Floats:
    ends = np.stack([columns[str(name)] for name in names], axis=-1)
    ends[columns["status"] != STATUSES.index("finished")] = np.nan
    return ends
