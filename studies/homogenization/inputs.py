"""Perturbations of the inputs, as further terms in their laws whose sizes are constants to differentiate by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.derivatives import partial
from saltus.description.expressions import ByMode, as_formula, branches, in_mode, map_modes, symbols_in
from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError, suggest
from saltus.studies.homogenization.nominal import is_number
from saltus.values.kinds import Signal


def perturbed_laws(
    model: Model, values: Mapping[str, Any], inputs: Mapping[Any, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Values whose input laws are μ + Σ aⱼ vⱼ with every aⱼ zero, and the aⱼ that make up the perturbation.

    `inputs` is written like `values`. A formula must be linear in its further names that hold numbers.
    """
    values, inputs, known = dict(values), by_name(inputs), [symbol.name for symbol in model.inputs]
    further = {name: value for name, value in inputs.items() if name not in known}
    laws = {name: _as_law(name, value, values) for name, value in inputs.items() if name in known}
    used = {symbol.name: symbol for symbol in symbols_in(f for law in laws.values() for f in branches(law))}
    for name, value in further.items():
        if name not in used or name in values or name in model.symbols:
            raise SaltusError(f"{name!r} is neither an input nor a new name in their formulas. {suggest(name, known)}")
        _refuse_random(name, value)
    amplitudes = {name: value for name, value in further.items() if np.ndim(value)}
    values |= {name: 0.0 if name in amplitudes else value for name, value in further.items()}
    sizes = [used[name] for name in amplitudes]
    for name, law in laws.items():
        for formula in branches(law):
            for size in sizes:
                if symbols_in([partial(formula, size)]) & set(sizes):
                    raise SaltusError(
                        f"The perturbation of {name} is not linear in {size}. Write it as a sum of shapes, each times "
                        "one name that holds an array, or predict for one number at a time."
                    )
        fixed = map_modes(lambda formula: formula.xreplace(dict.fromkeys(sizes, sp.S.Zero)), law)
        terms = [(1, as_law(name, values.get(name, 0), values, "nominal")), (1, law), (-1, fixed)]
        if any(formula != 0 for formula in branches(fixed)):
            share = sp.Symbol(f"{name}_perturbation_size")
            terms.append((share, fixed))
            values[share.name], amplitudes[share.name] = 0.0, 1.0
        values[name] = combined(model, terms)
    return values, amplitudes


def as_law(name: str, value: Any, values: dict[str, Any], role: str) -> ByMode:
    """A value as a formula. A signal is put among the `values`, under a name of its own."""
    if is_source(value):
        values[f"{name}_{role}_signal"] = value
        return sp.Symbol(f"{name}_{role}_signal")
    return map_modes(lambda formula: as_formula(formula, f"The {role} of {name}"), value)


def combined(model: Model, terms: list[tuple[Any, ByMode]]) -> ByMode:
    """The sum of factor × law, by mode where any law is."""
    if not any(isinstance(law, Mapping) for _, law in terms):
        return sp.Add(*[factor * law for factor, law in terms])
    for mode in {mode for _, law in terms if isinstance(law, Mapping) for mode in law} - set(model.modes):
        raise SaltusError(f"An input names the mode {mode!r}, which the model lacks. {suggest(mode, model.modes)}")
    return {mode: sp.Add(*[factor * in_mode(law, mode) for factor, law in terms]) for mode in model.modes}


def _as_law(name: str, value: Any, values: dict[str, Any]) -> ByMode:
    _refuse_random(name, value)
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        raise SaltusError(
            f"The input {name} is given an array, which could be a signal or one value for each member. Write "
            f"Signal(times, values), or inputs={{{name!r}: sympy.Symbol('size'), 'size': the array}}."
        )
    return as_law(name, value, values, "perturbation")


def _refuse_random(name: str, value: Any) -> None:
    if not (
        is_number(value) or isinstance(value, Signal | sp.Basic | Mapping | list | tuple) or hasattr(value, "ndim")
    ):
        raise SaltusError(
            f"predict is given {value!r:.60} for {name}. Give numbers, a formula or a Signal. "
            "Random values are for compare."
        )
