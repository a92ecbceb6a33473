"""Where rounding and integration error end, and mechanics begins.

No constant here has a unit. Each is a share of a length, a speed or an acceleration of the contact's own motion.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sympy as sp

from saltus.description.derivatives import partial
from saltus.description.expressions import time
from saltus.mechanics.algebra import Steps, Vector, dot
from saltus.mechanics.constraints import Constraints, Row

if TYPE_CHECKING:
    from saltus.mechanics.mechanism import Mechanism

# A few roundings of a gap's terms. It must lie within the integrator's own band round a guard's zero.
ROUNDING = 1e-15
# Well above that band, and well below any tolerance in use.
TOUCH = 2e-13
# What integration at the default tolerance leaves behind, of a speed and of an acceleration.
SPEED, ACCELERATION = 3e-10, 1e-7
# The largest miss of a constraint that is drift, to be projected away. Beyond it, the state is outside the domain.
SLACK = 1e-5
# Impacts slower than this, at contacts that chatter together, are plastic and their order does not count. Their hops
# are below the default tolerance, where the integrator's error would keep a rattle alive for ever.
SLOW = 2e-4
# The normal force is unbounded where the sliding determinant is zero, so the run ends just short of it.
JAM = 1e-6
# Two contacts whose coupling is this small beside their mobilities do not drive each other.
UNCOUPLED = 2e-9
# Added to a friction limit that divides, so that an unloaded contact gives no 0/0. No units make a force this small.
UNLOADED = 1e-150


@dataclass(frozen=True)
class Thresholds:
    """One contact's thresholds, as formulas."""

    sunk: sp.Expr  # a depth beyond this is out of the guard's sight
    touch: sp.Expr  # a gap below this touches
    adrift: sp.Expr  # a closed gap beyond this is worth settling
    slack: sp.Expr  # a gap below this is drift
    depth: sp.Expr  # a depth below this is drift, or the last digits of a start
    still: sp.Expr  # a speed below this is rest
    creep: sp.Expr  # a slide below this is drift
    slow: sp.Expr  # an impact below this ends a rattle
    noise: sp.Expr  # a speed that is only rounding. It is constant during flow, so a guard may use it
    pressed: sp.Expr  # an acceleration below this is none
    partners: frozenset[int]  # the other contacts that can pass motion on to this one


def size(terms: Sequence[sp.Expr]) -> sp.Expr:
    """Σ|term|, without SymPy's slow search for signs."""
    return sp.Add(*[abs(term) if term.is_Number else sp.Abs(term, evaluate=False) for term in terms])


