"""Ops called from PyTorch: the fixed cost of a call, and a fused activation with its derived gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import generated_library

_SPEC = """\
- op : gated
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : gated
  backward : auto
"""
_KERNELS = """\
import math

from opsmith.runtime import elementwise


@elementwise
def gated(x):
    return x * math.tanh(0.5 * x + 1) + x
"""
Activation = Callable[[Any], Any]


def _eager() -> Activation:
    import torch

    return lambda x: x * torch.tanh(0.5 * x + 1) + x


def _compiled() -> Activation:
    import torch

    compiled: Activation = torch.compile(_eager(), fullgraph=True, dynamic=False)
    return compiled


@functools.cache
def _exported() -> Activation:
    import opsmith.torch

    generated_library("bench_ops", _SPEC, _KERNELS)
    gated: Activation = opsmith.torch.register("bench_ops").gated
    return gated


@functools.cache
def _custom_op() -> Activation:
    """The same kernels, launched by the same code on the same memory, and called as directly as ours."""
    import torch

    from opsmith.runtime.ir.derived_op import gradient_class
    from opsmith.runtime.ops.library import libraries
    from opsmith.torch.export import op_classes, part

    _exported()
    op_class = op_classes(libraries["bench_ops.generated"])["gated"]
    forward, backward = part(op_class).run, part(gradient_class(op_class.definition)).run
    op = torch.library.custom_op("peer::gated", lambda x: forward((x,)), mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_autograd(
        lambda ctx, grad: backward((*ctx.saved_tensors, grad, [True])),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    gated: Activation = torch.ops.peer.gated
    return gated


def _call(make: Callable[[], Activation], requires_grad: bool) -> Work:
    import torch

    work = partial(make(), torch.randn(16, requires_grad=requires_grad))
    work()
    return work


def _both_ways(make: Callable[[], Activation]) -> Work:
    import torch

    activation, x, grad = make(), torch.randn(1_000_000, requires_grad=True), torch.randn(1_000_000)

    def work() -> Any:
        return torch.autograd.grad(activation(x), x, grad)

    torch.testing.assert_close(work(), torch.autograd.grad(_eager()(x), x, grad), rtol=1e-4, atol=1e-4)
    return work


def cases() -> list[Case]:
    calls = [
        Case(name, 2, {"opsmith": partial(_call, _exported, grad), "torch:custom_op": partial(_call, _custom_op, grad)})
        for name, grad in [("exported op, 16 elements", False), ("exported op, 16 elements, requires_grad", True)]
    ]
    ours, name = partial(_both_ways, _exported), "activation and its gradient, 1M elements"
    return [
        *calls,
        Case(f"{name}, against eager", 2, {"opsmith": ours, "torch": partial(_both_ways, _eager)}),
        Case(f"{name}, against compiled", 1, {"opsmith": ours, "torch:compile": partial(_both_ways, _compiled)}),
    ]
