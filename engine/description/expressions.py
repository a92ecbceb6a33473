"""Checks on single expressions and names, as a user wrote them."""

import inspect
import re
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanFunction

from saltus.errors import SaltusError

time = sp.Symbol("time", real=True)

ByMode: TypeAlias = sp.Basic | Mapping[str, sp.Basic]

FUNCTIONS = (
    *(sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc, sp.asin, sp.acos, sp.atan, sp.atan2),
    *(sp.exp, sp.log, sp.sinh, sp.cosh, sp.tanh, sp.asinh, sp.acosh, sp.atanh),
    *(sp.Abs, sp.sign, sp.Heaviside, sp.Min, sp.Max, sp.floor, sp.ceiling, sp.Mod, sp.Piecewise),
)
_LOGIC = (sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne, sp.And, sp.Or, sp.Not, sp.Xor, sp.ITE)
_COMPILABLE = (*FUNCTIONS, *_LOGIC, sp.Add, sp.Mul, sp.Pow, sp.functions.elementary.piecewise.ExprCondPair)


def nodes(expression: sp.Basic) -> Iterator[sp.Basic]:
    """Each distinct subexpression once; SymPy's own traversals revisit shared ones."""
    seen, stack = {expression}, [expression]
    while stack:
        node = stack.pop()
        yield node
        fresh = [arg for arg in node.args if arg not in seen]
        seen.update(fresh)
        stack += fresh


def symbols_in(expressions: Iterable[sp.Basic]) -> set[sp.Symbol]:
    return {node for node in nodes(sp.Tuple(*expressions, sympify=False)) if node.is_Symbol}


def is_condition(expression: sp.Basic) -> bool:
    return isinstance(expression, Boolean) and not expression.is_Symbol


def _is_unreal(node: sp.Basic) -> bool:
    if not node.args:
        return node is sp.nan or node is sp.zoo or node is sp.I
    return all(arg.is_Number for arg in node.args) and node.is_extended_real is False


def bare_symbols(condition: sp.Basic) -> list[sp.Symbol]:
    """The symbols that a condition takes as true or false themselves, outside any comparison."""
    if isinstance(condition, BooleanFunction):
        return [symbol for part in condition.args for symbol in bare_symbols(part)]
    return [condition] if condition.is_Symbol else []


def as_symbolic(value: Any, where: str) -> sp.Basic:
    """A number, formula or condition that the code generator can compile."""
    if isinstance(value, str):
        raise SaltusError(f"{where} is the text {value!r}. Write it with SymPy symbols.")
    try:
        expression = sp.sympify(value.item() if isinstance(value, np.generic) else value, strict=True)
    except sp.SympifyError:
        raise SaltusError(f"{where} is a {type(value).__name__}. Write it as a SymPy expression.") from None
    if getattr(expression, "is_Matrix", False):
        raise SaltusError(f"{where} is a matrix. Give one scalar expression, such as its element [0].")
    for node in nodes(expression):
        if _is_unreal(node):
            raise SaltusError(f"{where} contains {node}, which is not a real number. Correct {expression}.")
        if not (node.is_Atom or isinstance(node, _COMPILABLE)):
            known = ", ".join(function.__name__ for function in FUNCTIONS)
            raise SaltusError(
                f"{where} uses {type(node).__name__}, in {node}, which cannot be compiled. "
                f"Rewrite it with arithmetic, powers and: {known}."
            )
    return expression


def as_formula(value: Any, where: str) -> sp.Expr:
    expression = as_symbolic(value, where)
    if is_condition(expression):
        raise SaltusError(
            f"{where} is the condition {expression}, where a number is needed. Write an expression that passes "
            "through zero, such as y for y < 0 or y == 0; an event takes the side as direction=-1 or +1."
        )
    return expression


def as_definition(value: Any, where: str) -> sp.Basic:
    """A formula or a condition. Python's own True may be meant, or be all that is left of `v != 0`."""
    if isinstance(value, bool):
        warnings.warn(
            f"{where} is Python's {value}, whatever the state. == and != compare formulas as they are written: to "
            f"compare their values use sympy.Eq and sympy.Ne, and for a constant write sympy.{str(value).lower()}.",
            stacklevel=_depth_of_caller(),
        )
    return as_symbolic(value, where)


def _depth_of_caller() -> int:
    """The level, for `warnings`, of the first frame outside this package."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((depth for depth, name in enumerate(names) if not name.startswith(("saltus.", "dataclasses"))), 1)


def as_condition(value: Any, where: str) -> sp.Basic:
    if value is False:
        raise SaltusError(f"{where} is always False. Python's == compares the formulas: write sympy.Eq(a, b).")
    expression = as_definition(value, where)
    if not isinstance(expression, Boolean):
        raise SaltusError(f"{where} is {expression}, which is not a condition. Write one such as {expression} > 0.")
    return expression


def as_identifier(value: Any, what: str) -> str:
    """A name that can be a variable of a dataset and a key of a study file."""
    name = value.name if isinstance(value, sp.Symbol) else value
    if not (isinstance(name, str) and name.isidentifier()):
        raise SaltusError(f"{what} {value!r} needs a plain name: letters, digits and underscores, with a letter first.")
    return name


def as_label(value: Any, what: str) -> str:
    """A name that can stand in a CF list of flag meanings."""
    if not (isinstance(value, str) and re.fullmatch(r"[\w.+@-]+", value)):
        raise SaltusError(f"{what} {value!r} needs a name of letters, digits and _ . + - @, without spaces.")
    return value


def in_mode(value: ByMode, mode: str) -> sp.Basic:
    """The formula that holds in one mode. A mode that a per-mode dictionary leaves out gets zero."""
    return value.get(mode, sp.S.Zero) if isinstance(value, Mapping) else value


def branches(value: ByMode) -> list[sp.Basic]:
    return list(value.values()) if isinstance(value, Mapping) else [value]


def map_modes(function: Any, value: Any) -> Any:
    """Apply a function to a formula, or to each formula of a per-mode dictionary."""
    return {mode: function(item) for mode, item in value.items()} if isinstance(value, Mapping) else function(value)
