"""Fake kernels: an op's infer_meta, run on PyTorch's symbolic sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opsmith.runtime.core.meta import Meta, SymbolicSize
from opsmith.runtime.ops.inference import infer
from opsmith.torch import bridge
from opsmith.torch.schema import Signature


class Unbacked(int):
    """A size that depends on data. It is -1, as in a program, and a result that inherits it gets its symbol back."""

    symbol: torch.SymInt


SymbolicSize.register(torch.SymInt)
SymbolicSize.register(Unbacked)


def each(function: Callable[[Any], Any], value: Any) -> Any:
    """Map an argument or a result, which may be a list or absent."""
    return [*map(function, value)] if isinstance(value, (list, tuple)) else None if value is None else function(value)


def meta_of(tensor: torch.Tensor, what: str) -> Meta:
    return Meta(map(_hidden, tensor.shape), bridge.dtype_of(tensor.dtype, what))


def revealed(value: Any) -> Any:
    return value.symbol if isinstance(value, Unbacked) else value


def _hidden(size: Any) -> Any:
    if not isinstance(size, torch.SymInt) or size.node.has_hint():
        return size
    unknown = Unbacked(-1)
    unknown.symbol = size
    return unknown


def fake_call(signature: Signature, *given: Any) -> Any:
    arguments, op = signature.complete(given), signature.op
    device = _device(signature, arguments)
    inputs = [
        each(lambda x: meta_of(x, signature.describe(at)), value) or None  # noqa: B023
        for at, value in enumerate(arguments[: signature.count])
    ]
    for spec, value in zip(op.inputs, inputs, strict=True):
        if value is None and not spec.optional:
            raise ValueError(f"{op.name}: argument {spec.name!r} must be a non-empty list of Tensors")
    attributes = signature.attributes(arguments)
    outputs = _infer(signature, inputs, attributes)
    wanted = attributes[-1] if op.selective else [True] * len(outputs)

    def empty(meta: Meta) -> torch.Tensor:
        shape = [_size(op.name, size) for size in meta.shape]
        return torch.empty(shape, dtype=bridge.TO_TORCH[meta.dtype], device=device)

    return signature.pack(
        [each(empty, x) if at in signature.results and wanted[at] else None for at, x in enumerate(outputs)]
    )


def _device(signature: Signature, arguments: Sequence[Any]) -> torch.device:
    for at in range(signature.count):
        each(lambda x: bridge.require_dense(x, signature.describe(at)), arguments[at])  # noqa: B023
    return signature.device_of(arguments)


def _infer(signature: Signature, inputs: list[Any], attributes: list[Any]) -> list[Any]:
    """An infer_meta may need real ints, to hash them say. Then the attributes are pinned, and at last the sizes too."""

    def attempt() -> list[Any]:
        return infer(signature.op, [*inputs, *attributes], inplace=signature.inplace).outputs

    with contextlib.suppress(TypeError):
        return attempt()
    attributes = [tuple(map(_pinned, x)) if isinstance(x, tuple) else _pinned(x) for x in attributes]
    with contextlib.suppress(TypeError):
        return attempt()
    inputs = [each(lambda meta: Meta(map(_pinned, meta.shape), meta.dtype), value) for value in inputs]
    return attempt()


def _pinned(value: Any) -> Any:
    return (
        int(value) if isinstance(value, torch.SymInt) else float(value) if isinstance(value, torch.SymFloat) else value
    )


def _size(name: str, size: Any) -> Any:
    if isinstance(size, (Unbacked, torch.SymInt)) or size != -1:
        return revealed(size)
    context = torch.library.get_ctx() if torch._guards.active_fake_mode() else None
    if context is None:
        raise RuntimeError(f"{name}: the shape of its result depends on data, which a meta tensor does not have")
    return context.new_dynamic_size()
