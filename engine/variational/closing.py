"""A model closed by its input laws, so that derivatives go through the feedback too."""

from collections.abc import Mapping
from functools import lru_cache
from graphlib import CycleError
from typing import Any

import sympy as sp

from saltus.description.definitions import in_order
from saltus.description.model import Model, as_model
from saltus.ensemble.assignment import Assignment, by_name
from saltus.ensemble.settings import Settings
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError
from saltus.values.kinds import PerEvent


def close_loop(model: Model, values: Mapping[Any, Any], on_section: bool = False) -> tuple[Model, dict[Any, Any]]:
    """The same ensemble with each input law as a definition, and the values that are left to give.

    The further names that laws use become parameters, or inputs where they are signals or noise. `on_section` says
    that `values` holds section coordinates in place of states.
    """
    model, values = as_model(model), by_name(values)
    given = Assignment(model, values, Settings(until=0, crossings=1 if on_section else None))
    laws = {name: law for name, law in given.laws.items() if name in values and not is_source(values[name])}
    if not laws:
        return model, values
    moving = [name for name, value in values.items() if is_source(value) and not isinstance(value, PerEvent)]
    closed = _closed(
        model,
        tuple((name, tuple(law.items()) if isinstance(law, Mapping) else law) for name, law in laws.items()),
        tuple(name for name in given.constants if name not in model.symbols),
        tuple(name for name in moving if name not in model.symbols),
    )
    return closed, {name: value for name, value in values.items() if name not in laws}


@lru_cache(maxsize=64)
def _closed(model: Model, laws: tuple[Any, ...], constants: tuple[str, ...], signals: tuple[str, ...]) -> Model:
    formulas = dict(model.definitions)
    for name, law in laws:
        formulas[model.symbols.get(name, sp.Symbol(name))] = dict(law) if isinstance(law, tuple) else law
    try:
        definitions = in_order(formulas)
    except CycleError as error:
        raise SaltusError(
            f"{error.args[1][0]} is given in terms of itself, through an input's law. Break the loop."
        ) from None
    return model.replace(
        parameters={**model.parameters, **{sp.Symbol(name): None for name in constants}},
        inputs=[*(symbol for symbol in model.inputs if symbol not in formulas), *map(sp.Symbol, signals)],
        definitions=definitions,
    )
