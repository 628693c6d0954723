"""Gradients in a program, for `opsmith.static` and the optimizers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opsmith.autograd.functions import Seeds, Tensors, as_list, seeds_for
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ir.gradients.backward import append_gradients
from opsmith.runtime.tensor import Tensor, TensorBase, as_gradient_of


def gradients(
    targets: Tensors,
    inputs: Tensors,
    target_gradients: Seeds | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[Any]:
    """Append the ops that compute the gradient of `targets` for each input; None where there is none."""
    outputs = as_list(targets, Value, "gradients", "targets")
    sources = as_list(inputs, TensorBase, "gradients", "inputs")
    seeds = seeds_for(outputs, target_gradients, "gradients", "target_gradients")
    blocked = _values(outputs[0].program, no_grad_set or (), "no_grad_set")
    return append_gradients(outputs, sources, seeds, blocked, create_graph=True)


def append_backward(
    loss: TensorBase,
    parameter_list: Iterable[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[Any]:
    """Append the backward pass, and return (parameter, gradient) for each trainable parameter that `loss` uses."""
    if not isinstance(loss, Value) or loss.program is None:
        raise TypeError(f"append_backward: loss must be a value of a program, got {type(loss).__name__}")
    program = loss.program
    parameters = program.all_parameters() if parameter_list is None else _values(program, parameter_list, "parameters")
    last = program.global_block()._ops[-1]
    grads = append_gradients([loss], parameters, [None], _values(program, no_grad_set or (), "no_grad_set"))
    program._forward_ends = program._forward_ends or last
    with builder.appending_to(program.global_block()), no_grad():
        return [(x, as_gradient_of(x, grad)) for x, grad in zip(parameters, grads, strict=True) if grad is not None]


def _values(program: Program, items: Iterable[Any], what: str) -> list[Any]:
    found = []
    for item in items:
        if isinstance(item, str) and item not in program._imports:
            raise ValueError(f"{what} names {item!r}, which is no parameter or feed of the program")
        found.append(program._imports[item] if isinstance(item, str) else item)
    return found
