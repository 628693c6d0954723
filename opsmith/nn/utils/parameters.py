"""Functions on a list of eager parameters, and on their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from opsmith import tensor
from opsmith.runtime.core.mode import casting, no_grad
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor, TensorBase


def _gradients(parameters: Any) -> list[Tensor]:
    parameters = [parameters] if isinstance(parameters, TensorBase) else parameters
    return [grad for parameter in dict.fromkeys(parameters) if (grad := parameter.grad) is not None]


def _elements(grad: Tensor) -> Tensor:
    return grad.detach() if grad._rows is None else grad._rows.merged().values


def _change(grad: Tensor, write: Callable[[Tensor], Tensor]) -> None:
    """Rows are never written, so a gradient that has them gets new ones."""
    if grad._rows is None:
        write(grad.detach())
    else:
        rows = grad._rows.merged()
        grad._replace_rows(rows.with_values(write(rows.values.clone())))


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Returns the norm from before."""
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must be at least 0, got {max_norm}")
    grads = _gradients(parameters)
    if not grads:
        return tensor.zeros([])
    dtype = "float64" if any(grad.dtype == "float64" for grad in grads) else "float32"
    with casting(None):
        norms = [tensor.norm(_elements(grad), norm_type, dtype=dtype) for grad in grads]
        total = tensor.norm(tensor.stack(norms), norm_type)
        factor = tensor.clip(max_norm / (total + 1e-6), max=1.0)
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {total}, so they cannot be clipped")
    for grad in grads:
        _change(grad, lambda values: values.multiply_(factor))
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep each element of the gradients within `clip_value` of zero, in place."""
    for grad in _gradients(parameters):
        _change(grad, lambda values: values.clip_(-clip_value, clip_value))


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """The elements of all the parameters in one vector."""
    return named(tensor.concat([parameter.flatten() for parameter in parameters]), name)


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Undo `parameters_to_vector`, writing into the parameters."""
    parameters = list(parameters)
    with no_grad():
        for parameter, part in zip(parameters, vec.split([parameter.size for parameter in parameters]), strict=True):
            tensor.assign(part.reshape(parameter.shape), parameter)
