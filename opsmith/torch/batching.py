"""What `torch.vmap` does with an exported op."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Protocol

import torch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch.autograd import forward_ad

from opsmith.runtime.core.lists import flatten, flatten_like, lengths, regroup
from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import Elementwise
from opsmith.torch import bridge
from opsmith.torch.launching import Launcher
from opsmith.torch.schema import Signature

if TYPE_CHECKING:
    from opsmith.torch.export import Export

_Key, _functorch = torch._C.DispatchKey, torch._C._functorch


class VmapInfo(Protocol):
    batch_size: int
    randomness: str


class _Call(NamedTuple):
    """A call's tensors in one flat list. Those that are batched have their samples along the first axis."""

    tensors: list[torch.Tensor | None]
    batched: tuple[bool, ...]
    sizes: list[int | None]
    attributes: tuple[object, ...]

    @property
    def batches(self) -> list[torch.Tensor]:
        return list(itertools.compress(self.tensors, self.batched))

    def arguments(self, tensors: Sequence[torch.Tensor | None]) -> list[object]:
        return [*regroup(tensors, self.sizes), *self.attributes]

    def mapped(self, function: Callable[[torch.Tensor], torch.Tensor]) -> list[object]:
        pairs = zip(self.tensors, self.batched, strict=True)
        return self.arguments([function(x) if is_batched else x for x, is_batched in pairs])


class Batching:
    """An elementwise op takes the batch as one more axis. Any other runs once for each sample.

    That loop is in native code, unless PyTorch has to see the calls, to trace or to differentiate them.
    """

    def __init__(self, export: Export) -> None:
        self.export, self.op, self.signature = export, export.op, export.signature
        self._launchers: dict[tuple[bool, ...], _SampleLauncher] = {}

    def __call__(self, info: VmapInfo, axes: Sequence[object], *given: object) -> tuple[object, object]:
        signature, arguments = self.signature, self.signature.complete(given)
        inputs = arguments[: signature.count]
        sizes = lengths(inputs)
        flat_axes = flatten_like([*axes, *[None] * signature.count][: signature.count], sizes)
        tensors = [
            x if axis is None else x.movedim(axis, 0) for x, axis in zip(flatten(inputs), flat_axes, strict=True)
        ]
        call = _Call(tensors, tuple(axis is not None for axis in flat_axes), sizes, arguments[signature.count :])
        self._check(info.randomness, call)
        result = self.export.overload(*_aligned(call)) if self._broadcasts(call) else self._each(call, info.batch_size)
        outputs = signature.unpack(result)
        out_axes = regroup([None if x is None else 0 for x in flatten(outputs)], lengths(outputs))
        return result, signature.pack(out_axes)

    def draw(self, *given: object) -> object:
        """Every call of a random op under vmap comes here first, as one with no mapped input never reaches the rule."""
        interpreter, signature = retrieve_current_functorch_interpreter(), self.signature
        level, randomness, arguments = interpreter.level(), interpreter.randomness(), signature.complete(given)
        inputs = arguments[: signature.count]
        tensors = flatten(inputs)
        is_mapped = any(x is not None and _functorch.maybe_get_level(x) == level for x in tensors)
        with _without(_Key.FuncTorchVmapMode):
            if is_mapped or randomness == "same":
                return self.export.overload(*given)
            call = _Call(tensors, (False,) * len(tensors), lengths(inputs), arguments[signature.count :])
            self._check(randomness, call)
            with _without(_Key.FuncTorchBatched):
                outputs = signature.unpack(self._each(call, interpreter.batch_size()))
        mapped = [None if x is None else _functorch._add_batch_dim(x, 0, level) for x in flatten(outputs)]
        return signature.pack(regroup(mapped, lengths(outputs)))

    def _each(self, call: _Call, count: int) -> object:
        return self._by_samples(call, count) if count else self._without_samples(call)

    def _check(self, randomness: str, call: _Call) -> None:
        if "RandomTrait" in self.op.traits and randomness != "different":
            raise RuntimeError(f"{self.op.name} draws random numbers, so vmap needs randomness='different'")
        tensors, batched = regroup(call.tensors, call.sizes), regroup(call.batched, call.sizes)
        for at in self.signature.written:
            if tensors[at] is not None and not all(flatten([batched[at]])):
                raise RuntimeError(f"{self.signature.describe(at)} is written for each sample, so vmap must map it")

    def _broadcasts(self, call: _Call) -> bool:
        op, (kernel, function) = self.op, self.op.implementation()
        if not isinstance(kernel, Elementwise) or op.has_lists or op.infer_meta:
            return False
        if any(spec.scalar or spec.name not in function.parameters for spec in op.inputs):
            return False
        # A sample of one element may adapt to the others' dtype or rank, as a batch of them would not.
        is_uniform = len({x.dtype for x in call.tensors if x is not None}) == 1 and not self.signature.inplace
        return is_uniform or all(x.shape[1:].numel() != 1 for x in call.batches)

    def _by_samples(self, call: _Call, count: int) -> object:
        signature = self.signature
        is_recorded = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in call.tensors)
        is_pure = not signature.inplace and {"RandomTrait", "SideEffectTrait"}.isdisjoint(self.op.traits)
        if is_pure and not is_recorded and _are_plain_below_vmap(call.tensors):
            if call.batched not in self._launchers:
                self._launchers[call.batched] = _SampleLauncher(signature, call.batched)
            with contextlib.suppress(NeedsData):
                return self._launchers[call.batched].run(call.arguments(call.tensors))
        # In reverse, `unbind` joins the gradients once, where each `select` would make one of the whole batch.
        take = (lambda x: [x[index] for index in range(count)]) if signature.inplace else torch.unbind
        columns = [take(x) if flag else [x] * count for x, flag in zip(call.tensors, call.batched, strict=True)]
        rows = ([column[index] for column in columns] for index in range(count))
        samples = [signature.unpack(self.export.overload(*call.arguments(row))) for row in rows]
        stacked = [None if xs[0] is None else torch.stack(xs) for xs in zip(*map(flatten, samples), strict=True)]
        return signature.pack(regroup(stacked, lengths(samples[0])))

    def _without_samples(self, call: _Call) -> object:
        """A sample of zeros gives the shapes, and ties the results to the inputs' history."""
        outputs = self.signature.unpack(self.export.overload(*call.mapped(lambda x: x.sum(0, dtype=x.dtype))))
        empty = [None if x is None else x[None][:0] for x in flatten(outputs)]
        return self.signature.pack(regroup(empty, lengths(outputs)))


