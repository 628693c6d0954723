"""The grid-stride kernel around an elementwise body. One launch sweeps any number of tensors.

Its table holds a record for each task, which is one sweep. Tasks are cut into chunks, and each block takes chunks in
turn. Within a chunk a thread moves 128 bits at a time if the task's strides and addresses allow, and else elements.
Indices and offsets have 32 bits, unless a lane is too large for that.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from opsmith.runtime import dtypes
from opsmith.runtime.compiler import gpu_intrinsics, narrow_indices
from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.operands import Operand, plain_parameters
from opsmith.runtime.compiler.safety.bounds import with_bounds_checks
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.specialize import specialize
from opsmith.runtime.compiler.translate import Flavour, translate
from opsmith.runtime.cuda import memory
from opsmith.runtime.cuda.code import Source, define
from opsmith.runtime.cuda.failure import HEADER_WORDS, STATUS
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer, merged_axes
from opsmith.runtime.plans.marks import Elementwise

CHUNK = 4096  # elements
CHUNKS, TASKS, RECORD_WORDS, RECORDS = range(HEADER_WORDS, HEADER_WORDS + 4)
# A task's record. Lanes follow, each an address and an inner stride, and then one word for each other operand.
FIRST_CHUNK, SIZE, WIDTH, FITS_VECTORS, AXES_AT, SKIP_COUNT, SKIPS_AT, CHUNKS_DONE, LANES = range(9)


class Walk(NamedTuple):
    """Merged axes, the innermost first, each with a stride in bytes for every lane."""

    sizes: list[int]
    strides: list[list[int]]

    def fits_vectors(self, lanes: Sequence[Buffer], inputs: int) -> bool:
        """Whether each vector lies within a row, is dense or repeats, and is aligned if its tensor is."""
        count = vector_length([lane.dtype for lane in lanes])
        for at, lane in enumerate(lanes):
            inner, *outer = (strides[at] for strides in self.strides)
            if inner != lane.dtype.itemsize and (inner or at >= inputs):
                return False
            if inner and any(stride % _alignment(lane.dtype, count) for stride in outer):
                return False
        return len(self.sizes) == 1 or self.sizes[0] % count == 0


def plan_walk(lanes: Sequence[Buffer]) -> Walk:
    """Order the axes as the last lane lies in memory, so that neighbouring threads write neighbouring elements."""
    if not lanes:
        return Walk([0], [[]])
    axes = merged_axes(lanes)[::-1] or [(1, [1] * len(lanes))]
    in_bytes = [[step * lane.dtype.itemsize for step, lane in zip(steps, lanes, strict=True)] for _, steps in axes]
    return Walk([size for size, _ in axes], in_bytes)


def fits_32_bits(lane: Buffer) -> bool:
    """Whether each of its indices does, and each element's distance in bytes from the first."""
    reach = sum((size - 1) * abs(stride) for size, stride in zip(lane.shape, lane.strides, strict=True))
    return lane.size < narrow_indices.LIMIT and reach * lane.dtype.itemsize < 2 * narrow_indices.LIMIT


def vector_length(lanes: Sequence[DType]) -> int:
    """Enough elements for 128 bits of the narrowest float, or else of the widest lane."""
    sizes = [dtype.itemsize for dtype in lanes if dtype.kind == "float"]
    return memory.VECTOR_BYTES // (min(sizes) if sizes else max((dtype.itemsize for dtype in lanes), default=8))


def _alignment(dtype: DType, count: int) -> int:
    return min(memory.VECTOR_BYTES, count * dtype.itemsize)


def is_skipped(table: int, count: int, first: int) -> bool:
    """Whether one of the flags whose addresses start at the word `first` is set."""
    for at in range(first, first + count):  # noqa: SIM110
        if _load_flag(memory.word(table, at)):
            return True
    return False


_load_flag = memory.load(dtypes.bool_, dtypes.bool_)


def _unsigned_quotient(typing: Any, a: Any, b: Any) -> Any:
    """`a // b` without the corrections for signs, in the type of `a`."""
    return a(a, a), lambda context, builder, _, values: builder.udiv(*values)


quotient = Intrinsic(_unsigned_quotient, operator.floordiv)


def task_of(table: int, chunk: int) -> int:
    """The address of the record of the task that a chunk belongs to."""
    words: int = memory.word(table, RECORD_WORDS)
    low, high = 0, memory.word(table, TASKS) - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if memory.word(table, RECORDS + middle * words + FIRST_CHUNK) <= chunk:
            low = middle
        else:
            high = middle - 1
    return table + 8 * (RECORDS + low * words)


