"""Runs an op's kernels on PyTorch's memory.

PyTorch allocates the results, so they are ordinary tensors. A plan takes their addresses as extra parameters, and a
warm call makes no opsmith tensor at all.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.caching import on_forget, remember
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import Layout, dense_strides
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.cpu.runner import PARALLEL_WORK
from opsmith.runtime.dtypes import uint8
from opsmith.runtime.interpreter.selection import current_interpreter
from opsmith.runtime.ops import lowering
from opsmith.runtime.ops.definition import MAX_PLANS
from opsmith.runtime.planning.context import Context, NeedsData, NeedsNumbers
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.plan import Plan, Sweep
from opsmith.runtime.tensor import new_tensor
from opsmith.torch import bridge
from opsmith.torch.random import SeededContext, with_generator
from opsmith.torch.schema import Signature

_Tensor = torch.Tensor
# Takes the call, and its addresses and run-time attributes in the order of the plan's parameters.
Step = Callable[[Sequence[Any], list[Any]], Any]


class Launcher:
    """`run` takes an op's complete arguments as PyTorch passes them, all on the CPU, and records no history."""

    device = bridge.CPU

    def __init__(self, signature: Signature) -> None:
        self.signature, self.op = signature, signature.op
        self._steps: dict[tuple[Any, ...], Step] = {}
        on_forget(self._steps.clear)
        attributes = list(enumerate(self.op.attributes, signature.count))
        self._inputs = range(signature.count)
        self._numbers = [at for at, spec in attributes if spec.runtime]
        self._constants = [at for at, spec in attributes if not spec.runtime]

    def run(self, arguments: Sequence[Any]) -> Any:
        key: list[Any] = []
        words: list[Any] = []
        for at in self._inputs:
            value = arguments[at]
            if value is None:
                key.append(None)
                words.append(None)
            elif value.__class__ is list:
                key.append(tuple([(item.shape, item.stride(), item.dtype) for item in value]))
                words += [item.data_ptr() for item in value]
            else:
                key.append((value.shape, value.stride(), value.dtype))
                words.append(value.data_ptr())
        if 0 in words:  # either there are no elements, or the storage has been freed
            self.borrow(arguments)
        for at in self._numbers:
            value = arguments[at]
            if value is None:
                value = self.signature.defaults[at]
            key.append(value.__class__)
            words.append(value)
        for at in self._constants:
            key.append(repr(arguments[at]))  # which tells 1 from 1.0 and 0.0 from -0.0
        frozen = tuple(key)
        step = self._steps.get(frozen) or remember(self._steps, frozen, self._prepare(arguments), MAX_PLANS)
        return step(arguments, words)

    def borrow(self, arguments: Sequence[Any]) -> list[Any]:
        """The same call in opsmith's terms. It raises for whatever opsmith cannot take."""
        call = []
        for at, value in enumerate(arguments[: self.signature.count]):
            borrow = functools.partial(bridge.borrow, what=self.signature.describe(at))
            call.append(value if value is None else [*map(borrow, value)] if isinstance(value, list) else borrow(value))
        call += self.signature.attributes(arguments)
        self.op.check_call(call)
        return call

    def _prepare(self, arguments: Sequence[Any], known: Sequence[int] = ()) -> Step:
        """The run-time attributes at the positions `known` are planned for as they are now."""
        call = self.borrow(arguments)
        self.signature.device_of(arguments)  # which refuses a `place` that is not that of the tensors
        context = SeededContext(self.device, live=False)
        declared = lowering.declare(context, self.op, call)
        try:
            step = self._plan(arguments, context, [call[at] if at in known else x for at, x in enumerate(declared)])
        except NeedsNumbers as need:
            needed = [at for at, x in enumerate(declared) if isinstance(x, Number) and x.slot in need.slots]
            return self._planned_by_value([*known, *needed])
        except NeedsData:
            step = self._plan_and_run
        return self._writing(step, call) if self.signature.inplace else step

    def _planned_by_value(self, known: Sequence[int]) -> Step:
        """Keeps a plan for each value of the run-time attributes that an `@arraywise` body looks at."""
        steps: dict[str, Step] = {}

        def step(arguments: Sequence[Any], words: list[Any]) -> Any:
            key = repr([arguments[at] for at in known])
            found = steps.get(key) or remember(steps, key, self._prepare(arguments, known), MAX_PLANS)
            return found(arguments, words)

        return step

    def _plan_and_run(self, arguments: Sequence[Any], _: list[Any]) -> Any:
        context = SeededContext(self.device, live=True)
        with bridge.torch_threads:
            declared = lowering.declare(context, self.op, self.borrow(arguments))
            return self._plan(arguments, context, declared)(arguments, [])

    def _lower(self, context: Context, declared: Sequence[object]) -> list[object]:
        return lowering.lower_call(context, self.op, declared, inplace=self.signature.inplace)

    def _plan(self, arguments: Sequence[Any], context: SeededContext, declared: Sequence[object]) -> Step:
        signature, lowered = self.signature, self._lower(context, declared)
        outputs = [value if at in signature.results else None for at, value in enumerate(lowered)]
        buffers = [buffer and _handed_over(context, buffer) for buffer in flatten(outputs)]
        made, plan = [buffer for buffer in buffers if buffer], lowering.finish(context, buffers)
        extra = made if context.generator is None else [*made, context.generator]
        plan = dataclasses.replace(plan, parameters=(*plan.parameters, *(buffer.slot for buffer in extra)), results=())
        launch = get_backend(context.backend).prepare(plan)
        if current_interpreter():
            memory = {x.slot for x in flatten([*declared, *extra]) if isinstance(x, Buffer)}
            launch = functools.partial(_on_tensors, launch, plan.backend, [x in memory for x in plan.parameters])
        if context.generator is not None:
            launch = functools.partial(with_generator, launch, self.device)
        if self.device is bridge.CPU and _may_use_threads(plan):
            launch = functools.partial(_on_torch_threads, launch)

        if len(buffers) == len(made) == 1 and isinstance(outputs[0], Buffer):
            return _single_result(launch, made[0], arguments, self.device)
        allocators, sizes = [buffer and _allocator(buffer, self.device) for buffer in buffers], lengths(outputs)

        def step(_: Sequence[Any], words: list[Any]) -> Any:
            results: list[Any] = [allocate and allocate() for allocate in allocators]
            launch(*words, *[result.data_ptr() for result in results if result is not None])
            return signature.pack(regroup(results, sizes))

        return step

    def _writing(self, step: Step, call: Sequence[Any]) -> Step:
        """Adds what an in-place call needs: care for arguments that overlap, and new versions."""
        count, written = self.signature.count, self.signature.written
        items = [(at, x) for at in range(count) for x in flatten([call[at]])]
        spans = [
            (word, bridge.extent(x._layout), at in written)
            for word, (at, x) in enumerate(items)
            if x is not None and x.size
        ]
        sizes = lengths(call[:count])

        def write(arguments: Sequence[Any], words: list[Any]) -> Any:
            if clashing := self._overwritten_inputs(spans, words):
                inputs = [x.clone() if word in clashing else x for word, x in enumerate(flatten(arguments[:count]))]
                return self.run([*regroup(inputs, sizes), *arguments[count:]])
            try:
                return step(arguments, words)
            finally:
                targets = [x for x in flatten([arguments[at] for at in written]) if x is not None]
                torch.autograd.graph.increment_version(targets)

        return write

    def _overwritten_inputs(self, spans: list[tuple[int, int, bool]], words: list[Any]) -> set[int]:
        placed = sorted([(words[word], words[word] + size, writes, word) for word, size, writes in spans])
        if all(a[1] <= b[0] for a, b in itertools.pairwise(placed)):
            return set()
        targets = [span for span in placed if span[2]]
        if any(b[0] < a[1] for a, b in itertools.pairwise(targets)):
            raise ValueError(f"{self.op.name}: two of the tensors that it writes share memory")
        reads = [span for span in placed if not span[2]]
        return {word for start, end, _, word in reads if any(start < t[1] and t[0] < end for t in targets)}


