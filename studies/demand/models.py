"""The variants of a model on which friction demand is measured. Both have sticking enforced.

Demands are held as angles from the normal, which unlike force ratios have no pole.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import sympy as sp

from saltus.description.events import Event
from saltus.description.expressions import ByMode, in_mode, time
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.mechanics.transitions import INDETERMINATE
from saltus.mechanics.variants import without_slip

# Where a demand peaks. Each but the first is a terminal event of `peak_model`, with the prefix PEAK.
PLACES = ("unknown", "impact", "after_event", "in_flow", "before_event")
PEAK = "saltus_peak_"
RISE, RISEN, ENDED = "saltus_rise", "saltus_risen", "saltus_ended"
# The states added here are stored times this power of two, so that they never count toward a member's size.
_TINY = sp.Rational(1, 2**60)


def rough_contacts(model: Model) -> list[dict[str, Any]]:
    """A Mechanism describes its own. Those that were written by hand are checked here."""
    contacts = [contact for contact in model.metadata.get("contacts", []) if contact.get("friction")]
    for contact in contacts:
        missing = {"name", "closed_modes", "slip_modes", "force_angle", "impacts"} - contact.keys()
        missing |= {key for one in contact.get("impacts", ()) for key in ("event", "impulse_ratio") if key not in one}
        if missing:
            raise SaltusError(
                f"A contact in the metadata of {model.name!r} lacks {', '.join(sorted(missing))}. "
                "Add each as docs/contacts.md describes."
            )
        formulas = {contact["friction"], contact["force_angle"], *(one["impulse_ratio"] for one in contact["impacts"])}
        for name in sorted(formulas - model.symbols.keys()):
            raise SaltusError(f"The contact {contact['name']!r} names {name!r}, which {model.name!r} must define too.")
    return contacts


def section_needs_sliding(model: Model) -> bool:
    """Whether the section is at an event, such as the end of a slide, that no sticking motion has."""
    return model.section is not None and without_slip(model).section is None


def impact_angle(index: int) -> str:
    return f"saltus_impact{index}"


def levels(index: int) -> tuple[str, str]:
    """The parameters of `peak_model` for a contact: the angles to look for in flow and at impacts."""
    return f"saltus_flow_level{index}", f"saltus_impact_level{index}"


def _held(output: str) -> sp.Symbol:
    return sp.Symbol(f"{output}_held")


def _with_memory(model: Model, outputs: Sequence[str], **changes: Any) -> Model:
    """The model with outputs that start at zero, and that only resets change."""
    still = dict.fromkeys(map(_held, outputs), sp.S.Zero)
    return model.replace(
        states=[*model.states, *still],
        modes={mode: {**flow, **still} for mode, flow in model.modes.items()},
        outputs={**model.outputs, **{name: _held(name) / _TINY for name in outputs}},
        section=model.section and dataclasses.replace(model.section, embed={**model.section.embed, **still}),
        **changes,
    )


def memory_of(variant: Model, model: Model) -> Mapping[str, float]:
    """The starting values of the states that a variant adds."""
    return {state.name: 0.0 for state in variant.states[len(model.states) :]}


def last_strikes(model: Model) -> dict[str, Event]:
    """Terminal events that come in place of an impact, as `double_support` does, each under the name of a mode.

    Friction decides whether they happen, so their impulses count. Outputs are not read after a terminal event, so in
    `demand_model` each leads to its mode, in which nothing moves, and ENDED keeps the time.
    """
    if model.section and model.section.period is not None:
        return {}  # a stroboscope would go on counting crossings there
    model = without_slip(model)
    names = {impact["event"] for contact in rough_contacts(model) for impact in contact["impacts"]}
    places = {(event.mode, event.guard) for event in model.events if event.name in names and event.guard is not None}
    ends = [event for event in model.events if event.terminal and (event.mode, event.guard) in places]
    return {f"saltus_ended{index}": event for index, event in enumerate(ends) if event.name != INDETERMINATE}


@lru_cache(maxsize=32)
def demand_model(model: Model) -> Model:
    """Each contact's `impact_angle` is the largest angle of an impulse so far."""
    model, ends = without_slip(model), last_strikes(model)
    contacts, peaks = rough_contacts(model), defaultdict[str, dict[sp.Symbol, sp.Expr]](dict)
    for index, contact in enumerate(contacts):
        held = _held(impact_angle(index))
        for impact in contact["impacts"]:
            angle = sp.atan(sp.Abs(model.symbols[impact["impulse_ratio"]]))
            peaks[impact["event"]][held] = sp.Max(held, _TINY * angle, evaluate=False)
    of_guard = {(event.mode, event.guard): peaks[event.name] for event in model.events if event.name in peaks}
    modes = {id(event): mode for mode, event in ends.items()}

    def measured(event: Event) -> Event:
        if id(event) in modes:
            reset = {**of_guard[event.mode, event.guard], _held(ENDED): _TINY * time}
            return dataclasses.replace(event, reset={**event.reset, **reset}, target=modes[id(event)], terminal=False)
        return dataclasses.replace(event, reset={**event.reset, **peaks[event.name]}) if event.name in peaks else event

    def extended(value: ByMode) -> ByMode:
        copies = {mode: in_mode(value, event.mode) for mode, event in ends.items()}
        return {**value, **copies} if isinstance(value, Mapping) else value

    stopped = model.replace(
        modes={**model.modes, **dict.fromkeys(ends, dict.fromkeys(model.states, sp.S.Zero))},
        definitions={symbol: extended(value) for symbol, value in model.definitions.items()},
        outputs={name: extended(value) for name, value in model.outputs.items()},
    )
    memory = [ENDED, *map(impact_angle, range(len(contacts)))]
    return _with_memory(stopped, memory, events=list(map(measured, model.events)))


@lru_cache(maxsize=32)
def peak_model(model: Model) -> Model:
    """Ends where an angle first reaches its level, which is set just under the peak that `demand_model` found.

    In flow, the time at which it rises through the level is kept as RISE. It then falls back, with the peak half way,
    or meets an event.
    """
    model = demand_model(model)
    rise, risen = _held(RISE), _held(RISEN)
    first, last, parameters = [], [], dict[sp.Symbol, Any]()
    for mode in model.modes:
        first.append(Event(PEAK + "before_event", mode, when=(risen > 0) & (_TINY * time > rise), terminal=True))
    for index, contact in enumerate(rough_contacts(model)):
        in_flow, at_impact = map(sp.Symbol, levels(index))
        parameters |= {in_flow: 4.0, at_impact: 4.0}  # more than any angle
        excess, struck = model.symbols[contact["force_angle"]] ** 2 - in_flow**2, _held(impact_angle(index))
        first += [Event(PEAK + "impact", mode, when=struck >= _TINY * at_impact, terminal=True) for mode in model.modes]
        for mode in contact["closed_modes"]:
            last += [
                Event(f"{RISE}{index}", mode, excess, 1, reset={rise: _TINY * time, risen: _TINY}),
                Event(PEAK + "in_flow", mode, excess, -1, when=risen > 0, terminal=True),
                # Declared last, it fires only in the mode in which the flow goes on.
                Event(PEAK + "after_event", mode, when=(excess >= 0) & (risen <= 0), terminal=True),
            ]
    events, parameters = [*first, *model.events, *last], {**model.parameters, **parameters}
    return _with_memory(model, [RISE, RISEN], events=events, parameters=parameters)
