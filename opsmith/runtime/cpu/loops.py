"""The vectorised loop around an elementwise body.

A body is compiled for one case only: contiguous operands in its compute type or in half precision. The sweep stages
anything else (strides, broadcasts, other dtypes) through small buffers, so a new shape compiles nothing. The one
exception is a large call in which some operands are constant along each row, which gets a second loop.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from opsmith.runtime.compiler.diagnose import explain
from opsmith.runtime.compiler.intrinsics import cgutils, ir, types
from opsmith.runtime.compiler.operands import Operand, plain_parameters
from opsmith.runtime.compiler.source import point_at, syntax_tree
from opsmith.runtime.compiler.specialize import always_raises, specialize
from opsmith.runtime.compiler.translate import translate
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.cpu import convert, native
from opsmith.runtime.cpu.primitives import as_pointer, resolve_reference
from opsmith.runtime.cpu.target import target
from opsmith.runtime.cpu.translation import flavour
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Elementwise

Lanes = tuple[int, ...]


@functools.lru_cache(maxsize=4096)
def compiled_loop(
    body: Elementwise, inputs: tuple[Operand, ...], outputs: tuple[Operand, ...], real: DType, fixed: Lanes = ()
) -> native.Loaded:
    """The launchable functions "loop" and, if there are per-tensor outputs, "finish".

    Both take the lanes' addresses first, then the other operands, each with inputs before outputs. Of the lanes
    numbered in `fixed`, only the first element is read.
    """
    return native.load(_request, body, inputs, outputs, real, fixed)


def _request(
    body: Elementwise, inputs: tuple[Operand, ...], outputs: tuple[Operand, ...], real: DType, fixed: Lanes
) -> native.Request:
    lanes = [operand.detail for operand in (*inputs, *outputs) if operand.role == "lane"]
    label = f"{body.name} ({lanes[0] if lanes else real})"
    return native.Request(
        label, (body, inputs, outputs, real, fixed), lambda: _build(body, inputs, outputs, real, fixed, label)
    )


def typed_body(
    body: Elementwise, inputs: Sequence[Operand], outputs: Sequence[Operand], real: DType, label: str
) -> tuple[Any, list[Operand]]:
    """Numba's CompileResult for a body, and the operands of the parameters that it has left."""
    from opsmith.runtime.compiler.safety.bounds import with_bounds_checks

    tree = syntax_tree(body.function)
    specialize(tree, {i: operand.detail for i, operand in enumerate(inputs) if operand.role == "constant"})
    inputs = plain_parameters(tree, [operand for operand in inputs if operand.role != "constant"], body.function)
    function = translate(body.function, with_bounds_checks(flavour(), body), real.name, tree)
    try:
        result = native.compile_now(function, tuple(_argument_type(x, real) for x in inputs), inline=True)
    except Exception as error:  # Numba lets errors of any type out
        raise explain(error, function, label) from error
    if not always_raises(tree):
        _check_results(result.signature.return_type, outputs, body, label)
    return result, inputs


def _build(
    body: Elementwise, inputs: Sequence[Operand], outputs: Sequence[Operand], real: DType, fixed: Lanes, label: str
) -> native.Built:
    result, inputs = typed_body(body, inputs, outputs, real, label)
    module = native.compiler().create_module(f"loop_{body.name}")
    symbols = {"loop": _emit(module, result, inputs, outputs, real, "lane", fixed)}
    if any(operand.role == "scalar" for operand in outputs):
        symbols["finish"] = _emit(module, result, inputs, outputs, real, "scalar", fixed)
    try:
        return native.finish_module(module, symbols, result)
    except KernelCompileError as error:
        raise explain(error, body.function, label) from error


def _argument_type(operand: Operand, real: DType) -> Any:
    if operand.role == "number":
        return convert.number_type(operand.detail, real)
    return convert.numba_type(real if operand.detail.kind == "float" else operand.detail)


def _result_types(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, types.BaseTuple) else [returned]


def _check_results(returned: Any, outputs: Sequence[Operand], body: Elementwise, label: str) -> None:
    kinds, problem = _result_types(returned), ""
    if len(kinds) != len(outputs):
        problem = f"it returns {len(kinds)} value(s) for {len(outputs)} output(s)"
    for position, (kind, output) in enumerate(zip(kinds, outputs, strict=False), 1):
        if output.role != "constant" and not isinstance(kind, (types.Float, types.Integer, types.Boolean)):
            hint = "; only infer_meta can leave an output out" if kind == types.none and len(kinds) > 1 else ""
            problem = problem or f"result {position} must be a number on every path, but is {kind}{hint}"
    if problem:
        code = body.function.__code__
        raise KernelCompileError(point_at(code.co_filename, syntax_tree(body.function).lineno, f"{label}: {problem}"))