class CudaLauncher(Launcher):
    """The same on the GPU. PyTorch sends a call here if any one of its tensors is there."""

    device = bridge.CUDA

    def run(self, arguments: Sequence[Any]) -> Any:
        self.signature.device_of(arguments)
        with bridge.torch_stream():
            return super().run(arguments)


def _handed_over(context: Context, buffer: Buffer) -> Buffer:
    """A result on a slot of its own, which the caller allocates. A view is copied: custom ops may not alias."""
    if buffer.offset or not buffer.is_contiguous or buffer.slot.nbytes != buffer.size * buffer.dtype.itemsize:
        source, buffer = buffer, context.scratch(buffer.shape, buffer.dtype)
        context.copy(source, buffer)
    buffer.slot.nbytes = None
    return buffer


def _allocator(buffer: Buffer, device: torch.device) -> Callable[[], torch.Tensor]:
    return functools.partial(torch.empty, buffer.shape, dtype=bridge.TO_TORCH[buffer.dtype], device=device)


def _single_result(launch: Callable[..., Any], buffer: Buffer, arguments: Sequence[Any], device: torch.device) -> Step:
    """The usual case. `empty_like` takes half the time of `empty`, where the first input can serve as the model."""
    first, allocate, empty_like = next(iter(arguments), None), _allocator(buffer, device), torch.empty_like
    wanted = buffer.shape, dense_strides(buffer.shape), bridge.TO_TORCH[buffer.dtype]
    is_alike = isinstance(first, _Tensor) and buffer.size and (first.shape, first.stride(), first.dtype) == wanted

    def step(arguments: Sequence[Any], words: list[Any]) -> torch.Tensor:
        result = empty_like(arguments[0]) if is_alike and arguments[0].__class__ is _Tensor else allocate()
        launch(*words, result.data_ptr())
        return result

    return step


def _may_use_threads(plan: Plan) -> bool:
    """False only where the work is surely too small to split, which spares such calls the change of threads."""
    launches = [launch for step in plan.steps for launch in step]
    if not all(isinstance(launch, Sweep) for launch in launches):
        return True
    buffers = [x for launch in launches for x in (*launch.inputs, *launch.outputs) if isinstance(x, Buffer)]
    return sum(buffer.size for buffer in buffers) >= PARALLEL_WORK // 64


def _on_tensors(launch: Callable[..., object], backend: str, are_addresses: Sequence[bool], *words: int) -> None:
    """The interpreter reaches memory through tensors, where compiled code takes addresses."""
    layout, pairs = Layout.of((0,), uint8, None, backend), zip(words, are_addresses, strict=True)
    launch(*(new_tensor(layout, Storage(None, word), word) if is_address else word for word, is_address in pairs))


def _on_torch_threads(launch: Callable[..., Any], *words: Any) -> None:
    with bridge.torch_threads:
        launch(*words)