def _is_last_chunk(task: int) -> bool:
    """True in one thread, once every chunk of the task has read its per-tensor inputs."""
    gpu_intrinsics.syncthreads()
    if gpu_intrinsics.thread_index():
        return False
    gpu_intrinsics.fence()
    if memory.count_up(task + 8 * CHUNKS_DONE) < (memory.word(task, SIZE) - 1) // CHUNK:
        return False
    _store_word(task + 8 * CHUNKS_DONE, 0)  # the table may be launched again
    return True


_store_word = memory.store(dtypes.int64)


def _copy(value: Any) -> Any:
    return value


def compiled_body(
    body: Elementwise | None, inputs: Sequence[Operand], real: DType | None, flavour: Flavour
) -> tuple[object, list[Operand]]:
    """The body as a kernel calls it, and the operands that it then takes: no constants, and lists spread out."""
    author: Any = body.function if body else _copy
    tree = syntax_tree(author)
    specialize(tree, {i: operand.detail for i, operand in enumerate(inputs) if operand.role == "constant"})
    given = plain_parameters(tree, [operand for operand in inputs if operand.role != "constant"], author)
    checked = with_bounds_checks(flavour, body) if body else flavour
    return flavour.jit(translate(author, checked, None if real is None else real.name, tree), True), given


@functools.lru_cache(maxsize=4096)
def sweep_source(
    body: Elementwise | None,
    inputs: tuple[Operand, ...],
    outputs: tuple[Operand, ...],
    real: DType | None,
    is_narrow: bool,
) -> Source:
    """With no body and no `real` it is a copy, in which a float keeps its own width until it is stored.

    `is_narrow` says that every lane `fits_32_bits`.
    """
    lanes = [operand.detail for operand in (*inputs, *outputs) if operand.role == "lane"]
    label = f"{body.name} ({lanes[0] if lanes else real})" if body else f"copy ({lanes[0]} to {lanes[1]})"
    author: Any = body.function if body else _copy

    def build(flavour: Flavour) -> FunctionType:
        function, given = compiled_body(body, inputs, real, flavour)
        writer = _Writer(given, outputs, real, is_narrow)
        name = f"sweep_{body.name}" if body and body.name.isidentifier() else "sweep"
        return define(name, writer.kernel(), writer.names, {"body": function}, flavour)

    return Source(label, ("sweep", body, inputs, outputs, real, is_narrow), build, author, gpu_intrinsics.MAX_THREADS)


