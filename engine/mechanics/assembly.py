"""Put a mechanism's modes, events and outputs together, and describe its contacts as data."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from saltus.description.events import Event
from saltus.description.expressions import ByMode, branches
from saltus.mechanics.algebra import ELAPSED, LONGEST, PREFIX, STEP
from saltus.mechanics.contacts import OPEN, SLIP_SIGN, STICK, Mode, all_modes
from saltus.mechanics.motion import Motion
from saltus.mechanics.strikes import Landing
from saltus.mechanics.touchdowns import Complementary, Sequential
from saltus.mechanics.transitions import INDETERMINATE

# The units that hold for gaps in metres; a user's own take precedence.
UNITS = {"gap": "m", "slip_velocity": "m/s", "normal_force": "N", "tangential_force": "N", "force_angle": "rad"}


class Assembly:
    """The parts of the Model of a mechanism, before the user's own are added."""

    def __init__(self, motion: Motion) -> None:
        self.motion, self.contacts = motion, motion.contacts
        self.all_modes = all_modes(self.contacts)
        self.simultaneous = all(contact.plastic and not contact.rough for contact in self.contacts)
        self.landings = [Landing(motion, strike) for strike in motion.mechanism.strikes]
        self.modes: dict[str, dict[sp.Symbol, sp.Expr]] = {}
        self.events: list[Event] = []
        self.domain: dict[str, sp.Basic] = {}
        self.outputs: dict[str, ByMode] = {}
        self.units: dict[str, str] = {}
        for mode in self.all_modes:
            self._add_mode(mode)
        if any(INDETERMINATE in (event.zeno, event.name) for event in self.events):
            self.modes[INDETERMINATE] = dict.fromkeys(self.modes[motion.name(self.all_modes[0])], sp.S.Zero)
            self.events.append(Event(INDETERMINATE, INDETERMINATE, terminal=True))
        self.description = [self._describe(i) for i in range(len(self.contacts))]

    def definitions(self) -> dict[sp.Symbol, ByMode]:
        formulas = [*self.domain.values(), *(rate for flow in self.modes.values() for rate in flow.values())]
        formulas += [formula for output in self.outputs.values() for formula in branches(output)]
        for event in self.events:
            formulas += [event.when, *event.reset.values(), *([] if event.guard is None else [event.guard])]
        return self.motion.steps.needed(formulas)

    def for_kernel(self, definitions: Mapping[sp.Symbol, ByMode]) -> dict[str, Any]:
        """The entries of the model's metadata that the kernel reads."""
        steps = self.motion.steps
        return {
            "steady": [symbol.name for symbol in definitions if symbol in steps.steady],
            "scales": {scale.name: source.name for scale, source in steps.scales.items() if scale in definitions},
            "step": STEP,
            "longest_step": LONGEST,
            "elapsed": ELAPSED,
            "thresholds": PREFIX,
        }

    def _add_mode(self, mode: Mode) -> None:
        transitions, name = (
            (Complementary if self.simultaneous else Sequential)(self.motion, mode),
            self.motion.name(mode),
        )
        self.modes[name], self.domain[name] = self.motion.flow(mode), transitions.domain()
        self.events += transitions.events()
        self.events += [event for landing in self.landings for event in landing.events(mode)]

    def _describe(self, index: int) -> dict[str, Any]:
        """Define a contact's outputs and impulses, and return its entry in the metadata."""
        motion, contact = self.motion, self.contacts[index]
        closed = self._modes_in(index, [phase for phase in contact.phases if phase != OPEN])
        forces = {name: motion.forces(mode) for name, mode in closed.items()}
        quantities = {"gap": contact.gap, "normal_force": {name: f.normal[index] for name, f in forces.items()}}
        if contact.rough:
            quantities |= {
                "slip_velocity": motion.tangents[index].velocity,
                "tangential_force": {name: f.tangential[index] for name, f in forces.items()},
                "force_angle": {name: self._angle(mode, index) for name, mode in closed.items()},
                "painleve_ratio": {name: motion.lean(mode, index) for name, mode in closed.items()},
            }
        names = {word: self._define(word, index, value) for word, value in quantities.items()}
        self.outputs |= {name: sp.Symbol(name) for name in names.values()}
        self.units |= {name: UNITS.get(word, "1") for word, name in names.items()}
        if contact.rough:
            normal, tangential = quantities["normal_force"], quantities["tangential_force"]
            ratio = {name: tangential[name] / normal[name] for name in closed if normal[name] != 0}
            names["force_ratio"] = self._define("force_ratio", index, ratio)
        return {
            "name": contact.name,
            "friction": self._friction(index),
            "closed_modes": list(closed),
            "stick_modes": list(self._modes_in(index, [STICK])),
            "slip_modes": list(self._modes_in(index, list(SLIP_SIGN))),
            **names,
            "impacts": self._impacts(index),
        }

    def _modes_in(self, index: int, phases: Sequence[str]) -> dict[str, Mode]:
        return {self.motion.name(mode): mode for mode in self.all_modes if mode[index] in phases}

    def _define(self, word: str, index: int, value: ByMode) -> str:
        return self.motion.steps.name(self.motion.label(word, index), value).name

    def _angle(self, mode: Mode, index: int) -> sp.Expr:
        """The force's angle from the normal. Unlike the ratio, it has no pole where the normal force passes zero."""
        forces = self.motion.forces(mode)
        if mode[index] in SLIP_SIGN:
            return -SLIP_SIGN[mode[index]] * sp.atan(self.contacts[index].friction)
        if forces.tangential[index] == 0:
            return sp.S.Zero
        return sp.atan2(forces.tangential[index], forces.normal[index], evaluate=False)

    def _friction(self, index: int) -> str | None:
        contact = self.contacts[index]
        if not contact.rough:
            return None
        return (
            contact.friction.name if contact.friction.is_Symbol else self._define("friction", index, contact.friction)
        )

    def _impacts(self, index: int) -> list[dict[str, str]]:
        """The events at which the contact takes an impulse of its own, and the definitions of that impulse."""
        motion, contact = self.motion, self.contacts[index]
        impacts = [
            (item.strike.name, f"{item.strike.name}_", item.impact) for item in self.landings if item.index == index
        ]
        if not self.simultaneous:
            words = ("touchdown", "impact") if contact.opens else ("impact",)
            impacts += [(motion.label(word, index), "", motion.impact(index)) for word in words]
        entries = []
        for event, prefix, impact in impacts:
            impulses = {"normal_impulse": impact.normal_impulse}
            if contact.rough:
                ratio = impact.tangential_impulse / impact.normal_impulse
                impulses["tangential_impulse"] = impact.tangential_impulse
                impulses["impulse_ratio"] = motion.steps.choose(
                    motion.steps.above(impact.normal_impulse), ratio, sp.S.Zero
                )
            entries.append(
                {"event": event, **{word: self._define(prefix + word, index, v) for word, v in impulses.items()}}
            )
        return entries
