"""The tensors that an optimizer keeps for each parameter."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.paddle_hooks import PaddleHooks
from opsmith.optimizer.tables import ByParameter
from opsmith.runtime.core import naming
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.eager.placement import move_in_place, place_of
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase


class Accumulators(PaddleHooks):
    """A part of `Optimizer`: its accumulators and master weights."""

    def __init__(self, name: str | None) -> None:
        super().__init__()
        self._name = name or type(self).__name__.lower()
        self._accumulators: dict[str, dict[Any, Any]] = {}
        self._master_weights: dict[Tensor, Tensor] = {}
        self._owners: dict[TensorBase, Tensor] = {}  # the parameter of each master weight

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: object = None,
        device: object = None,
    ) -> Any:
        """State for one parameter, by default of its shape and dtype (float32 for half precision).

        It is dense and on the parameter's device, whatever Paddle's `type` and `device` say.
        """
        param = self._owners.get(param, param)
        dtype = param.dtype.compute if dtype is None else as_dtype(dtype)
        value = fill_value if isinstance(fill_value, Value) else float(fill_value)
        table = self._accumulators.setdefault(name, ByParameter())
        if param not in table:
            table[param] = builder.variable(
                naming.generate(f"{param.name}_{self._name}_{name}"),
                lambda: _C_ops.full(param.shape if shape is None else shape, value, dtype, place_of(param)),
                is_parameter=False,
            )
        return table[param]

    def _create_master_weight(self, param: Tensor) -> Tensor:
        """The float32 copy of a half-precision parameter, which is made at the first call."""
        if param not in self._master_weights:
            name, initial = f"{param.name}_master", functools.partial(_C_ops.cast, param, "float32")
            master = builder.variable(naming.generate(name), initial, is_parameter=False)
            self._master_weights[param], self._owners[master] = master, param
        return self._master_weights[param]

    def _add_accumulators(self, parameters: Sequence[Any], *zeros: str, **scalars: float) -> None:
        """For each parameter, zeros of its shape under these names, and one-element state with these values."""
        for param in parameters:
            for name in zeros:
                self._add_accumulator(name, param)
            for name, value in scalars.items():
                self._add_accumulator(name, param, fill_value=value, shape=[1])

    def _get_accumulator(self, name: str, param: Any) -> Any:
        try:
            return self._accumulators[name][self._owners.get(param, param)]
        except KeyError:
            raise KeyError(f"{param.name} has no accumulator {name!r}; add it in _create_accumulators") from None

    def _get_accumulators(self, param: Any, *names: str) -> list[Any]:
        """The parameter's state under these names, with None for what it lacks."""
        return [self._accumulators.get(name, {}).get(param) for name in names]

    def _master(self, param: Any) -> tuple[Any, bool]:
        """An op's `master_param` and `multi_precision`."""
        master = self._master_weights.get(param)
        return master, master is not None

    def _follow_parameters(self) -> None:
        """Bring the state to the devices that its parameters have been moved to."""
        for table in (*self._accumulators.values(), self._master_weights):
            for param, held in table.items():
                if isinstance(param, Tensor) and isinstance(held, Tensor):
                    move_in_place(held, param._layout.backend)
