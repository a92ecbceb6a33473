"""A mechanism: coordinates, energies and contacts, from which the hybrid model is derived."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import sympy as sp

from saltus.description.arguments import as_mapping, assign
from saltus.description.derivatives import partial
from saltus.description.events import Event, Section
from saltus.description.expressions import as_formula, as_identifier, time
from saltus.description.model import Model, bind
from saltus.errors import SaltusError, suggest
from saltus.mechanics.assembly import Assembly
from saltus.mechanics.checks import check_inertia
from saltus.mechanics.contacts import CLOSED, OPEN, Contact, Strike, all_modes, mode_name
from saltus.mechanics.lagrange import drift, mass_and_bias, tidy
from saltus.mechanics.motion import Motion
from saltus.mechanics.strikes import Landing
from saltus.mechanics.variants import without_slip


@dataclass(frozen=True, eq=False, repr=False)
class Mechanism:
    """A mechanical system M(q) q̈ + B(q, q̇) + G(q) = Q + Wᵀλ, with unilateral contacts.

    `coordinates` maps each coordinate's symbol to its rate's. The inertia is either `kinetic`, the kinetic energy, or
    the matrix `mass`; B follows from it, and G from `potential`. `forces` maps coordinates to the remaining
    generalised forces Q, which may use `inputs`. `auxiliary` maps further states to their rates.

    >>> y, v, g, e = sp.symbols("y v g e")
    >>> floor = Contact("floor", y, restitution=e)
    >>> ball = Mechanism("ball", {y: v}, {g: 9.8, e: 0.5}, kinetic=v**2 / 2, potential=g * y, contacts=[floor])
    >>> ball.modes, ball.G, ball.impact_map("floor")[v]
    (('open', 'closed'), Matrix([[g]]), Piecewise((-e*v, 0 > v), (v, True)))
    """

    name: str
    coordinates: Mapping[sp.Symbol, sp.Symbol]
    parameters: Mapping[sp.Symbol, float | None] = field(default_factory=dict)
    _: KW_ONLY
    kinetic: Any = None
    mass: Any = None
    potential: Any = 0
    forces: Mapping[sp.Symbol, Any] = field(default_factory=dict)
    inputs: Sequence[sp.Symbol] = ()
    contacts: Sequence[Contact] = ()
    strikes: Sequence[Strike] = ()
    auxiliary: Mapping[sp.Symbol, Any] = field(default_factory=dict)
    stabilisation: Any = None
    _symbols: Mapping[str, sp.Symbol] = field(init=False)

    def __post_init__(self) -> None:
        rates = as_mapping(self.coordinates, "coordinates, which maps each coordinate to its rate,")
        auxiliary = as_mapping(self.auxiliary, "auxiliary")
        states = [*rates, *rates.values(), *auxiliary]
        # A model of the bare symbols refuses bad and repeated names, in the words used everywhere else.
        bare = Model(self.name, states, self.parameters, {OPEN: dict.fromkeys(states, 0)}, inputs=self.inputs)
        assign(self, coordinates=rates, parameters=bare.parameters, inputs=bare.inputs, _symbols=bare.symbols)
        forces = self._by_coordinate(self.forces, "forces")
        assign(
            self,
            kinetic=self._formula(self._kinetic(), "The kinetic energy", rates=True),
            mass=None,
            potential=self._formula(self.potential, "The potential energy"),
            forces={q: self._formula(value, f"The force on {q}", anything=True) for q, value in forces.items()},
            auxiliary={z: self._formula(rate, f"The rate of {z}", anything=True) for z, rate in auxiliary.items()},
            contacts=tuple(map(self._contact, _listed(self.contacts, Contact))),
        )
        if self.stabilisation is not None:
            assign(self, stabilisation=self._formula(self.stabilisation, "stabilisation"))
        assign(self, strikes=tuple(map(self._strike, _listed(self.strikes, Strike))))
        self._check()

    @cached_property
    def modes(self) -> tuple[str, ...]:
        """The names of the model's modes, for events of your own."""
        return tuple(mode_name(self.contacts, mode) for mode in all_modes(self.contacts))

    @property
    def M(self) -> sp.Matrix:
        """The mass matrix."""
        return self._inertia[0]

    @property
    def B(self) -> sp.Matrix:
        """The centrifugal and Coriolis terms, as a column."""
        return self._inertia[1]

    @cached_property
    def G(self) -> sp.Matrix:
        """The gradient of the potential energy, as a column."""
        return sp.Matrix([tidy(partial(self.potential, q), {time, *self.coordinates}) for q in self.coordinates])

    @property
    def Q(self) -> sp.Matrix:
        """The applied generalised forces, as a column."""
        return sp.Matrix([self.forces.get(q, 0) for q in self.coordinates])

    @cached_property
    def W(self) -> sp.Matrix:
        """The contact Jacobian: for each contact in turn, its tangent row if it has friction, then its normal row."""
        velocities = []
        for contact in self.contacts:
            velocities += [self.slip_velocity(contact)] * contact.rough + [drift(contact.gap, self.coordinates)]
        rates = list(self.coordinates.values())
        return sp.Matrix(len(velocities), len(rates), lambda i, j: partial(velocities[i], rates[j]))

    def slip_velocity(self, contact: Contact) -> sp.Expr:
        return contact.slip_velocity if contact.tangent is None else drift(contact.tangent, self.coordinates)

    def impact_map(self, *names: str) -> dict[sp.Symbol, sp.Expr]:
        """{state: its value after the impact} for the named contact or strike, written out in full.

        Several frictionless plastic contacts give the map that stops them all. The formulas grow quickly with the
        number of coordinates; a model keeps the same map as a chain of definitions.
        """
        motion, strikes = Motion(self), {strike.name: strike for strike in self.strikes}
        known = [contact.name for contact in self.contacts]
        for name in names or [""]:
            if name not in (*known, *strikes):
                raise SaltusError(f"There is no contact or strike {name!r}. {suggest(name, [*known, *strikes])}")
        if len(names) > 1:
            chosen = [contact for contact in self.contacts if contact.name in names]
            if len(chosen) < len(names) or any(contact.rough or not contact.plastic for contact in chosen):
                raise SaltusError(f"{', '.join(names)} share no impact: only frictionless plastic contacts do.")
            reset = motion.jumped(motion.stop(tuple(CLOSED if name in names else OPEN for name in known))[0], {})
        elif names[0] in strikes:
            reset = Landing(motion, strikes[names[0]]).reset
        else:
            impact = motion.impact(known.index(names[0]), rattles=False)
            reset = motion.jumped(impact.jump, impact.after)
        states = [*self.coordinates, *self.coordinates.values()]
        return dict(zip(states, motion.steps.written_out([reset.get(state, state) for state in states]), strict=True))

    def model(
        self,
        *,
        slip: bool = True,
        events: Sequence[Event] = (),
        outputs: Mapping[str, Any] | None = None,
        definitions: Mapping[sp.Symbol, Any] | None = None,
        section: Section | None = None,
        units: Mapping[str, str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Model:
        """The hybrid model, with your own events, outputs and definitions after the generated ones.

        Yours can use a generated output, such as `normal_force`, as a symbol of that name. With `slip=False`,
        contacts stick whatever friction that takes.
        """
        parts = Assembly(Motion(self))
        generated = parts.definitions()
        outputs, definitions = as_mapping(outputs, "outputs"), as_mapping(definitions, "definitions")
        for name in {*map(str, generated), "energy"} & {*map(str, outputs), *map(str, definitions), *self._symbols}:
            raise SaltusError(f"The name {name!r} is one that a Mechanism generates. Rename yours.")
        model = Model(
            self.name,
            states=[*self.coordinates, *self.coordinates.values(), *self.auxiliary],
            parameters=self.parameters,
            inputs=self.inputs,
            definitions=generated | definitions,
            modes=parts.modes,
            events=[*parts.events, *_listed(events, Event)],
            domain=parts.domain,
            outputs={"energy": self.kinetic + self.potential, **parts.outputs, **outputs},
            section=section,
            units={"energy": "J", **parts.units, **as_mapping(units, "units")},
            metadata={**as_mapping(metadata, "metadata"), "contacts": parts.description, **parts.for_kernel(generated)},
        )
        return model if slip else without_slip(model)

    def replace(self, **changes: Any) -> "Mechanism":
        """A variant of this mechanism, with the given arguments in place of its own."""
        if "mass" in changes:
            changes.setdefault("kinetic", None)
        return replace(self, **changes)

    def __repr__(self) -> str:
        return f"<Mechanism {self.name!r}: {len(self.coordinates)} coordinates, {len(self.contacts)} contacts>"

    @cached_property
    def _inertia(self) -> tuple[sp.Matrix, sp.Matrix]:
        return mass_and_bias(self.kinetic, self.coordinates)

    def _formula(self, value: Any, where: str, rates: bool = False, anything: bool = False) -> sp.Expr:
        """A formula in the coordinates, parameters and time; in the `rates` too; or in `anything` declared."""
        formula = bind(as_formula(value, where), where, self._symbols)
        allowed = {time, *self.coordinates, *self.parameters, *(self.coordinates.values() if rates else ())}
        for symbol in set() if anything else formula.free_symbols - allowed:
            raise SaltusError(
                f"{where} uses {symbol}, but may depend only on coordinates, {'their rates, ' * rates}parameters and "
                "time. Put the effect of anything else in forces=."
            )
        return formula

    def _by_coordinate(self, formulas: Any, where: str) -> dict[sp.Symbol, Any]:
        coordinates, formulas = {q.name: q for q in self.coordinates}, as_mapping(formulas, where)
        for key in formulas:
            if str(key) not in coordinates:
                raise SaltusError(f"{key}, in {where}, is not a coordinate. {suggest(key, coordinates)}")
        return {coordinates[str(key)]: value for key, value in formulas.items()}

    def _kinetic(self) -> Any:
        if (self.kinetic is None) == (self.mass is None):
            raise SaltusError("A Mechanism takes either kinetic= or mass=, and not both.")
        if self.mass is None:
            return self.kinetic
        rows, size = self.mass.tolist() if hasattr(self.mass, "tolist") else self.mass, len(self.coordinates)
        if not (isinstance(rows, Sequence) and [len(r) for r in rows if isinstance(r, Sequence)] == [size] * size):
            raise SaltusError(f"mass must be a {size} × {size} matrix: a row and a column for each coordinate.")
        mass = sp.Matrix([[self._formula(entry, "The mass matrix") for entry in row] for row in rows])
        if not mass.is_symmetric():
            raise SaltusError("The mass matrix is not symmetric. Correct it, or give kinetic= instead.")
        velocity = sp.Matrix(list(self.coordinates.values()))
        return (velocity.T * mass * velocity)[0] / 2

    def _contact(self, contact: Contact) -> Contact:
        checked = {}
        for name in ("gap", "tangent", "slip_velocity", "friction", "restitution", "tangential_restitution"):
            if (value := getattr(contact, name)) is not None:
                where = f"The {name} of contact {contact.name!r}"
                checked[name] = self._formula(value, where, name == "slip_velocity", name in contact.ranges())
        if checked["gap"].free_symbols.isdisjoint(self.coordinates):
            raise SaltusError(f"The gap of contact {contact.name!r} depends on no coordinate. Correct {contact.gap}.")
        return replace(contact, **checked)

    def _strike(self, strike: Strike) -> Strike:
        where, names = f"strike {as_identifier(strike.name, 'The strike')!r}", [c.name for c in self.contacts]
        if strike.contact not in names:
            raise SaltusError(f"The {where} names no contact: {strike.contact!r}. {suggest(strike.contact, names)}")
        relabel = self._by_coordinate(strike.relabel, f"the relabelling of {where}")
        relabel = {q: self._formula(value, f"The relabelling of {q} in {where}") for q, value in relabel.items()}
        gap = self.contacts[names.index(strike.contact)].gap
        if gap.xreplace(relabel).free_symbols.isdisjoint(self.coordinates):
            raise SaltusError(
                f"The relabelling of {where} makes the gap {gap} a constant. Give it the swing foot's position as a "
                "formula, even though that foot is on the ground as it lands."
            )
        return replace(strike, relabel=relabel)

    def _check(self) -> None:
        names = [contact.name for contact in self.contacts] + [strike.name for strike in self.strikes]
        if len(set(names)) < len(names) or len({*self.modes, "indeterminate"}) <= len(self.modes):
            raise SaltusError(f"The names {', '.join(names)} repeat, or make two modes alike. Rename a contact.")
        rates = set(self.coordinates.values())
        if not self.M.free_symbols.isdisjoint(rates):
            raise SaltusError("The kinetic energy is not quadratic in the rates. Correct it.")
        if not self.W.free_symbols.isdisjoint(rates):
            raise SaltusError("A contact's slip_velocity is not linear in the rates. Correct it.")
        check_inertia(self)
        if self.stabilisation is not None and self.stabilisation.is_negative:
            raise SaltusError(f"stabilisation is {self.stabilisation}. Give a rate of zero or more.")


def _listed(items: Any, kind: type) -> list[Any]:
    items = list(items) if isinstance(items, list | tuple) else [items]
    for item in items:
        if not isinstance(item, kind):
            raise SaltusError(f"Found a {type(item).__name__} where a list of saltus.{kind.__name__} is needed.")
    return items
