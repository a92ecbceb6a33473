"""A model in which some inputs go by other names, so that a law can be put between an input and its effect."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import sympy as sp

from saltus.description.expressions import map_modes
from saltus.description.model import Model


def rename_inputs(model: Model, names: Mapping[sp.Symbol, sp.Symbol]) -> Model:
    def renamed(value: Any) -> Any:
        return None if value is None else map_modes(lambda formula: formula.xreplace(names), value)

    def each(formulas: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: renamed(value) for key, value in formulas.items()}

    section = model.section
    return model.replace(
        inputs=[names.get(symbol, symbol) for symbol in model.inputs],
        modes=each(model.modes),
        events=[
            dataclasses.replace(event, guard=renamed(event.guard), when=renamed(event.when), reset=each(event.reset))
            for event in model.events
        ],
        definitions=each(model.definitions),
        outputs=each(model.outputs),
        domain=each(model.domain),
        section=section
        and dataclasses.replace(section, coordinates=each(section.coordinates), settled=renamed(section.settled)),
    )
