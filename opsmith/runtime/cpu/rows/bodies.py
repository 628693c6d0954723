"""An elementwise body as a function of whole vectors, kept as LLVM bitcode.

It is written as a loop over the lanes of one vector, which LLVM's vectoriser turns into straight-line code if it can.
Numba types a body once, and every row kernel that uses it is then compiled without Numba.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from opsmith.runtime.compiler import cache
from opsmith.runtime.compiler.diagnose import explain
from opsmith.runtime.compiler.fingerprint import file_digest
from opsmith.runtime.compiler.intrinsics import cgutils, ir, types
from opsmith.runtime.compiler.operands import Operand
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.cpu import convert, loops, native
from opsmith.runtime.cpu.rows import modules
from opsmith.runtime.cpu.rows.vectors import lane_count
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Elementwise
from opsmith.runtime.plans.schedule import Apply

if TYPE_CHECKING:
    from llvmlite import ir as llvm_ir
    from llvmlite.binding import ModuleRef
    from numba.core.compiler import CompileResult

_TRIAL_LANES = 1024


class VectorBody(NamedTuple):
    """It has Numba's calling convention, and takes a pointer to each lane, each number's word, and then the results."""

    body: Elementwise
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    real: DType

    @classmethod
    def of(cls, apply: Apply) -> VectorBody:
        outputs = tuple(Operand("lane", x.dtype) if x else Operand("constant", None) for x in apply.results)
        return cls(apply.body, apply.signature, outputs, apply.real)

    @property
    def symbol(self) -> str:
        return f"body_{_key(self)}"

    def module(self) -> ModuleRef:
        import llvmlite.binding as llvm

        return llvm.parse_bitcode(_bitcode(self))


@functools.lru_cache(maxsize=4096)
def _key(body: VectorBody) -> str:
    return native.cache_key(("vector body", file_digest(__file__), file_digest(modules.__file__), lane_count(), *body))


@functools.lru_cache(maxsize=1024)
def _bitcode(body: VectorBody) -> bytes:
    if (artifact := cache.read(_key(body))) is None:
        with native.using_numba():
            artifact = cache.Artifact(_build(body).as_bitcode(), {})
        cache.write(_key(body), artifact)
    return artifact.code


def _build(vector: VectorBody) -> ModuleRef:
    label = f"{vector.body.name} ({vector.real})"
    scalar, inputs = loops.typed_body(*vector, label)
    try:
        callee = native.finish(scalar.library, {}).module
    except KernelCompileError as error:
        raise explain(error, vector.body.function, label) from error
    native.require_cacheable(callee, label)
    # LLVM complains on stderr if it is given a width for a loop that it cannot vectorise, so it is asked first.
    can_vectorise = "llvm.loop.isvectorized" in str(_looped(vector, scalar, callee, inputs, _TRIAL_LANES, 0))
    return _looped(vector, scalar, callee, inputs, lane_count(), lane_count() if can_vectorise else 1)


def _looped(
    vector: VectorBody, scalar: CompileResult, callee: ModuleRef, inputs: list[Operand], lanes: int, width: int
) -> ModuleRef:
    """A `width` of 0 is LLVM's choice."""
    context = native.compiler()
    outputs = [x.detail for x in vector.outputs if x.role == "lane"]
    kinds = [types.voidptr if x.role == "lane" else types.int64 for x in inputs] + [types.voidptr] * len(outputs)
    written = ir.Module(vector.symbol)
    function = ir.Function(written, context.call_conv.get_function_type(types.void, kinds), vector.symbol)
    function.attributes.add("alwaysinline")
    builder, parameters = ir.IRBuilder(function.append_basic_block("entry")), function.args[2:]
    for parameter, kind in zip(parameters, kinds, strict=True):
        if kind is types.voidptr:
            parameter.add_attribute("noalias")

    def element(pointer: llvm_ir.Value, dtype: DType, lane: llvm_ir.Value) -> llvm_ir.Value:
        return builder.gep(builder.bitcast(pointer, convert.memory_type(dtype).as_pointer()), [lane], inbounds=True)

    def read(parameter: llvm_ir.Value, operand: Operand, lane: llvm_ir.Value) -> llvm_ir.Value:
        if operand.role == "number":
            return convert.from_word(context, builder, parameter, operand.detail, vector.real)
        return convert.from_memory(builder, builder.load(element(parameter, operand.detail, lane)), operand.detail)

    def turn(lane: llvm_ir.Value) -> None:
        values = [read(parameter, operand, lane) for parameter, operand in zip(parameters, inputs, strict=False)]
        returned = context.call_internal(builder, scalar.fndesc, scalar.signature, values)
        kind = scalar.signature.return_type
        if kind == types.none:  # it has raised
            return
        is_tuple = isinstance(kind, types.BaseTuple)
        results = zip(cgutils.unpack_tuple(builder, returned), kind, strict=True) if is_tuple else [(returned, kind)]
        wanted = [result for result, output in zip(results, vector.outputs, strict=True) if output.role == "lane"]
        for (value, source), dtype, pointer in zip(wanted, outputs, parameters[len(inputs) :], strict=True):
            builder.store(convert.to_memory(context, builder, value, source, dtype), element(pointer, dtype, lane))

    word = ir.IntType(32)
    hints = [["llvm.loop.unroll.disable"], *([["llvm.loop.vectorize.width", word(width)]] if width else [])]
    loops.hinted_loop(builder, ir.IntType(64)(0), ir.IntType(64)(lanes), turn, hints)
    builder.ret(word(0))
    module = modules.parse(written)
    module.link_in(callee, preserve=True)
    modules.optimise(module, vector.symbol, vectorise=True)
    return module