def _emit(
    module: Any,
    body: Any,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    real: DType,
    writes: str,
    fixed: Lanes,
) -> str:
    """A function that calls the body on a range of elements, or once to write the per-tensor outputs."""
    context = native.compiler()
    builder = native.new_function(module, f"{body.fndesc.mangled_name}.{writes}", 6)
    if target().vector_bytes == 64:  # on Intel's processors LLVM would use only half of each register
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own `add` does not know it
    arguments, frame, begin, end = builder.function.args[2:6]
    operands = [*inputs, *outputs]
    order = sorted(
        (i for i, x in enumerate(operands) if x.role != "constant"), key=lambda i: operands[i].role != "lane"
    )
    words = {i: resolve_reference(builder, arguments, frame, position) for position, i in enumerate(order)}
    group = _distinct(module)

    def element(i: int, index: Any) -> Any:
        first = as_pointer(builder, words[i], convert.memory_type(operands[i].detail))
        return builder.gep(first, [index], inbounds=True)

    def read(i: int, index: Any) -> Any:
        role, detail = operands[i]
        if role == "number":
            return convert.from_word(context, builder, words[i], detail, real)
        if role == "lane" and writes == "scalar":
            return context.get_constant(body.signature.args[i], 1)
        loaded = builder.load(element(i, index))
        loaded.set_metadata("llvm.access.group", group)
        value = convert.from_memory(builder, loaded, detail)
        return context.cast(builder, value, convert.numba_type(detail.compute), body.signature.args[i])

    steady = [i for i, operand in enumerate(inputs) if operand.role != "lane" or order.index(i) in fixed]
    uniform = {i: read(i, begin.type(0)) for i in steady}

    def turn(index: Any) -> None:
        values = [uniform[i] if i in uniform else read(i, index) for i in range(len(inputs))]
        returned = context.call_internal(builder, body.fndesc, body.signature, values)
        if body.signature.return_type == types.none:  # it has raised
            return
        kinds = _result_types(body.signature.return_type)
        is_tuple = isinstance(body.signature.return_type, types.BaseTuple)
        results = cgutils.unpack_tuple(builder, returned, len(kinds)) if is_tuple else [returned]
        for i, (value, kind) in enumerate(zip(results, kinds, strict=True), len(inputs)):
            if operands[i].role == writes:
                stored = convert.to_memory(context, builder, value, kind, operands[i].detail)
                builder.store(stored, element(i, index)).set_metadata("llvm.access.group", group)

    if writes == "scalar":
        turn(begin.type(0))
    else:
        # A long formula over few lanes waits on its own results, which LLVM does not see. Several at once hide that.
        is_narrow = sum(operand.role == "lane" for operand in operands) <= 3
        # LLVM's own overlap checks would send every in-place call, whose output is an input, to the scalar loop.
        hints = [["llvm.loop.parallel_accesses", group]]
        hints += [["llvm.loop.interleave.count", ir.IntType(32)(4)]] if is_narrow else []
        hinted_loop(builder, begin, end, turn, hints)
    builder.ret(ir.IntType(32)(0))
    return str(builder.function.name)


def hinted_loop(builder: Any, begin: Any, end: Any, turn: Any, hints: Sequence[list[Any]]) -> None:
    """A loop over a non-empty range, with hints for LLVM's vectoriser."""
    before, start = builder.block, builder.append_basic_block("turn")
    builder.branch(start)
    builder.position_at_end(start)
    index = builder.phi(begin.type)
    index.add_incoming(begin, before)
    turn(index)
    following = builder.add(index, index.type(1), flags=["nsw"])
    index.add_incoming(following, builder.block)
    done = builder.append_basic_block("done")
    latch = builder.cbranch(builder.icmp_signed("<", following, end), start, done)
    loop = _distinct(builder.module)
    loop.operands = (loop, *map(builder.module.add_metadata, hints))
    latch.set_metadata("llvm.loop", loop)
    builder.position_at_end(done)


def _distinct(module: Any) -> Any:
    """A `distinct` metadata node, which llvmlite has no class for."""

    class Distinct(ir.MDValue):  # type: ignore[misc]
        __hash__ = object.__hash__

        def descr(self, buffer: list[str]) -> None:
            buffer.append("distinct ")
            super().descr(buffer)

    return Distinct(module, [], name=str(len(module.metadata)))
