"""An op's kernel dtype and output metas. Eager mode and programs both ask here."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.core.errors import ArgumentTypeError, UnsupportedDTypeError
from opsmith.runtime.core.meta import Meta, broadcast_shapes, shapes_agree
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ops.definition import Input, OpDefinition, Output
from opsmith.runtime.ops.library import Function
from opsmith.runtime.planning.bodies import tracer
from opsmith.runtime.plans.marks import Arraywise, Elementwise, Marked

_Tensors = list[tuple[Input, Meta]]


@dataclass(frozen=True, slots=True)
class Inferred:
    kernel: Marked
    function: Function
    dtype: DType
    outputs: list[Any]  # a Meta, a list of them, or None, for each output


def infer(op: OpDefinition, arguments: Sequence[Any], *, inplace: bool, backend: str | None = None) -> Inferred:
    """`arguments` has a Meta, a list of Metas or None for each input, and then the attributes."""
    op.check_requirements(arguments)
    kernel, function = op.implementation(backend)
    values = dict(zip(op.argument_names, arguments, strict=True))
    tensors = _tensors(op, values)
    try:
        dtype = _kernel_dtype(op, kernel, function, values, tensors)
        if isinstance(kernel, Elementwise):
            _check_operand_dtypes(op, kernel, function, tensors, dtype)
        _check_scalars(op, tensors)
        outputs = _outputs(op, kernel, function, values, dtype, inplace)
        if inplace:
            _check_targets(op, values, outputs)
    except (ValueError, TypeError, IndexError) as error:
        raise in_context(error, op, arguments) from None
    return Inferred(kernel, function, dtype, outputs)


def kernel_dtype(op: OpDefinition, arguments: Sequence[Any]) -> DType:
    values = dict(zip(op.argument_names, arguments, strict=True))
    return _kernel_dtype(op, *op.implementation(), values, _tensors(op, values))


def in_context(error: Exception, op: OpDefinition, arguments: Sequence[Any]) -> Exception:
    """The same error, with the op's name before it and the op's tensors after it."""
    shown = []
    for spec, value in zip(op.inputs, arguments, strict=False):
        if value is None:
            continue
        if spec.is_list:
            items = ", ".join(map(str, value[:4]))
            value = f"[{items}, ...]" if len(value) > 4 else f"[{items}]"
        shown.append(f"{spec.name}: {value}")
    error.args = (f"{op.name}: {error}" + (f" (got {', '.join(shown)})" if shown else ""),)
    return error


def _tensors(op: OpDefinition, values: Mapping[str, Any]) -> _Tensors:
    return [
        (spec, meta)
        for spec in op.inputs
        for meta in ((values[spec.name] or ()) if spec.is_list else (values[spec.name],))
        if meta is not None
    ]


def _fixed(kernel: Marked, function: Function) -> dict[Any, DType]:
    """`fixed` by the spec's names, which need not be the function's."""
    if not (isinstance(kernel, Elementwise) and kernel.fixed):
        return {}
    pairs = zip(function.parameters, kernel.parameters, strict=False)
    return {name: kernel.fixed[own] for name, own in pairs if own in kernel.fixed}


def _kernel_dtype(
    op: OpDefinition, kernel: Marked, function: Function, values: dict[str, Any], tensors: _Tensors
) -> DType:
    if isinstance(kernel, Arraywise):
        candidates = _body_dtypes(op, values, tensors)
    else:
        fixed = _fixed(kernel, function)
        candidates = _declared_dtypes(op, tensors, values)
        candidates += [(spec.name, meta.dtype) for spec, meta in tensors if not spec.scalar and spec.name not in fixed]
    name, dtype = candidates[0] if candidates else ("dtype", dtypes.float32)
    takes_any = isinstance(kernel, Arraywise) and kernel.takes_any_dtype
    if not dtype.is_complex:
        name, dtype = _with_complex(op, kernel, values, tensors, name, dtype)
    if candidates and dtype not in kernel.dtypes and not takes_any:
        raise UnsupportedDTypeError(f"there is no kernel for {name!r} of {dtype}; it takes {', '.join(kernel.dtypes)}")
    return dtype


def _with_complex(
    op: OpDefinition, kernel: Marked, values: Mapping[str, object], tensors: _Tensors, name: str, dtype: DType
) -> tuple[str, DType]:
    """Where the op's dtype is real, no other argument may lose its imaginary part."""
    for spec, meta in tensors:
        if meta.dtype.is_complex and not spec.shape_only:
            if not _takes_complex(kernel):
                return spec.name, meta.dtype
            if spec.castable and isinstance(kernel, Elementwise):  # as in the gradient of `abs`
                name, dtype = spec.name, dtypes.wider(dtype, meta.dtype)
    for attribute in op.attributes:
        value = values[attribute.name]
        if isinstance(value, complex) and not dtype.is_complex:
            raise ArgumentTypeError(f"argument {attribute.name!r} is complex, but {name!r} is {dtype}")
        if isinstance(value, DType) and value.is_complex and not _takes_complex(kernel):
            return attribute.name, value
    return name, dtype


