"""Averages a model's gradients over the ranks, a bucket at a time."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from opsmith import _C_ops
from opsmith.distributed.collectives import meet
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import Parameter
from opsmith.runtime.autograd.selected_rows import Rows, counted_rows, row_counts
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, mode, no_grad
from opsmith.runtime.core.mpi import ReduceOp, world
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.gradients.presence import any_of, constant_flag
from opsmith.runtime.tensor import Tensor, TensorBase, as_gradient_of
from opsmith.tensor.creation import load_into

if TYPE_CHECKING:
    from opsmith.jit.tracer import Tracer

_NO_GRADIENT = "DataParallel: {!r} got no gradient; pass find_unused_parameters=True"
_ABSENT, _ROWS, _DENSE = range(3)  # what a rank has of a gradient; the ranks go by the largest
_serial = itertools.count()
_reducers: weakref.WeakValueDictionary[int, Reducer] = weakref.WeakValueDictionary()  # the oldest first


class Options(NamedTuple):
    label: str  # the same on every rank
    first_bytes: float
    later_bytes: float
    allows_unused: bool


@dataclass
class Switch:
    """What `no_sync` turns off. It is an object of its own, so that a trace can depend on it alone."""

    is_on: bool = True


class Reducer:
    """Serves whichever parameters its layer has at the time. They and the layer keep it alive, as a wrapper may not."""

    def __init__(self, layer: Layer, options: Options) -> None:
        self.layer, self.options, self.switch = layer, options, Switch()
        self.has_started = False
        self.is_awaited = False  # the other ranks' next backward pass may reach the layer, though ours cannot
        self.is_behind = False  # it holds gradients from under `no_sync`
        vars(layer)["_reducer"] = _reducers[next(_serial)] = self
        world.reducers.average = _average
        world.reducers.epoch += 1

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copy of the layer is not wrapped."""
        return type(None), ()

    def parameters(self) -> dict[Tensor, str]:
        return {tensor: name for name, tensor in self.layer.named_parameters() if isinstance(tensor, Tensor)}

    def start(self) -> None:
        """Give every rank the parameters and buffers of rank 0."""
        self._adopt(list(self.parameters()), self.layer.buffers())

    def adopt_new(self, parameters: Iterable[Tensor]) -> None:
        """The same for the parameters that have been added since."""
        if new := [parameter for parameter in parameters if parameter._reducer is None]:
            self._adopt(new, [])

    def _adopt(self, parameters: list[Tensor], buffers: list[Tensor]) -> None:
        world.meet(f"DataParallel({len(parameters) + len(buffers)} tensors)")
        with handled_by(None), casting(None):
            for tensor in parameters + buffers:
                shared = _C_ops.broadcast(tensor.detach())
                if not np.array_equal(shared._host(), tensor._host()):  # a write would spoil a graph that has saved it
                    load_into(tensor, shared)
        for parameter in parameters:
            parameter._reducer = self
        self.has_started = True

    def average(self, parameters: dict[Tensor, str], reached: set[Tensor]) -> None:
        depend_on(self.switch)
        if in_dynamic_mode():
            self.is_awaited, self.is_behind = False, not self.switch.is_on
        if not self.switch.is_on:
            return
        self.adopt_new(parameters)
        # One that was frozen between the two passes has a gradient too.
        trained = {tensor: name for tensor, name in parameters.items() if tensor._tracked or tensor in reached}
        if mode.handler is not None:
            mode.handler.before_gradient_access(trained)
        may_lack = self.options.allows_unused or not reached
        if not may_lack:
            _require_gradients(trained)
        names = zlib.crc32(ascii(list(trained.values())).encode())
        with no_grad(), casting(None):
            # Sizes alone would not tell one model, or one choice of frozen parameters, from another.
            meet(f"the gradients of {self.options.label} ({len(trained)} trainable parameters, checksum {names:08x})")
            if not may_lack:
                self._exchange(list(trained))
            elif not in_dynamic_mode():
                flags = _flags_of_use(list(trained))
                self._exchange(list(trained))
                for parameter, flag in zip(trained, flags, strict=True):
                    parameter._grad.presence = (flag,)
            else:
                self._exchange(_used_anywhere(list(trained)))

    def _exchange(self, parameters: list[Tensor]) -> None:
        sparse = {parameter: rows for parameter in parameters if (rows := parameter._grad._rows) is not None}
        for parameter, rows in sparse.items():
            parameter._grad = _mean_of_rows(rows)
        for bucket in self._buckets([parameter for parameter in parameters if parameter not in sparse]):
            flat = [parameter._grad.reshape([-1]) for parameter in bucket]
            mean = _C_ops.all_reduce_(_C_ops.concat(flat), 0, ReduceOp.AVG.value)
            for parameter, part in zip(bucket, _C_ops.split(mean, [x.size for x in bucket]), strict=True):
                # Memory of its own, or a write to one gradient would count as a write to all.
                parameter._grad = part.reshape(parameter.shape).clone()

    def _buckets(self, parameters: list[Tensor]) -> Iterator[list[Tensor]]:
        kinds: dict[Any, list[Tensor]] = {}
        for parameter in parameters:
            kinds.setdefault((parameter._grad.dtype, parameter._layout.backend), []).append(parameter)
        for (dtype, _), members in kinds.items():
            bucket: list[Tensor] = []
            room = self.options.first_bytes
            for parameter in members:
                size = parameter.size * dtype.itemsize
                if bucket and size > room:
                    yield bucket
                    bucket, room = [], self.options.later_bytes
                bucket.append(parameter)
                room -= size
            yield bucket


