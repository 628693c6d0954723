"""Plans the launches on complex buffers as launches on their real and imaginary parts.

So no back end, and no stage of the fuser, ever meets a complex dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opsmith.runtime.dtypes import ALL_DTYPES, DType, bool_
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import PARTWISE, Elementwise, elementwise
from opsmith.runtime.plans.plan import PerTensor

if TYPE_CHECKING:
    from opsmith.runtime.planning.context import Context


def _both_parts(value_re: float, value_im: float) -> tuple[float, float]:
    return value_re, value_im


@elementwise(dtypes=ALL_DTYPES, on_complex=_both_parts)
def identity(value: float) -> float:
    return value


def is_complex(operand: object) -> bool:
    operand = operand.buffer if isinstance(operand, PerTensor) else operand
    return operand.dtype.is_complex if isinstance(operand, Buffer) else isinstance(operand, complex)


def copy(ctx: Context, source: Buffer, target: Buffer) -> None:
    """A real target gets the real part, and a bool says whether either part is set."""
    if target.dtype is bool_:
        ctx.map(_is_nonzero, source.real, source.imag, out=target)
    elif not target.dtype.is_complex:
        ctx.copy(source.real, target)
    elif source.dtype is target.dtype.real:
        ctx.map(identity, source, out=target)
    elif _lie_in_runs([source, target]):
        ctx.copy(source.pairs(), target.pairs())
    else:
        for value, part in ctx.each(zip(_parts(source), (target.real, target.imag), strict=True)):
            if isinstance(value, Buffer):
                ctx.copy(value, part)
            else:
                ctx.fill(part, 0.0)


@elementwise
def _is_nonzero(re: float, im: float) -> bool:
    return (re != 0) | (im != 0)


def sweep(ctx: Context, body: Elementwise, inputs: Sequence[object], outputs: Sequence[object], real: DType) -> None:
    """The inputs are broadcast already. `real` is the float type to compute in."""
    if body.on_complex is None or any(isinstance(x, PerTensor) for x in outputs):
        raise TypeError(f"{body.name} takes no complex numbers")
    results = [x if isinstance(x, Buffer) else None for x in outputs]
    named = dict(zip(body.parameters, inputs, strict=True))
    for name, x in named.items():
        if isinstance(x, Buffer) and not x.dtype.is_inexact and name not in body.fixed:
            named[name] = ctx.contiguous(x, real)
    if body.on_complex == PARTWISE:
        _sweep_partwise(ctx, body, named, results, real)
        return
    from opsmith.runtime.planning import interleaved  # which keeps it out of start-up

    if refused := [name for name, x in named.items() if is_complex(x) and not body.splits(name)]:
        raise TypeError(f"{body.name} takes no complex number for {refused[0]!r}")
    if interleaved.fits(ctx, body, [*named.values(), *results], real):
        interleaved.launch(ctx, body, list(named.values()), results)
        return
    arguments = [part for name, x in named.items() for part in (_parts(x) if body.splits(name) else [x])]
    targets = [part for x in results for part in ((x.real, x.imag) if x and x.dtype.is_complex else (x, None))]
    ctx.map(body.on_parts, *arguments, out=targets, dtype=real)


def _sweep_partwise(
    ctx: Context, body: Elementwise, inputs: dict[str, object], outputs: Sequence[Buffer | None], real: DType
) -> None:
    """The parameters under `fixed`, and those given a real number, are the same for both parts."""
    operands = [*inputs.values(), *outputs]
    tensors = [x for x in operands if isinstance(x, Buffer)]
    if _lie_in_runs(tensors) and not any(isinstance(x, (PerTensor, complex)) for x in operands):
        pairs = [x.pairs() if isinstance(x, Buffer) else x for x in operands]
        ctx.map(body, *pairs[: len(inputs)], out=pairs[len(inputs) :], dtype=real)
        return
    shared = {
        name for name, x in inputs.items() if name in body.fixed or not isinstance(x, Buffer | PerTensor | complex)
    }
    for part in ctx.each(range(2)):
        arguments = [x if name in shared else _parts(x)[part] for name, x in inputs.items()]
        ctx.map(body, *arguments, out=[_parts(x)[part] for x in outputs], dtype=real)


def _parts(operand: object) -> tuple[object, object]:
    if isinstance(operand, PerTensor) and is_complex(operand):
        return PerTensor(operand.buffer.real), PerTensor(operand.buffer.imag)
    if isinstance(operand, (Buffer, complex)) and is_complex(operand):
        return operand.real, operand.imag
    return operand, None if operand is None else 0.0


def _lie_in_runs(buffers: Sequence[Buffer]) -> bool:
    """Whether their pairs make long rows. If not, a launch for each part is faster than one with rows of two."""
    return all(x.dtype.is_complex and (x.is_contiguous or x.strides[-1] == 1) for x in buffers)