class Scales:
    """Finds each contact's length, speed and acceleration, as the largest that a run has shown so far.

    They come from differences and derivatives, so that a far origin widens only what is a matter of rounding.
    """

    def __init__(self, mechanism: "Mechanism", constraints: Constraints, rows: Sequence[Sequence[Row]]) -> None:
        """`rows` has each contact's normal row and then, with friction, its tangent row."""
        self.mechanism, self.rates, self.rows = mechanism, mechanism.coordinates, rows
        self.steps: Steps = constraints.steps
        self.inertias = [row[i] for i, row in enumerate(constraints.mass)]
        self.moving = {time, *self.rates}
        self.levers = [self._levers(own) for own in rows]

    def thresholds(self) -> list[Thresholds]:
        indices, scale = range(len(self.rows)), self.steps.scale
        accelerations, partners = self._shared([self._acceleration(i) for i in indices])
        speeds, _ = self._shared([self._speed(i) for i in indices])
        lengths = [self._length(i, accelerations[i]) for i in indices]
        return [
            self._thresholds(i, scale(lengths[i]), scale(speeds[i]), scale(accelerations[i]), partners[i] - {i})
            for i in indices
        ]

    def _thresholds(
        self, index: int, length: sp.Expr, speed: sp.Expr, acceleration: sp.Expr, partners: frozenset[int]
    ) -> Thresholds:
        let, row, gap = self.steps.let, self.rows[index][0], self.mechanism.contacts[index].gap
        effects = [entry * q for entry, q in zip(row.jacobian, self.rates, strict=True)]
        terms = let(size(list(dict.fromkeys([*sp.Add.make_args(gap), *effects]))))
        # In a corner at the origin the terms vanish, but the rounding of the last step's motion is still there.
        step = self.steps.step()
        span = let(sp.Min(step, self.steps.elapsed(), evaluate=False))
        touch = let(TOUCH * (terms + length + speed * span + size([partial(gap, time) * time])))
        # A body at rest has shown no speed, but would reach this one in falling through its own length.
        natural = let(speed + sp.sqrt(acceleration * length))
        noise = let(TOUCH * natural + ROUNDING * acceleration * step)
        slack = let(SLACK * length + 10 * touch + ROUNDING * acceleration * span**2)
        height = self._height(speed**2, acceleration, step)
        return Thresholds(
            sunk=let(ROUNDING * (terms + touch)),
            touch=touch,
            adrift=let(SPEED * length + touch),
            slack=slack,
            depth=let(slack + SLACK * (terms + height) + TOUCH * acceleration * step**2),
            still=let(SPEED * natural + noise),
            creep=let(SLACK * natural + noise),
            slow=let(SLOW * speed + sp.sqrt(100 * touch * acceleration)),
            noise=noise,
            pressed=let(ACCELERATION * acceleration),
            partners=partners,
        )

    def _levers(self, rows: Sequence[Row]) -> list[sp.Expr]:
        """How far a contact moves with each coordinate, directly or by the momentum that it passes to another."""
        mass, count = self.mechanism.M, len(self.rates)
        direct = [self.steps.let(size([row.jacobian[k] for row in rows])) for k in range(count)]
        passed = [
            [direct[i] * self._amplitude(mass[i, k]) / self.inertias[i] for i in range(count) if i != k]
            for k in range(count)
        ]
        return [self.steps.let(sp.Add(own, *others)) for own, others in zip(direct, passed, strict=True)]

    def _speed(self, index: int) -> sp.Expr:
        at_rest = dict.fromkeys(self.rates.values(), sp.S.Zero)
        surface = [self.steps.definitions.get(row.velocity, row.velocity).xreplace(at_rest) for row in self.rows[index]]
        return self.steps.let(size(surface) + dot(self.levers[index], [size([v]) for v in self.rates.values()]))

    def _acceleration(self, index: int) -> sp.Expr:
        """From the forces' separate terms, since a contact opens just where they cancel."""
        mechanism, let = self.mechanism, self.steps.let
        forces = zip(mechanism.Q, mechanism.G, mechanism.B, self.inertias, strict=True)
        free = [let(size([*sp.Add.make_args(q), *sp.Add.make_args(g), b]) / inertia) for q, g, b, inertia in forces]
        return let(size([row.bias for row in self.rows[index]]) + dot(self.levers[index], free))

    def _length(self, index: int, acceleration: sp.Expr) -> sp.Expr:
        """The gap itself, the arms that swing it, and the height that its speed could gain along a curved surface."""
        steps, gap, row = self.steps, self.mechanism.contacts[index].gap, self.rows[index][0]
        waves = self._waves(gap)
        plain, arms = waves.pop(sp.S.One, sp.S.Zero), list(waves.values())
        # Where the coordinates are the contact's own, its arms are in the mass matrix.
        for i, q in enumerate(self.rates):
            for k, angle in enumerate(self.rates):
                for wave, amplitude in self._waves(self.mechanism.M[i, k]).items() if k != i and gap.has(q) else ():
                    if wave.args and (turn := partial(wave.args[0], angle)).is_Number and turn != 0:
                        arms.append(row.jacobian[i] * amplitude / (turn * self.inertias[i]))
        bent = [
            inertia * rate**2
            for (q, rate), inertia in zip(self.rates.items(), self.inertias, strict=True)
            if not self.moving.isdisjoint(partial(plain, q).free_symbols)
        ]
        height = self._height(row.mobility * sp.Add(*bent), acceleration, steps.elapsed())
        return steps.let(size([row.gap, *arms]) + height)

    def _height(self, square: sp.Expr, acceleration: sp.Expr, duration: sp.Expr) -> sp.Expr:
        """How far a speed, given by its square, carries against an acceleration within some time."""
        if square == 0 or acceleration == 0:
            return sp.S.Zero
        steps, square = self.steps, self.steps.let(square)
        farthest = steps.let(sp.sqrt(square) * duration)
        return steps.choose(steps.above(acceleration * farthest, square), square / acceleration, farthest)

    def _waves(self, formula: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """A sum as {a product of moving sines and cosines, or 1: what multiplies it}."""
        waves: dict[sp.Expr, sp.Expr] = defaultdict(int)
        for term in sp.Add.make_args(formula):
            factors = sp.Mul.make_args(term)
            turning = [f for f in factors if isinstance(f, sp.sin | sp.cos) and self.moving & f.free_symbols]
            waves[sp.Mul(*turning)] += sp.Mul(*[factor for factor in factors if factor not in turning])
        return waves

    def _amplitude(self, formula: sp.Expr) -> sp.Expr:
        return self.steps.let(size(list(self._waves(formula).values())))

    def _shared(self, own: Vector) -> tuple[Vector, list[frozenset[int]]]:
        """Each contact's own size or what others can pass on to it, whichever is larger; and which those are."""
        let, indices = self.steps.let, range(len(own))
        pushes = [[lever / inertia for lever, inertia in zip(row, self.inertias, strict=True)] for row in self.levers]
        coupling = [[let(dot(row, push)) for push in pushes] for row in self.levers]
        sizes, reached = own, [frozenset([i]) for i in indices]
        while True:
            wider = [reached[i].union(*(reached[j] for j in indices if coupling[i][j] != 0)) for i in indices]
            if wider == reached:
                return sizes, reached
            passed = [
                [sizes[j] * coupling[i][j] / coupling[j][j] for j in indices if j != i and coupling[i][j] != 0]
                for i in indices
            ]
            sizes, reached = [let(sp.Max(sizes[i], *passed[i], evaluate=False)) for i in indices], wider
