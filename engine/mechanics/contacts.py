"""What a user says about contacts, and the modes and names that follow."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import sympy as sp

from saltus.description.arguments import as_mapping, assign
from saltus.description.events import Event
from saltus.description.expressions import as_formula, as_identifier
from saltus.errors import SaltusError

OPEN, CLOSED, STICK, FORWARD, BACKWARD = "open", "closed", "stick", "slip_forward", "slip_backward"
SLIP_SIGN = {FORWARD: 1, BACKWARD: -1}
# Build time grows with the modes, to a quarter of a minute at this many: eight frictionless contacts, or four rough.
MOST_MODES = 256

Mode = tuple[str, ...]  # each contact's phase, in the order of declaration


@dataclass(frozen=True)
class Contact:
    """A point that may touch a surface. `gap` is its distance from the surface, in coordinates, parameters and time.

    With a Coulomb coefficient `friction`, it also needs either `tangent`, the point's position along the surface, or
    `slip_velocity`, its velocity relative to the surface. `restitution` and `tangential_restitution` are those of
    the Chatterjee–Ruina law. A contact with `opens=False` starts closed, and lifting off ends the run.
    """

    name: str
    gap: Any
    _: KW_ONLY
    tangent: Any = None
    slip_velocity: Any = None
    friction: Any = None
    restitution: Any = 0
    tangential_restitution: Any = 0
    opens: bool = True

    def __post_init__(self) -> None:
        assign(self, name=as_identifier(self.name, "The contact"), opens=bool(self.opens))
        where = f"contact {self.name!r}"
        for field in ("gap", "restitution", "tangential_restitution", "tangent", "slip_velocity", "friction"):
            if getattr(self, field) is not None or field not in ("tangent", "slip_velocity", "friction"):
                assign(self, **{field: as_formula(getattr(self, field), f"The {field} of {where}")})
        for field, (low, high) in self.ranges().items():
            value = getattr(self, field)
            if value.is_number and not (value.is_finite and low <= value <= high):
                raise SaltusError(f"The {field} of {where} is {value}. Give a finite number from {low} to {high}.")
        if self.rough and (self.tangent is None) == (self.slip_velocity is None):
            raise SaltusError(f"The {where} has friction. Give it either tangent= or slip_velocity=, and not both.")
        if not self.rough and not self.tangential_restitution.is_zero:
            raise SaltusError(f"The {where} has tangential_restitution but no friction. Give it friction= too.")

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The coefficients' admissible values, within which no impact gains energy."""
        friction = {"friction": (0, math.inf), "tangential_restitution": (-1, 1)} if self.friction is not None else {}
        return {"restitution": (0, 1), **friction}

    @property
    def rough(self) -> bool:
        return self.friction is not None and not self.friction.is_zero

    @property
    def plastic(self) -> bool:
        return bool(self.restitution.is_zero)

    @property
    def held(self) -> str:
        """The phase in which the contact closes; sliding follows from the state."""
        return STICK if self.rough else CLOSED

    @property
    def phases(self) -> tuple[str, ...]:
        return (*([OPEN] if self.opens else []), self.held, *(SLIP_SIGN if self.rough else []))


@dataclass(frozen=True)
class Strike:
    """A walker's swing foot lands, and takes over as the contact named `contact`.

    `relabel` gives the new coordinates from the old ones; their rates follow. Seen through it, the contact's gap and
    tangent are the swing foot's, and that gap is the default `guard`. `direction` and `when` are as for an Event.
    """

    name: str
    contact: str
    relabel: Mapping[Any, Any]
    _: KW_ONLY
    guard: Any = None
    direction: int = -1
    when: Any = sp.true

    def __post_init__(self) -> None:
        relabel = as_mapping(self.relabel, f"The relabelling of strike {self.name!r}")
        guard = 0 if self.guard is None else self.guard
        event = Event(self.name, "any", guard, self.direction, when=self.when, reset=relabel)
        assign(self, relabel=event.reset, when=event.when, guard=None if self.guard is None else event.guard)


def all_modes(contacts: Sequence[Contact]) -> list[Mode]:
    """Every combination of phases, starting with the one in which all that can be open is open."""
    count = math.prod(len(contact.phases) for contact in contacts)
    if count > MOST_MODES:
        raise SaltusError(
            f"These {len(contacts)} contacts make {count} modes, and the limit is {MOST_MODES}: a frictionless "
            "contact doubles their number, and one with friction multiplies it by four. Use fewer contacts."
        )
    return [mode[::-1] for mode in itertools.product(*(contact.phases for contact in reversed(contacts)))]


def mode_name(contacts: Sequence[Contact], mode: Mode) -> str:
    """A single contact's phase, or the closed contacts joined by +, as in near+far or heel_stick+toe_slip_forward."""
    if len(contacts) == 1:
        return mode[0]
    closed = [(contact.name, phase) for contact, phase in zip(contacts, mode, strict=True) if phase != OPEN]
    return "+".join(name if phase == CLOSED else f"{name}_{phase}" for name, phase in closed) or OPEN


def switched(mode: Mode, index: int, phase: str) -> Mode:
    return (*mode[:index], phase, *mode[index + 1 :])
