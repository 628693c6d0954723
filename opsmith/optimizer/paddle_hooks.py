"""The protected names that optimizers written for Paddle use, beyond those that the built-in ones need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor

if TYPE_CHECKING:
    from opsmith.optimizer.optimizer import Pair
    from opsmith.optimizer.rates import Rates


class PaddleHooks:
    """A part of `Optimizer`."""

    _weight_decay: Any
    _rates: Rates

    def __init__(self) -> None:
        self._already_create_accumulator: set[str] = set()  # a subclass notes its parameters' names here
        self._auxiliary_vars: dict[str, object] = {}

    @property
    def regularization(self) -> object:
        return self._weight_decay

    @regularization.setter
    def regularization(self, decay: object) -> None:
        self._weight_decay = decay

    def _update_param_group(self, parameters: Mapping[str, Any]) -> object:
        """Take on a group's options, or else those of `_default_dict`. It is called before that group's hooks."""
        return parameters.get("params")

    def _get_accumulator_master(self: Any, name: str, param: Tensor) -> Tensor:
        """The same as `_get_accumulator`, since a parameter and its master weight share their state."""
        accumulator: Tensor = self._get_accumulator(name, param)
        return accumulator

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
        self: Any,
        loss: object,
        startup_program: object,
        params_grads: Iterable[Pair] | Mapping[str, Any],
        param_group_idx: int = 0,
    ) -> list[Any]:
        """`apply_gradients`, which finds each parameter's group by itself."""
        pairs = params_grads["params"] if isinstance(params_grads, Mapping) else params_grads
        ops: list[Any] = self.apply_gradients(pairs)
        return ops

    def zero_grad(self: Any, set_to_none: bool = True) -> None:
        """`clear_grad`, as PyTorch names it."""
        self.clear_grad(not set_to_none)
