"""Stand-ins for parts of Numba. One mends a fault, and the rest skip work on cases that a kernel does not have.

Each takes the function that it replaces, and calls that for any other case.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.intrinsics import types

if TYPE_CHECKING:
    from llvmlite import ir
    from numba.core.base import BaseContext
    from numba.core.compiler import StateDict
    from numba.core.ir import Block
    from numba.core.lowering import Lower
    from numba.core.postproc import PostProcessor
    from numba.core.runtime.context import NRTContext
    from numba.core.types import BaseFunction, Type
    from numba.core.typing import Context, Signature

# Closures, comprehensions, generators and `with`, and the functions that Numba's passes expand in place.
_EXPANDED_OPCODES = {
    code
    for name, code in dis.opmap.items()
    if any(part in name for part in ("MAKE_FUNCTION", "BUILD_LIST", "YIELD", "WITH", "LOAD_SPECIAL"))
}
_EXPANDED_NAMES = {"reduce", "stencil", "literal_unroll"}
_sizes: dict[tuple[type, str], int] = {}


@contextlib.contextmanager
def shortcuts(core: str) -> Iterator[None]:
    """`core` is "numba.core", or numba-cuda's copy of it. The caller holds Numba's lock."""
    with contextlib.ExitStack() as stack:
        for owner, name, stand_in in _stand_ins(core):
            stack.enter_context(replaced(owner, name, stand_in))
        yield


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@functools.cache
def _stand_ins(core: str) -> list[tuple[object, str, Callable[..., object]]]:
    names = "base", "ir_utils", "postproc", "typed_passes", "untyped_passes"
    base, ir_utils, postproc, typed, untyped = (importlib.import_module(f"{core}.{name}") for name in names)
    table: list[tuple[object, str, Callable[..., object]]] = [
        (ir_utils, "remove_dead_block", _keep_writes),
        (types.BaseFunction, "get_call_type", _call_type),
        (postproc.PostProcessor, "run", _post_process),
        (untyped.InlineClosureLikes, "run_pass", _inline_closures),
        (typed.NopythonRewrites, "run_pass", _rewrite_array_expressions),
        (base.BaseContext, "get_abi_sizeof", _size),
        (base, "_has_loc", _takes_location),
    ]
    if core == "numba.core":  # these shorten the IR, and NVVM's use of registers is known only for the usual IR
        from numba.core.lowering import Lower
        from numba.core.runtime.context import NRTContext

        table += [(Lower, "delvar", _delete), (Lower, "storevar", _store), (NRTContext, "get_meminfos", _owners)]
    return [(owner, name, _given(getattr(owner, name), function)) for owner, name, function in table]


def _given(usual: Callable[..., object], function: Callable[..., object]) -> Callable[..., object]:
    return lambda *args, **kwargs: function(usual, *args, **kwargs)  # unlike a partial, it binds as a method


def _keep_writes(
    usual: Callable[..., bool], block: Block, lives: set[str], calls: object, arguments: set[str], *rest: object
) -> bool:
    """After inlining a closure, Numba drops a write unless it sees that the array is an argument or is read later.

    It sees through no call, such as an index check or a helper that gives a view. So every name counts as an argument.
    """
    names = {variable.name for statement in block.body for variable in statement.list_vars()}
    return usual(block, lives, calls, arguments | names, *rest)


def _call_type(
    usual: Callable[..., Signature], self: BaseFunction, context: Context, args: Iterable[Type], kws: dict[str, Type]
) -> Signature:
    """Numba tries each template of `+` for each `+`, in every round of inference and again as it writes the IR."""
    if kws:
        return usual(self, context, args, kws)
    known, key = vars(self).setdefault("_known_calls", {}), (context, *args)
    implementations = vars(self)["_impl_keys"]
    if key in known:
        signature, implementation = known[key]
        implementations[signature.args] = implementation
        return signature
    signature = usual(self, context, args, kws)
    implementation = implementations[signature.args]
    # An `@overload` is compiled anew for each set of the caller's flags, so its answer cannot be kept.
    is_intrinsic = self.templates[0].__name__.startswith("_IntrinsicTemplate")
    if implementation is self.typing_key or (is_intrinsic and len(self.templates) == 1):
        known[key] = signature, implementation
    return signature


def _is_plain(function: FunctionType) -> bool:
    code = function.__code__
    if code.co_freevars or not _EXPANDED_OPCODES.isdisjoint(code.co_code[::2]):
        return False
    values = [function.__globals__.get(name) for name in code.co_names]
    names = [value.__name__ for value in values if isinstance(value, (FunctionType, BuiltinFunctionType))]
    has_stencil = any(type(value).__name__ == "StencilFunc" for value in values)
    return not has_stencil and _EXPANDED_NAMES.isdisjoint((*code.co_names, *names))


def _post_process(
    usual: Callable[..., None], self: PostProcessor, emit_dels: bool = False, extend_lifetimes: bool = False
) -> None:
    """After most passes, Numba works out which variables are live. For a plain function nothing reads the answer."""
    body = self.func_ir
    if emit_dels or not _is_plain(body.func_id.func):
        usual(self, emit_dels, extend_lifetimes)
        return
    postproc = sys.modules[type(self).__module__]
    body.blocks = postproc.transforms.canonicalize_cfg(body.blocks)
    body.variable_lifetime, body.generator_info = postproc.VariableLifetime(body.blocks), None


def _inline_closures(usual: Callable[..., bool], self: object, state: StateDict) -> bool:
    return not _is_plain(state.func_id.func) and usual(self, state)


def _rewrite_array_expressions(usual: Callable[..., bool], self: object, state: StateDict) -> bool:
    """The pass joins arithmetic on whole arrays, and finds the fields of records."""
    for node, signature in state.calltypes.items():
        if signature is None:
            continue
        operation = getattr(node, "op", "setitem")
        if "getitem" in operation or "setitem" in operation:
            is_wanted = any(isinstance(kind, types.StringLiteral) for kind in signature.args)
        else:
            is_wanted = isinstance(signature.return_type, types.ArrayCompatible)
        if is_wanted:
            return usual(self, state)
    return False


def _size(usual: Callable[..., int], self: BaseContext, kind: ir.Type) -> int:
    """Numba parses a module to learn the size of each variable, for debug information that it does not write."""
    if "%" in (text := str(kind)):  # a named structure, which the text does not describe
        return usual(self, kind)
    if (key := (type(self), text)) not in _sizes:
        _sizes[key] = usual(self, kind)
    return _sizes[key]


@functools.lru_cache(maxsize=1024)
def _takes_location(usual: Callable[..., bool], implementation: Callable[..., object]) -> bool:
    """Numba inspects the signature of an operator's implementation at each use."""
    return usual(implementation)