def _without(key: torch._C.DispatchKey) -> contextlib.AbstractContextManager[None]:
    guard: contextlib.AbstractContextManager[None] = torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key))
    return guard


def _are_plain_below_vmap(tensors: Sequence[torch.Tensor | None]) -> bool:
    """Whether they are dense CPU tensors that no outer transform or tracer has to see."""
    is_watched = torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state() or torch.compiler.is_compiling()
    return not is_watched and forward_ad._current_level < 0 and bridge.are_plain(tensors)


def _aligned(call: _Call) -> list[object]:
    """The arguments, with the batch in front of every axis that they broadcast to."""
    pairs = zip(call.tensors, call.batched, strict=True)
    rank = max(x.ndim + (not is_batched) for x, is_batched in pairs if x is not None)
    return call.mapped(lambda x: x[(slice(None), *[None] * (rank - x.ndim))])


class _SampleLauncher(Launcher):
    """Plans an out-of-place op on the CPU as a loop over samples."""

    def __init__(self, signature: Signature, batched: tuple[bool, ...]) -> None:
        super().__init__(signature)
        self._batched = batched

    def _plan_and_run(self, arguments: Sequence[object], _: list[object]) -> NoReturn:
        raise NeedsData  # a loop cannot stop to read its data

    def _lower(self, context: Context, declared: Sequence[object]) -> list[object]:
        inputs, attributes = declared[: self.signature.count], declared[self.signature.count :]
        inputs = [x or [] if spec.is_list else x for spec, x in zip(self.op.inputs, inputs, strict=True)]
        pairs = list(zip(flatten(inputs), self._batched, strict=True))
        count = next(x.shape[0] for x, is_batched in pairs if is_batched)
        stacks: list[Buffer | None] = []
        with context.loop(count, shared=count >= context.threads) as turn:
            sample = regroup([turn.of(x) if is_batched else x for x, is_batched in pairs], lengths(inputs))
            outputs = super()._lower(context, [*(x or None for x in sample), *attributes])
            for result in flatten(outputs):
                stack = None
                if result is not None:
                    stack = turn.lasting(context.scratch((count, *result.shape), result.dtype))
                    context.copy(result, turn.of(stack))
                stacks.append(stack)
        return regroup(stacks, lengths(outputs))
