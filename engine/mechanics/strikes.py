"""A walker's strike: the swing foot's impact and the relabelling, in one reset."""

import sympy as sp

from saltus.description.derivatives import partial
from saltus.description.events import Event
from saltus.description.expressions import time
from saltus.mechanics.algebra import dot
from saltus.mechanics.contacts import OPEN, Mode, Strike
from saltus.mechanics.impacts import chatterjee_ruina
from saltus.mechanics.motion import Motion, Reset


class Landing:
    """One Strike, worked out. The other contacts let go as the swing foot lands, and take no impulse."""

    def __init__(self, motion: Motion, strike: Strike) -> None:
        self.motion, self.strike = motion, strike
        self.index = [contact.name for contact in motion.contacts].index(strike.contact)
        self.contact = motion.contacts[self.index]
        self.swing = motion.rows_of(self.contact, strike.relabel)
        self.impact = chatterjee_ruina(motion.constraints, self.contact, *self.swing)
        self.reset = self._reset()

    def events(self, mode: Mode) -> list[Event]:
        motion, strike = self.motion, self.strike
        guard = self.contact.gap.xreplace(strike.relabel) if strike.guard is None else strike.guard
        phases = [c.held if c is self.contact else c.phases[0] for c in motion.contacts]
        where = (motion.name(mode), guard, strike.direction)
        landing = Event(strike.name, *where, when=strike.when, reset=self.reset, target=motion.name(tuple(phases)))
        if mode[self.index] == OPEN:
            return [landing]
        stance = motion.normals[self.index]
        rises = motion.steps.above(stance.velocity + dot(stance.jacobian, self.impact.jump))
        return [Event("double_support", *where, when=motion.steps.let(strike.when) & ~rises, terminal=True), landing]

    def _reset(self) -> Reset:
        motion, relabel = self.motion, self.strike.relabel
        rates = [rate + change for rate, change in zip(motion.rates.values(), self.impact.jump, strict=True)]
        reset = dict(zip(motion.rates.values(), rates, strict=True)) | dict(relabel)
        for q, value in relabel.items():
            reset[motion.rates[q]] = dot([partial(value, old) for old in motion.rates], rates) + partial(value, time)
        # Where the contact's own coordinates are states, they get their exact values.
        normal, tangent = motion.normals[self.index], motion.tangents[self.index]
        for row, swing in zip((normal, tangent), self.swing, strict=True):
            if row and swing and row.velocity in motion.rates.values():
                reset[row.velocity] = self.impact.after[swing]
        if normal.gap in motion.rates:
            reset[normal.gap] = sp.S.Zero
        return reset
