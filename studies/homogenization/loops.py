"""The loops of a prediction, for numba. They know no model, only the tables of kernel.py, as flat pointers."""

import math
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import intrinsic

from saltus.codegen.native import standalone
from saltus.kernel.logic.jit import OPTIONS
from saltus.studies.homogenization.packing import ROWS

# A shift that goes back by more than this share of its own terms is no rounding error.
_BACKWARD = 1e-6


def module(name: str, signature: list[Any]) -> str:
    """A loop as a self-contained LLVM module, whose function `saltus_<name>` takes pointers and integers."""
    kinds = [types.int64 if kind is int else types.CPointer(getattr(types, kind.__name__)) for kind in signature]
    compiled = cfunc(types.int64(*kinds), **OPTIONS)({"carry": carry, "cross": cross}[name])
    return standalone(compiled, f"saltus_{name}", ["i64" if kind is int else "ptr" for kind in signature])


@intrinsic
def _from(context: Any, pointer: Any, offset: Any) -> Any:
    """A pointer to the entries from `offset` on."""
    return pointer(pointer, types.int64), lambda _, builder, __, arguments: builder.gep(arguments[0], arguments[1:])


@intrinsic
def _multiply(context: Any, matrix: Any, width: Any, rows: Any, source: Any, target: Any) -> Any:
    """target = source @ matrix, in vectors: numba leaves loops this short scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def vector_at(base: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())

        matrix, width, rows, entries, results = arguments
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

    return types.void(matrix, types.int64, types.int64, source, target), generate


def carry(size: int, stride: int, width: int, rows: int, z_stride: int, w: Any, matrix: Any, z: Any) -> int:
    for member in range(size):
        _multiply(matrix, width, rows, _from(w, member * stride), _from(z, member * z_stride))
    return 0


def cross(
    size: int, stride: int, count: int, character: int, width: int, rows: int,
    w: Any, nodes: Any, latest: Any, orders: Any, edges: Any, links: Any, shifts: Any, gains: Any,
    z: Any, chosen: Any, leasts: Any,
) -> int:  # fmt: skip
    """The last three are room to work in."""
    stuck = 0
    # One micro event for all members at a time: a member's own steps would each wait for the one before.
    for _ in range(character):
        for member in range(size):
            node, own, least, best = nodes[member], _from(w, member * stride), math.inf, -1
            if node >= 0:
                first, last = edges[2 * node], edges[2 * node + 1]
                best = first if first < last else -1
                for choice in range(first, last):
                    shift = 0.0
                    for j in range(width):
                        shift += shifts[choice * width + j] * own[j]
                    # No branch: in an ensemble, which guard comes first is a coin's toss.
                    best, least = best + (shift < least) * (choice - best), min(least, shift)
            chosen[member], leasts[member] = best, least
        for member in range(size):
            edge, own, least, passed = chosen[member], _from(w, member * stride), leasts[member], False
            if edge < 0:
                continue
            guard, place, reached = links[3 * edge], links[3 * edge + 1], links[3 * edge + 2]
            if least < latest[member]:
                slope = largest = 0.0
                for j in range(width):
                    slope, largest = max(slope, abs(shifts[edge * width + j])), max(largest, abs(own[j]))
                passed = latest[member] - least > _BACKWARD * (slope * largest + abs(latest[member]))
            if passed or reached < 0:
                nodes[member], stuck = -1 - edge, stuck + 1
                latest[member] = math.nan if passed else latest[member]
                continue
            _multiply(_from(gains, edge * width * rows), width, rows, own, z)
            for i in range(count):
                own[i] = z[i]
            orders[member * character + place] = guard
            nodes[member], latest[member] = reached, least
    return stuck
