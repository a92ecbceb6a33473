"""The events that lead from each mode to the others.

Guarded events catch what happens during flow. Guardless ones change one contact at a time until the mode suits the
state: for frictionless contacts that is Murty's least-index method for the complementarity problem, which always ends.
"""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from saltus.description.events import Event
from saltus.mechanics.constraints import Row
from saltus.mechanics.contacts import OPEN, SLIP_SIGN, STICK, Mode, switched
from saltus.mechanics.impacts import MAY_SLIP
from saltus.mechanics.motion import TOGETHER, Motion, Reset
from saltus.mechanics.thresholds import JAM, ROUNDING, SLACK
from saltus.transforms.freezing import SWITCHED

# Where the search for a consistent mode goes round in a circle, the run ends through this mode, under its name.
INDETERMINATE = "indeterminate"


class Transitions:
    """The events and the domain of one mode, for everything but the law of impact, which a subclass gives."""

    def __init__(self, motion: Motion, mode: Mode) -> None:
        self.motion, self.mode, self.contacts = motion, mode, motion.contacts
        self.let, self.above = motion.steps.let, motion.steps.above
        self.forces, self.rows = motion.forces(mode), motion.rows(mode)
        self.open = [i for i, phase in enumerate(mode) if phase == OPEN]
        self.closed = [i for i, phase in enumerate(mode) if phase != OPEN]
        self.sliding = [i for i, phase in enumerate(mode) if phase in SLIP_SIGN]
        self.limits = motion.thresholds
        self.limits_of = {
            row: own for own, *rows in zip(self.limits, motion.normals, motion.tangents, strict=True) for row in rows
        }
        self.searches = any(contact.opens for contact in self.contacts)

    def events(self) -> list[Event]:
        """In the order of examination: positions first, then velocities, then forces, then the guards."""
        first = [*self._positions(), *self.impacts()]
        # Settling stays in its mode, which is not examined afresh, yet it can push an open contact into its surface.
        landings = {self.motion.label("touchdown", i) for i in self.open if self.closed}
        again = [event for event in first if event.name in landings]
        events = [*first, *self._velocities(), *again, *self._forces()]
        events += [*self._corners(), *self._guards(), *self.touchdowns()]
        return [event for event in events if event.when != sp.false]

    def impacts(self) -> Iterator[Event]:
        """Guardless events that leave no touching contact approaching."""
        raise NotImplementedError

    def touchdowns(self) -> Iterator[Event]:
        """The guarded events of the open contacts."""
        raise NotImplementedError

    def domain(self) -> sp.Basic:
        limits = [
            (row.gap, -self.limits[i].depth if i in self.closed else 0) for i, row in enumerate(self.motion.normals)
        ]
        # Without slip modes, nothing takes over from a sticking contact that slides.
        limits += [(-abs(row.velocity), -self.limits_of[row].creep) for row in self.rows if row.gap is None]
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
        return self.above(-self.limits[index].still, self.motion.normals[index].velocity)

    def outside(self, index: int) -> sp.Basic:
        """Whether a contact is no deeper in its surface than drift can explain."""
        return ~self.above(-self.limits[index].depth, self.motion.normals[index].gap)

    def touching(self, index: int) -> sp.Basic:
        """Whether a contact takes part in an impact that happens now."""
        if index in self.closed:
            return sp.true
        return self.let(TOGETHER & ~self.above(self.motion.normals[index].gap, self.limits[index].touch))

    def touchdown(self, index: int, phase: str, **fields: Any) -> Iterator[Event]:
        """The events of an open contact's gap.

        A point that is pulled away only for a moment makes a hop lower than rounding, which ends as it begins. To
        close the contact would open it again, with no time passing. So the hop is raised until the guard can see it.
        """
        motion, gap = self.motion, self.contacts[index].gap
        unseen = self.let(self._still(motion.normals[index]) & self.above(motion.gap_acceleration(self.mode, index)))
        yield self.change("touchdown", index, phase, guard=gap, when=~unseen, **fields)
        yield self.event("settle", guard=gap, when=unseen, reset=motion.raised(self.mode, index))

    def _still(self, row: Row) -> sp.Basic:
        return ~self.above(abs(row.velocity), self.limits_of[row].still)

    def _cleaned(self) -> Reset:
        """A reset that sheds the mode's drift, so that the guards of what it lets go start at zero."""
        return {} if all(row.exact for row in self.rows) else self.motion.projected(self.mode)

    def _positions(self) -> Iterator[Event]:
        for i, (contact, row) in enumerate(zip(self.contacts, self.motion.normals, strict=True)):
            if i in self.closed:
                yield self.change("lift_off", i, OPEN, when=self.above(row.gap, self.limits[i].slack))
            else:
                # A guard that starts beyond zero would never fire.
                sunk = self.above(-self.limits[i].sunk, row.gap) & self.outside(i)
                reset = self.motion.placed(switched(self.mode, i, contact.held))
                yield self.change("touchdown", i, contact.held, when=sunk, reset=reset)

    def _velocities(self) -> Iterator[Event]:
        for i in self.closed:
            row, own = self.motion.normals[i], self.limits[i]
            # A hop lower than `touch` is no flight: the gap's guard could not tell it from rest.
            pull = self.let(row.mobility * abs(self.forces.normal[i]))
            leaving = self.above(row.velocity, own.still) & self.above(row.velocity**2, 2 * own.touch * pull)
            yield self.change("lift_off", i, OPEN, when=leaving, reset=self.motion.placed(self.mode))
        for i in self.closed:
            row, own = self.motion.tangents[i], self.limits[i]
            for phase, sign in SLIP_SIGN.items() if row else ():
                if phase != self.mode[i]:
                    slides = self.above(sign * row.velocity, own.still)
                    if self.contacts[i].opens:
                        # The little sliding that the end of a chatter leaves must not pass for a paradox.
                        slides &= self.above(sign * row.velocity, own.creep) | ~self._jams(i, phase)
                    yield self.change(phase, i, phase, when=slides)
        adrift, near = [], []
        for row in self.rows:
            own = self.limits_of[row]
            errors = {row.velocity: own.still / 32} | ({} if row.gap is None else {row.gap: own.adrift})
            adrift += [self.above(abs(error), 0 if error in self._states() else most) for error, most in errors.items()]
            error, most = (row.velocity, own.creep) if row.gap is None else (row.gap, own.slack)
            near += [~self.above(abs(error), most)]
        yield self.event("settle", when=sp.Or(*adrift) & sp.And(*near), reset=self.motion.projected(self.mode))
        for i in self.sliding:
            # Settling can turn a very slow slide round, and a guard that starts beyond zero would never fire.
            slide, reset = self._slide(i)
            turned = self.above(-ROUNDING * (self.motion.slip_size(i) + self.limits[i].noise), slide)
            yield self.change(STICK, i, STICK, when=turned, reset=reset)

    def _slide(self, index: int) -> tuple[sp.Expr, Reset]:
        """What is positive while a contact slides in its mode's direction, and the reset that ends the slide."""
        # Held still by other contacts, a point's velocity is rounding noise, which must not cross the guard.
        offset = self.limits[index].noise if len(self.closed) > 1 else 0
        slide = SLIP_SIGN[self.mode[index]] * self.motion.tangents[index].velocity + offset
        return slide, self.motion.projected(switched(self.mode, index, STICK))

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
            for i in self.sliding if STICK in self.mode else ():
                yield self.change(STICK, i, STICK, when=self._held_by_others(i))
        for i, phase in enumerate(self.mode):
            if phase == OPEN:
                yield self.change("touchdown", i, self.contacts[i].held, when=self._lands(i))
                continue
            if phase == STICK:
                for slip, margin in self._cone(self.mode, i).items():
                    when = self.above(0, margin) & self.above(0, SLIP_SIGN[slip] * self.forces.tangential[i])
                    yield self.change(slip, i, slip, when=when, reset=self._cleaned())
            yield self.change("lift_off", i, OPEN, when=self.above(0, self.forces.normal[i]), reset=self._cleaned())

    def _lands(self, index: int) -> sp.Basic:
        row, tangent, own = self.motion.normals[index], self.motion.tangents[index], self.limits[index]
        pressed = self.above(-own.pressed, self.motion.gap_acceleration(self.mode, index))
        for phase, sign in SLIP_SIGN.items() if tangent else ():
            # Where sliding is a paradox, flying off is only one of two solutions.
            pressed |= MAY_SLIP & self.above(sign * tangent.velocity, own.creep) & self._jams(index, phase)
        return ~self.above(abs(row.gap), own.touch) & self._still(row) & self.let(pressed)

    def _jams(self, index: int, phase: str) -> sp.Basic:
        return self.above(JAM, self.motion.forces(switched(self.mode, index, phase)).determinant)

    def _cone(self, mode: Mode, index: int) -> dict[str, sp.Expr]:
        """How far a sticking contact's force is from each edge of its cone, by the slip that begins there."""
        forces = self.motion.forces(mode)
        limit = self.contacts[index].friction * forces.normal[index]
        return {phase: limit + sign * forces.tangential[index] for phase, sign in SLIP_SIGN.items()}

    def _held_by_others(self, index: int) -> sp.Basic:
        """Whether another contact's sticking has stopped this one too, with every force admissible."""
        target = switched(self.mode, index, STICK)
        # With room to spare, or a contact that has just begun to slip would stick again.
        admissible = [
            self.above(margin, SLACK * abs(normal) if target[i] == STICK else 0)
            for i, normal in self.motion.forces(target).normal.items()
            for margin in (self._cone(target, i).values() if target[i] == STICK else [normal])
        ]
        return self._still(self.motion.tangents[index]) & sp.And(*admissible)

    def _corners(self) -> Iterator[Event]:
        """These guards jump through zero where a surface has a corner or a step, and the mode is entered afresh."""
        for i in self.closed:
            row, own = self.motion.normals[i], self.limits[i]
            misses = [(row.gap, own.slack), (row.velocity, own.creep)] if self.contacts[i].gap.has(*SWITCHED) else []
            for miss, most in misses:
                yield self.change("corner", i, self.mode[i], guard=4 * most**2 - miss**2)

    def _guards(self) -> Iterator[Event]:
        if self.forces.determinant != 1:
            yield self.event("painleve", guard=self.forces.determinant - JAM, terminal=True)
        for i in self.closed:
            yield self.change("lift_off", i, OPEN, guard=self.forces.normal[i], reset=self._cleaned())
            if self.mode[i] == STICK:
                for slip, margin in self._cone(self.mode, i).items():
                    yield self.change(slip, i, slip, guard=margin, reset=self._cleaned())
            elif i in self.sliding:
                guard, reset = self._slide(i)
                yield self.change(STICK, i, STICK, guard=guard, reset=reset)
