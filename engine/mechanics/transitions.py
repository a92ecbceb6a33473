"""The events that lead from each mode to the others.

Guarded events catch what happens during flow. Guardless ones change one contact at a time until the mode suits the
state: for frictionless contacts that is Murty's least-index method for the complementarity problem, which always ends.
"""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from saltus.description.events import Event
from saltus.mechanics.algebra import dot
from saltus.mechanics.constraints import Row
from saltus.mechanics.contacts import OPEN, SLIP_SIGN, STICK, Mode, switched
from saltus.mechanics.impacts import MAY_SLIP
from saltus.mechanics.motion import TOGETHER, Motion, Reset

# Where the search for a consistent mode goes round in a circle, the run ends through this mode, under its name.
INDETERMINATE = "indeterminate"

# A few roundings of a gap's terms. It must lie within the integrator's own band round a guard's zero.
ROUNDING = 1e-15
# A gap below this touches: well above that band for terms of order one, and well below any tolerance in use.
TOUCH = 1e-12
# A contact's velocity or acceleration below these is what integration at the default tolerance leaves behind.
SPEED, ACCELERATION = 1e-9, 1e-6
# The largest miss of a constraint that is drift, to be projected away. Beyond it, the state is outside the domain.
SLACK = 1e-5
# The normal force is unbounded where the sliding determinant is zero, so the run ends just short of it.
JAM = 1e-6


