"""Variants of any model that a Mechanism built. Both return other models unchanged."""

from functools import lru_cache
from typing import Any

import sympy as sp

from saltus.description.model import Model
from saltus.mechanics.impacts import MAY_SLIP
from saltus.mechanics.motion import TOGETHER

# A model carries its compiled code, so a variant is worth keeping; the bound keeps a sweep over models from leaking.
_KEPT = 32


@lru_cache(_KEPT)
def without_slip(model: Model) -> Model:
    """The model with sticking enforced, in flow and at impacts, whatever friction that takes.

    Friction demand is measured on this variant. A start that slides, or an impact that could only stick by pulling,
    ends as `outside_domain`. A section at an event that only sliding has, such as `stick`, is dropped.
    """
    contacts = model.metadata.get("contacts", [])
    slipping = {mode for contact in contacts for mode in contact.get("slip_modes", ())}
    if not slipping:
        return model

    def kept(by_mode: Any) -> Any:
        if isinstance(by_mode, dict):
            return {mode: value for mode, value in by_mode.items() if mode not in slipping}
        return by_mode

    events = [event for event in model.events if slipping.isdisjoint((event.mode, event.target, event.zeno))]
    crossed = model.section and model.section.event in (None, *(event.name for event in events))
    return model.replace(
        modes=kept(model.modes),
        domain=kept(model.domain),
        events=events,
        section=model.section if crossed else None,
        outputs={name: kept(value) for name, value in model.outputs.items()},
        definitions={**{symbol: kept(value) for symbol, value in model.definitions.items()}, MAY_SLIP: sp.false},
        metadata={
            **model.metadata,
            "contacts": [
                {**contact, "slip_modes": []}
                | {key: [m for m in contact[key] if m not in slipping] for key in ("closed_modes", "stick_modes")}
                for contact in contacts
            ],
        },
    )


@lru_cache(_KEPT)
def one_at_a_time(model: Model) -> Model:
    """The model in which a touchdown ignores other open contacts that touch at the same instant.

    Its resets are those that a slightly perturbed motion meets, even when evaluated where several gaps are zero.
    Sensitivities through a simultaneous impact differentiate this variant.
    """
    if model.definitions.get(TOGETHER) != sp.true or len(model.metadata.get("contacts", [])) < 2:
        return model
    return model.replace(definitions={**model.definitions, TOGETHER: sp.false})