@functools.lru_cache(maxsize=4096)
def _owns_nothing(kind: Type) -> bool:
    """Whether a value is known to hold no counted reference."""
    if isinstance(kind, types.BaseTuple):
        return all(map(_owns_nothing, kind))
    if isinstance(kind, types.Pair):
        return _owns_nothing(kind.first_type) and _owns_nothing(kind.second_type)
    numbers = types.Number, types.Boolean, types.CPointer, types.RangeType, types.RangeIteratorType
    return isinstance(kind, (*numbers, types.NoneType, types.Function, types.Dispatcher, types.NumberClass))


def _delete(usual: Callable[..., None], self: Lower, name: str) -> None:
    if not _owns_nothing(self.typeof(name)):
        usual(self, name)


def _store(usual: Callable[..., None], self: Lower, value: ir.Value, name: str, argidx: int | None = None) -> None:
    """Numba first loads the old value, to release it."""
    slot = self.varmap.get(name)
    if slot is not None and slot.type.pointee == value.type and _owns_nothing(self.typeof(name)):
        self.builder.store(value, slot)
    else:
        usual(self, value, name, argidx)


def _owners(
    usual: Callable[..., list[tuple[Type, ir.Value]]],
    self: NRTContext,
    builder: ir.IRBuilder,
    kind: Type,
    value: ir.Value,
) -> list[tuple[Type, ir.Value]]:
    """Numba looks for counted references by writing code that takes every field out, an array's sizes included."""
    if _owns_nothing(kind):
        return []
    if type(kind) is types.Array:
        return [(kind, self._context.data_model_manager[kind].get(builder, value, "meminfo"))]
    return usual(self, builder, kind, value)
