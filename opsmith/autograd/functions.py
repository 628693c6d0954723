"""`backward` and `grad`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import opsmith.tensor  # noqa: F401 - the engine sums and casts with built-in ops
from opsmith.runtime.autograd import engine
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.ir.builder import adopt, current_builder
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase

Tensors = Tensor | Sequence[Tensor]
Seeds = Tensor | Sequence[Tensor | None]  # a gradient for each output, where None means ones

_UNUSED = "grad: the outputs do not depend on input {}; pass allow_unused=True to get None"


def as_list(values: Any, kind: type, caller: str, name: str) -> list[Any]:
    items = list(values) if isinstance(values, (list, tuple, set)) else [values]
    if not items or not all(isinstance(item, kind) for item in items):
        got = ", ".join(sorted({type(item).__name__ for item in items})) or "an empty list"
        raise TypeError(f"{caller}: {name} must be a {kind.__name__} or a list of them, got {got}")
    return items


def seeds_for(outputs: list[Any], grads: Any, caller: str, name: str) -> list[Any]:
    if grads is None:
        return [None] * len(outputs)
    seeds = list(grads) if isinstance(grads, (list, tuple)) else [grads]
    if len(seeds) != len(outputs):
        raise ValueError(f"{caller}: {name} has {len(seeds)} items for {len(outputs)} outputs")
    return seeds


def backward(tensors: Tensors, grad_tensors: Seeds | None = None, retain_graph: bool = False) -> None:
    """Add the gradients of several tensors to the leaves' `grad`."""
    tensors = as_list(tensors, Tensor, "backward", "tensors")
    engine.backward(tensors, seeds_for(tensors, grad_tensors, "backward", "grad_tensors"), retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | set[Tensor] | None = None,
) -> list[Any]:
    """The gradient of `outputs` for each of `inputs`, leaving every `grad` as it is.

    With `create_graph` the results can be differentiated again, and `retain_graph` then defaults to True.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported")
    kind = Tensor if in_dynamic_mode() else TensorBase
    outputs, inputs = as_list(outputs, kind, "grad", "outputs"), as_list(inputs, kind, "grad", "inputs")
    blocked = [] if no_grad_vars is None else as_list(no_grad_vars, kind, "grad", "no_grad_vars")
    seeds = seeds_for(outputs, grad_outputs, "grad", "grad_outputs")
    retain = create_graph if retain_graph is None else retain_graph
    grads: list[Any]
    if kind is Tensor:
        if allow_unused:  # an output with no history, such as the gradient of a linear function, uses no input
            kept = [at for at, output in enumerate(outputs) if output._tracked]
            outputs, seeds = [outputs[at] for at in kept], [seeds[at] for at in kept]
        grads = engine.gradients(outputs, inputs, seeds, retain, create_graph, blocked)
    else:
        current_builder().before_grad(list(map(adopt, outputs)), list(map(adopt, [*inputs, *blocked])))
        from opsmith.runtime.ir.gradients.backward import append_gradients  # eager start-up does without it

        grads = append_gradients(outputs, inputs, seeds, list(map(adopt, blocked)), create_graph=create_graph)
    for position, found in enumerate(grads):
        if found is None and not allow_unused:
            raise ValueError(_UNUSED.format(position))
        if kind is not Tensor and allow_unused:
            current_builder().before_presence_test(found)
        elif isinstance(found, Value):
            current_builder().require_presence(found, _UNUSED.format(position))
    return grads