class Transitions:
    """The events and the domain of one mode, for everything but the law of impact, which a subclass gives."""

    def __init__(self, motion: Motion, mode: Mode) -> None:
        self.motion, self.mode, self.contacts = motion, mode, motion.contacts
        self.let, self.above = motion.steps.let, motion.steps.above
        self.forces, self.rows = motion.forces(mode), motion.rows(mode)
        self.open = [i for i, phase in enumerate(mode) if phase == OPEN]
        self.closed = [i for i, phase in enumerate(mode) if phase != OPEN]
        self.sliding = [i for i, phase in enumerate(mode) if phase in SLIP_SIGN]
        self.searches = any(contact.opens for contact in self.contacts)

    def events(self) -> list[Event]:
        """In the order of examination: positions first, then velocities, then forces, then the guards."""
        stages = (self._positions, self.impacts, self._velocities, self._forces, self._guards, self.touchdowns)
        return [event for stage in stages for event in stage() if event.when != sp.false]

    def impacts(self) -> Iterator[Event]:
        """Guardless events that leave no touching contact approaching."""
        raise NotImplementedError

    def touchdowns(self) -> Iterator[Event]:
        """The guarded events of the open contacts."""
        raise NotImplementedError

    def domain(self) -> sp.Basic:
        limits = [(self.motion.normals[i].gap, 0 if i in self.open else -SLACK) for i in range(len(self.mode))]
        # Without slip modes, nothing takes over from a sticking contact that slides.
        limits += [(-abs(row.velocity), -SLACK) for row in self.rows if row.gap is None]
        for contact in self.contacts:
            for field, (low, high) in contact.ranges().items():
                value = getattr(contact, field)
                limits += [(value, low), (-value, -high)] if high != float("inf") else [(value, low)]
        definitions = self.motion.steps.definitions
        limits = [(definitions.get(value, value), least) for value, least in limits if not value.is_number]
        return sp.And(*[sp.Ge(value, least, evaluate=False) for value, least in limits])

    def event(self, name: str, target: Mode | None = None, guard: sp.Expr = None, **fields: Any) -> Event:
        """An event of this mode. Every guard here is positive inside the mode."""
        source, target_name = self.motion.name(self.mode), self.motion.name(target or self.mode)
        if self.searches and not fields.get("terminal"):
            # A guarded event may be part of another contact's chatter; guardless ones pile up only in a circle.
            fields.setdefault("zeno", INDETERMINATE if guard is None else target_name)
        return Event(name, source, guard, 0 if guard is None else -1, target=target_name, **fields)

    def change(self, word: str, index: int, phase: str, **fields: Any) -> Event:
        """An event that moves one contact into another phase, or ends the run if that is not allowed to open."""
        name = self.motion.label(word, index)
        if phase == OPEN and not self.contacts[index].opens:
            return self.event(name, **{**fields, "reset": {}, "terminal": True})
        return self.event(name, switched(self.mode, index, phase), **fields)

    def approaching(self, index: int) -> sp.Basic:
        return self.above(-SPEED, self.motion.normals[index].velocity)

    def touching(self, index: int) -> sp.Basic:
        """Whether a contact takes part in an impact that happens now."""
        if index in self.closed:
            return sp.true
        return self.let(TOGETHER & self.above(TOUCH, self.motion.normals[index].gap))

    def _still(self, row: Row) -> sp.Basic:
        return self.above(SPEED, abs(row.velocity))

    def _cleaned(self) -> Reset:
        """A reset that sheds the mode's drift, so that the guards of what it lets go start at zero."""
        return {} if all(row.exact for row in self.rows) else self.motion.projected(self.mode)

    def _positions(self) -> Iterator[Event]:
        for i, (contact, row) in enumerate(zip(self.contacts, self.motion.normals, strict=True)):
            if i in self.closed:
                yield self.change("lift_off", i, OPEN, when=self.above(row.gap, SLACK))
            else:
                # A guard that starts beyond zero would never fire.
                sunk = self.above(-ROUNDING * self.motion.gap_sizes[i], row.gap) & self.above(row.gap, -SLACK)
                reset = self.motion.placed(switched(self.mode, i, contact.held))
                yield self.change("touchdown", i, contact.held, when=sunk, reset=reset)

    def _velocities(self) -> Iterator[Event]:
        for i in self.closed:
            row = self.motion.normals[i]
            # A hop lower than TOUCH is no flight: the gap's guard could not tell it from rest.
            pull = self.let(row.mobility * abs(self.forces.normal[i]))
            leaving = self.above(row.velocity, SPEED) & self.above(row.velocity**2, 2 * TOUCH * pull)
            yield self.change("lift_off", i, OPEN, when=leaving, reset=self.motion.placed(self.mode))
        for i in self.closed:
            row = self.motion.tangents[i]
            for phase, sign in SLIP_SIGN.items() if row else ():
                if phase != self.mode[i]:
                    yield self.change(phase, i, phase, when=self.above(sign * row.velocity, SPEED))
        adrift, near = [], []
        for row in self.rows:
            errors = [row.velocity] if row.gap is None else [row.velocity, row.gap]
            adrift += [self.above(abs(error), 0 if error in self._states() else SPEED) for error in errors]
            near += [self.above(SLACK, abs(errors[-1]))]
        yield self.event("settle", when=sp.Or(*adrift) & sp.And(*near), reset=self.motion.projected(self.mode))

    def _states(self) -> set[sp.Symbol]:
        """The states that this mode holds at exactly zero."""
        return {item for row in self.rows if row.exact for item in (row.gap, row.velocity)} & {
            *self.motion.rates,
            *self.motion.rates.values(),
        }

    def _forces(self) -> Iterator[Event]:
        if self.sliding:
            jammed = self.above(JAM, self.forces.determinant)
            for i in self.sliding:
                # A force outside the cone that cannot be relieved by sliding belongs to a point that is pulled away.
                yield self.change("lift_off", i, OPEN, when=jammed & self._still(self.motion.tangents[i]))
            yield self.event("painleve", when=jammed, terminal=True)
            # Sliding friction follows the normal forces, so the motion is only as unique as they are.
            redundant = self.motion.constraints.redundant([self.motion.normals[i] for i in self.closed])
            yield self.event(INDETERMINATE, when=sp.Or(*redundant.values()), terminal=True)
        for i, phase in enumerate(self.mode):
            if phase == OPEN:
                yield self.change("touchdown", i, self.contacts[i].held, when=self._lands(i))
                continue
            if phase == STICK:
                for slip, margin in self._cone(self.mode, i).items():
                    when = self.above(0, margin) & self.above(0, SLIP_SIGN[slip] * self.forces.tangential[i])
                    yield self.change(slip, i, slip, when=when, reset=self._cleaned())
            elif phase in SLIP_SIGN and STICK in self.mode:
                yield self.change(STICK, i, STICK, when=self._held_by_others(i))
            yield self.change("lift_off", i, OPEN, when=self.above(0, self.forces.normal[i]), reset=self._cleaned())

    def _lands(self, index: int) -> sp.Basic:
        row, tangent = self.motion.normals[index], self.motion.tangents[index]
        pressed = self.above(-ACCELERATION, self.motion.gap_acceleration(self.mode, index))
        for phase, sign in SLIP_SIGN.items() if tangent else ():
            # Where sliding is a paradox, flying off is only one of two solutions.
            determinant = self.motion.forces(switched(self.mode, index, phase)).determinant
            pressed |= MAY_SLIP & self.above(sign * tangent.velocity, SPEED) & self.above(JAM, determinant)
        return self.above(TOUCH, abs(row.gap)) & self._still(row) & self.let(pressed)

    def _cone(self, mode: Mode, index: int) -> dict[str, sp.Expr]:
        """How far a sticking contact's force is from each edge of its cone, by the slip that begins there."""
        forces = self.motion.forces(mode)
        limit = self.contacts[index].friction * forces.normal[index]
        return {phase: limit + sign * forces.tangential[index] for phase, sign in SLIP_SIGN.items()}

    def _held_by_others(self, index: int) -> sp.Basic:
        """Whether another contact's sticking has stopped this one too, with every force admissible."""
        target = switched(self.mode, index, STICK)
        margins = [m for i, phase in enumerate(target) if phase == STICK for m in self._cone(target, i).values()]
        margins += self.motion.forces(target).normal.values()
        return self._still(self.motion.tangents[index]) & sp.And(*[~self.above(0, margin) for margin in margins])

    def _guards(self) -> Iterator[Event]:
        if self.forces.determinant != 1:
            yield self.event("painleve", guard=self.forces.determinant - JAM, terminal=True)
        for i in self.closed:
            yield self.change("lift_off", i, OPEN, guard=self.forces.normal[i], reset=self._cleaned())
            if self.mode[i] == STICK:
                for slip, margin in self._cone(self.mode, i).items():
                    yield self.change(slip, i, slip, guard=margin, reset=self._cleaned())
            elif i in self.sliding:
                # Held still by other contacts, a point's velocity is rounding noise, which must not cross the guard.
                offset = TOUCH if len(self.closed) > 1 else 0
                guard = SLIP_SIGN[self.mode[i]] * self.motion.tangents[i].velocity + offset
                reset = self.motion.projected(switched(self.mode, i, STICK))
                yield self.change(STICK, i, STICK, guard=guard, reset=reset)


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
            inside = sp.And(*[self.above(row.gap, -SLACK) for row in self.rows])
            yield self.event("impact", when=pending & inside, reset=self.motion.projected(self.mode))

    def touchdowns(self) -> Iterator[Event]:
        for i in self.open:
            target = switched(self.mode, i, self.contacts[i].held)
            # A point that is not approaching is on a hop too low for the integrator to see, and is just stopped.
            unsolved = self.let(self.approaching(i) & sp.Or(*self._misfits(self.motion, target)))
            reset = {
                state: value if state in self.motion.rates else self.motion.steps.choose(unsolved, state, value)
                for state, value in self.motion.projected(target).items()
            }
            guard, zeno = self.contacts[i].gap, self.motion.name(target)
            yield self.change("touchdown", i, target[i], guard=guard, reset=reset, zeno=zeno)

    @staticmethod
    def _misfits(motion: Motion, mode: Mode) -> list[sp.Basic]:
        """For each contact, whether stopping the mode's contacts would pull at it, or drive it into its surface."""
        (jump, impulses), above = motion.stop(mode), motion.steps.above
        impulse = dict(zip(motion.rows(mode), impulses, strict=True))
        return [
            above(-SPEED, impulse[row] * row.mobility)
            if row in impulse
            else TOGETHER & above(TOUCH, row.gap) & above(-SPEED, row.velocity + dot(row.jacobian, jump))
            for row in motion.normals
        ]


