"""The compiled loops of a prediction. They know no model, only tables of numbers.

Matrices have a multiple of ROWS rows, padded with zeros, and so has each member's row of `w` at least.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# The doubles in the widest vector register. A processor with narrower ones takes several.
ROWS = 8
UNBUILT, BROKEN = -1, -2
# A shift that goes back by more than this share of its own terms is no rounding error.
_BACKWARD = 1e-6

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


@intrinsic
def _multiply(context: Any, matrices: Any, which: Any, source: Any, member: Any, target: Any, row: Any) -> Any:
    """target[row] = source[member] @ matrices[which], in vectors: numba leaves loops this short scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def start(place: int) -> tuple[Any, Any]:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            shape = cgutils.unpack_tuple(builder, array.shape)
            return builder.gep(array.data, [builder.mul(arguments[place + 1], reduce(builder.mul, shape[1:]))]), shape

        def vector_at(base: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())

        (matrix, (_, width, rows)), (entries, _), (results, _) = start(0), start(2), start(4)
        vector, lanes = ir.VectorType(ir.DoubleType(), ROWS), ir.VectorType(ir.IntType(32), ROWS)
        total = cgutils.alloca_once(builder, vector)
        with cgutils.for_range_slice(builder, rows.type(0), rows, rows.type(ROWS)) as (i, _):
            builder.store(vector(None), total)
            with cgutils.for_range(builder, width) as loop:
                entry = builder.load(builder.gep(entries, [loop.index]))
                spread = builder.insert_element(vector(None), entry, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, spread, lanes(None))
                column = builder.load(vector_at(matrix, builder.add(builder.mul(loop.index, rows), i)), align=8)
                product = builder.fmul(column, spread, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            builder.store(builder.load(total), vector_at(results, i), align=8)

    if {matrices.layout, source.layout, target.layout} == {"C"}:
        return types.void(matrices, types.intp, source, types.intp, target, types.intp), generate


@njit(**_OPTIONS)
def carry(w: Any, matrix: Any, z: Any) -> None:
    """z = matrix w for each member. `matrix` is (1, w, states): transposed."""
    for member in range(len(w)):
        _multiply(matrix, 0, w, member, z, member)


@njit(**_OPTIONS)
def cross(
    w: Any, count: int, nodes: Any, latest: Any, orders: Any, edges: Any, links: Any, shifts: Any, gains: Any
) -> int:
    """Take each member from its node through the macro event, in place, and return how many could not finish.

    Node k has the edges edges[k, 0] up to edges[k, 1]. Of these a member takes the one whose shift in time, by (19),
    is least, and applies its gain (12). `links` holds each edge's guard, its place in the order and the node that it
    leads to. A member that meets an edge which is not built stays at −1 − edge; one whose shift goes back in time has
    been carried past a guard, and stays there too, with NaN as its `latest` shift.
    """
    # Unsigned indices spare numba's test for negative ones.
    size, width = np.uint64(len(w)), np.uint64(shifts.shape[1])
    z, chosen, leasts = np.empty((1, gains.shape[2])), np.empty(size, np.int64), np.empty(size)
    stuck = 0
    # One micro event for all members at a time: a member's own steps would each wait for the one before.
    for _ in range(orders.shape[1]):
        for member in range(size):
            node, least, best = nodes[member], np.inf, -1
            if node >= 0:
                best = edges[node, 0] if edges[node, 0] < edges[node, 1] else -1
                for choice in range(np.uint64(edges[node, 0]), np.uint64(edges[node, 1])):
                    shift = 0.0
                    for j in range(width):
                        shift += shifts[choice, j] * w[member, j]
                    # No branch: in an ensemble, which guard comes first is a coin's toss.
                    best, least = best + (shift < least) * (types.int64(choice) - best), min(least, shift)
            chosen[member], leasts[member] = best, least
        for member in range(size):
            if chosen[member] < 0:
                continue
            edge, least, passed = np.uint64(chosen[member]), leasts[member], False
            if least < latest[member]:
                slope = largest = 0.0
                for j in range(width):
                    slope, largest = max(slope, abs(shifts[edge, j])), max(largest, abs(w[member, j]))
                passed = latest[member] - least > _BACKWARD * (slope * largest + abs(latest[member]))
            if passed or links[edge, 2] < 0:
                nodes[member], stuck = -1 - chosen[member], stuck + 1
                latest[member] = np.nan if passed else latest[member]
                continue
            _multiply(gains, edge, w, member, z, 0)
            for i in range(np.uint64(count)):
                w[member, i] = z[0, i]
            orders[member, np.uint64(links[edge, 1])] = links[edge, 0]
            nodes[member], latest[member] = links[edge, 2], least
    return stuck
