"""Tracking control through impacts, with extended references (Rijnen, Chen, van de Wouw, Saccon and Nijmeijer).

The law is u = μ̄(t, i) + K (ᾱ(t, i) − x) + v, where i counts the macro events that this member has completed. So the
reference changes when the member's own impact is over, and the error never spans a jump in velocity.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import sympy as sp

from saltus.description.arguments import as_mapping
from saltus.description.events import Event
from saltus.description.expressions import as_formula
from saltus.description.model import Model
from saltus.description.renaming import rename_inputs
from saltus.errors import SaltusError, suggest

# Every mode is a dictionary of formulas in memory, though only those that are entered get compiled.
MOST_MODES = 4096
_CONTACT_MODES = ("closed_modes", "stick_modes", "slip_modes")


@dataclass(frozen=True)
class Reference:
    """One segment of the motion to follow, as formulas in time that hold somewhat beyond its events too.

    `states` gives the reference and `inputs` the feedforward. The segment is over when each event in `ends` has fired.
    From the first of them to the last, its own feedforward stays on (pushing), or with `withdraw` the next segment's
    takes over. `gains` replaces the controller's for this segment.
    """

    states: Mapping[Any, Any] = field(default_factory=dict)
    inputs: Mapping[Any, Any] = field(default_factory=dict)
    _: KW_ONLY
    ends: str | Sequence[str] = ()
    withdraw: bool = False
    gains: Mapping[Any, Mapping[Any, Any]] | None = None

    @property
    def guards(self) -> tuple[str, ...]:
        return (self.ends,) if isinstance(self.ends, str) else tuple(dict.fromkeys(self.ends))


class _Phase(NamedTuple):
    """A mode of the plant, with the macro index and the mode descriptor: one bit for each of the segment's `ends`."""

    mode: str
    macro: int = 0
    descriptor: int = 0