def _takes_complex(kernel: Marked) -> bool:
    return any(own.is_complex for own in kernel.dtypes) or getattr(kernel, "takes_any_dtype", False)


def body_dtype(op: OpDefinition, values: Mapping[str, object]) -> DType:
    """The dtype of a call of an `@arraywise` op."""
    return next((dtype for _, dtype in _body_dtypes(op, values, _tensors(op, values))), dtypes.float32)


def _body_dtypes(op: OpDefinition, values: Mapping[str, object], tensors: _Tensors) -> list[tuple[str, DType]]:
    """Unless the spec says otherwise, complex inputs come first, then float64, and then the other floats in order."""
    inputs = [(spec.name, meta.dtype) for spec, meta in tensors if not spec.scalar]
    inputs.sort(key=lambda item: (item[1] is not dtypes.float64, item[1].kind != "float"))
    if first := next((name for name, dtype in inputs if dtype.is_complex), None):
        inputs.insert(0, (first, functools.reduce(dtypes.wider, (dtype for _, dtype in inputs))))
    return _declared_dtypes(op, tensors, values) + inputs


def _declared_dtypes(op: OpDefinition, tensors: _Tensors, values: Mapping[str, Any]) -> list[tuple[str, DType]]:
    """What `data_type` and `promote` give, each with the name of its argument."""
    promoted = [(spec.name, meta) for spec, meta in tensors if spec.promote]
    candidates: list[tuple[str, DType]] = []
    for source in op.data_type:
        if isinstance(source, DType) or isinstance(values[source], DType):
            candidates.append((source, source if isinstance(source, DType) else values[source]))
        elif not any(name == source for name, _ in promoted):
            candidates += [(source, meta.dtype) for spec, meta in tensors if spec.name == source]
    if promoted:
        candidates.append((promoted[0][0], _promote(promoted)))
    return candidates


def _promote(operands: list[tuple[str, Meta]]) -> DType:
    """The wider dtype wins, but a 0-d tensor adapts to a larger one of its own kind or above."""
    sized = [(name, meta.dtype) for name, meta in operands if meta.shape]
    for name, dtype in () if any(dtype.is_complex for _, dtype in sized) else sized[1:]:
        if dtype is not sized[0][1] and not (dtype.kind == sized[0][1].kind == "float"):
            raise ArgumentTypeError(f"{sized[0][0]!r} is {sized[0][1]} and {name!r} is {dtype}; cast one of them")
    widest = functools.reduce(dtypes.wider, (meta.dtype for _, meta in operands))
    common = functools.reduce(dtypes.wider, (dtype for _, dtype in sized)) if sized else widest
    return widest if dtypes.outranks(widest, common) else common


def _check_operand_dtypes(
    op: OpDefinition, kernel: Elementwise, function: Function, tensors: _Tensors, key: DType
) -> None:
    fixed, written = _fixed(kernel, function), op.written_names
    for spec, meta in tensors:
        dtype = meta.dtype
        if spec.name in fixed:
            fits = dtype is fixed[spec.name]
        elif dtype is key or spec.promote or spec.castable or spec.name not in function.parameters:
            fits = True
        elif dtype.kind == "float" and key.kind == "float":
            is_number = spec.scalar or (meta.size == 1 and spec.name not in written)
            fits = is_number or (key.is_half and dtype is dtypes.float32)
        else:
            fits = not dtype.is_inexact and dtype in kernel.dtypes and bool(op.data_type or spec.scalar)
        if not fits:
            raise ArgumentTypeError(f"argument {spec.name!r} must be {fixed.get(spec.name, key)}, not {dtype}")


def _check_scalars(op: OpDefinition, tensors: _Tensors) -> None:
    for spec, meta in tensors:
        if spec.name == op.skip_if and (meta.size not in (1, -1) or meta.dtype is not dtypes.bool_):
            raise ValueError(f"argument {spec.name!r} must be one bool")
        if spec.scalar and meta.size not in (1, -1) and spec.name not in op.written_names:
            raise ValueError(f"argument {spec.name!r} must have one element")


def is_per_tensor(spec: Input, value: Any) -> bool:
    """State that is declared scalar may also be shaped like the parameter, and is then swept like it."""
    return spec.scalar and value.size == 1


