"""Rewritings of a case that must not change its answer."""

from dataclasses import replace

import numpy as np
import sympy as sp

import saltus as sl

from .case import symbols

CHANCES = {
    "states rescaled": 0.5,
    "guards rescaled": 0.4,
    "time rescaled": 0.4,
    "moved": 0.25,
    "mirrored": 0.3,
    "permuted": 0.5,
    "warped": 0.25,
    "longer": 0.3,
    "step": 0.25,
    "bystander": 0.35,
    "watched": 0.2,
}
# An origin this far away costs a digit and a half, which the narrowest features can spare.
FARTHEST = 30
# Each keeps the sign of a guard.
WARPS = [sp.atan, sp.tanh, lambda g: g + g**3, lambda g: g / sp.sqrt(1 + g**2)]
# The rate of an unrelated state b, and its growth, in a time s that runs from 0 to 1.
BYSTANDERS = [
    (lambda b, s: 0, lambda s: 1 + 0 * s),
    (lambda b, s: -b, lambda s: np.exp(-s)),
    (lambda b, s: b / (1 + s), lambda s: 1 + s),
    (lambda b, s: b * sp.cos(6 * s), lambda s: np.exp(np.sin(6 * s) / 6)),
]


class Variant:
    """A case in other terms: its model, and for each quantity the unit and origin in which that model has it."""

    def __init__(self, case, draw, plain=False):
        self.relations = [name for name, chance in CHANCES.items() if draw.chance(chance) and not plain]
        self.draw, self.case, self.frames, self.constants = draw, case, {}, {}
        self.until = case.until * (case.longest ** draw.rng.uniform(0.3, 1) if self.has("longer") else 1)
        self.step = self.until * draw.pick([30, 1, 0.37, 0.004]) if self.has("step") else None
        self.steps = case.steps * min(self.until / case.until, 3) + (self.until / self.step if self.step else 0)
        self.bystander = draw.pick(BYSTANDERS) if self.has("bystander") else None
        if self.bystander:
            self.case = replace(case, values=case.values | {"bystander": draw.each(1, 2) * draw.decades(-12, 12)})
        self.frames["time"] = (self.unit("time rescaled"), self.origin() * case.until)
        self.frames["zeno_time"] = self.frames["time"]
        # The case's own quantities, in terms of the model's.
        self.terms = {sl.time: self.term(sl.time, "time")}

    def has(self, relation):
        return relation in self.relations

    def unit(self, relation):
        return self.draw.decades(-12, 12) if self.has(relation) else 1.0

    def side(self):
        return self.draw.pick([-1, -1, 1]) if self.has("mirrored") else 1

    def origin(self):
        return self.draw.rng.uniform(-FARTHEST, FARTHEST) if self.has("moved") and self.case.movable else 0.0

    def shuffled(self, items):
        items = list(items)
        return [items[i] for i in self.draw.rng.permutation(len(items))] if self.has("permuted") else items

    def constant(self, name, value):
        """A parameter, since SymPy would fold a number into the formulas around it."""
        if value in (0, 1, -1):
            return sp.Integer(value)
        self.constants[name] = value
        return symbols(name)

    def scale(self, name):
        return self.constant(f"unit_{name}", self.frames[name][0])

    def term(self, symbol, name):
        unit, origin = self.frames[name]
        return (symbol - self.constant(f"origin_{name}", unit * origin)) / self.scale(name)

    def place(self, state, unit, origin):
        self.frames[state.name] = (unit, origin)
        self.terms[state] = self.term(state, state.name)

    def outward(self, name, value):
        unit, origin = self.frames.get(name, (1.0, 0.0))
        return value * unit + unit * origin

    def inward(self, name, value):
        unit, origin = self.frames.get(name, (1.0, 0.0))
        return (value - unit * origin) / unit

    def rewritten(self, formula):
        return sp.sympify(formula).xreplace(self.terms)

    def unrelated(self):
        if not self.bystander:
            return {}
        b, length = symbols("bystander"), self.constant("length", self.until)
        return {b: self.bystander[0](b, self.terms[sl.time] / length) / length / self.scale("time")}

    def parameters(self, states, formulas):
        used = {symbol for formula in formulas for symbol in sp.sympify(formula).free_symbols} - {sl.time, *states}
        return dict.fromkeys(sorted(used, key=str))

    def build(self):
        """The model, and the values to run it with."""
        model, names = self.mechanism() if self.case.mechanism else self.model()
        values = self.case.values | self.constants
        return model, {name.name: self.outward(name.name, values[name.name]) for name in names}

    def event(self, index, given):
        new = given | {"when": self.rewritten(given.get("when", sp.true)), "reset": {}}
        for state, value in given.get("reset", {}).items():
            origin = self.constant(f"origin_{state}", self.outward(state.name, 0.0))
            new["reset"][state] = self.rewritten(value) * self.scale(state.name) + origin
        if given["guard"] is not None:
            guard, side = self.rewritten(given["guard"]), self.side()
            guard = self.draw.pick(WARPS)(guard) if self.has("warped") else guard
            new["guard"] = guard * self.constant(f"unit_guard{index}", side * self.unit("guards rescaled"))
            new["direction"] *= side
        return new

    def model(self):
        case = self.case
        for state in case.modes["flow"]:
            self.place(state, self.side() * self.unit("states rescaled"), self.origin())
        modes = {
            mode: {s: self.rewritten(rate) * self.scale(s.name) / self.scale("time") for s, rate in flow.items()}
            | self.unrelated()
            for mode, flow in case.modes.items()
        }
        events = self.shuffled(self.event(i, given) for i, given in enumerate(case.events))
        outputs = {}
        for name, formula in case.outputs.items():
            frame = (self.unit("states rescaled"), 0.0)
            self.frames |= dict.fromkeys([name, f"min_{name}", f"max_{name}"], frame)
            outputs[name] = self.rewritten(formula) * self.scale(name)
        if self.has("watched"):  # kinked, so that a kernel which resolved it by its steps would change them
            outputs["probe"] = abs(sp.sin(3 * sp.atan(self.terms[self.draw.pick(case.modes["flow"])]) - 1))
        formulas = [*outputs.values(), *(rate for flow in modes.values() for rate in flow.values())]
        formulas += [f for e in events for f in (e["guard"], e["when"], *e["reset"].values()) if f is not None]
        states = self.shuffled(modes["flow"])
        parameters = self.parameters(states, formulas)
        model = sl.Model("generated", states, parameters, modes, [sl.Event(**e) for e in events], outputs=outputs)
        return model, [*states, *parameters]

    def mechanism(self):
        """Lengths share one unit, and rates follow from it, so that the mechanism is derived in those units."""
        given, size = self.case.mechanism, self.unit("states rescaled")
        speed = size / self.frames["time"][0]
        for coordinate, rate in given["coordinates"].items():
            side = self.side()
            self.place(coordinate, side * size, self.origin())
            self.place(rate, side * speed, 0.0)
        energy = self.constant("unit_energy", self.unit("guards rescaled") * speed**2)
        energies = {name: self.rewritten(given[name]) * energy for name in ("kinetic", "potential")}
        length = self.constant("unit_length", size)
        contacts = [
            contact | {key: self.rewritten(contact[key]) * length for key in ("gap", "tangent") if key in contact}
            for contact in self.shuffled(given["contacts"])
        ]
        coordinates, auxiliary = dict(self.shuffled(given["coordinates"].items())), self.unrelated()
        states = [*coordinates, *coordinates.values(), *auxiliary]
        formulas = [value for contact in contacts for key, value in contact.items() if key != "name"]
        parameters = self.parameters(states, [*formulas, *energies.values(), *auxiliary.values()])
        contacts = [sl.Contact(**contact) for contact in contacts]
        mechanism = sl.Mechanism(
            "generated", coordinates, parameters, contacts=contacts, auxiliary=auxiliary, **energies
        )
        return mechanism.model(), [*states, *parameters]
