"""Metrics and printing, as ops of a program."""

from __future__ import annotations

import itertools
from typing import Literal

from opsmith import _C_ops
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ir.builder import adopt, emit
from opsmith.runtime.ir.builtin import HostOp
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import assign


def accuracy(
    input: Tensor, label: Tensor, k: int | Tensor = 1, correct: Tensor | None = None, total: Tensor | None = None
) -> Tensor:
    """The share of rows whose label is among their `k` highest scores. `correct` and `total` receive the counts."""
    _require_tensor("static.accuracy", input)
    share, *counts = _C_ops.accuracy(*input.detach().topk(k), label)
    for count, output in zip(counts, (correct, total), strict=True):
        if output is not None:
            assign(count.reshape(output.shape), output)
    return share


def auc(
    input: Tensor,
    label: Tensor,
    curve: Literal["ROC"] = "ROC",
    num_thresholds: int = 2**12 - 1,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The area under one batch's ROC curve, and the histograms of its positive and its negative samples."""
    _require_tensor("static.auc", input)
    if (topk, slide_steps) != (1, 1):
        raise NotImplementedError("static.auc: topk and slide_steps other than 1 are not supported")
    positive, negative = (_C_ops.full([1, num_thresholds + 1], 0, "int64", place_of(input)) for _ in range(2))
    return _C_ops.auc(input.detach(), label, positive, negative, ins_tag_weight, curve, num_thresholds, 0)


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: Literal["forward", "both"] = "both",
) -> Tensor:
    """Return `input`, and print `summarize` of its elements on the `first_n` runs. For either, -1 means all.

    Its gradient is not printed, and a tensor has no layout or sequence lengths to show.
    """
    _require_tensor("static.Print", input)
    if print_phase.lower() not in ("forward", "both"):
        raise NotImplementedError(f"static.Print: print_phase={print_phase!r} is not supported; fetch the gradient")
    name, runs = input.name, itertools.count()

    def show(tensor: Tensor) -> None:
        if 0 < first_n <= next(runs):
            return
        facts = [(name, print_tensor_name), (tensor.dtype, print_tensor_type), (tensor.shape, print_tensor_shape)]
        heading = [fact for fact, is_shown in [(message, bool(message)), *facts] if is_shown]
        print(*heading, tensor.numpy().reshape(-1)[: None if summarize < 0 else summarize].tolist())

    if in_dynamic_mode():
        show(input)
    else:
        emit(HostOp(show, [adopt(input)]))
    return input


def _require_tensor(caller: str, input: object) -> None:
    if not isinstance(input, TensorBase):
        raise TypeError(f"{caller}: input must be a Tensor, got {type(input).__name__}")
