"""The ops that the runtime itself needs. An op's spec claims a role, and generated code registers it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opsmith.runtime.ir.core import Value
    from opsmith.runtime.tensor import Tensor


class _Roles:
    add: Callable[..., Any]  # (x, y): sums gradients
    add_at_strides: Callable[..., Tensor]  # (x, like, shape, strides, bytes): the gradient of a self-overlapping view
    assign_: Callable[..., object]  # (x, target): writes back the results of an in-place op that is made of others
    cast: Callable[..., Any]  # (x, dtype)
    concat: Callable[..., Tensor]  # (tensors): joins gradients that are stored as rows
    copy: Callable[..., Any]  # (x): a contiguous, differentiable copy
    full: Callable[..., Any]  # (shape, value, dtype, place): constants
    full_like: Callable[..., Any]  # (x, value)
    int_array: Callable[..., Any]  # (values): constant IntArray operands
    merge_rows: Callable[..., tuple[Tensor, Tensor]]  # (indices, values, round_up): sums values by index
    nonzero_rows: Callable[..., Tensor]  # (counts): the indices of the rows that are counted
    reduce_as: Callable[..., Any]  # (x, target): sums a gradient back to a broadcast input's shape
    rows_to_dense: Callable[..., Tensor]  # (indices, values, height)
    scale: Callable[..., Any]  # (x, factor, bias): arithmetic with Python numbers
    select: Callable[..., Any]  # (condition, x, y): clears the gradient of overwritten elements
    transpose: Callable[..., Value]  # (x, perm): moves the channels of images
    unsqueeze: Callable[..., Value]  # (x, axes): gives a bias the rank of an image
    view_as: Callable[..., Any]  # (x, like): detaches a program's value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise RuntimeError(f"no op has claimed the role {name!r}; import opsmith.tensor for the built-in ones")


roles = _Roles()


def role(name: str, binding: Callable[..., Any]) -> None:
    if name not in _Roles.__annotations__:
        raise ValueError(f"unknown role {name!r}; the roles are {', '.join(_Roles.__annotations__)}")
    claim(roles, name, binding, f"the role {name!r}")


def claim(owner: Any, name: str, function: Callable[..., Any], what: str) -> None:
    """Set an attribute, unless another library has set it: one library must not change another's results."""
    holder = vars(owner).get(name)
    if holder is not None and getattr(holder, "__module__", None) != function.__module__:
        raise ValueError(f"{function.__module__} claims {what}, which is taken")
    setattr(owner, name, function)