class Sequential(Transitions):
    """Contacts with friction or restitution: each impact follows the single-contact law, and may set off others."""

    def impacts(self) -> Iterator[Event]:
        for i in self.open:
            yield from self._ambiguous(i)
        for i, contact in enumerate(self.contacts):
            hit = self.touching(i) & self.approaching(i) & self.above(self.motion.normals[i].gap, -SLACK)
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
            yield self.change(
                "touchdown", i, phase, guard=contact.gap, reset=self._struck(i), zeno=self.motion.name(zeno)
            )

    def _struck(self, index: int) -> Reset:
        impact, alone = self.motion.impact(index), switched((OPEN,) * len(self.mode), index, self.contacts[index].held)
        row, choose = self.motion.normals[index], self.motion.steps.choose
        # A point that is still rising as it touches down is on a hop too low for the integrator to see. End the hop.
        rising = self.above(row.velocity)
        end, _ = self.motion.constraints.solve([row], [-choose(rising, row.velocity, sp.S.Zero)])
        after = impact.after | {row: choose(rising, sp.S.Zero, impact.after[row])}
        jump = [a + b for a, b in zip(impact.jump, end, strict=True)]
        return self.motion.placed(alone) | self.motion.jumped(jump, after)

    def _ambiguous(self, index: int) -> Iterator[Event]:
        """Two coupled contacts that hit together: the outcome depends on which is taken first.

        The exception is a plastic pair that drive each other in, as both end up stopped in either order.
        """
        row, clashes = self.motion.normals[index], []
        for other in (i for i in self.open if i != index):
            second = self.motion.normals[other]
            coupling = self.motion.constraints.coupling(row, second)
            floor = SPEED * (row.mobility + second.mobility)
            elastic = self.above(self.contacts[index].restitution + self.contacts[other].restitution)
            ordered = self.above(coupling, floor) | (elastic & self.above(-floor, coupling))
            # Slower than this, the two are the tail of a chatter, and their order no longer shows.
            fast = self.above(-10 * SLACK, row.velocity) & self.above(-10 * SLACK, second.velocity)
            clashes.append(self.touching(other) & fast & self.let(ordered))
        yield self.event(INDETERMINATE, guard=self.contacts[index].gap, when=sp.Or(*clashes), terminal=True)
