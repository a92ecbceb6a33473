"""What happens within each mode: accelerations, contact forces, and the way back onto the constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy as sp

from saltus.mechanics.algebra import Steps, Vector, dot, eliminate
from saltus.mechanics.constraints import Constraints, Row
from saltus.mechanics.contacts import OPEN, SLIP_SIGN, STICK, Contact, Mode, mode_name, switched
from saltus.mechanics.impacts import MAY_SLIP, Impact, chatterjee_ruina
from saltus.mechanics.lagrange import drift, with_rates
from saltus.mechanics.thresholds import UNLOADED, Scales, Thresholds, size

if TYPE_CHECKING:
    from saltus.mechanics.mechanism import Mechanism

Reset = dict[sp.Symbol, sp.Expr]

# A model defines this as true. Overriding it with false makes an impact ignore other contacts that are just touching.
TOGETHER = sp.Symbol("contacts_strike_together")
# Drift decays at this rate per step, unless the mechanism gives its own: quick beside a run, and never stiff.
STABILISATION = sp.Rational(4, 5)


@dataclass(frozen=True)
class Forces:
    """One mode's solution. The dictionaries go by the contact's index, and hold the closed ones."""

    acceleration: Vector
    normal: dict[int, sp.Expr]
    tangential: dict[int, sp.Expr]
    lean: dict[int, sp.Expr]  # the normal force that a sliding contact loses per unit of its tangential force
    determinant: sp.Expr  # 1 without sliding; at zero or below, sliding has no unique solution


class Motion:
    """A mechanism's equations, mode by mode, as formulas in the definitions that `steps` collects."""

    def __init__(self, mechanism: "Mechanism") -> None:
        self.mechanism, self.contacts, self.rates = mechanism, mechanism.contacts, mechanism.coordinates
        self.steps = Steps()
        for switch in (MAY_SLIP, TOGETHER):
            self.steps.name(switch.name, sp.true)
        self.constraints = Constraints(self.steps, mechanism.M, self.rates)
        rows = [self.rows_of(contact) for contact in self.contacts]
        self.normals: list[Row] = [normal for normal, _ in rows]
        self.tangents: list[Any] = [tangent for _, tangent in rows]  # a Row, or None without friction
        self._applied = [self.steps.let(force) for force in mechanism.Q - mechanism.B - mechanism.G]
        self._forces: dict[Mode, Forces] = {}
        self._projections: dict[tuple[tuple[Row, ...], bool], Reset] = {}

    @cached_property
    def thresholds(self) -> list[Thresholds]:
        rows = [[row for row in pair if row] for pair in zip(self.normals, self.tangents, strict=True)]
        return Scales(self.mechanism, self.constraints, rows).thresholds()

    def slip_size(self, index: int) -> sp.Expr:
        """What a slip velocity's rounding error is relative to."""
        terms = zip(self.tangents[index].jacobian, self.rates.values(), strict=True)
        return self.steps.let(size([a * rate for a, rate in terms]))

    def name(self, mode: Mode) -> str:
        return mode_name(self.contacts, mode)

    def label(self, word: str, index: int) -> str:
        """The name of one contact's event or output. A lone contact needs no suffix."""
        return f"{word}_{self.contacts[index].name}" if len(self.contacts) > 1 else word

    def rows_of(self, contact: Contact, relabel: Mapping[sp.Symbol, sp.Expr] | None = None) -> tuple[Row, Row | None]:
        """A contact's normal row and, with friction, its tangent row; for a swing foot, through the relabelling."""
        swaps = with_rates(relabel or {}, self.rates)
        gap, slip = contact.gap.xreplace(swaps), self.mechanism.slip_velocity(contact)
        normal = self.constraints.row(drift(gap, self.rates), gap)
        return normal, self.constraints.row(slip.xreplace(swaps)) if contact.rough else None

    def rows(self, mode: Mode) -> list[Row]:
        """The rows that a mode holds. Normals come first, so that a redundant row is a tangent if it can be."""
        normals = [row for row, phase in zip(self.normals, mode, strict=True) if phase != OPEN]
        return normals + [row for row, phase in zip(self.tangents, mode, strict=True) if phase == STICK]

    def flow(self, mode: Mode) -> Reset:
        still = [row.velocity for row in self.rows(mode) if row.exact]
        return {
            **{q: sp.S.Zero if rate in still else rate for q, rate in self.rates.items()},
            **dict(zip(self.rates.values(), self.forces(mode).acceleration, strict=True)),
            **self.mechanism.auxiliary,
        }

    def forces(self, mode: Mode) -> Forces:
        if mode not in self._forces:
            self._forces[mode] = self._solve(mode)
        return self._forces[mode]

    def _solve(self, mode: Mode) -> Forces:
        """Solve without sliding friction, which is always possible, and superpose each sliding contact's."""
        let, rows = self.steps.let, self.rows(mode)
        acceleration, loads = self.constraints.solve(rows, [self._demanded(row) for row in rows], self._applied)
        sliding = [i for i, phase in enumerate(mode) if phase in SLIP_SIGN]
        places = [rows.index(self.normals[i]) for i in sliding]
        units = [self.constraints.solve(rows, [sp.S.Zero] * len(rows), self.tangents[i].jacobian) for i in sliding]
        signed = [SLIP_SIGN[mode[i]] * self.contacts[i].friction for i in sliding]
        matrix = [[int(p == q) + mu * unit[1][p] for q, mu, unit in zip(places, signed, units)] for p in places]  # noqa: B905
        pressures, pivots = eliminate(self.steps, matrix, [loads[place] for place in places])
        drags = [let(-mu * pressure) for mu, pressure in zip(signed, pressures, strict=True)]
        acceleration = [let(a + dot([unit[0][k] for unit in units], drags)) for k, a in enumerate(acceleration)]
        load = {row: let(loads[k] + dot([unit[1][k] for unit in units], drags)) for k, row in enumerate(rows)}
        load |= {self.normals[i]: pressure for i, pressure in zip(sliding, pressures, strict=True)}
        load |= {self.tangents[i]: drag for i, drag in zip(sliding, drags, strict=True)}
        self._share(mode, load)
        return Forces(
            acceleration,
            normal={i: load[row] for i, row in enumerate(self.normals) if row in load},
            tangential={i: load[row] for i, row in enumerate(self.tangents) if row in load},
            lean={i: -unit[1][place] for i, place, unit in zip(sliding, places, units, strict=True)},
            determinant=let(sp.Mul(*pivots)),
        )

    def _share(self, mode: Mode, load: dict[Row, sp.Expr]) -> None:
        """Spread the friction of redundant sticking contacts, by the self-stress that minimises Σ λₜ²/(μλₙ).

        On one flat surface, that loads each in proportion to its limit, so that all begin to slip together.
        """
        sticking, rows, let = [i for i, phase in enumerate(mode) if phase == STICK], self.rows(mode), self.steps.let
        if len(sticking) < 2 or any(phase in SLIP_SIGN for phase in mode):
            return
        limits = {self.tangents[i]: self.contacts[i].friction * load[self.normals[i]] for i in sticking}
        weights = {row: let(1 / (abs(limit) + UNLOADED)) for row, limit in limits.items()}
        self.steps.steady.update(weights.values())
        for spare, redundant in self.constraints.redundant(rows).items():
            if spare in weights and spare is not next(iter(weights)):
                _, reactions = self.constraints.solve(rows, [sp.S.Zero] * len(rows), spare.jacobian)
                stress = dict(zip(rows, reactions, strict=True)) | {spare: sp.S.One}
                slope = let(sp.Add(*[weight * stress[row] * load[row] for row, weight in weights.items()]))
                curvature = let(sp.Add(*[weight * stress[row] ** 2 for row, weight in weights.items()]))
                amount = self.steps.choose(redundant, -slope / curvature, sp.S.Zero)
                load |= {row: let(load[row] + amount * stress[row]) for row in rows}

    def _demanded(self, row: Row) -> sp.Expr:
        """W q̈ for a held row, with Baumgarte's critically damped pull, which is zero on the constraint."""
        if row.exact:
            return sp.S.Zero
        rate = self.mechanism.stabilisation
        rate = STABILISATION / self.steps.pace() if rate is None else rate
        return self.steps.let(-row.bias - 2 * rate * row.velocity - rate**2 * (row.gap or 0))

    def gap_acceleration(self, mode: Mode, index: int) -> sp.Expr:
        row = self.normals[index]
        return self.steps.let(dot(row.jacobian, self.forces(mode).acceleration) + row.bias)

    def lean(self, mode: Mode, index: int) -> sp.Expr:
        """Aₙₜ/Aₙₙ at a closed contact: sliding in one direction is a Painlevé paradox once μ·|lean| reaches 1."""
        return self.forces(switched(mode, index, next(iter(SLIP_SIGN)))).lean[index]

    def impact(self, index: int, rattles: bool = True) -> Impact:
        """With `rattles`, a slow impact is plastic while a coupled contact is on its surface too."""
        contact, normal, steps = self.contacts[index], self.normals[index], self.steps
        restitution = contact.restitution
        if rattles:
            own = self.thresholds[index]
            crowded = sp.Or(*[steps.above(self.thresholds[i].slack, self.normals[i].gap) for i in own.partners])
            restitution = steps.choose(crowded & steps.above(normal.velocity, -own.slow), sp.S.Zero, restitution)
        return chatterjee_ruina(
            self.constraints, replace(contact, restitution=restitution), normal, self.tangents[index]
        )

    def stop(self, mode: Mode) -> tuple[Vector, Vector]:
        """The jump in q̇ that stops every row of a mode, and the impulses that it takes."""
        rows = self.rows(mode)
        return self.constraints.solve(rows, [-row.velocity for row in rows])

    def jumped(self, jump: Vector, after: Mapping[Row, sp.Expr]) -> Reset:
        """The rates after a jump. A pinned one comes from its row's velocity `after`, and so has no rounding."""
        rates = list(self.rates.values())
        reset = {rate: rate + change for rate, change in zip(rates, jump, strict=True) if change != 0}
        for row, velocity in reversed(list(after.items())):
            if row.velocity in rates:
                reset[row.velocity] = velocity
        return reset

    def placed(self, mode: Mode) -> Reset:
        """The coordinates moved onto the mode's surfaces, by a Newton step that is least in kinetic energy."""
        return self._project([row for row in self.rows(mode) if row.gap is not None], rates_too=False)

    def projected(self, mode: Mode) -> Reset:
        """The state moved onto the mode's constraints, so that a gap and its rate are zero to rounding."""
        return self._project(self.rows(mode), rates_too=True)

    def raised(self, mode: Mode, index: int) -> Reset:
        """The coordinates moved so that an open contact's gap grows by half of `touch`, and the closed ones stay."""
        rows = [*(row for row in self.rows(mode) if row.gap is not None), self.normals[index]]
        shift, _ = self.constraints.solve(rows, [sp.S.Zero] * (len(rows) - 1) + [self.thresholds[index].touch / 2])
        return {q: q + change for q, change in zip(self.rates, shift, strict=True) if change != 0}

    def _project(self, rows: Sequence[Row], rates_too: bool) -> Reset:
        key = (tuple(rows), rates_too)
        if key not in self._projections:
            normals = {row: -row.gap for row in rows if row.gap is not None}
            shift, _ = self.constraints.solve(list(normals), list(normals.values()))
            reset = {q: q + change for q, change in zip(self.rates, shift, strict=True) if change != 0}
            reset |= {row.gap: sp.S.Zero for row in normals if row.gap in self.rates}
            if rates_too:
                jump, _ = self.constraints.solve(rows, [-row.velocity - dot(row.slopes, shift) for row in rows])
                reset |= self.jumped(jump, dict.fromkeys(rows, sp.S.Zero))
            self._projections[key] = reset
        return self._projections[key]
