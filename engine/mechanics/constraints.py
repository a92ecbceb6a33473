"""Constraint rows, and the one linear problem behind forces, impulses and projections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from saltus.description.derivatives import partial
from saltus.description.expressions import time
from saltus.mechanics.algebra import Factors, Steps, Vector, dot
from saltus.mechanics.lagrange import Rates, drift


@dataclass(frozen=True, eq=False)
class Row:
    """One direction at a contact: its velocity is `jacobian`·q̇ plus that of the surface."""

    jacobian: Vector
    velocity: sp.Expr
    bias: sp.Expr  # its acceleration when q̈ = 0
    slopes: Vector  # ∂velocity/∂q
    mobility: sp.Expr  # Σ jacobian²/diag(M): the order of its velocity per unit impulse
    pin: int | None  # the coordinate, where the row is a constant multiple of a single one
    gap: Any  # a formula, or None along the surface

    @property
    def exact(self) -> bool:
        """Whether holding the row just keeps one velocity constant, which no integrator gets wrong."""
        return self.pin is not None and self.bias == 0


class Constraints:
    """Solves M δ = force + Wᵀλ with W δ = target, for any set of rows W.

    A row that pins a coordinate takes it out of the system. The rest go through the Delassus matrix W M⁻¹ Wᵀ of the
    coordinates that remain. Factors are kept, as most sets of rows begin like another.
    """

    def __init__(self, steps: Steps, mass: sp.Matrix, rates: Rates) -> None:
        self.steps, self.rates = steps, rates
        self.mass = [[steps.let(entry) for entry in row] for row in mass.tolist()]
        moving = {time, *rates}
        # Constant pivots first: their divisions then leave the step.
        self._order = sorted(range(len(rates)), key=lambda i: not moving.isdisjoint(mass[i, i].free_symbols))
        self._inertias: dict[tuple[int, ...], Factors] = {(): Factors(steps)}
        self._delassus: dict[tuple[tuple[int, ...], tuple[Row, ...]], Factors] = {}
        self._responses: dict[tuple[tuple[int, ...], tuple[sp.Expr, ...]], list[sp.Expr]] = {}

    def row(self, velocity: sp.Expr, gap: sp.Expr | None = None) -> Row:
        let = self.steps.let
        jacobian = [let(partial(velocity, rate)) for rate in self.rates.values()]
        used = [i for i, entry in enumerate(jacobian) if entry != 0]
        return Row(
            jacobian=jacobian,
            velocity=let(velocity),
            bias=let(drift(velocity, self.rates)),
            slopes=[let(partial(velocity, q)) for q in self.rates],
            mobility=let(sp.Add(*[jacobian[i] ** 2 / self.mass[i][i] for i in used])),
            pin=used[0] if len(used) == 1 and jacobian[used[0]].is_Number else None,
            gap=None if gap is None else let(gap),
        )

    def coupling(self, left: Row, right: Row) -> sp.Expr:
        """The Delassus entry: the velocity along one row per unit impulse along the other, with nothing held."""
        return self.steps.let(dot(left.jacobian, self.response(right.jacobian)))

    def response(self, force: Vector, free: tuple[int, ...] | None = None) -> list[sp.Expr]:
        """M⁻¹ force, with only the coordinates `free` allowed to move."""
        free = tuple(self._order) if free is None else free
        key = (free, tuple(force))
        if key not in self._responses:
            moved = dict(zip(free, self._inertia(free).solve([force[i] for i in free]), strict=True))
            self._responses[key] = [moved.get(i, sp.S.Zero) for i in range(len(force))]
        return self._responses[key]

    def solve(self, rows: Sequence[Row], targets: Vector, force: Vector | None = None) -> tuple[Vector, Vector]:
        """δ and λ. A row that depends on earlier ones gets λ = 0."""
        let, size = self.steps.let, len(self.mass)
        force = force or [sp.S.Zero] * size
        pins, free, general = self._split(rows)
        target = dict(zip(rows, targets, strict=True))
        held = [let(target[pins[i]] / pins[i].jacobian[i]) if i in pins else sp.S.Zero for i in range(size)]
        loose = self.response([let(f - dot(row, held)) for f, row in zip(force, self.mass, strict=True)], free)
        loose = [a + b for a, b in zip(held, loose, strict=True)]
        loads = self._factors(free, general).solve([target[row] - dot(row.jacobian, loose) for row in general])
        responses = [self.response(row.jacobian, free) for row in general]
        delta = [let(loose[i] + dot([response[i] for response in responses], loads)) for i in range(size)]
        multipliers = dict(zip(general, loads, strict=True))
        for i, pin in pins.items():
            unbalanced = dot(self.mass[i], delta) - force[i] - dot([row.jacobian[i] for row in general], loads)
            multipliers[pin] = let(unbalanced / pin.jacobian[i])
        return delta, [multipliers[row] for row in rows]

    def redundant(self, rows: Sequence[Row]) -> dict[Row, sp.Basic]:
        """For each row that might depend on the others, the condition that it does."""
        _, free, general = self._split(rows)
        reciprocals = self._factors(free, general).reciprocals
        return {row: ~self.steps.above(item) for row, item in zip(general, reciprocals, strict=True) if len(rows) > 1}

    def _split(self, rows: Sequence[Row]) -> tuple[dict[int, Row], tuple[int, ...], tuple[Row, ...]]:
        pins = {row.pin: row for row in reversed(rows) if row.pin is not None}
        free = tuple(i for i in self._order if i not in pins)
        return pins, free, tuple(row for row in rows if row not in pins.values())

    def _inertia(self, free: tuple[int, ...]) -> Factors:
        if free not in self._inertias:
            self._inertias[free] = self._inertia(free[:-1]).extended([self.mass[free[-1]][i] for i in free])
        return self._inertias[free]

    def _factors(self, free: tuple[int, ...], rows: tuple[Row, ...]) -> Factors:
        if not rows:
            return Factors(self.steps)
        if (free, rows) not in self._delassus:
            response = self.response(rows[-1].jacobian, free)
            entries = [self.steps.let(dot(row.jacobian, response)) for row in rows]
            alone = len(rows) == 1 and len(free) == len(self.mass)
            grown = self._factors(free, rows[:-1]).extended(entries, None if alone else rows[-1].mobility)
            self._delassus[free, rows] = grown
        return self._delassus[free, rows]
