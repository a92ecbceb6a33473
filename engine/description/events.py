"""Events and Poincaré sections. docs/events.md states their semantics."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import sympy as sp

from saltus.description.arguments import as_mapping, as_number, assign
from saltus.description.expressions import as_condition, as_formula, as_identifier, as_label
from saltus.errors import SaltusError, suggest


@dataclass(frozen=True)
class Event:
    """Something that interrupts the flow of one mode.

    It fires where `guard` crosses zero in `direction` (-1 falling, +1 rising, 0 either) and `when` holds. With no
    guard, it fires on entering its mode if `when` holds. `reset` gives new states from pre-event values, and the
    run goes on in `target`, or ends if `terminal`. Where firings accumulate, the run goes on in the mode `zeno`.
    """

    name: str
    mode: str
    guard: Any = None
    direction: int = 0
    _: KW_ONLY
    when: Any = sp.true
    reset: Mapping[Any, Any] = field(default_factory=dict)
    target: str = ""
    terminal: bool = False
    zeno: str | None = None

    def __post_init__(self) -> None:
        where = f"event {as_label(self.name, 'The event')!r}"
        if self.direction not in (-1, 0, 1):
            raise SaltusError(f"The direction of {where} is {self.direction!r}. Use -1 (falling), +1 (rising) or 0.")
        if self.guard is None and self.direction:
            raise SaltusError(f"The {where} has a direction but no guard. Give it a guard, or drop the direction.")
        reset = as_mapping(self.reset, f"The reset of {where}")
        assign(
            self,
            mode=as_label(self.mode, f"The mode of {where}"),
            guard=None if self.guard is None else as_formula(self.guard, f"The guard of {where}"),
            direction=int(self.direction),
            when=as_condition(sp.true if self.when is None else self.when, f"The `when` of {where}"),
            reset={state: as_formula(value, f"The reset of {state} in {where}") for state, value in reset.items()},
            target=as_label(self.target or self.mode, f"The target of {where}"),
            terminal=bool(self.terminal),
        )


@dataclass(frozen=True, kw_only=True)
class Section:
    """A Poincaré section: just after each firing of `event`, or every `period` of time.

    `coordinates` gives the section's coordinates from the state, and `embed` the state from symbols named after the
    coordinates; a state that is itself a coordinate needs no entry. Without `coordinates`, they are the states.
    `defaults` holds the coordinates that a user may leave out. A member ends as `converged` at the first crossing
    where the condition `settled` holds.
    """

    event: str | None = None
    period: Any = None
    coordinates: Mapping[str, Any] = field(default_factory=dict)
    embed: Mapping[Any, Any] = field(default_factory=dict)
    defaults: Mapping[str, float] = field(default_factory=dict)
    settled: Any = sp.false

    def __post_init__(self) -> None:
        if (self.event is None) == (self.period is None):
            raise SaltusError("A Section takes either event= or period=, and not both.")
        coordinates = {
            as_identifier(name, "The section coordinate"): as_formula(value, f"The section coordinate {name}")
            for name, value in as_mapping(self.coordinates, "A section's coordinates").items()
        }
        embed = as_mapping(self.embed, "A section's embed")
        defaults = {
            str(name): as_number(value, f"The section's default of {name}")
            for name, value in as_mapping(self.defaults, "A section's defaults").items()
        }
        for name in defaults:
            if coordinates and name not in coordinates:
                raise SaltusError(f"The section's default {name!r} is no coordinate. {suggest(name, coordinates)}")
        assign(
            self,
            period=None if self.period is None else as_formula(self.period, "The section's period"),
            coordinates=coordinates,
            embed={state: as_formula(value, f"The section's embedding of {state}") for state, value in embed.items()},
            defaults=defaults,
            settled=as_condition(self.settled, "The section's `settled`"),
        )
