"""The layer that keeps one model the same on every rank."""

from __future__ import annotations

import contextlib
import itertools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.distributed.job import require_no_group
from opsmith.distributed.reducer import Options, Reducer, depend_on
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.core.mode import in_dynamic_mode, mode
from opsmith.runtime.core.mpi import world
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.tensor import Tensor

_numbers = itertools.count(1)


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
        label = f"DataParallel {next(_numbers)}, a {type(layers).__name__}"
        self._options = Options(label, *limits, bool(find_unused_parameters))
        self._own_reducer = Reducer(layers, self._options)
        if world.size > 1:
            self._own_reducer.start()

    def __setstate__(self, state: Mapping[str, object]) -> None:
        vars(self).update(state)
        if self._own_reducer is None:  # a deep copy, which one rank may make alone
            self._options = self._options._replace(label=f"a copy of {self._options.label}")
            self._own_reducer = Reducer(self._layers, self._options)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if getattr(mode.handler, "makes_variables", False) and mode.grad_enabled:
            raise NotImplementedError("DataParallel cannot average a static program's gradients; use all_reduce")
        if world.size == 1 or not mode.grad_enabled:
            return self._layers(*inputs, **kwargs)
        reducer = self._own_reducer
        if reducer.has_started:
            reducer.adopt_new(reducer.parameters())
        output = self._layers(*inputs, **kwargs)
        if self._options.allows_unused and in_dynamic_mode():
            trained = {parameter for parameter in reducer.parameters() if parameter._tracked}
            reducer.is_awaited = bool(trained) and not _depends_on(output, trained)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """A `backward()` in this block only adds to the rank's own gradients. The next one outside averages the sum."""
        switch = self._own_reducer.switch
        depend_on(switch)
        before, switch.is_on = switch.is_on, False
        try:
            yield
        finally:
            switch.is_on = before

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


def _depends_on(output: object, parameters: set[Tensor]) -> bool:
    """Whether a gradient can flow from the output to one of the parameters."""
    edges = [x._edge or x for x in flatten_nest(output)[0] if isinstance(x, Tensor) and x._tracked]
    seen = set()
    for edge in edges:  # breadth first, since the last layer's parameters are near
        if not isinstance(edge, tuple):
            if edge in parameters:
                return True
        elif edge[0] not in seen:
            seen.add(edge[0])
            edges.extend(edge[0].edges)
    return False


def _bytes(name: str, mebibytes: Any) -> float:
    if isinstance(mebibytes, bool) or not isinstance(mebibytes, numbers.Real) or not float(mebibytes) > 0:
        raise ValueError(f"DataParallel: {name} must be a positive number of MiB, got {mebibytes!r}")
    return float(mebibytes) * 2**20
