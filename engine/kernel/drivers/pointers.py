"""Bare memory for the CPU driver. A numba array would add its shape to every call, and a sign test to every index."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from saltus.codegen.lanes import BIT, DOUBLE, WORD
from saltus.codegen.native import lane_count


class Strided(types.Type):
    """A pointer to items that lie `stride` bytes apart."""

    def __init__(self, item: types.Type, stride: int) -> None:
        self.item, self.stride = item, stride
        super().__init__(f"strided({item}, {stride})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "strided", (self.item, self.stride)


register_model(Strided)(models.OpaqueModel)


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Indexing(AbstractTemplate):
    def generic(self, args: tuple[Any, ...], _: Any) -> Any:
        if not isinstance(args[0], Strided):
            return None
        if len(args) == 2:
            return signature(args[0].item, args[0], types.int64)
        return signature(types.none, args[0], types.int64, args[0].item)


def _address(context: Any, builder: Any, kind: Strided, pointer: Any, index: Any) -> Any:
    address = builder.gep(pointer, [builder.mul(index, index.type(kind.stride), flags=["nsw"])], inbounds=True)
    return builder.bitcast(address, context.get_data_type(kind.item).as_pointer())


@lower_builtin(operator.getitem, Strided, types.int64)
def _get(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return context.unpack_value(builder, call.return_type, _address(context, builder, call.args[0], *args))


@lower_builtin(operator.setitem, Strided, types.int64, types.Any)
def _set(context: Any, builder: Any, call: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, call.args[0], *args[:2]))
    return context.get_dummy_value()


def _from_address(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return builder.inttoptr(args[0], cgutils.voidptr_t)


def _view(item: types.Type, stride: int) -> Any:
    return intrinsic(lambda _, address: (Strided(item, stride)(types.int64), _from_address))


floats, integers = _view(types.float64, 8), _view(types.int64, 8)
column = _view(types.float64, 8 * lane_count())  # one lane of a pack


@intrinsic
def records(_: Any, address: Any, kind: Any) -> Any:
    return Strided(kind.dtype, kind.dtype.size)(types.int64, kind), _from_address


def _mask(builder: Any, address: Any, item: ir.Type, test: Any) -> Any:
    vector = ir.VectorType(item, lane_count())
    row = builder.load(builder.inttoptr(address, vector.as_pointer()), align=8)
    bits = builder.bitcast(test(row), ir.IntType(lane_count()))
    return builder.zext(bits, WORD)


@intrinsic
def lanes_above_zero(_: Any, address: Any) -> Any:
    """A bit for each lane of a row that is positive or NaN. Testing lanes one by one would defeat branch prediction."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return _mask(builder, args[0], DOUBLE, lambda row: builder.fcmp_unordered(">", row, row.type(None)))

    return types.int64(types.int64), emit


@intrinsic
def lanes_equal_to(_: Any, address: Any, value: Any) -> Any:
    """The same for a row of integers that equal a value."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        def test(row: Any) -> Any:
            first = builder.insert_element(row, args[1], WORD(0))
            everywhere = builder.shuffle_vector(first, row, ir.VectorType(ir.IntType(32), lane_count())(None))
            return builder.icmp_signed("==", row, everywhere)

        return _mask(builder, args[0], WORD, test)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, call, args: builder.ctpop(args[0])


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, call, args: builder.cttz(args[0], BIT(0))


@intrinsic
def invoke(_: Any, function: Any, pack: Any) -> Any:
    """Call a traced task on a pack, both given by address."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [builder.inttoptr(args[1], cgutils.voidptr_t)])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), emit
