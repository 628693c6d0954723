"""Plans the call of a `@kernel` or of Python, with the copies that give it the arrays that it expects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast, overload

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.constants import require_unchanged
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.write_checks import written_inputs
from opsmith.runtime.plans.buffer import Buffer, Pointer
from opsmith.runtime.plans.marks import Kernel
from opsmith.runtime.plans.plan import Call, LibraryCall, buffers_in

if TYPE_CHECKING:
    from opsmith.runtime.planning.context import Context


def plan_kernel_call(
    ctx: Context,
    kernel: Kernel,
    inputs: tuple[object, ...],
    outputs: tuple[object, ...],
    work: int | None,
    blocks: int | None,
) -> None:
    if not kernel.serves(ctx.backend):
        raise NotImplementedError(f"{ctx.op_name}: its kernel {kernel.name} is for {kernel.backend}, not {ctx.backend}")
    if len(inputs) + len(outputs) != len(kernel.parameters):
        given = len(inputs) + len(outputs)
        raise TypeError(f"{kernel.name} takes {len(kernel.parameters)} arguments, got {given}")
    written, read = list(buffers_in(outputs)), list(buffers_in(inputs))
    if any(x.dtype.is_complex for x in read + written):
        inputs, outputs = _as_pairs(inputs), _as_pairs(outputs)
        written, read = list(buffers_in(outputs)), list(buffers_in(inputs))
    if written and not any(x.size for x in written):
        return
    staged: dict[Buffer, Buffer] = {}
    if ctx.backend == "cuda" and any(x.dtype.is_half for x in read + written):
        from opsmith.runtime.planning.half_uses import unstaged_halves  # which keeps it out of start-up

        staged = {x: x for x in unstaged_halves(kernel, (*inputs, *outputs), read + written)}
    # A kernel may add to an output, or write only a part of it.
    updated = [x for x in outputs if ctx._guard and any(map(ctx._guard.has_contents, buffers_in([x])))]
    _stage(ctx, tuple(updated), staged, read=True)
    passed = _stage(ctx, inputs, staged, read=True), _stage(ctx, outputs, staged, read=False)
    work = sum(x.size for x in read + written) if work is None else work
    real = real_type([x.dtype for x in read + written])
    require_unchanged(kernel.function)
    guard = None if kernel.is_built_in else ctx._guard
    changed, at_risk = written_inputs(kernel, *passed) if guard else ([], [])
    private = {x: ctx._copy_of(x) for x in at_risk if guard and x.slot in guard.read_only}
    inputs = _replaced(passed[0], private) if private else passed[0]
    ctx._add(Call, inputs, passed[1], kernel=kernel, real=real, work=work, blocks=blocks)
    if guard:
        guard.write(changed)
        changed += [copy for x, copy in staged.items() if copy in at_risk and guard.can_write(x)]
        originals = {copy: x for x, copy in staged.items()}
        written = list(dict.fromkeys(written + [originals.get(x, x) for x in changed]))
        guard.require_apart(staged.keys() & written, written)
    for target in ctx.each(written):
        ctx.copy(staged.get(target, target), target)


def plan_python_call(
    ctx: Context,
    function: Callable[..., object],
    inputs: Sequence[object],
    outputs: Sequence[Buffer | None],
    **fields: object,
) -> None:
    if any(turn.shared for turn in ctx._turns):
        raise ValueError("a loop whose turns are shared among threads cannot call Python")
    if any(isinstance(x, (tuple, list)) and any(buffers_in(x)) for x in inputs):
        raise TypeError("a library call takes each buffer as an argument of its own, not in a list")
    targets = tuple(x if x is None or x.is_contiguous else ctx.scratch(x.shape, x.dtype) for x in outputs)

    def source(x: Buffer) -> Buffer:
        return ctx._apart(x if ctx.backend == "cpu" else ctx.contiguous(x), buffers_in(targets))

    sources = tuple(source(x) if isinstance(x, Buffer) else x for x in inputs)
    ctx._add(LibraryCall, sources, targets, function=function, **fields)
    for target, output in ctx.each(zip(buffers_in(targets), buffers_in(outputs), strict=True)):
        ctx.copy(target, output)


def _stage(ctx: Context, value: Any, staged: dict[Buffer, Buffer], *, read: bool) -> Any:
    if isinstance(value, (tuple, list)) and not _is_number_list(value):
        return tuple([x if x.__class__ is int else _stage(ctx, x, staged, read=read) for x in value])
    if isinstance(value, list):
        kind = float if any(isinstance(item, float) for item in value) else type(value[0]) if value else int
        return ctx.constant(value, kind)
    if not isinstance(value, Buffer) or (value.is_contiguous and not value.dtype.is_half):
        return value
    if value not in staged:
        staged[value] = ctx.scratch(value.shape, value.dtype.compute)
        if read:
            ctx.copy(value, staged[value])
    return staged[value]


def _is_number_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, (int, float)) for item in value)


@overload
def _as_pairs(value: tuple[object, ...]) -> tuple[object, ...]: ...
@overload
def _as_pairs(value: object) -> object: ...
def _as_pairs(value: object) -> object:
    """A kernel's arguments, with each complex buffer as real pairs."""
    if isinstance(value, (tuple, list)):
        return type(value)(map(_as_pairs, value)) if any(x.dtype.is_complex for x in buffers_in(value)) else value
    if isinstance(value, Pointer):
        return Pointer(cast(Buffer, _as_pairs(value.buffer)))
    return value.pairs() if isinstance(value, Buffer) and value.dtype.is_complex else value


def _replaced(values: tuple[object, ...], copies: dict[Buffer, Buffer]) -> tuple[object, ...]:
    return tuple(
        _replaced(x, copies) if isinstance(x, tuple) else copies.get(x, x) if isinstance(x, Buffer) else x
        for x in values
    )


def real_type(candidates: Iterable[DType]) -> DType:
    floats = [dtype.real.compute for dtype in candidates if dtype.is_inexact]
    return functools.reduce(dtypes.wider, floats) if floats else dtypes.float64
