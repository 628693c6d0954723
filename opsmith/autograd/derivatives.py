"""Jacobians and Hessians, whose rows are computed when they are first read."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opsmith import tensor
from opsmith.autograd.functions import Tensors, grad
from opsmith.runtime.core.mode import enable_grad
from opsmith.runtime.ops.argument_types import Array
from opsmith.runtime.tensor import Tensor, TensorBase

Blocks: TypeAlias = "Jacobian | tuple[Blocks, ...]"


class Jacobian:
    """The derivatives of `ys` by `xs`, with the axes of both. Index it for a tensor; otherwise it acts as the whole.

    With `is_batched` both begin with an axis of independent samples, which the result has once.
    """

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        self._ys, self._xs, self._axis = ys, xs, int(is_batched)
        for name, value in (("ys", ys), ("xs", xs)):
            if not isinstance(value, TensorBase):
                raise TypeError(f"jacobian: {name} must be a Tensor or a list of them, got {type(value).__name__}")
            if value.ndim - self._axis not in (0, 1):
                raise ValueError(f"jacobian: {name} must have {self._axis} or {self._axis + 1} axes, got {value.shape}")
        if is_batched and ys.shape[0] != xs.shape[0]:
            raise ValueError(f"jacobian: ys has a batch of {ys.shape[0]}, and xs one of {xs.shape[0]}")
        self.shape = ys.shape + xs.shape[self._axis :]
        self._rows: dict[int | None, Tensor] = {}

    def _row(self, at: int | None) -> Tensor:
        if at not in self._rows:
            with enable_grad():
                ys = self._ys if at is None else self._ys[..., at]
                (found,) = grad(ys, self._xs, create_graph=True, allow_unused=True)
            self._rows[at] = tensor.zeros_like(self._xs) if found is None else found
        return self._rows[at]

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Tensor:
        items = list(index) if isinstance(index, tuple) else [index]
        if not all(isinstance(item, (int, np.integer, slice)) for item in items) or len(items) > len(self.shape):
            raise IndexError(f"a Jacobian of shape {self.shape} takes an int or a slice for each axis, got {index}")
        if self._ys.ndim == self._axis:
            return self._row(None)[tuple(items)].clone()
        items += [slice(None)] * (len(self.shape) - len(items))
        chosen = range(self.shape[self._axis])[items[self._axis]]
        rows = [self._row(at) for at in ([chosen] if isinstance(chosen, int) else chosen)]
        items[self._axis] = 0 if isinstance(chosen, int) else slice(len(rows))
        return tensor.stack(rows or [tensor.zeros_like(self._xs)], self._axis)[tuple(items)]

    def __array__(self, dtype: np.dtype[np.generic] | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()].numpy(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[()], name)


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _on_whole(apply: Callable[[object, object], object], *operands: object) -> object:
    return apply(*(x[()] if isinstance(x, Jacobian) else x for x in operands))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "eq", "ne", "lt", "le", "gt", "ge"):
    _apply = functools.partial(_on_whole, getattr(operator, _name))
    setattr(Jacobian, f"__{_name}__", lambda self, other, apply=_apply: apply(self, other))


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Blocks:
    """The derivatives of scalars or vectors. A list of `ys` gives a tuple, in which one of `xs` gives tuples."""
    return _blocks(Jacobian, ys, xs, _is_batched("jacobian", batch_axis))


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Blocks:
    """The second derivatives of a scalar, or of one for each sample. A list of `xs` gives a tuple of tuples."""
    is_batched = _is_batched("hessian", batch_axis)
    if any(size != 1 for size in ys.shape[is_batched:]):
        raise ValueError(f"hessian: ys must have one element{' for each sample' * is_batched}, got shape {ys.shape}")
    with enable_grad():
        ys = ys.reshape([-1] * is_batched)
        slopes = [Jacobian(ys, x, is_batched)[()] for x in (xs if isinstance(xs, Sequence) else [xs])]
    return _blocks(Hessian, slopes if isinstance(xs, Sequence) else slopes[0], xs, is_batched)


def _is_batched(caller: str, batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"{caller}: batch_axis must be None or 0, got {batch_axis!r}")
    return batch_axis is not None


def _blocks(kind: type[Jacobian], ys: Tensors, xs: Tensors, is_batched: bool) -> Blocks:
    if isinstance(ys, Sequence):
        return tuple(_blocks(kind, y, xs, is_batched) for y in ys)
    if isinstance(xs, Sequence):
        return tuple(kind(ys, x, is_batched) for x in xs)
    return kind(ys, xs, is_batched)
