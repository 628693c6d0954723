"""Gives a `@kernel` the one shape that every launch has.

That shape is `kernel(arguments, frame, begin, end, total, workspace)`: do the share [begin, end) out of `total`.
"""

from __future__ import annotations

import ast
import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from opsmith.runtime.compiler.diagnose import explain
from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, intrinsic, ir, types
from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.compiler.translate import Bound, translate
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.cpu import convert, native
from opsmith.runtime.cpu.primitives import as_pointer, resolve_reference
from opsmith.runtime.cpu.translation import flavour
from opsmith.runtime.dtypes import DType, uint8
from opsmith.runtime.plans.marks import Kernel
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

SHARES = 1 << 20  # the `total` of a kernel with a parallel loop
# The entry's own parameters, under names that no kernel has for a variable or a helper.
_PARAMETERS = {name: f"_opsmith_{name}" for name in ("arguments", "frame", "begin", "end", "total", "workspace")}


@functools.lru_cache(maxsize=4096)
def compiled_kernel(kernel: Kernel, arguments: tuple[Argument, ...], real: DType) -> tuple[int, bool]:
    """The kernel's address, and whether its usual launch can be split."""
    loaded = native.load(_request, kernel, arguments, real)
    if serial := loaded.facts["serial"]:
        from opsmith.runtime.compiler.safety.parallel import warn_serial

        warn_serial(kernel, loaded.facts["offset"], serial)
    return loaded.addresses["kernel"], loaded.facts["parallel"]


def _request(kernel: Kernel, arguments: tuple[Argument, ...], real: DType) -> native.Request:
    label = f"{kernel.name} ({', '.join(dict.fromkeys(_dtypes(arguments)))})"
    identity = kernel, arguments, real, WORKSPACE_BYTES
    return native.Request(label, identity, lambda: _build(kernel, arguments, real, label))


def _dtypes(arguments: tuple[Argument, ...]) -> Iterator[DType]:
    return (a.detail[0] if a.role == "array" else a.detail for a in arguments if a.role in ("array", "pointer"))


def _build(kernel: Kernel, arguments: tuple[Argument, ...], real: DType, label: str) -> native.Built:
    # A process whose kernels are all cached starts sooner without these.
    from opsmith.runtime.compiler.safety.bounds import with_bounds_checks
    from opsmith.runtime.compiler.safety.parallel import find_parallel_loop
    from opsmith.runtime.compiler.safety.parameters import specialized_tree

    tree, code = specialized_tree(kernel, arguments), kernel.function.__code__
    for node in _own_statements(tree.body):
        if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
            message = f"{label} returns a value; a kernel writes into its output arguments"
            raise KernelCompileError(point_at(code.co_filename, node.lineno, message))
    _check_rebinding(tree, [a for a in arguments if a.role != "constant"], label, code.co_filename)
    verdict = find_parallel_loop(kernel, tree, arguments)
    if verdict.loop:
        _take_share(verdict.loop)
    _unpack_parameters(tree, _unpacker(tuple(a for a in arguments if a.role != "constant"), real), kernel)

    takes_bytes = uint8 in _dtypes(arguments)
    function = translate(kernel.function, with_bounds_checks(flavour(), kernel), None, tree, takes_bytes=takes_bytes)
    facts = {"parallel": verdict.loop is not None, "serial": verdict.reason, "offset": verdict.offset}
    try:
        result = native.compile_now(function, types.void(*[types.int64] * len(_PARAMETERS)))
        return native.finish(result.library, {"kernel": result.fndesc.mangled_name}, **facts)
    except Exception as error:  # Numba lets errors of any type out
        raise explain(error, function, label) from error


