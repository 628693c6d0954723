"""Runs opsmith's own Python on PyTorch tensors: gradient rules, composite rules and `invoke`.

Each op that they call goes to PyTorch, which can therefore trace it and differentiate it again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

import opsmith.tensor  # noqa: F401 - a rule may use any method of a tensor
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.torch import bridge
from opsmith.torch.shapes import each, meta_of, revealed


class Operand(TensorBase):
    """A PyTorch tensor as a rule sees it."""

    __slots__ = ("_is_number", "_meta", "tensor")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self._meta: Meta | None = None
        self._is_number = False

    @property
    def meta(self) -> Meta:
        if self._meta is None:
            self._meta = meta_of(self.tensor, "an operand")
        return self._meta

    @property
    def stop_gradient(self) -> bool:  # type: ignore[override]
        return not self.tensor.requires_grad

    def detach(self) -> Operand:
        return Operand(self.tensor.detach())


def _taking_symbols(name: str) -> Callable[[Operand, Any], Any]:
    def apply(self: Operand, other: Any) -> Any:
        if isinstance(other, (torch.SymInt, torch.SymFloat)):  # as in `grad / x.shape[0]`
            is_real = isinstance(other, torch.SymFloat) or self.is_floating_point()
            dtype = torch.float64 if is_real else torch.int64
            other = Operand(torch.scalar_tensor(other, dtype=dtype, device=rule_device()))
        return getattr(TensorBase, name)(self, other)

    return apply


for _name in ("add", "sub", "mul", "truediv", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Operand, _method, _taking_symbols(_method))


def rule_device() -> torch.device:
    """Where the constants of the running rule belong."""
    return getattr(mode.handler, "device", bridge.CPU)


def wrap(value: Any) -> Any:
    """An empty list is an absent one."""
    return [*map(wrap, value)] or None if isinstance(value, list) else None if value is None else Operand(value)


def unwrap(value: Any) -> Any:
    return each(_tensor_of, value)


def _tensor_of(value: Any) -> Any:
    if isinstance(value, Tensor):  # a constant that a rule has made from an array
        return torch.tensor(value.tolist(), dtype=bridge.TO_TORCH[value.dtype], device=rule_device())
    return None if value is None else value.tensor


class Router:
    """The handler of `_C_ops` calls while a rule runs. `find` gives the export of an op."""

    builds_program = False

    def __init__(self, find: Callable[[Any], Any], device: torch.device, *, direct: bool) -> None:
        self.find, self.device, self.direct = find, device, direct

    def __call__(self, op_class: Any, *arguments: Any) -> Any:
        export = self.find(op_class)
        op, signature = export.op, export.signature
        inputs, attributes = arguments[: signature.count], arguments[signature.count :]
        op.check_inputs(inputs, TensorBase)
        call = signature.to_torch([*map(unwrap, inputs), *(_attribute(op, i, x) for i, x in enumerate(attributes))])
        if self.device is bridge.CUDA and not op.inputs:
            call = [
                self.device if x is None and a.type == "Place" else x for a, x in zip(op.attributes, call, strict=True)
            ]
        outputs = [*map(wrap, signature.unpack(export.run(call) if self.direct else export.overload(*call)))]
        if signature.inplace:
            outputs = [new if at is None else arguments[at] for at, new in zip(op.targets, outputs, strict=True)]
        return op.returned(outputs)

    def before_host_access(self) -> None:
        pass

    def before_gradient_access(self, tensors: Iterable[Any], owner: object = None) -> None:
        pass

    def before_gradient_read(self, tensor: Any) -> None:
        pass

    def run(self, rule: Callable[..., Any], *arguments: Any) -> Any:
        """Call `rule` with this handler, whatever mode opsmith itself is in."""
        state = vars(mode)
        before = state.copy()
        state.update(route=self, handler=self, amp=None, watchers=(), grad_enabled=torch.is_grad_enabled())
        try:
            return rule(*arguments)
        finally:
            state.update(before)


def _attribute(op: Any, index: int, value: Any) -> Any:
    value = revealed(value)
    if isinstance(value, (torch.SymInt, torch.SymFloat)) and op.attributes[index].type == "Scalar":
        return value
    if isinstance(value, torch.SymFloat):
        value = float(value)
    items: Sequence[Any] | None = value if isinstance(value, (list, tuple)) else None
    return op.attribute(index, value if items is None else [*map(revealed, items)])
