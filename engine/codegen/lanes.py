"""Arithmetic on lanes: one number for each member of a pack.

Code written with these operations runs in two ways. On NumPy values it computes. On `Lanes` it emits LLVM
instructions on whole vectors, so it is vectorised by construction: there is no scalar remainder loop, and every lane
goes through the same instructions. Python loops and conditions in such code are unrolled while it is traced.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

Value = Any  # Lanes while tracing; otherwise a float or an array

DOUBLE, WORD, BIT = ir.DoubleType(), ir.IntType(64), ir.IntType(1)


class Tracer:
    """Emits operations on `width` lanes into one LLVM function."""

    def __init__(self, builder: ir.IRBuilder, width: int) -> None:
        self.builder, self.width = builder, width
        self.real = self.vector(DOUBLE)

    def vector(self, element: ir.Type) -> ir.Type:
        return element if self.width == 1 else ir.VectorType(element, self.width)

    def constant(self, element: ir.Type, value: Any) -> ir.Constant:
        return ir.Constant(self.vector(element), value if self.width == 1 else [value] * self.width)

    def operand(self, value: Value) -> ir.Value:
        if isinstance(value, Lanes):
            return value.code
        return (
            self.constant(BIT, bool(value))
            if isinstance(value, bool | np.bool_)
            else self.constant(DOUBLE, float(value))
        )

    def emit(self, instruction: str, *values: Value) -> "Lanes":
        return Lanes(self, getattr(self.builder, instruction)(*map(self.operand, values)))

    def compare(self, relation: str, left: Value, right: Value) -> "Lanes":
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return Lanes(self, compare(relation, self.operand(left), self.operand(right)))

    def holds_for_all(self, condition: "Lanes") -> ir.Value:
        bits = ir.IntType(self.width)
        return self.builder.icmp_unsigned("==", self.builder.bitcast(condition.code, bits), bits(-1))

    def intrinsic(self, name: str, *values: Value) -> "Lanes":
        module = self.builder.module
        name = f"llvm.{name}.f64" if self.width == 1 else f"llvm.{name}.v{self.width}f64"
        if name == "llvm.fabs.f64" and module.triple.startswith("nvptx"):
            name = "llvm.nvvm.fabs.d"  # NVVM refuses LLVM's own
        signature = ir.FunctionType(self.real, [self.real] * len(values))
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return Lanes(self, self.builder.call(function, [self.operand(value) for value in values]))

    def on_bits(self, instruction: str, left: Value, right: "Lanes | int") -> "Lanes":
        """An integer instruction on the bit patterns of floats."""
        words = [
            self.constant(WORD, item)
            if isinstance(item, int)
            else self.builder.bitcast(self.operand(item), self.vector(WORD))
            for item in (left, right)
        ]
        return Lanes(self, self.builder.bitcast(getattr(self.builder, instruction)(*words), self.real))


def _operator(instruction: str, reflected: bool = False) -> Callable[["Lanes", Value], "Lanes"]:
    return lambda self, other: self.tracer.emit(instruction, *((other, self) if reflected else (self, other)))


def _relation(relation: str) -> Callable[["Lanes", Value], Any]:
    return lambda self, other: self.tracer.compare(relation, self, other)


class Lanes:
    """A vector of floats or of truth values, in the function being traced."""

    __slots__ = ("code", "tracer")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to this class

    def __init__(self, tracer: Tracer, code: ir.Value) -> None:
        self.tracer, self.code = tracer, code

    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __and__ = __rand__ = _operator("and_")
    __or__ = __ror__ = _operator("or_")
    __xor__ = __rxor__ = _operator("xor")
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _relation("<"), _relation("<="), _relation(">"), _relation(">=")
    __eq__, __ne__ = _relation("=="), _relation("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Lanes":
        return self.tracer.emit("fsub", -0.0, self)

    def __abs__(self) -> "Lanes":
        return self.tracer.intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("Lanes differ from each other, so code cannot branch on them: use where().")


def tracer_of(*values: Value) -> Tracer | None:
    for value in values:
        if isinstance(value, Lanes):
            return value.tracer
    return None


def where(condition: Value, then: Value, otherwise: Value) -> Value:
    tracer = tracer_of(condition, then, otherwise)
    if tracer:
        return tracer.emit("select", condition, then, otherwise)
    if np.ndim(condition) == 0:  # much the quicker way for one lane, as in CUDA's simulator
        return np.asarray(then if condition else otherwise)[()]
    return np.where(condition, then, otherwise)


def shortcut(condition: Lanes, quick: Callable[[], Sequence[Lanes]], general: Callable[[], Sequence[Lanes]]) -> Any:
    """`quick()` if `condition` holds for all the lanes in hand, or else `general()`. They must agree where it holds."""
    tracer, builder, results = condition.tracer, condition.tracer.builder, []
    if tracer.width == 1:  # a GPU's threads would wait on each other's branches
        return general()
    with builder.if_else(tracer.holds_for_all(condition)) as branches:
        for branch, work in zip(branches, (quick, general), strict=True):
            with branch:
                results.append((work(), builder.block))
    joined = [builder.phi(tracer.real) for _ in results[0][0]]
    for values, block in results:
        for phi, value in zip(joined, values, strict=True):
            phi.add_incoming(value.code, block)
    return [Lanes(tracer, phi) for phi in joined]


def fma(a: Value, b: Value, c: Value) -> Value:
    """a·b + c, in one rounding where the processor can. No other operation is ever fused or reordered."""
    tracer = tracer_of(a, b, c)
    return tracer.intrinsic("fmuladd", a, b, c) if tracer else a * b + c


def divide(a: Value, b: Value) -> Value:
    """a / b, which is infinite or NaN for b = 0 even when both are plain floats."""
    return a / b if tracer_of(a, b) else np.divide(a, b)


def sqrt(x: Value) -> Value:
    return x.tracer.intrinsic("sqrt", x) if isinstance(x, Lanes) else np.sqrt(x)


def floor(x: Value) -> Value:
    return x.tracer.intrinsic("floor", x) if isinstance(x, Lanes) else np.floor(x)


def minimum(*values: Value) -> Value:
    """The least value. A NaN is passed over, except in the last place."""
    return reduce(lambda a, b: where(a < b, a, b), values)


def maximum(*values: Value) -> Value:
    """The greatest value. A NaN is passed over, except in the last place."""
    return reduce(lambda a, b: where(a > b, a, b), values)


def dots(pairs: Sequence[tuple[Any, Sequence[Value]]]) -> list[Value]:
    """Σ weight·value for each pair, side by side so that the sums overlap. A weight of zero costs nothing."""
    totals: list[Value] = [None] * len(pairs)
    for index in range(len(pairs[0][0])):
        for k, (weights, values) in enumerate(pairs):
            if weight := float(weights[index]):
                totals[k] = values[index] * weight if totals[k] is None else fma(values[index], weight, totals[k])
    return totals