def _check_rebinding(tree: ast.FunctionDef, arguments: list[Argument], label: str, filename: str) -> None:
    """`out = x * 2` would leave the caller with whatever was in the output's memory."""
    arrays = {p.arg for p, argument in zip(tree.args.args, arguments, strict=True) if argument.role == "array"}
    arrays -= {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    for node in _own_statements(tree.body):
        for target in node.targets if isinstance(node, ast.Assign) else ():
            if isinstance(target, ast.Name) and target.id in arrays:
                message = f"{label} rebinds {target.id!r} and never fills it; write `{target.id}[...] = `"
                raise KernelCompileError(point_at(filename, target.lineno, message))


def _own_statements(statements: list[Any]) -> Iterator[ast.AST]:
    for node in statements:
        if isinstance(node, (ast.stmt, ast.match_case, ast.ExceptHandler)) and not isinstance(node, ast.FunctionDef):
            yield node
            yield from _own_statements(list(ast.iter_child_nodes(node)))


def _load(parameter: str) -> ast.expr:
    return ast.Name(_PARAMETERS[parameter], ast.Load())


def _take_share(loop: ast.For) -> None:
    """Narrow `prange(start, stop, step)` to this call's share of its turns."""
    assert isinstance(loop.iter, ast.Call)
    given = loop.iter.args
    start, stop = given[:2] if len(given) > 1 else (ast.Constant(0), given[0])
    step = given[2] if len(given) > 2 else ast.Constant(1)

    def cut(share: str) -> ast.expr:
        bounds = copy.deepcopy([start, stop, step])  # translation changes nodes in place
        return ast.Call(Bound.to(_cut), [*bounds, _load(share), _load("total")], [])

    loop.iter = ast.copy_location(ast.Call(Bound.to(range), [cut("begin"), cut("end"), step], []), loop.iter)


@intrinsic
def _cut(typing: Any, start: Any, stop: Any, step: Any, share: Any, total: Any) -> Any:
    """The loop variable's value after `share / total` of the turns."""
    if not all(isinstance(bound, types.Integer) for bound in (start, stop, step)):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first, last, stride, part, whole = values
        one = first.type(1)
        stride = builder.select(cgutils.is_null(builder, stride), one, stride)  # range() reports a zero step
        towards = builder.select(cgutils.is_neg_int(builder, stride), one, builder.neg(one))
        turns = builder.sdiv(builder.add(builder.sub(last, first), builder.add(stride, towards)), stride)
        turns = builder.select(cgutils.is_neg_int(builder, turns), first.type(0), turns)
        rounded = builder.add(builder.mul(turns, part), builder.lshr(whole, one))
        return builder.add(first, builder.mul(builder.sdiv(rounded, whole), stride))

    return types.int64(*[types.int64] * 5), emit


def _unpack_parameters(tree: ast.FunctionDef, unpacker: Intrinsic, kernel: Kernel) -> None:
    names: list[ast.expr] = [ast.Name(argument.arg, ast.Store()) for argument in tree.args.args]
    values = ast.Call(Bound.to(unpacker), [_load("arguments"), _load("frame")], [])
    prologue = [ast.Assign([ast.Tuple(names, ast.Store())], values)] if names else []
    for argument in tree.args.kwonlyargs:
        value: ast.expr
        if argument.arg == "workspace":
            value = ast.Call(Bound.to(_workspace_array), [_load("workspace")], [])
        elif argument.arg in (defaults := kernel.function.__kwdefaults__ or {}):
            value = Bound.to(defaults[argument.arg])
        else:
            message = f"nothing is passed for the keyword-only parameter {argument.arg!r} of {kernel.name}"
            raise KernelCompileError(point_at(kernel.function.__code__.co_filename, argument.lineno, message))
        prologue.append(ast.Assign([ast.Name(argument.arg, ast.Store())], value))
    tree.body[:0] = [ast.copy_location(statement, tree) for statement in prologue]
    tree.args = ast.arguments([], [ast.arg(name) for name in _PARAMETERS.values()], None, [], [], None, [])


def _numba_type(argument: Argument, real: DType) -> Any:
    role, detail = argument
    if role == "array":
        return types.Array(convert.numba_type(detail[0]), detail[1], "C")
    if role == "pointer":
        return types.CPointer(convert.numba_type(detail))
    if role == "tuple":
        return types.BaseTuple.from_types([_numba_type(item, real) for item in detail])
    return convert.number_type(detail, real) if role == "number" else types.none


def _make_array(context: Any, builder: Any, address: Any, shape: list[Any], dtype: DType) -> Any:
    array = context.make_array(types.Array(convert.numba_type(dtype), len(shape), "C"))(context, builder)
    strides: list[Any] = []
    step = ir.IntType(64)(dtype.itemsize)
    for size in reversed(shape):
        strides.insert(0, step)
        step = builder.mul(step, size)
    data = as_pointer(builder, address, convert.memory_type(dtype))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=dtype.itemsize, meminfo=None)
    return array._getvalue()


def _unpacker(arguments: tuple[Argument, ...], real: DType) -> Intrinsic:
    def unpack_arguments(typing: Any, table: Any, frame: Any) -> Any:
        whole = Argument("tuple", arguments)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            words = (resolve_reference(builder, values[0], values[1], i) for i in itertools.count())

            def make(argument: Argument) -> Any:
                role, detail = argument
                if role == "array":
                    return _make_array(
                        context, builder, next(words), [next(words) for _ in range(detail[1])], detail[0]
                    )
                if role == "pointer":
                    return as_pointer(builder, next(words), convert.memory_type(detail))
                if role == "tuple":
                    return context.make_tuple(builder, _numba_type(argument, real), [make(item) for item in detail])
                if role == "number":
                    return convert.from_word(context, builder, next(words), detail, real)
                return context.get_dummy_value()

            return make(whole)

        return _numba_type(whole, real)(types.int64, types.int64), emit

    return Intrinsic(unpack_arguments)


@intrinsic
def _workspace_array(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _make_array(context, builder, values[0], [ir.IntType(64)(WORKSPACE_BYTES)], uint8)

    return types.uint8[::1](types.int64), emit
