"""A model's expressions as a NumPy function, from the same generated code that the kernels use."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from saltus.codegen.lowering import Lowering
from saltus.codegen.source import Writer, load_source
from saltus.description.expressions import in_mode
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.values.kinds import Floats


def evaluator(
    model: Model, expressions: Iterable[Any], mode: str | None = None
) -> Callable[[Mapping[Any, Any]], list[Floats]]:
    """A function from {name: number or array} to the expressions' values, broadcast to one shape.

    Parameters take their defaults, and time and inputs are zero, unless given. Conditions come out as 0 or 1.
    `mode` (by default the first) picks among formulas given by mode.
    """
    mode = mode or next(iter(model.modes))
    chosen = [sp.sympify(in_mode(expression, mode), strict=True) for expression in expressions]
    formulas = {symbol.name: in_mode(value, mode) for symbol, value in model.definitions.items()}
    names = sorted({symbol.name for symbol in model.dependencies(chosen, mode)} - formulas.keys())
    constants = {symbol.name: default for symbol, default in model.parameters.items()}
    lowering = Lowering({name: (f"x[{i}]", name in constants) for i, name in enumerate(names)}, formulas, chosen)
    writer = Writer(lowering.graph)
    writer.add("values", "x", [lowering.numbers(chosen)])
    function = load_source(writer.source()).values
    defaults = {"time": 0.0, **{symbol.name: 0.0 for symbol in model.inputs}, **constants}

    def evaluate(values: Mapping[Any, Any]) -> list[Floats]:
        given = defaults | {str(name): value for name, value in values.items()}
        if missing := [name for name in names if given.get(name) is None]:
            raise SaltusError(f"No value is given for {', '.join(missing)}. Add it to the values.")
        arrays = [np.asarray(given[name], dtype=float) for name in names]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        with np.errstate(all="ignore"):
            return [np.broadcast_to(np.asarray(result, dtype=float), shape) for result in function(arrays)]

    return evaluate