class _Writer:
    """Writes the kernel's lines. Operand `i` has the address `p{i}`, and a lane also the stride `s{i}`.

    Numba widens each integer result to 64 bits. `index(...)` takes it back, and LLVM then narrows what led to it.
    """

    def __init__(
        self, inputs: Sequence[Operand], outputs: Sequence[Operand], real: DType | None, is_narrow: bool
    ) -> None:
        self.operands, self.count, self.real = [*inputs, *outputs], len(inputs), real
        self.lanes = [i for i, operand in enumerate(self.operands) if operand.role == "lane"]
        self.length = vector_length([self.operands[i].detail for i in self.lanes])
        self.names: dict[str, Any] = {"word": memory.word, "task_of": task_of, "is_skipped": is_skipped}
        self.names |= {
            "is_last_chunk": _is_last_chunk,
            "thread": gpu_intrinsics.thread_index,
            "threads": gpu_intrinsics.thread_count,
        }
        self.names |= {"block": gpu_intrinsics.block_index, "blocks": gpu_intrinsics.block_count, "quotient": quotient}
        self.names["index"] = narrow_indices.int32 if is_narrow else int

    def kernel(self) -> list[str]:
        chunk = [
            "task = task_of(table, chunk)",
            f"if not is_skipped(table, word(task, {SKIP_COUNT}), word(task, {SKIPS_AT})):",
            *_indented(self.prologue()),
            *_indented(self.loops() if self.written("lane") else ()),
            *_indented(self.finish() if self.written("scalar") else ()),
        ]
        start = [f"if word(word(table, {STATUS}), 0):", "    return"]
        return [*start, *_loop("chunk", "block()", f"word(table, {CHUNKS})", "blocks()", chunk)]

    def written(self, role: str) -> list[int]:
        return [i for i in range(self.count, len(self.operands)) if self.operands[i].role == role]

    def use(self, name: str, i: int, intrinsic: Any) -> str:
        self.names[f"{name}{i}"] = intrinsic
        return f"{name}{i}"

    def argument_type(self, i: int) -> DType:
        dtype: DType = self.operands[i].detail
        return self.real if self.real and dtype.kind == "float" else dtype.compute

    def load(self, i: int) -> str:
        return self.use("load", i, memory.load(self.operands[i].detail, self.argument_type(i)))

    def prologue(self) -> list[str]:
        lines = [
            f"p{i}, s{i} = word(task, {LANES + 2 * n}), index(word(task, {LANES + 2 * n + 1}))"
            for n, i in enumerate(self.lanes)
        ]
        others = [i for i, operand in enumerate(self.operands) if operand.role in ("scalar", "number")]
        for at, i in enumerate(others, LANES + 2 * len(self.lanes)):
            role, detail = self.operands[i]
            if role == "number":
                dtype = {"float": self.real, "int": dtypes.int64, "bool": dtypes.bool_}[detail]
                lines.append(f"x{i} = {self.use('load', i, memory.load(dtype, dtype))}(task + {8 * at})")
            else:
                lines.append(
                    f"x{i} = {self.load(i)}(word(task, {at}))" if i < self.count else f"p{i} = word(task, {at})"
                )
        return lines

    def loops(self) -> list[str]:
        length = self.length
        masks = [f"(p{i} & {_alignment(self.operands[i].detail, length) - 1} if s{i} else 0)" for i in self.lanes]
        read, results = [i for i in self.lanes if i < self.count], self.written("lane")
        vectors, elements = self.addresses(), self.addresses()
        for i in read:
            load = memory.load_vector(self.operands[i].detail, self.argument_type(i), length)
            vectors.append(f"v{i} = {self.use('load_vector', i, load)}(a{i}, s{i})")
            elements.append(f"v{i} = {self.load(i)}(a{i})")
        vectors += [self.call(f"r{n}", {i: f"v{i}[{n}]" for i in read}) for n in range(length)]
        elements.append(self.call("r", {i: f"v{i}" for i in read}))
        for i in results:
            items = "".join(f"{self.result(f'r{n}', i)}, " for n in range(length))
            vectors.append(
                f"{self.use('store_vector', i, memory.store_vector(self.operands[i].detail, length))}(a{i}, ({items}))"
            )
            elements.append(
                f"{self.use('store', i, memory.store(self.operands[i].detail))}(a{i}, {self.result('r', i)})"
            )
        return [
            f"width, axes_at = index(word(task, {WIDTH})), word(task, {AXES_AT})",
            f"first = middle = index((chunk - word(task, {FIRST_CHUNK})) * {CHUNK})",
            f"last = min(index(first + {CHUNK}), index(word(task, {SIZE})))",
            f"if word(task, {FITS_VECTORS}) and ({' | '.join(masks)}) == 0:",
            f"    middle = index(last - ((last - first) & {length - 1}))",
            *_loop("n", f"first + thread() * {length}", "middle", f"threads() * {length}", vectors, "index"),
            *_loop("n", "middle + thread()", "last", "threads()", elements, "index"),
        ]

    def addresses(self) -> list[str]:
        """Lines that turn the element's number `n` into each lane's address `a{i}`. Dense tensors need no division."""
        words = len(self.lanes) + 1
        return [
            "rest, at = quotient(n, width) if n >= width else index(0), axes_at",
            "position = index(n - rest * width)",
            *(f"o{i} = index(position * s{i})" for i in self.lanes),
            "while rest:",
            "    size = index(word(table, at))",
            "    outer = quotient(rest, size)",
            "    rest, position = outer, index(rest - outer * size)",
            *(f"    o{i} = index(o{i} + position * index(word(table, at + {n})))" for n, i in enumerate(self.lanes, 1)),
            f"    at += {words}",
            *(f"a{i} = p{i} + o{i}" for i in self.lanes),
        ]

    def finish(self) -> list[str]:
        """Per-tensor results do not depend on the lanes, which are given as ones."""
        ones = {i: f"{self.use('one', i, self.argument_type(i).numpy.type)}(1)" for i in self.lanes if i < self.count}
        stores = [
            f"{self.use('store', i, memory.store(self.operands[i].detail))}(p{i}, {self.result('r', i)})"
            for i in self.written("scalar")
        ]
        return ["if is_last_chunk(task):", *_indented([self.call("r", ones), *stores])]

    def call(self, target: str, lanes: dict[int, str]) -> str:
        return f"{target} = body({', '.join(lanes.get(i, f'x{i}') for i in range(self.count))})"

    def result(self, name: str, i: int) -> str:
        return name if len(self.operands) == self.count + 1 else f"{name}[{i - self.count}]"


def _loop(name: str, start: str, stop: str, step: str, body: Sequence[str], cast: str = "") -> list[str]:
    """Unlike `range`, this divides nothing to count its turns, and the compiler does not unroll it."""
    return [
        f"{name} = {cast}({start})",
        f"while {name} < {stop}:",
        *_indented([*body, f"{name} = {cast}({name} + {step})"]),
    ]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]
