"""The protected names that optimizers written for Paddle use, beyond those that the built-in ones need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, cast

from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor

if TYPE_CHECKING:
    from opsmith.optimizer.optimizer import Pair
    from opsmith.optimizer.rates import Rates
    from opsmith.runtime.ir.spec_op import SpecOp


class PaddleHooks:
    """A part of `Optimizer`."""

    _weight_decay: object
    _rates: Rates

    if TYPE_CHECKING:  # what it needs of `Optimizer`

        def _get_accumulator(self, name: str, param: Tensor) -> Tensor: ...
        def apply_gradients(self, params_grads: Iterable[Pair]) -> list[SpecOp]: ...
        def clear_grad(self, set_to_zero: bool = True) -> None: ...

    def __init__(self) -> None:
        self._already_create_accumulator: set[str] = set()  # a subclass notes its parameters' names here
        self._auxiliary_vars: dict[str, object] = {}

    @property
    def regularization(self) -> object:
        return self._weight_decay

    @regularization.setter
    def regularization(self, decay: object) -> None:
        self._weight_decay = decay

    def _update_param_group(self, parameters: Mapping[str, object]) -> object:
        """Take on a group's options, or else those of `_default_dict`. It is called before that group's hooks."""
        return parameters.get("params")

    def _get_accumulator_master(self, name: str, param: Tensor) -> Tensor:
        """The same as `_get_accumulator`, since a parameter and its master weight share their state."""
        return self._get_accumulator(name, param)

    def _is_dtype_fp16_or_bf16(self, dtype: DTypeLike) -> bool:
        return as_dtype(dtype).is_half

    def _global_learning_rate(self, program: object = None) -> Tensor:
        """The rate, with no group's or parameter's multiple, as a tensor that is kept up to date."""
        return self._rates.tensor(1.0, as_dtype("float32"), None)

    def _set_auxiliary_var(self, key: str, val: object) -> None:
        self._auxiliary_vars[key] = val

    def _get_auxiliary_var(self, key: str) -> object:
        return self._auxiliary_vars.get(key)

    def _apply_optimize(
        self,
        loss: object,
        startup_program: object,
        params_grads: Iterable[Pair] | Mapping[str, object],
        param_group_idx: int = 0,
    ) -> list[SpecOp]:
        """`apply_gradients`, which finds each parameter's group by itself."""
        pairs = params_grads["params"] if isinstance(params_grads, Mapping) else params_grads
        return self.apply_gradients(cast("Iterable[Pair]", pairs))

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad`, as PyTorch names it."""
        self.clear_grad(not set_to_none)
