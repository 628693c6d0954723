"""Mathematical functions."""

from __future__ import annotations

from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime.methods import method, named

__all__ = ["scale", "scale_"]


@method
def scale(
    x: Any,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: None = None,
    name: str | None = None,
) -> Any:
    """`x * scale + bias`, or `(x + bias) * scale`."""
    _refuse_activation(act)
    return named(_C_ops.scale(x, scale, bias, bias_after_scale), name)


@method
def scale_(
    x: Any,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: None = None,
    name: str | None = None,
) -> Any:
    _refuse_activation(act)
    return named(_C_ops.scale_(x, scale, bias, bias_after_scale), name)


def _refuse_activation(act: object) -> None:
    if act is not None:
        raise NotImplementedError(f"scale: act={act!r} is not supported; apply the activation to the result")