def _mean_of_rows(rows: Rows) -> Tensor:
    """Every rank's rows. A trace cannot ask how many those are, and so exchanges the whole gradient."""
    if not in_dynamic_mode():
        mean = _C_ops.all_reduce(_C_ops.rows_to_dense(rows.indices, rows.values, rows.height), 0, ReduceOp.AVG.value)
        return counted_rows(mean, _C_ops.all_reduce(row_counts(rows)))
    most = np.array([len(rows.indices)])
    world.all_reduce(most, most, ReduceOp.MAX)
    unused, place = int(most[0]) - len(rows.indices), place_of(rows.values)
    indices = _C_ops.concat([rows.indices, _C_ops.full([unused], -1, "int64", place)])
    values = _C_ops.concat([rows.values, _C_ops.full([unused, *rows.values.shape[1:]], 0, rows.values.dtype, place)])
    return Rows(_C_ops.all_gather(indices), _C_ops.all_gather(values) / world.size, rows.height).as_tensor()


def depend_on(state: object) -> None:
    """Tell a function that is being traced."""
    if mode.handler is not None:
        mode.handler.before_gradient_access((), state)


def _require_gradients(parameters: dict[Tensor, str]) -> None:
    for parameter, name in parameters.items():
        grad = parameter._grad
        if not isinstance(grad, TensorBase):
            raise RuntimeError(_NO_GRADIENT.format(name))
        if isinstance(grad, Value):  # it may exist on some runs only
            cast("Tracer", mode.handler).require_presence(grad, _NO_GRADIENT.format(name))


def _used_anywhere(parameters: list[Tensor]) -> list[Tensor]:
    """The parameters that have a gradient on some rank. Those that have none here are given zeros."""
    kinds = np.array([_kind_of(parameter._grad) for parameter in parameters], np.int8)
    world.all_reduce(kinds, kinds, ReduceOp.MAX)
    for parameter, kind in zip(parameters, kinds, strict=True):
        if isinstance(parameter._grad, Tensor):
            parameter._grad = parameter._grad.to_dense() if kind == _DENSE else parameter._grad
        elif kind != _ABSENT:
            parameter._grad = _zero_gradient(parameter) if kind == _DENSE else _no_rows(parameter)
    return list(itertools.compress(parameters, kinds))


def _kind_of(grad: object) -> int:
    return _ABSENT if not isinstance(grad, Tensor) else _DENSE if grad._rows is None else _ROWS


def _no_rows(parameter: Tensor) -> object:
    height, *rest = parameter.shape
    place = place_of(parameter)
    rows = Rows(_C_ops.full([0], 0, "int64", place), _C_ops.full([0, *rest], 0, parameter.dtype, place), height)
    return as_gradient_of(parameter, rows.as_tensor())


def _flags_of_use(parameters: list[Tensor]) -> list[Tensor]:
    """The same in a trace, where only a run can tell. So all get a gradient, and a bool that says if it counts."""
    tracer, has_one = cast("Tracer", mode.handler), []
    for parameter in parameters:
        grad = tracer.gradient_for_update(parameter)
        flags = tracer.presence_of(parameter)
        has_one.append(any_of(flags) if flags else constant_flag(grad is not None))
        if grad is None:
            parameter._grad = _zero_gradient(parameter)
    anywhere = _C_ops.all_reduce(_C_ops.stack(has_one), 0, ReduceOp.MAX.value)
    return [anywhere[index] for index in range(len(parameters))]


def _zero_gradient(parameter: Tensor) -> object:
    return as_gradient_of(parameter, _C_ops.full(parameter.shape, 0, parameter.dtype, place_of(parameter)))


def _average(leaves: set[Tensor]) -> None:
    """End a backward pass, eager or traced, by calling the reducers that it concerns, the oldest first."""
    parameters = {reducer: reducer.parameters() for reducer in _reducers.values()}
    reached = _without_repeats({reducer: leaves.intersection(own) for reducer, own in parameters.items()})
    is_eager, is_synced = in_dynamic_mode(), any(reducer.switch.is_on for reducer in reached)
    if not is_eager and any(isinstance(leaf, Parameter) for leaf in leaves.difference(*reached.values())):
        for reducer in parameters:  # such a parameter may yet be given to one of them
            for layer in reducer.layer.sublayers(include_self=True):
                depend_on(layer._parameters)
                depend_on(layer._sub_layers)
    for reducer, own in parameters.items():
        is_due = is_eager and (reducer.is_awaited or (reducer.is_behind and is_synced))
        if reducer in reached or is_due:
            reducer.average(own, reached.get(reducer, set()))


def _without_repeats(reached: dict[Reducer, set[Tensor]]) -> dict[Reducer, set[Tensor]]:
    """Wrappers may share parameters. One is left out if newer ones, or a larger one, average all that it would."""
    needed: dict[Reducer, set[Tensor]] = {}
    for reducer, own in reversed(reached.items()):
        if own.difference(*needed.values()):
            needed[reducer] = own
    return {reducer: own for reducer, own in needed.items() if not any(own < other for other in needed.values())}
