"""Finds the records, and pairs each with what the specs say of its op."""

from __future__ import annotations

import functools
import importlib
import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import yaml

from opsmith import _C_ops
from opsmith.digests import spec_names
from opsmith.generated import definitions
from opsmith.runtime.dtypes import FLOATS, DType, as_dtype
from opsmith.runtime.ops.definition import OpDefinition, Output
from opsmith.runtime.ops.library import BUILT_IN, libraries
from opsmith.runtime.plans.marks import Elementwise
from opsmith.testing.trials import returned_outputs
from tests.conformance import kit
from tests.conformance.devices import ON_GPU, ON_HARDWARE

_LIKE_INT64 = ("int8", "int16", "int32")
_IN_EVERY_DTYPE = ("cast", "multiply", "bitwise_right_shift", "sum", "gather", "matmul", "adamw_")
HERE = Path(__file__).parent
OPS = {
    op.name: op
    for module in libraries[BUILT_IN].modules("definitions")
    for op in vars(module).values()
    if isinstance(op, OpDefinition)
}
_IR_OPS = {
    cls.definition.name: cls
    for module in libraries[BUILT_IN].modules("ir_ops")
    for cls in vars(module).values()
    if hasattr(cls, "definition")
}


@functools.cache
def entries() -> list[dict[str, Any]]:
    """Every built-in op and backward op, as its spec file has it."""
    root, loader = HERE.parents[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    files = [root / name for name in spec_names(root) if name != "op_compat.yaml"]
    return [entry for file in files for entry in yaml.load(file.read_text(), loader)]


@dataclass(frozen=True, eq=False)
class Subject:
    """An op and its record."""

    family: str
    record: kit.Record
    op: OpDefinition

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def is_core(self) -> bool:
        return hasattr(definitions, self.name)

    @property
    def binding(self) -> Callable[..., Any]:
        return getattr(_C_ops, self.name)

    @property
    def inplace_binding(self) -> Callable[..., Any] | None:
        """The in-place form of an op that has both."""
        return getattr(_C_ops, self.name + "_") if f"{self.name}_" in self.op.names else None

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.binding)

    @property
    def dtypes(self) -> tuple[DType, ...]:
        declared = self.record.dtypes or (self.op.implementation()[0].dtypes if self.op.kernels else FLOATS)
        if not self.record.dtypes:  # test_complex.py has the complex dtypes of the ops that take real ones too
            declared = [dtype for dtype in declared if not dtype.is_complex] or declared
        left_out = self._left_out_on_gpu if ON_GPU else ()
        return tuple(dtype for dtype in map(as_dtype, declared) if dtype not in left_out)

    @property
    def _left_out_on_gpu(self) -> tuple[str, ...]:
        """Each dtype costs a compile of every kernel, so those that differ only in loads and stores go to few ops."""
        if self.name in _IN_EVERY_DTYPE:
            return ()
        if ON_HARDWARE:
            return _LIKE_INT64
        return (*_LIKE_INT64, "bfloat16", *(("float16", "uint8") if self._is_plain_sweep else ()))

    @property
    def _is_plain_sweep(self) -> bool:
        return bool(self.op.kernels) and isinstance(self.op.implementation()[0], Elementwise) and not self.written

    @property
    def fused_samples(self) -> int | None:
        """How many of its samples run in fused programs, or None for all. Each costs the emulator new kernels."""
        if ON_HARDWARE or not ON_GPU or self.name in _IN_EVERY_DTYPE:
            return None
        return 0 if self._is_plain_sweep else 1

    @property
    def returned(self) -> list[Output]:
        return returned_outputs(self.op)

    @property
    def written(self) -> set[str]:
        """The inputs that the binding itself overwrites."""
        return {output.inplace for output in self.op.outputs if output.inplace and self.name.endswith("_")}

    @property
    def gradient_entries(self) -> list[str]:
        """The names of its backward entry, of that entry's own, and so on."""
        following = {spec.get("op") or spec["backward_op"]: spec.get("backward") for spec in entries()}
        names = [self.name]
        while following.get(names[-1]) in following:
            names.append(following[names[-1]])
        return names[1:]

    @property
    def is_random(self) -> bool:
        return self.record.reference is None or "SideEffectTrait" in self.op.traits

    @property
    def has_gradient(self) -> bool:
        ir_op = _IR_OPS.get(self.name)
        if ir_op is not None and (ir_op.derived or ir_op.grad_node):
            return True
        return not self.op.kernels and "ForwardOnlyTrait" not in self.op.traits  # it calls other ops


def _load() -> tuple[list[Subject], dict[str, str | None]]:
    subjects, problems = [], {}
    for family in sorted(path.stem for path in (HERE / "records").glob("[!_]*.py")):
        start = len(kit.written)
        try:
            importlib.import_module(f"tests.conformance.records.{family}")
            unknown = [record.name for record in kit.written[start:] if record.name not in OPS]
            problems[family] = f"there is no op called {', '.join(unknown)}" if unknown else None
        except Exception:  # reported by a test of its own, so that the other files still run
            problems[family] = traceback.format_exc()
        subjects += [Subject(family, record, OPS[record.name]) for record in kit.written[start:] if record.name in OPS]
    return subjects, problems


SUBJECTS, PROBLEMS = _load()


def for_each_op(where: Callable[[Subject], Any] = lambda subject: True) -> Callable[[Any], Any]:
    """Run a test on each op to which it applies, unless the op's record skips it."""

    def decorate(test: Any) -> Any:
        name = test.__name__.removeprefix("test_")
        chosen = [subject for subject in SUBJECTS if name not in subject.record.skip and where(subject)]
        cases = [
            pytest.param(s, id=f"{s.family}-{s.name}", marks=() if s.is_core else pytest.mark.wide) for s in chosen
        ]
        return pytest.mark.parametrize("subject", cases)(test)

    return decorate
