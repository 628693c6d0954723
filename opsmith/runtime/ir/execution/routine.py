"""Part of a program as a function of tensors. The Executor and `to_static` both run programs through this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.collector import collector_paused
from opsmith.runtime.core.caching import rebinds, remember
from opsmith.runtime.core.mode import mode
from opsmith.runtime.ir import passes
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.bundles import BundleOp
from opsmith.runtime.ir.core import STACK, Operation, Program, Value
from opsmith.runtime.ir.execution.runner import BlockRunner, Environment
from opsmith.runtime.ir.execution.specialize import Specializer
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.planning.copying import copy_of
from opsmith.runtime.tensor import Tensor


@dataclass(slots=True)
class _Variant:
    program: Program
    inputs: list[Value]
    runner: BlockRunner
    shared: list[int]  # the results that are not sure to be on memory of their own
    shortcut: Callable[[Sequence[Any]], list[Any]] | None = None
    has_run: bool = False


class Routine:
    """Runs `ops`, with tensors for `inputs`, and returns the tensors of `outputs`.

    The ops are left as they are. For each set of input shapes a copy is specialised, optimised and lowered. A stack
    comes and goes as a list. With `owned`, no result shares memory with an input, a variable or another result.
    It must be called in eager mode. While the thread has watchers, the ops run one by one as they were built.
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
    ) -> None:
        self.ops, self.inputs, self.outputs = list(ops), list(inputs), list(outputs)
        self._backend = backend
        self._variables, self._owned, self._optimize = variables or {}, owned, optimize
        self._variants: dict[Any, _Variant] = {}
        self._rebinds = rebinds[0]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        variant = self.variant(arguments)
        if variant.shortcut:
            results = variant.shortcut(arguments)
        else:
            results = variant.runner(Environment(zip(variant.inputs, arguments, strict=False)))
            if not variant.has_run:
                variant.shortcut, variant.has_run = variant.runner.shortcut(variant.inputs, arguments), True
        for index in variant.shared:
            results[index] = copy_of(results[index])
        return results

    def variant(self, arguments: Sequence[Any]) -> _Variant:
        if self._rebinds != rebinds[0]:  # plans hold addresses
            self._variants, self._rebinds = {}, rebinds[0]
        key = tuple([None if x.__class__ is list else x._layout for x in arguments])
        if mode.watchers:
            return self._variants.get((key,)) or remember(self._variants, (key,), self._prepare(key, True), 16)
        return self._variants.get(key) or remember(self._variants, key, self._prepare(key, False), 16)

    @collector_paused()
    def _prepare(self, layouts: Sequence[Any], watched: bool) -> _Variant:
        kinds = {x: STACK if layout is None else layout.meta for x, layout in zip(self.inputs, layouts, strict=True)}
        specializer = Specializer(self.ops, kinds, self._variables, self._backend)  # type: ignore[arg-type]
        if self._rebinds != rebinds[0]:  # it has fetched a tensor from another device
            self._variants.clear()
            self._rebinds = rebinds[0]
        program = specializer.fetching(self.outputs)
        program._is_fused = self._optimize
        for rewrite in passes.PIPELINE if self._optimize and not watched else (passes.eliminate_dead_code,):
            rewrite(program)
        aliases = Aliases(program.global_block().ops)
        runner = BlockRunner(program.global_block(), aliases, watched=watched)
        seen, shared = set[Value](), []
        for index, value in enumerate(runner.results if self._owned else ()):
            is_fresh = isinstance(value.op, BundleOp) or (isinstance(value.op, SpecOp) and not any(value.op._shared()))
            if not is_fresh or aliases.root(value) in seen:
                shared.append(index)
            seen.add(aliases.root(value))
        return _Variant(program, [specializer.values[value] for value in self.inputs], runner, shared)
