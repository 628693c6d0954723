"""Plans a piece once for many sizes. Its lowering runs on traced sizes, and a new size only repeats the arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from opsmith.collector import collector_paused
from opsmith.runtime.backend import cpu_backend
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Layout, Shape, dense_strides
from opsmith.runtime.core.replay import Tree, grafted
from opsmith.runtime.core.storage import Storage, WriteBatch
from opsmith.runtime.core.tape import Tape, Traced, Untraceable, is_free
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.aliases import Aliases, nested
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.execution.lower import Lowered, Lowering, backend_of
from opsmith.runtime.ir.execution.runner import has_unknown_size
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import BUILT_IN
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.tensor import Tensor, new_tensor, tensor_from_array

_PLANNED_FIRST = 2  # sizes; most pieces never see more
_FREE_TAPES, _HITS_PER_TAPE, _MOST_TAPES = 3, 2, 128  # a tape takes about as long as three plans
_NO_WRITES = WriteBatch(())


@dataclass(slots=True)
class Template:
    """The tapes of a piece, for inputs that differ only in their free sizes."""

    tree: Tree | None = None
    tapes: int = 0
    hits: int = 0
    misses: int = 0

    def deserves_tape(self) -> bool:
        """Tapes have to earn their keep, since a lowering may look at each size, and so take another way for each."""
        allowed = _FREE_TAPES + self.hits // _HITS_PER_TAPE + self.misses.bit_length() // 2
        return self.misses > _PLANNED_FIRST and self.tapes < min(allowed, _MOST_TAPES)


def can_trace(ops: Sequence[Operation]) -> bool:
    """An author's infer_meta and lowering are owed real integers, and may depend on more than their arguments."""
    calls = (inner for op in ops for inner in nested(op) if isinstance(inner, SpecOp))
    return backend_of(ops[0]) == "cpu" and all(call.definition.library.package == BUILT_IN for call in calls)


class Binder:
    """Makes the plans of one piece, which writes nothing in place. Equal pieces share `templates`."""

    def __init__(
        self,
        ops: Sequence[Operation],
        inputs: Sequence[Value],
        numbers: Sequence[Value],
        outputs: Sequence[Value],
        aliases: Aliases,
        templates: dict[Hashable, Template],
    ) -> None:
        self._ops, self._inputs, self._outputs, self._aliases = ops, inputs, outputs, aliases
        self._templates, self._backend = templates, cpu_backend()
        self._declared = [value.shape if has_unknown_size(value) else None for value in inputs]
        self._counts = {value for value in numbers if value.constant is None and value.dtype.kind == "int"}

    def bind(self, tensors: Sequence[Tensor], numbers: Mapping[Value, Tensor]) -> Lowered | None:
        """None if the piece has to be lowered in the usual way."""
        for declared, tensor in zip(self._declared, tensors, strict=True):
            if declared is not None and len(declared) != len(tensor._layout.shape):  # as after squeezing a free axis
                return None
        key, sizes = self._split(tensors, numbers)
        template = self._templates.get(key) or self._templates.setdefault(key, Template())
        try:
            encoded = template.tree and template.tree.replay(sizes)
        except ArithmeticError:
            return None
        if encoded:
            template.hits += 1
        else:
            template.misses += 1
            if not (template.deserves_tape() and (encoded := self._record(template, tensors, numbers, sizes))):
                return None
        return Lowered(self._backend.bind(encoded), _NO_WRITES, [], False)

    def _split(self, tensors: Sequence[Tensor], numbers: Mapping[Value, Tensor]) -> tuple[Hashable, list[int]]:
        """What a template is made for, and the integers that it takes."""
        key: list[object] = [self._backend.threads()]
        sizes: list[int] = []
        for declared, tensor in zip(self._declared, tensors, strict=True):
            layout = tensor._layout
            if declared is None:
                key.append(layout)
                continue
            key += layout.dtype, layout.is_contiguous
            for fixed, size in zip(declared, layout.shape, strict=True):
                key.append(size if fixed != -1 else -1)
                if fixed == -1:
                    sizes.append(size)
            if not layout.is_contiguous:
                sizes += layout.strides
        for value, tensor in numbers.items():
            if value in self._counts:
                key.append((tensor._layout,))
                sizes += _items(tensor)
            else:
                key.append((tensor._layout, tensor.numpy().tobytes()))
        return tuple(key), sizes

    @collector_paused()
    def _record(
        self, template: Template, tensors: Sequence[Tensor], numbers: Mapping[Value, Tensor], sizes: list[int]
    ) -> object:
        template.tapes += 1
        tape, context = Tape(sizes), _TracedContext()
        context._is_seldom_run = True
        traced = iter(tape.inputs)
        lowering = _TracedLowering(context, numbers, self._aliases)
        try:
            for value, declared, tensor in zip(self._inputs, self._declared, tensors, strict=True):
                buffer = context.parameter(tensor)
                lowering.buffers[value] = buffer if declared is None else _resized(buffer, declared, tensor, traced)
            lowering.counts = {x: [next(traced) for _ in _items(numbers[x])] for x in numbers if x in self._counts}
            for op in self._ops:
                lowering.lower(op)
            plan = context.finish(list(map(lowering.buffer, self._outputs)))
            encoded = None if context._has_bodies else self._backend.encode(plan)
        except (Untraceable, Exception):  # the usual way raises it again if it is an error, and with real sizes
            return None
        if encoded is None:
            return None
        template.tree = grafted(template.tree, tape, encoded)
        return template.tree.replay(sizes)


