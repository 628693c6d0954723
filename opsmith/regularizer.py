"""Weight decay, as a term that an optimizer adds to the gradient after clipping."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor
from opsmith.utils.hyperparameters import require_range

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer:
    """A subclass's `__call__` returns the term to add to a parameter's gradient."""

    def __call__(self, param: Tensor, grad: Tensor, block: Block | None = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Penalty(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = require_range(self, "coeff", coeff, 0)

    @property
    def coeff(self) -> float:
        return self._coeff

    @coeff.setter
    def coeff(self, coeff: float) -> None:
        self._coeff = require_range(self, "coeff", coeff, 0)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(_Penalty):
    """Adds `coeff * sign(param)`."""

    def __call__(self, param: Tensor, grad: Tensor, block: Block | None = None) -> Tensor:
        return _C_ops.scale(_C_ops.sign(param), self._coeff)


class L2Decay(_Penalty):
    """Adds `coeff * param`. A float given as `weight_decay` means the same."""

    def __call__(self, param: Tensor, grad: Tensor, block: Block | None = None) -> Tensor:
        return _C_ops.scale(param, self._coeff)
