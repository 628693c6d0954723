"""Part of a program as a function of tensors. The Executor and `to_static` both run programs through this."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.collector import collector_paused
from opsmith.runtime.core.caching import rebinds, remember
from opsmith.runtime.core.meta import Layout, Meta, Shape
from opsmith.runtime.core.mode import mode
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir import passes
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.core import STACK, Operation, Program, Type, Value
from opsmith.runtime.ir.execution.adaptive import AdaptiveStretch, RunCounter
from opsmith.runtime.ir.execution.piecewise import PiecewiseRunner
from opsmith.runtime.ir.execution.runner import BlockRunner, Environment, Stretch, has_unknown_size
from opsmith.runtime.ir.execution.specialize import Specializer
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.planning.copying import copy_of
from opsmith.runtime.tensor import Tensor

_MOST_VARIANTS = 16
_Key = tuple[Layout | None, ...]


@dataclass(slots=True)
class _Variant:
    program: Program
    inputs: list[Value]
    runner: BlockRunner | PiecewiseRunner
    shared: list[int]  # the results that are not sure to be on memory of their own
    largest: int  # the bytes of the largest intermediate with a free axis
    shortcut: Callable[[Sequence[Any]], list[Any]] | None = None
    has_run: bool = False


class Routine:
    """Runs `ops`, with tensors for `inputs`, and returns the tensors of `outputs`.

    The ops are left as they are. For each set of input shapes a copy is specialised, optimised and lowered. A stack
    comes and goes as a list. With `owned`, no result shares memory with an input, a variable or another result.
    With `keeps_copies`, weights are taken to change seldom, and so are packed once.
    It must be called in eager mode. While the thread has watchers, the ops run one by one as they were built.

    Where inputs have free axes, only the first few shapes and those that keep coming back get a copy of their own.
    The others share one that is optimised with those axes unknown, and that runs in pieces.
    """

    def __init__(
        self,
        ops: Sequence[Operation],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        variables: Mapping[str, Tensor] | None = None,
        *,
        backend: str,
        owned: bool = False,
        optimize: bool = True,
        keeps_copies: bool = False,
    ) -> None:
        self.ops, self.inputs, self.outputs = list(ops), list(inputs), list(outputs)
        self._backend, self._keeps_copies = backend, keeps_copies
        self._variables, self._owned, self._optimize = variables or {}, owned, optimize
        self._variants: dict[Any, _Variant] = {}
        self._rebinds = rebinds[0]
        self._is_free = list(map(has_unknown_size, self.inputs))
        self._declared = [value.type.shape if isinstance(value.type, Meta) else () for value in self.inputs]
        self._counter = RunCounter(_MOST_VARIANTS) if optimize and any(self._is_free) else None
        self._general: dict[Hashable, _Variant] = {}  # which serve any sizes on the free axes
        self._largest_share = 0.0  # the bytes of the largest intermediate, for each element of the free inputs

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        variant = self.variant(arguments)
        if variant.shortcut:
            results = variant.shortcut(arguments)
        else:
            results = variant.runner(Environment(zip(variant.inputs, arguments, strict=False)))
            if not variant.has_run and isinstance(variant.runner, BlockRunner):
                variant.shortcut, variant.has_run = variant.runner.shortcut(variant.inputs, arguments), True
        for index in variant.shared:
            results[index] = copy_of(results[index])
        return results

    def variant(self, arguments: Sequence[Any]) -> _Variant:
        if self._rebinds != rebinds[0]:  # plans hold addresses
            self._forget()
        key = tuple([None if x.__class__ is list else x._layout for x in arguments])
        if mode.watchers:
            found = self._variants.get((key,))
            return found or remember(self._variants, (key,), self._prepare(_kinds(key), watched=True), _MOST_VARIANTS)
        return self._variants.get(key) or self._for_new_layouts(key)

    def _forget(self) -> None:
        self._variants, self._general, self._rebinds = {}, {}, rebinds[0]

    def _for_new_layouts(self, key: _Key) -> _Variant:
        size = self._free_size(key)
        if self._counter and not self._counter.deserves_plan(key, len(self._variants), self._largest_share * size):
            return self._for_any_sizes(key)
        variant = self._prepare(_kinds(key))
        self._largest_share = variant.largest / max(size, 1)
        return remember(self._variants, key, variant, _MOST_VARIANTS)

    def _for_any_sizes(self, key: _Key) -> _Variant:
        free = tuple(map(_with_free_axes, self._declared, key))
        if found := self._general.get(free):
            return found
        variant = self._prepare([STACK if x is None else Meta(*x) for x in free], piecewise=True)
        return remember(self._general, free, variant, _MOST_VARIANTS)

    def _free_size(self, key: _Key) -> int:
        """The elements of the inputs that have a free axis."""
        return sum([layout.size for layout, is_free in zip(key, self._is_free, strict=True) if is_free and layout])

    @collector_paused()
    def _prepare(self, types: Sequence[Type], *, watched: bool = False, piecewise: bool = False) -> _Variant:
        kinds = dict(zip(self.inputs, types, strict=True))
        specializer = Specializer(self.ops, kinds, self._variables, self._backend)
        if self._rebinds != rebinds[0]:  # it has fetched a tensor from another device
            self._forget()
        program = specializer.fetching(self.outputs)
        program._is_fused = self._optimize
        program._keeps_copies = self._keeps_copies and not piecewise  # pieces take their weights as arguments
        for rewrite in passes.PIPELINE if self._optimize and not watched else (passes.eliminate_dead_code,):
            rewrite(program)
        top = program.global_block()
        aliases = Aliases(top.ops)
        runner: BlockRunner | PiecewiseRunner
        if piecewise:
            runner = PiecewiseRunner.of_block(top, aliases, {})
        else:
            adapts = self._optimize and any(has_unknown_size(value) for op in top.walk() for value in op._results)
            runner = BlockRunner(top, aliases, AdaptiveStretch if adapts else Stretch, watched=watched)
        seen, shared = set[Value](), []
        for index, value in enumerate(runner.results if self._owned else ()):
            is_fresh = isinstance(value.op, BundleOp) or (isinstance(value.op, SpecOp) and not any(value.op._shared()))
            if not is_fresh or aliases.root(value) in seen:
                shared.append(index)
            seen.add(aliases.root(value))
        largest = _largest_intermediate(specializer.values, {*self.inputs, *self.outputs}) if self._counter else 0
        return _Variant(program, [specializer.values[value] for value in self.inputs], runner, shared, largest)


def _kinds(key: _Key) -> list[Type]:
    return [STACK if layout is None else layout.meta for layout in key]


def _with_free_axes(declared: Shape, given: Layout | None) -> tuple[Shape, DType] | None:
    """The fields of a Meta, which is slow to make and to compare on every call."""
    if given is None:
        return None
    if len(declared) != len(given.shape):
        return given.shape, given.dtype
    return tuple([-1 if a == -1 else b for a, b in zip(declared, given.shape, strict=True)]), given.dtype


def _largest_intermediate(copies: Mapping[Value, Value], ends: set[Value]) -> int:
    """The bytes of the largest value that has a free axis, going by its copy for known sizes."""
    kinds = [copy.type for value, copy in copies.items() if has_unknown_size(value) and value not in ends]
    return max((kind.size * kind.dtype.itemsize for kind in kinds if isinstance(kind, Meta)), default=0)
