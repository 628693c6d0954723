"""Averages a model's gradients over the ranks, a bucket at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.runtime.ir.builder import in_dynamic_mode
from opsmith.runtime.mode import casting, mode, no_grad
from opsmith.runtime.places import place_of
from opsmith.runtime.tensor import Tensor, TensorBase, as_gradient_of
from opsmith.runtime.world import ReduceOp, world

_serial = itertools.count()


class Reducer:
    """A backward pass that reaches one of its parameters calls it at the end, eagerly or while it is traced."""

    def __init__(self, parameters: Mapping[str, Tensor], first_bytes: float, later_bytes: float, unused: bool) -> None:
        self._parameters, self._allows_unused = dict(parameters), unused
        self._limits = first_bytes, later_bytes
        self.is_on = True

    def attach(self) -> None:
        self.order = next(_serial)
        for parameter in self._parameters.values():
            parameter._reducer = self

    def announce(self) -> None:
        """A function that is being traced must learn that it depends on `is_on`."""
        if mode.handler is not None:
            mode.handler.before_gradient_access((), self)

    def __call__(self) -> None:
        self.announce()
        if not self.is_on:
            return
        with no_grad(), casting(None):
            for bucket in self._buckets(self._with_gradients()):
                flat = [parameter._grad.reshape([-1]) for parameter in bucket]
                mean = _C_ops.all_reduce_(_C_ops.concat(flat), 0, ReduceOp.AVG.value)
                for parameter, part in zip(bucket, _C_ops.split(mean, [x.size for x in bucket]), strict=True):
                    # Memory of its own, or a write to one gradient would count as a write to all.
                    parameter._grad = part.reshape(parameter.shape).clone()

    def _with_gradients(self) -> list[Tensor]:
        """The parameters that have a gradient on some rank. Those that have none here are given zeros."""
        trained = {name: parameter for name, parameter in self._parameters.items() if parameter._tracked}
        if mode.handler is not None:
            mode.handler.before_gradient_access(trained.values())
        has_one = [isinstance(parameter._grad, TensorBase) for parameter in trained.values()]
        if not self._allows_unused:
            if not all(has_one):
                name = list(trained)[has_one.index(False)]
                raise RuntimeError(f"DataParallel: {name!r} got no gradient; pass find_unused_parameters=True")
            return list(trained.values())
        if not in_dynamic_mode():  # which parameters get a gradient would have to be settled at each call
            raise NotImplementedError("DataParallel: with find_unused_parameters, call backward() outside to_static")
        world.all_reduce(np.array(has_one, bool), anywhere := np.empty(len(has_one), bool), ReduceOp.MAX)
        used = list(itertools.compress(trained.values(), anywhere))
        for parameter in used:
            if not isinstance(parameter._grad, Tensor):
                zeros = _C_ops.full(parameter.shape, 0, parameter.dtype, place_of(parameter))
                parameter._grad = as_gradient_of(parameter, zeros)
        return used

    def _buckets(self, parameters: list[Tensor]) -> Iterator[list[Tensor]]:
        kinds: dict[Any, list[Tensor]] = {}
        for parameter in parameters:
            kinds.setdefault((parameter._grad.dtype, parameter._layout.backend), []).append(parameter)
        for (dtype, _), members in kinds.items():
            bucket: list[Tensor] = []
            room = self._limits[0]
            for parameter in members:
                size = parameter.size * dtype.itemsize
                if bucket and size > room:
                    yield bucket
                    bucket, room = [], self._limits[1]
                bucket.append(parameter)
                room -= size
            yield bucket