def _outputs(
    op: OpDefinition, kernel: Marked, function: Function, values: dict[str, Any], dtype: DType, inplace: bool
) -> list[Any]:
    outputs: Any = None
    if op.infer_meta is not None:
        seen = dict(values)
        for spec in (spec for spec in op.inputs if spec.promote and values[spec.name] is not None):
            value = values[spec.name]
            seen[spec.name] = [Meta(m.shape, dtype) for m in value] if spec.is_list else Meta(value.shape, dtype)
        outputs = op.infer_function(*op.infer_meta.select(seen))
    if outputs is not None:
        outputs = [outputs] if len(op.outputs) == 1 else outputs
    elif isinstance(kernel, Elementwise):
        outputs = _elementwise_outputs(op, function, values, dtype, inplace)
    elif isinstance(kernel, Arraywise):
        outputs = tracer().infer_outputs(op, values, dtype)
    elif all(output.inplace for output in op.outputs):
        outputs = [values[output.inplace or ""] for output in op.outputs]
    if not isinstance(outputs, (list, tuple)) or len(outputs) != len(op.outputs):
        raise TypeError(f"infer_meta must return {len(op.outputs)} results, one for each output, not {outputs!r}")
    return [_checked(spec, meta, values, op.selective) for spec, meta in zip(op.outputs, outputs, strict=True)]


def _checked(spec: Output, meta: Any, values: dict[str, Any], selective: bool) -> Any:
    if (spec.inplace and values[spec.inplace] in (None, [])) or (meta is None and (spec.optional or selective)):
        return None
    items = meta if spec.is_list and isinstance(meta, (list, tuple)) else None if spec.is_list else [meta]
    if items is None or not all(isinstance(item, Meta) for item in items):
        wanted = "a list of Metas" if spec.is_list else "a Meta"
        raise TypeError(f"infer_meta must return {wanted} for the output {spec.name!r}, not {meta!r}")
    return list(items) if spec.is_list else meta


def members(op: OpDefinition, values: dict[str, Any]) -> list[dict[str, Any]]:
    """An elementwise call on lists, as one call for each position in them. A list of one serves every position."""
    lists = {spec.name: values[spec.name] for spec in op.inputs if spec.is_list}
    count = max((len(value or ()) for value in lists.values()), default=0)
    if not lists:
        return [values]
    shareable = {spec.name for spec in op.inputs if spec.scalar} - op.written_names
    for attribute in op.attributes[: -1 if op.selective else None]:
        if isinstance(values[attribute.name], tuple):
            lists[attribute.name] = values[attribute.name]
            shareable.add(attribute.name)
    for name, value in lists.items():
        if value and len(value) != count and not (len(value) == 1 and name in shareable):
            raise ValueError(f"argument {name!r} has {len(value)} items, where {count} are needed")
    return [values | {name: v[i % len(v)] if v else None for name, v in lists.items()} for i in range(count)]


def _elementwise_outputs(
    op: OpDefinition, function: Function, values: dict[str, Any], dtype: DType, inplace: bool
) -> list[Any]:
    specs = {spec.name: spec for spec in op.inputs}
    columns: list[list[Any]] = [[] for _ in op.outputs]
    for member in members(op, values):
        present = [(specs[name], member[name]) for name in function.parameters if name in specs and member[name]]
        shape = broadcast_shapes(*(meta.shape for spec, meta in present if not is_per_tensor(spec, meta)))
        for column, output in zip(columns, op.outputs, strict=True):
            old = member[output.inplace] if output.inplace else None
            if old is None:
                column.append(Meta(shape, dtype))
            elif is_per_tensor(specs[output.inplace or ""], old) or (
                inplace and old.size == Meta(shape, dtype).size == 1
            ):
                column.append(old)
            else:
                column.append(Meta(shape, dtype if specs[output.inplace or ""].promote else old.dtype))
    return [column if output.is_list else column[0] for column, output in zip(columns, op.outputs, strict=True)]


def _check_targets(op: OpDefinition, values: dict[str, Any], outputs: list[Any]) -> None:
    for spec, meta in zip(op.outputs, outputs, strict=True):
        if spec.inplace is None or meta is None or spec.view:
            continue
        old = values[spec.inplace]
        if spec.is_list and len(old) != len(meta):
            raise ValueError(f"{len(meta)} results cannot be written into the {len(old)} of {spec.inplace!r}")
        for before, after in zip(old, meta, strict=True) if spec.is_list else [(old, meta)]:
            convertible = dtypes.only_rounds(after.dtype, before.dtype)
            if not (convertible and shapes_agree(before.shape, after.shape)):
                raise ValueError(f"a result of {after} cannot be written into {spec.inplace!r}, which is {before}")