def _items(tensor: Tensor) -> list[int]:
    items: list[int] = tensor.numpy().ravel().tolist()
    return items


def _resized(buffer: Buffer, declared: Sequence[int], tensor: Tensor, traced: Iterator[int]) -> Buffer:
    shape = tuple(next(traced) if fixed == -1 else size for fixed, size in zip(declared, buffer.shape, strict=True))
    strides = dense_strides(shape) if tensor._layout.is_contiguous else [next(traced) for _ in shape]
    return buffer.as_strided(shape, strides)


class _TracedLowering(Lowering):
    counts: Mapping[Value, list[int]]  # the elements of the integers that serve as attributes

    def attribute(self, definition: OpDefinition, index: int, value: Value | tuple[Value | int, ...]) -> object:
        plain, parts = super().attribute(definition, index, value), flatten([value])
        if not any(isinstance(part, Value) and part in self.counts for part in parts):
            return plain
        items = flatten(self._elements(part) if isinstance(part, Value) else part for part in parts)
        if [type(item) for item in flatten([plain])] != [int] * len(items):
            raise Untraceable
        return tuple(items) if isinstance(plain, tuple) else items[0]

    def _elements(self, value: Value) -> list[int]:
        return self.counts[value] if value in self.counts else _items(self.numbers[value])


class _TracedContext(Context):
    def constant(self, value: object, dtype: object = None) -> Buffer:
        """A table of traced numbers is made anew by each replay."""
        leaves = list(_leaves(value))
        first = next((leaf for leaf in leaves if is_free(leaf)), None)
        if first is None:
            return super().constant(value, dtype)
        example = super().constant(_untraced(value), dtype)

        def step(function: Callable[..., object], left: Traced, right: object) -> Traced:
            return cast(Traced, left._tape.apply(function, left, right))

        items = step(_started, first, None)
        for leaf in leaves:
            items = step(_appended, items, leaf)
        table = step(_as_tensor, items, (example.shape, example.dtype))
        storage, address = (step(getattr, table, name) for name in ("_storage", "_address"))
        tensor = new_tensor(Layout.of(example.shape, example.dtype), cast(Storage, storage), cast(int, address))
        return Buffer(Slot(fixed=tensor), example.shape, example.dtype, example.strides)


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _untraced(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return list(map(_untraced, value))
    return value._value if type(value) is Traced else value


def _started(*_: object) -> tuple[()]:
    return ()


def _appended(items: tuple[float, ...], item: float) -> tuple[float, ...]:
    return (*items, item)


def _as_tensor(items: tuple[float, ...], form: tuple[Shape, DType]) -> Tensor:
    return tensor_from_array(np.array(items, form[1].numpy).reshape(form[0]))
