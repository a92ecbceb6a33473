"""The events of impacts, under the two laws for several contacts."""

from collections.abc import Iterator
from itertools import combinations

import sympy as sp

from saltus.description.events import Event
from saltus.mechanics.algebra import dot
from saltus.mechanics.contacts import OPEN, Mode, switched
from saltus.mechanics.motion import TOGETHER, Motion, Reset
from saltus.mechanics.thresholds import UNCOUPLED
from saltus.mechanics.transitions import INDETERMINATE, Transitions


class Complementary(Transitions):
    """Frictionless plastic contacts: all that touch share one impact, 0 ≤ Λ ⊥ W q̇⁺ ≥ 0.

    The velocities stay as they were until the mode holds exactly the contacts that take an impulse.
    """

    def impacts(self) -> Iterator[Event]:
        pending = self.let(sp.Or(*[self.touching(i) & self.approaching(i) for i in range(len(self.mode))]))
        for i, wrong in enumerate(self._misfits(self.motion, self.mode)):
            word, phase = ("touchdown", self.contacts[i].held) if i in self.open else ("lift_off", OPEN)
            yield self.change(word, i, phase, when=pending & wrong)
        if self.closed:
            inside = sp.And(*[self.outside(i) for i in self.closed])
            yield self.event("impact", when=pending & inside, reset=self.motion.projected(self.mode))
            # Only a redundant contact can still be approaching: the body is crushed between moving surfaces.
            spare = self.motion.constraints.redundant(self.rows)
            crushed = [held & self.above(-self.limits_of[row].creep, row.velocity) for row, held in spare.items()]
            yield self.event(INDETERMINATE, when=inside & sp.Or(*crushed), terminal=True)

    def touchdowns(self) -> Iterator[Event]:
        for i in self.open:
            target = switched(self.mode, i, self.contacts[i].held)
            # A point that is not approaching is on a hop too low for the integrator to see, and is just stopped.
            unsolved = self.let(self.approaching(i) & sp.Or(*self._misfits(self.motion, target)))
            reset = {
                state: value if state in self.motion.rates else self.motion.steps.choose(unsolved, state, value)
                for state, value in self.motion.projected(target).items()
            }
            yield from self.touchdown(i, target[i], reset=reset, zeno=self.motion.name(target))

    @staticmethod
    def _misfits(motion: Motion, mode: Mode) -> list[sp.Basic]:
        """For each contact, whether stopping the mode's contacts would pull at it, or drive it into its surface."""
        (jump, impulses), above = motion.stop(mode), motion.steps.above
        impulse = dict(zip(motion.rows(mode), impulses, strict=True))
        return [
            above(-own.still, impulse[row] * row.mobility)
            if row in impulse
            else TOGETHER & ~above(row.gap, own.touch) & above(-own.still, row.velocity + dot(row.jacobian, jump))
            for row, own in zip(motion.normals, motion.thresholds, strict=True)
        ]


class Sequential(Transitions):
    """Contacts with friction or restitution: each impact follows the single-contact law, and may set off others."""

    def impacts(self) -> Iterator[Event]:
        for i in self.open:
            clashes = [self.touching(other) & self._clash(i, other) for other in self.open if other != i]
            yield self.event(INDETERMINATE, guard=self.contacts[i].gap, when=sp.Or(*clashes), terminal=True)
        if len(self.mode) > 2:  # one impact can then drive two other contacts in, whether they are open or closed
            pairs = combinations(range(len(self.mode)), 2)
            clashes = [self.touching(i) & self.touching(j) & self._clash(i, j) for i, j in pairs]
            yield self.event(INDETERMINATE, when=sp.Or(*clashes), terminal=True)
        yield from self._collapse()
        for i, contact in enumerate(self.contacts):
            hit = self.touching(i) & self.approaching(i) & self.outside(i)
            # Each of these changes the mode, so that all the contacts are examined afresh.
            if i in self.open and len(self.mode) > 1:
                yield self.change("touchdown", i, contact.held, when=hit, reset=self._struck(i))
            elif i in self.closed:
                phase = OPEN if contact.opens else self.mode[i]
                yield self.change("impact", i, phase, when=hit, reset=self._struck(i))

    def touchdowns(self) -> Iterator[Event]:
        for i in self.open:
            contact = self.contacts[i]
            phase, zeno = contact.held if contact.plastic else OPEN, switched(self.mode, i, contact.held)
            yield from self.touchdown(i, phase, reset=self._struck(i), zeno=self.motion.name(zeno))

    def _struck(self, index: int) -> Reset:
        impact, alone = self.motion.impact(index), switched((OPEN,) * len(self.mode), index, self.contacts[index].held)
        row, choose = self.motion.normals[index], self.motion.steps.choose
        # A point that is still rising as it touches down is on a hop too low for the integrator to see. End the hop.
        rising = self.above(row.velocity)
        end, _ = self.motion.constraints.solve([row], [-choose(rising, row.velocity, sp.S.Zero)])
        after = impact.after | {row: choose(rising, sp.S.Zero, impact.after[row])}
        jump = [a + b for a, b in zip(impact.jump, end, strict=True)]
        return self.motion.placed(alone) | self.motion.jumped(jump, after)

    def _coupling(self, index: int, other: int) -> tuple[sp.Expr, sp.Expr]:
        """Two normals' coupling, which is negative if they drive each other in, and the size that counts as none."""
        row, second = self.motion.normals[index], self.motion.normals[other]
        return self.motion.constraints.coupling(row, second), UNCOUPLED * sp.sqrt(row.mobility * second.mobility)

    def _clash(self, index: int, other: int) -> sp.Basic:
        """Whether two coupled contacts are both approaching, so that the outcome depends on which is taken first.

        The exception is a plastic pair that drive each other in, as both end up stopped in either order.
        """
        coupling, floor = self._coupling(index, other)
        elastic = self.above(self.contacts[index].restitution + self.contacts[other].restitution)
        ordered = self.above(coupling, floor) | (elastic & self.above(-floor, coupling))
        fast = [self.above(-self.limits[i].slow, self.motion.normals[i].velocity) for i in (index, other)]
        return sp.And(*fast) & self.let(ordered)

    def _collapse(self) -> Iterator[Event]:
        """Frictionless plastic impacts that drive each other in never end, but their limit stops them all at once."""
        if len(self.closed) < 2 or any(self.contacts[i].rough for i in self.closed):
            return
        conditions = [sp.Or(*[self.approaching(i) for i in self.closed])]
        for i in self.closed:
            row, own = self.motion.normals[i], self.limits[i]
            plastic = ~self.above(self.contacts[i].restitution) | self.above(row.velocity, -own.slow)
            conditions += [plastic, ~self.above(row.velocity, own.still), self.outside(i)]
        for pair in combinations(self.closed, 2):
            coupling, floor = self._coupling(*pair)
            conditions.append(self.above(floor, coupling))
        yield self.event("impact", when=sp.And(*conditions), reset=self.motion.projected(self.mode))
