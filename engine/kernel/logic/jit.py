"""How the logic is compiled. It knows no model, so it is compiled once for all of them."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba.extending import register_jitable

Lane = Any  # one member's rows, indexed by the constants and the blocks of state.py
Member = Any  # a record of state.MEMBER
Notes = Any  # a member's own floats, which tasks never see
Function = TypeVar("Function", bound=Callable[..., Any])

# Nothing allocates or raises, and division follows IEEE. All functions have the same options, or numba would compile
# each once for every kind of caller. The logic is scalar, so fused products are the same for every member.
OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
# Parts of the mangled names of the functions that are not worth inlining.
RARE: list[str] = []


def logic(function: Function) -> Function:
    register_jitable(**OPTIONS)(function)
    return function


def rare(function: Function) -> Function:
    RARE.append(f"{len(function.__name__)}{function.__name__}B")
    return logic(function)
