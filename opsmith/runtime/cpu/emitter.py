"""Integers, loops and branches in LLVM IR, for routines whose vector code is written out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from opsmith.runtime.compiler.intrinsics import cgutils, ir
from opsmith.runtime.cpu import loop_hints, routines

if TYPE_CHECKING:
    from llvmlite.ir import Block


@dataclass(frozen=True, eq=False)
class Int:
    """A run-time int64: a size, an address, a stride in bytes or a flag. Comparisons give raw `i1`s."""

    builder: Any
    value: Any

    def __add__(self, other: Int | int) -> Int:
        return Int(self.builder, self.builder.add(self.value, _raw(other)))

    def __sub__(self, other: Int | int) -> Int:
        return Int(self.builder, self.builder.sub(self.value, _raw(other)))

    def __mul__(self, other: Int | int) -> Int:
        return Int(self.builder, self.builder.mul(self.value, _raw(other)))

    def __floordiv__(self, other: Int | int) -> Int:
        return Int(self.builder, self.builder.udiv(self.value, _raw(other)))

    def __mod__(self, other: Int | int) -> Int:
        return Int(self.builder, self.builder.urem(self.value, _raw(other)))

    def __lt__(self, other: Int | int) -> Any:
        return self.builder.icmp_signed("<", self.value, _raw(other))

    def __ge__(self, other: Int | int) -> Any:
        return self.builder.icmp_signed(">=", self.value, _raw(other))

    def equals(self, other: Int | int) -> Any:
        return self.builder.icmp_signed("==", self.value, _raw(other))

    @property
    def is_set(self) -> Any:
        return self.builder.icmp_signed("!=", self.value, _raw(0))

    def at_most(self, limit: Int | int) -> Int:
        return self.where(self < limit, limit)

    def where(self, condition: Any, otherwise: Int | int) -> Int:
        return Int(self.builder, self.builder.select(condition, self.value, _raw(otherwise)))

    def round_down(self, power_of_two: int) -> Int:
        return Int(self.builder, self.builder.and_(self.value, _raw(-power_of_two)))

    def opaque(self) -> Int:
        """The same number, hidden from LLVM, which would turn one shared offset into a pointer per use."""
        signature = ir.FunctionType(self.value.type, [self.value.type])
        return Int(self.builder, self.builder.asm(signature, "", "=r,0", [self.value], side_effect=False))

    def pointer(self, pointee: Any) -> Any:
        return self.builder.inttoptr(self.value, pointee.as_pointer())


class Window(NamedTuple):
    """A matrix in memory. Kernels pass one as a plain tuple; strides are in bytes."""

    address: Int
    row_stride: Int
    column_stride: Int

    def at(self, row: Int | int, column: Int | int) -> Window:
        return self._replace(address=self.address + self.row_stride * row + self.column_stride * column)


class Emitter:
    """Writes the body of one function."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self._newest_loop: Block | None = None

    def constant(self, number: Int | int) -> Int:
        return Int(self.builder, _raw(number))

    def variable(self, initial: Any) -> Any:
        slot = cgutils.alloca_once(self.builder, initial.type)
        self.builder.store(initial, slot)
        return slot

    def stack_bytes(self, count: int) -> Int:
        with self.builder.goto_entry_block():
            space = self.builder.alloca(ir.ArrayType(ir.IntType(8), count))
        space.align = 64
        return Int(self.builder, self.builder.ptrtoint(space, ir.IntType(64)))

    def all_of(self, *conditions: Any) -> Any:
        first, *rest = conditions
        return self.builder.and_(first, self.all_of(*rest)) if rest else first

    def when(self, condition: Any) -> Any:
        return self.builder.if_then(condition)

    def cases(self, conditions: Sequence[Any]) -> Iterator[int]:
        """An if-elif-else chain: yields each arm's number while that arm is written, the else arm last."""
        builder = self.builder
        end = builder.append_basic_block("end")
        for number, condition in enumerate(conditions):
            arm, rest = builder.append_basic_block("arm"), builder.append_basic_block("rest")
            builder.cbranch(condition, arm, rest)
            builder.position_at_end(arm)
            yield number
            builder.branch(end)
            builder.position_at_end(rest)
        yield len(conditions)
        builder.branch(end)
        builder.position_at_end(end)

    @contextlib.contextmanager
    def loop(self, start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
        builder = self.builder
        before = builder.block
        body, end = builder.append_basic_block("loop"), builder.append_basic_block("done")
        builder.cbranch(self.constant(start) < stop, body, end)
        builder.position_at_end(body)
        self._newest_loop = body
        index = Int(builder, builder.phi(ir.IntType(64)))
        index.value.add_incoming(_raw(start), before)
        yield index
        following = index + step
        index.value.add_incoming(following.value, builder.block)
        latch = builder.cbranch(following < stop, body, end)
        loop_hints.keep_as_written(latch, is_innermost=self._newest_loop is body)
        builder.position_at_end(end)

    def call(self, name: str, write: Callable[..., None], *args: Any) -> None:
        """Call `write(emitter, *args)` as a function of its own, which kernels share.

        The arguments are `Int`s and tuples of them. Within such a function, each `name` is written once.
        """
        module, values = self.builder.module, [_raw(leaf) for leaf in _leaves(args)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])

        def define(function: Any) -> None:
            builder = ir.IRBuilder(function.append_basic_block("entry"))
            write(Emitter(builder), *_refill(args, (Int(builder, value) for value in function.args)))
            builder.ret_void()

        if not routines.is_routine(module):
            function = routines.declare(module, name, kind, (write, len(values)), define)
        elif (function := module.globals.get(name)) is None:
            function = ir.Function(module, kind, name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            define(function)
        self.builder.call(function, values)


def _raw(number: Int | int) -> Any:
    return number.value if isinstance(number, Int) else ir.IntType(64)(number)


def _leaves(tree: Any) -> list[Int | int]:
    return [leaf for branch in tree for leaf in _leaves(branch)] if isinstance(tree, tuple) else [tree]


def _refill(tree: Any, leaves: Iterator[Int]) -> Any:
    if not isinstance(tree, tuple):
        return next(leaves)
    return getattr(tree, "_make", tuple)([_refill(branch, leaves) for branch in tree])