def track(
    model: Model,
    references: Sequence[Reference],
    gains: Mapping[Any, Mapping[Any, Any]],
    *,
    feedback_in_impacts: bool = False,
    definitions: Mapping[sp.Symbol, Any] | None = None,
) -> Model:
    """The model under tracking control, with the same states. `gains` is {input: {state: gain}}.

    Each input becomes a disturbance v on top of the law, and the output `applied_<input>` is their sum. Feedback is
    off between the first and the last impact of a macro event, unless `feedback_in_impacts`. References may use
    further `definitions`. After one macro event a mode is called `mode@1`, and within the next `mode@1.01`, by its
    descriptor.
    """
    _check(model, references)
    applied = {u: sp.Symbol(f"applied_{u}") for u in model.inputs}
    if taken := sorted(str(s) for s in (*applied.values(), *(definitions or ())) if str(s) in model.symbols):
        raise SaltusError(f"The model already has {taken[0]}. Rename it, or track the model that has no controller.")

    plant = rename_inputs(model, applied)
    laws = [_law(model, reference, gains, index) for index, reference in enumerate(references)]
    phases, events = _unfold(plant, references)
    names = {phase: _name(phase, references) for phase in phases}

    def spread(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return {names[phase]: value[phase.mode] for phase in phases if phase.mode in value}

    def law(phase: _Phase, u: sp.Symbol) -> sp.Expr:
        inside = bool(phase.descriptor)
        feedforward, feedback = laws[phase.macro + (inside and references[phase.macro].withdraw)][u]
        return u + feedforward + (feedback if feedback_in_impacts or not inside else 0)

    metadata = dict(model.metadata)
    if "contacts" in metadata:
        metadata["contacts"] = [
            {**contact, **{key: list(spread(dict.fromkeys(contact[key]))) for key in _CONTACT_MODES if key in contact}}
            for contact in metadata["contacts"]
        ]
    return model.replace(
        name=f"tracked_{model.name}",
        modes=spread(plant.modes),
        events=[
            dataclasses.replace(event, mode=names[source], target=names[target], zeno=haven and names[haven])
            for event, source, target, haven in events
        ],
        definitions={
            **(definitions or {}),
            **{symbol: {names[phase]: law(phase, u) for phase in phases} for u, symbol in applied.items()},
            **{symbol: spread(value) for symbol, value in plant.definitions.items()},
        },
        outputs={
            **{name: spread(value) for name, value in plant.outputs.items()},
            **{symbol.name: symbol for symbol in applied.values()},
        },
        domain=spread(plant.domain),
        units={**model.units, **{s.name: model.units[u.name] for u, s in applied.items() if u.name in model.units}},
        metadata=metadata,
        section=None,
    )


def _check(model: Model, references: Sequence[Reference]) -> None:
    if not model.inputs:
        raise SaltusError(f"The model {model.name!r} has no inputs to control. Declare some with inputs=[...].")
    if not isinstance(references, Sequence) or {type(item) for item in references} != {Reference}:
        raise SaltusError("references must be a list of saltus.Reference, one for each segment of the motion.")
    for index, reference in enumerate(references):
        for name in set(reference.guards) - set(model.event_names):
            raise SaltusError(f"Reference {index} ends at the unknown {name!r}. {suggest(name, model.event_names)}")
        if bool(reference.guards) == (index == len(references) - 1):
            raise SaltusError(f"Reference {index} has ends={reference.ends!r}. Give it in every one but the last.")


def _law(model: Model, reference: Reference, gains: Any, index: int) -> dict[sp.Symbol, tuple[sp.Expr, sp.Expr]]:
    """The feedforward and the feedback of each input."""
    where = f"Reference {index}"
    targets = _keyed(reference.states, model.states, f"{where}'s states")
    feedforward = _keyed(reference.inputs, model.inputs, f"{where}'s inputs")
    rows = _keyed(gains if reference.gains is None else reference.gains, model.inputs, "The gains")
    laws = {}
    for u in model.inputs:
        feedback = sp.S.Zero
        for state, gain in _keyed(rows.get(u, {}), model.states, f"The gains of {u}").items():
            if state not in targets:
                raise SaltusError(f"{u} has a gain on {state}, and {where} lacks {state}. Add it to its states.")
            target = as_formula(targets[state], f"{where} for {state}")
            feedback += as_formula(gain, f"The gain of {u} on {state}") * (target - state)
        laws[u] = as_formula(feedforward.get(u, 0), f"{where} for {u}"), feedback
    return laws


def _keyed(given: Any, symbols: Iterable[sp.Symbol], what: str) -> dict[sp.Symbol, Any]:
    known, given = {symbol.name: symbol for symbol in symbols}, as_mapping(given, what)
    for name in {str(key) for key in given} - known.keys():
        raise SaltusError(f"{what} name {name!r}, which does not belong there. {suggest(name, known)}")
    return {known[str(key)]: value for key, value in given.items()}


def _unfold(
    model: Model, references: Sequence[Reference]
) -> tuple[list[_Phase], list[tuple[Event, _Phase, _Phase, _Phase | None]]]:
    """The phases that a run can reach, and each event in each: (event, source, target, zeno)."""
    by_mode: dict[str, list[Event]] = {mode: [] for mode in model.modes}
    for event in model.events:
        by_mode[event.mode].append(event)
    # One switching function may go by another name in each mode.
    aliases: dict[Any, set[str]] = {}
    for event in model.events:
        if event.guard is not None:
            aliases.setdefault(event.guard, set()).add(event.name)
    watched: dict[str, set[str]] = {mode: set() for mode in model.modes}
    for event in model.events:
        watched[event.mode] |= aliases.get(event.guard, set())
    # A bounce is still watched for after it has fired. A contact that lasts is not, unless it has opened again.
    passing = {name for event in model.events for name in aliases.get(event.guard, set()) & watched[event.target]}

    def entered(source: _Phase, event: Event, mode: str) -> _Phase:
        guards, descriptor = references[source.macro].guards, source.descriptor
        for bit, guard in enumerate(guards):
            if guard in aliases.get(event.guard, [event.name]):
                descriptor |= 1 << bit
            elif guard in watched[mode] and guard not in passing:
                descriptor &= ~(1 << bit)
        complete = bool(guards) and descriptor.bit_count() == len(guards)
        return _Phase(mode, source.macro + 1) if complete else _Phase(mode, source.macro, descriptor)

    phases, events = [_Phase(mode) for mode in model.modes], []
    seen = set(phases)
    for source in phases:  # which grows as it is read
        for event in by_mode[source.mode]:
            target = entered(source, event, event.target)
            haven = entered(source, event, event.zeno) if event.zeno else None
            events.append((event, source, target, haven))
            for phase in (target, haven):
                if phase and phase not in seen:
                    seen.add(phase)
                    phases.append(phase)
        if len(phases) > MOST_MODES:
            raise SaltusError(f"Tracking these references takes over {MOST_MODES:,} modes. Give fewer segments.")
    return phases, events


def _name(phase: _Phase, references: Sequence[Reference]) -> str:
    if phase.descriptor:
        return f"{phase.mode}@{phase.macro}.{phase.descriptor:0{len(references[phase.macro].guards)}b}"
    return f"{phase.mode}@{phase.macro}" if phase.macro else phase.mode
