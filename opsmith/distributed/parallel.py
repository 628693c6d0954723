"""The layer that keeps one model the same on every rank."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any

from opsmith import _C_ops
from opsmith.distributed.job import require_no_group
from opsmith.distributed.reducer import Reducer
from opsmith.nn.layer import Layer
from opsmith.runtime.mode import casting, mode
from opsmith.runtime.tensor import Tensor
from opsmith.runtime.world import world
from opsmith.tensor.creation import load_into


class DataParallel(Layer):
    """Starts `layers` from rank 0's parameters and buffers, and averages its gradients after each `backward()`.

    Gradients travel in buckets of up to `comm_buffer_size` MiB, and those of the first parameters in one of up to
    `last_comm_buffer_size`. A parameter may go without a gradient only with `find_unused_parameters`.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: None = None,
    ) -> None:
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel: layers must be a Layer, got {type(layers).__name__}")
        if strategy is not None:
            raise NotImplementedError("DataParallel: mpiexec lays out the job, so strategy must be None")
        require_no_group("DataParallel", group)
        limits = _bytes("last_comm_buffer_size", last_comm_buffer_size), _bytes("comm_buffer_size", comm_buffer_size)
        state = layers.parameters() + layers.buffers()
        if not all(isinstance(tensor, Tensor) for tensor in state):
            raise TypeError("DataParallel: the layer must be made in eager mode; in a program, use all_reduce")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self.training = layers, layers.training
        self._reducer = Reducer(dict(layers.named_parameters()), *limits, bool(find_unused_parameters))
        if world.size > 1:
            world.meet(f"DataParallel({len(state)} tensors)")
            with casting(None):
                for tensor in state:
                    load_into(tensor, _C_ops.broadcast(tensor.detach()))
            self._reducer.attach()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if world.size > 1:  # a copied parameter belongs to no reducer
            self._reducer.attach()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if getattr(mode.handler, "makes_variables", False) and mode.grad_enabled:
            raise NotImplementedError("DataParallel cannot average a static program's gradients; use all_reduce")
        return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """A `backward()` in this block only adds to the rank's own gradients. The next one outside averages the sum."""
        self._reducer.announce()
        before, self._reducer.is_on = self._reducer.is_on, False
        try:
            yield
        finally:
            self._reducer.is_on = before

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """The wrapped layer's own state, so that a checkpoint loads with or without the wrapper."""
        state = self._layers.state_dict(destination, include_sublayers, structured_name_prefix, use_hook, keep_vars)
        return super().state_dict(state, False, structured_name_prefix, use_hook, keep_vars)


def _bytes(name: str, mebibytes: Any) -> float:
    if isinstance(mebibytes, bool) or not isinstance(mebibytes, numbers.Real) or not float(mebibytes) > 0:
        raise ValueError(f"DataParallel: {name} must be a positive number of MiB, got {mebibytes!r}")
    return float(mebibytes) * 2**20
