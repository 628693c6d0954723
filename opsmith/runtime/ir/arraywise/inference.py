"""The infer_meta of an `@arraywise` op, read off the traces of its body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opsmith.runtime import dtypes
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.arraywise.formulas import OpFormula
from opsmith.runtime.ir.arraywise.tracing import traces_of
from opsmith.runtime.ir.derived_op import GradientOp
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.planning.bodies import Metas


def infer_outputs(op: OpDefinition, values: Mapping[str, object], dtype: DType) -> list[Metas]:
    """A float result has the dtype of its in-place target, or else the op's, unless the body fixes a narrower one."""
    arguments = [values[name] for name in op.argument_names]
    if isinstance(op, GradientOp):
        return [x if isinstance(x, (Meta, list)) else None for x in arguments[: len(op.outputs)]]
    outputs = _traced(op, arguments)
    flat, sizes = flatten(outputs), lengths(outputs)
    follows = [meta is not None and meta.dtype.real in (dtypes.float64, dtype.real.compute) for meta in flat]
    if dtype.is_half:
        # The body saw float32. Only on float64 does it show which of its float32 results it has asked for.
        wide = flatten(_traced(op, list(map(_as_float64, arguments))))
        follows = [meta is not None and meta.dtype.real is dtypes.float64 for meta in wide]
    asks_for_float64 = any(argument is dtypes.float64 or argument is dtypes.complex128 for argument in arguments)
    for at, meta in enumerate(flat if dtype.is_inexact else ()):
        if follows[at] and not (asks_for_float64 and meta.dtype.real is dtypes.float64):
            flat[at] = Meta(meta.shape, dtype.complex if meta.dtype.is_complex else dtype.real)
    pairs = zip(op.outputs, regroup(flat, sizes), strict=True)
    return [_as_target(metas, values[spec.inplace]) if spec.inplace else metas for spec, metas in pairs]


def _traced(op: OpDefinition, arguments: Sequence[object]) -> list[Metas]:
    """A size is known if every way through the body agrees on it."""
    ways = [trace.metas for trace in traces_of(OpFormula(op), arguments)]
    if len(ways) == 1:
        return ways[0]
    kinds = {(*lengths(way), *(meta and (meta.ndim, meta.dtype) for meta in flatten(way))) for way in ways}
    if len(kinds) > 1:
        raise ValueError("the number, ranks or dtypes of its results depend on a size that is unknown")
    return regroup([_joined(metas) for metas in zip(*map(flatten, ways), strict=True)], lengths(ways[0]))


def _joined(metas: Sequence[Meta | None]) -> Meta | None:
    if metas[0] is None:
        return None
    columns = zip(*(meta.shape for meta in metas if meta is not None), strict=True)
    return Meta((sizes[0] if all(size == sizes[0] for size in sizes) else -1 for sizes in columns), metas[0].dtype)


def _as_float64(argument: object) -> object:
    if isinstance(argument, list):
        return list(map(_as_float64, argument))
    if isinstance(argument, Meta) and argument.dtype.kind == "float":
        return Meta(argument.shape, dtypes.float64)
    return argument


def _as_target(result: Metas, target: object) -> Metas:
    if isinstance(result, list) and isinstance(target, list) and len(result) == len(target):
        return [_stored_in(meta, old) for meta, old in zip(result, target, strict=True)]
    return _stored_in(result, target) if isinstance(result, Meta) and isinstance(target, Meta) else result


def _stored_in(result: Meta, target: Meta) -> Meta:
    """A 0-d parameter keeps its shape, although a learning rate of shape [1] has been broadcast into it."""
    shape = target.shape if target.ndim == 0 and result.size == 1 else result.shape
    return Meta(shape, target.dtype if target.dtype.kind == result.dtype.kind else result.dtype)
