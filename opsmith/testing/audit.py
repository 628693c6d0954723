"""An interpreter that watches every access to memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from opsmith.runtime.interpreter.plan_interpreter import Array, Frame, Interpreter
from opsmith.runtime.interpreter.python_kernels import Copier, Elements, NeedsCompiler, storable
from opsmith.runtime.plans.buffer import Buffer, Pointer
from opsmith.runtime.plans.marks import Marked
from opsmith.runtime.plans.plan import Call, Launch, PerTensor, Sweep
from opsmith.runtime.tensor import Tensor
from opsmith.testing.verdicts import Check, Fault


class FloatIndex(TypeError):
    """A float was used as an index, so some input was probably meant to hold integers."""


class WrongRank(IndexError):
    """An array has fewer axes than the kernel indexes. The compiler refuses that, so no memory is at risk."""


class _CheckedElements(Elements):
    """NumPy would wrap a negative index and clip a slice. Those count only if written with a minus sign."""

    def __getitem__(self, index: Any) -> Any:
        self._check(index, "reads")
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._check(index, "writes")
        super().__setitem__(index, value)

    def _check(self, index: Any, verb: str) -> None:
        items = index if isinstance(index, tuple) else (index,)
        spare = self.array.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise WrongRank(f"too many indices for an array of shape {list(self.array.shape)}")
        negated = self.negated if len(self.negated) == len(items) else ((False, False),) * len(items)
        axis = 0
        for item, (low, high) in zip(items, negated, strict=True):
            if item is None or item is ...:
                axis += spare * (item is ...)
                continue
            if isinstance(item, np.ndarray) and item.dtype == bool:
                return
            size = self.array.shape[axis]
            if isinstance(item, slice):
                ends = (item.start, low), (item.stop, high or (item.step or 1) < 0)
                if any(end is not None and not -size * wraps <= end <= size for end, wraps in ends):
                    shown = ":".join("" if end is None else str(end) for end, _ in ends)
                    raise self._fault(f"{verb} the slice {shown}", axis, "; if it is meant to be cut short, use min()")
            elif (indices := np.asarray(item)).dtype.kind == "f":
                raise FloatIndex(f"the float {item} is used as an index")
            elif (outside := indices[(indices < -size * low) | (indices >= size)]).size:
                wraps = "; to count from the end, write the index with a minus sign" * bool(-size <= outside[0] < 0)
                raise self._fault(f"{verb} index {outside[0]}", axis, wraps)
            axis += 1

    def _fault(self, access: str, axis: int, advice: str) -> Fault:
        where = f"on axis {axis} of an array of shape {list(self.array.shape)}"
        return Fault(Check.BOUNDS, f"it {access} {where}{advice or '; check the loop, and what infer_meta gives'}")


class _CheckedFlat(_CheckedElements):
    """`array.flat`, which in compiled code never counts from the end."""

    def __setitem__(self, index: Any, value: Any) -> None:
        self._check(index, "writes")
        self.array[index] = storable(value, cast(Array, self.array.base).dtype)

    def _check(self, index: Any, verb: str) -> None:
        size = len(self.array)
        if isinstance(index, (int, np.integer)) and not 0 <= index < size:
            raise Fault(Check.BOUNDS, f"it {verb} flat index {index} of an array of {size} elements")


class _CheckingCopier(Copier):
    def _subscripted(self, value: Any, negated: tuple[tuple[bool, bool], ...]) -> Any:
        if isinstance(value, np.flatiter):
            return _CheckedFlat(cast(Array, value), negated)
        return super()._subscripted(value, negated)


_CHECKING = _CheckingCopier(_CheckedElements)


class Auditor(Interpreter):
    """Raises a Fault at an access out of bounds, or a write to a protected tensor."""

    def __init__(self, fill: int) -> None:
        super().__init__(fill)
        self.unseen: set[str] = set()  # kernels that had to run compiled
        self._protected: dict[object, str] = {}

    def protect(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        self._protected.update((tensor._storage, name) for name, tensor in tensors)

    def copier(self, marked: Marked) -> Copier:
        """Built-in kernels clip slices on purpose, and an author who calls one could do nothing about it."""
        return super().copier(marked) if marked.is_built_in else _CHECKING

    def tensor(self, buffer: Buffer, frame: Frame) -> Tensor:
        base = frame[buffer.slot]
        low, high = _span(base._layout, 0)
        start, end = _span(buffer, buffer.offset)
        if buffer.size and (start < low or end > high):
            window = f"a window of shape {list(buffer.shape)} and strides {list(buffer.strides)}"
            raise Fault(Check.BOUNDS, f"{window} covers bytes {start} to {end} of memory that has {low} to {high}")
        return super().tensor(buffer, frame)

    def array(self, buffer: Buffer, frame: Frame) -> Array:
        array = super().array(buffer, frame)
        array.flags.writeable = frame[buffer.slot]._storage not in self._protected
        return array

    def launch(self, launch: Launch, frame: Frame) -> None:
        for buffer in _buffers((launch.inputs, launch.outputs)):
            self.tensor(buffer, frame)
        if written := self._protected_among(launch.outputs, frame):
            raise _undeclared(written)
        try:
            super().launch(launch, frame)
        except NeedsCompiler:
            assert isinstance(launch, (Sweep, Call))
            marked = launch.body if isinstance(launch, Sweep) else launch.kernel
            if not marked.is_built_in:
                self.unseen.add(marked.name)
            raise
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            fault = _undeclared(self._protected_among(launch.inputs, frame))
            raise fault.with_traceback(error.__traceback__) from None

    def _protected_among(self, values: Iterable[Any], frame: Frame) -> list[str]:
        names = (self._protected.get(frame[buffer.slot]._storage) for buffer in _buffers(values))
        return list(dict.fromkeys(filter(None, names)))


def _undeclared(names: list[str]) -> Fault:
    return Fault(Check.MUTATION, f"it writes to {' or '.join(names) or 'an input'}, which this call must not change")


def _span(window: Any, offset: int) -> tuple[int, int]:
    size = window.dtype.itemsize
    reach = [stride * (count - 1) * size for count, stride in zip(window.shape, window.strides, strict=True)]
    return offset + sum(r for r in reach if r < 0), offset + sum(r for r in reach if r > 0) + size * bool(window.size)


def _buffers(values: Iterable[Any]) -> Iterator[Buffer]:
    for value in values:
        if isinstance(value, tuple):
            yield from _buffers(value)
        elif isinstance(value, (Buffer, PerTensor, Pointer)):
            yield value if isinstance(value, Buffer) else value.buffer
