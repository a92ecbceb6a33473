"""Tracing Python that works on rows of lanes into LLVM functions. Given NumPy arrays, the same Python just runs."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import ir

from saltus.codegen.lanes import DOUBLE, WORD, Lanes, Tracer, Value

Phase = Callable[..., None]
# More registers than any pack fills. A phase of that width may run other phases.
WHOLE_PACK = 1 << 10
_SERIALS = itertools.count()


@dataclass
class Target:
    """An LLVM module for packs of `lanes` members, on a processor whose registers hold `register` floats."""

    module: ir.Module
    lanes: int
    register: int
    phases: dict[tuple[Phase, bool], ir.Function] = field(default_factory=dict)

    def function(self, name: str, arguments: int) -> tuple[ir.Function, ir.IRBuilder]:
        kind = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * arguments)
        if self.lanes == 1:  # numba-cuda merges functions of one name, from whatever module
            name = f"{name}_{next(_SERIALS)}"
        function = ir.Function(self.module, kind, self.module.get_unique_name(name))
        function.attributes.add("nounwind")
        if self.lanes == 1:  # on a GPU, scratch rows become registers only if every phase is inlined
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
        return function, ir.IRBuilder(function.append_basic_block())

    def define(self, task: Phase) -> ir.Function:
        """A function of a pack's address, named after the task."""
        function, builder = self.function(task.__name__, 1)
        task(Rows(self, Tracer(builder, 1), function.args[0]))
        if self.register > 2:  # with AVX, as older code is slow until the registers' upper halves are cleared
            name, kind = "llvm.x86.avx.vzeroupper", ir.FunctionType(ir.VoidType(), [])
            builder.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), [])
        builder.ret_void()
        return function


@dataclass(frozen=True)
class Rows:
    """Memory with one float for each lane in each row. `rows[k:]` is the same memory from row k on."""

    target: Target
    tracer: Tracer
    pointer: ir.Value
    offset: int = 0

    def address(self, row: int) -> ir.Value:
        return self.tracer.builder.gep(self.pointer, [WORD((self.offset + int(row)) * self.target.lanes)], True)

    def _vector(self, row: int) -> ir.Value:
        return self.tracer.builder.bitcast(self.address(row), self.tracer.real.as_pointer())

    def __getitem__(self, row: int | slice) -> Value:
        if isinstance(row, slice):
            return Rows(self.target, self.tracer, self.pointer, self.offset + int(row.start))
        return Lanes(self.tracer, self.tracer.builder.load(self._vector(row), align=8))

    def __setitem__(self, row: int, value: Value) -> None:
        if self.tracer.width > 1 and isinstance(self.tracer.operand(value), ir.SelectInstr):
            # LLVM would turn a choice with the row's old value into a masked store, which some processors do slowly.
            value = self.tracer.intrinsic("arithmetic.fence", value)
        self.tracer.builder.store(self.tracer.operand(value), self._vector(row), align=8)


def scratch(like: Any, count: int) -> Any:
    """Rows that last until the task returns."""
    if not isinstance(like, Rows):
        return np.zeros(count)
    block = like.tracer.builder.alloca(ir.ArrayType(DOUBLE, max(count, 1) * like.target.lanes))
    block.align = 8 * like.target.register
    return Rows(like.target, like.tracer, like.tracer.builder.bitcast(block, DOUBLE.as_pointer()))


def over_lanes(phase: Phase, *rows: Any, registers: int = 1) -> None:
    """Run a phase on every lane, `registers` registers' worth at a time. It is traced once, however often it runs.

    Within a phase that has one register's lanes in hand, it runs on those alone.
    """
    if not isinstance(rows[0], Rows):
        return phase(*rows)
    target, tracer = rows[0].target, rows[0].tracer
    key = phase, (nested := 1 < tracer.width < target.lanes)
    if key not in target.phases:
        width = tracer.width if nested else min(registers * target.register, target.lanes)
        target.phases[key] = _loop(target, phase, len(rows), width, width if nested else target.lanes)
    tracer.builder.call(target.phases[key], [item.address(0) for item in rows])


def if_any(condition: Value, work: Callable[[], None]) -> None:
    """Do work only if `condition` holds for a lane in hand. It must change nothing for a lane where it does not."""
    if not isinstance(condition, Lanes):
        return work() if condition else None
    builder = condition.tracer.builder
    with builder.if_then(builder.not_(condition.tracer.holds_for_all(condition ^ True))):
        work()


def while_any(condition: Callable[[], Value], work: Callable[[], None]) -> None:
    """Repeat work as `if_any` does it. Rounds pass values to each other in rows."""
    if not isinstance(holds := condition(), Lanes):
        while holds:
            work()
            holds = condition()
        return
    tracer, builder = holds.tracer, holds.tracer.builder
    body, end = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(tracer.holds_for_all(holds ^ True), end, body)
    builder.position_at_end(body)
    work()
    builder.cbranch(tracer.holds_for_all(condition() ^ True), end, body)
    builder.position_at_end(end)


def _loop(target: Target, phase: Phase, arguments: int, width: int, lanes: int) -> ir.Function:
    function, builder = target.function(getattr(phase, "func", phase).__name__, arguments)
    function.linkage = "internal"
    entry, body, end = builder.block, function.append_basic_block(), function.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    lane, tracer = builder.phi(WORD), Tracer(builder, width)
    phase(*(Rows(target, tracer, builder.gep(argument, [lane], True)) for argument in function.args))
    following = builder.add(lane, WORD(width))
    lane.add_incoming(WORD(0), entry)
    lane.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_unsigned("<", following, WORD(lanes)), body, end)
    builder.position_at_end(end)
    builder.ret_void()
    return function
