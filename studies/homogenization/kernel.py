"""Calling the compiled loops of a prediction. Their machine code is cached, so a later process needs no numba."""

import ctypes
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from saltus.codegen import native
from saltus.studies.homogenization.packing import ROWS
from saltus.values.kinds import Floats

UNBUILT, BROKEN = -1, -2

_FLOATS, _INTEGERS = np.float64, np.int64
_SIGNATURES: dict[str, list[Any]] = {
    "carry": [*[int] * 5, *[_FLOATS] * 3],
    "cross": [*[int] * 6, _FLOATS, _INTEGERS, _FLOATS, np.int8, *[_INTEGERS] * 2, *[_FLOATS] * 3, _INTEGERS, _FLOATS],
}


def carry(w: Floats, matrix: Floats, z: Floats) -> None:
    """z = matrix w for each member. `matrix` is packed, and a row of z has room for its padding."""
    _call("carry", *w.shape, *matrix.shape, z.shape[1], w, matrix, z)


def cross(
    w: Floats,
    count: int,
    nodes: Any,
    latest: Floats,
    orders: Any,
    edges: Any,
    links: Any,
    shifts: Floats,
    gains: Floats,
) -> int:
    """Take each member from its node through the macro event, in place, and return how many could not finish.

    Node k has the edges edges[k, 0] up to edges[k, 1]. Of these a member takes the one whose shift in time, by (19),
    is least, and applies its packed gain (12). `links` holds each edge's guard, its place in the order and the node
    that it leads to. A member that meets an edge which is not built stays at −1 − edge; one whose shift goes back in
    time has been carried past a guard, and stays there too, with NaN as its `latest` shift.
    """
    sizes = (*w.shape, count, orders.shape[1], *gains.shape[1:])
    room = np.empty(gains.shape[2]), np.empty(len(w), _INTEGERS), np.empty(len(w))
    return _call("cross", *sizes, w, nodes, latest, orders, edges, links, shifts, gains, *room)


def _call(name: str, *arguments: Any) -> int:
    """Arrays go by their addresses. NumPy's `ndpointer` would check the same, at a sixth of a prediction's time."""
    pairs = list(zip(_SIGNATURES[name], arguments, strict=True))
    assert all(kind is int or (one.dtype == kind and one.flags.c_contiguous) for kind, one in pairs)
    return int(_loop(name)(*[one if kind is int else one.ctypes.data for kind, one in pairs]))


@cache
def _loop(name: str) -> Any:
    def build() -> str:
        from saltus.studies.homogenization import loops

        return loops.module(name, _SIGNATURES[name])

    source = resources.files(__package__).joinpath("loops.py").read_text(encoding="utf-8")
    source += f"# {name}: {_SIGNATURES[name]}, {ROWS} rows.\n{native.digest('kernel')}"
    (address,) = native.addresses(source, build, [f"saltus_{name}"])
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(_SIGNATURES[name])))(address)  # which releases the GIL
