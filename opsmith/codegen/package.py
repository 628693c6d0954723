"""Everything that a package is generated from: specs, and the functions that they were linked to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.codegen.specs import Call, Constant, Name, OpSpec, SpecSet


@dataclass(frozen=True, slots=True)
class Function:
    """`module` is absolute, or relative to the generated package."""

    module: str
    name: str


@dataclass(frozen=True, slots=True)
class Implementation:
    """The functions that were found for one entry."""

    kernels: tuple[Function, ...] = ()
    infer_meta: Function | None = None
    composite: Function | None = None
    # Each `selected_rows` kernel with the positions of those inputs. One that takes more of them comes first.
    row_kernels: tuple[tuple[Function, tuple[int, ...]], ...] = ()


class Callee(NamedTuple):
    """The op that an `invoke` calls."""

    spec: OpSpec
    is_builtin: bool


@dataclass(frozen=True, slots=True)
class Package:
    specs: SpecSet
    callees: Mapping[str, Callee]  # by the name of each entry that invokes an op
    implementations: Mapping[str, Implementation] = field(default_factory=dict)
    is_builtin: bool = False
    digests: Mapping[str, str] = field(default_factory=dict)  # of the spec files, by path from the package's parent
    is_library: bool = True  # or else it is made from spec files alone

    def rule(self, op: OpSpec) -> Call | None:
        """The call of a hand-written function that stands for `op`: an `invoke` of one, or `composite`."""
        return op.invoke if op.invoke and op.name not in self.callees else op.composite


def by_binding(ops: Iterable[OpSpec]) -> dict[str, OpSpec]:
    """Each op under every name that it can be called by."""
    return {name: op for op in ops for name in (op.name, op.inplace_name) if name is not None}


def find_callees(specs: SpecSet, builtins: Mapping[str, OpSpec]) -> dict[str, Callee]:
    """Resolve each `invoke` that names an op. A library's own ops come before the built-in ones."""
    own = by_binding(specs.ops.values())
    callees = {}
    for op in specs.ops.values():
        if op.invoke is not None:
            name = op.invoke.callee.text
            if name in own or name in builtins:
                callees[op.name] = Callee(own.get(name) or builtins[name], is_builtin=name not in own)
    return callees


def infer_meta_params(op: OpSpec) -> tuple[Name | Constant, ...]:
    """What the entry's infer_meta function takes: its own `param`, or else the kernel's."""
    if op.infer_meta is None:
        return ()
    return op.infer_meta.params if op.infer_meta.params_given or op.kernel is None else op.kernel.params
