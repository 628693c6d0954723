"""An op's definition, and the checks of its arguments."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from opsmith.runtime.backend import Run
from opsmith.runtime.compiler.constants import agreeing_with_kernels
from opsmith.runtime.core.caching import on_forget
from opsmith.runtime.core.errors import ArgumentTypeError
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ops.attributes import CONVERTERS, Mismatch, describe, require_int64
from opsmith.runtime.ops.library import Function, Library
from opsmith.runtime.ops.requirements import Requirement
from opsmith.runtime.plans.marks import Kernel, Marked
from opsmith.runtime.tensor import Tensor, TensorBase

MAX_PLANS = 512  # for each op
_every_op: weakref.WeakSet[OpDefinition] = weakref.WeakSet()


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    _: KW_ONLY
    optional: bool = False
    is_list: bool = False
    scalar: bool = False
    promote: bool = False
    castable: bool = False
    shape_only: bool = False
    amp_keep: bool = False


@dataclass(frozen=True, slots=True)
class Attribute:
    """A `runtime` attribute is passed on each call, and so needs no plan of its own for each value."""

    name: str
    type: str
    _: KW_ONLY
    runtime: bool = False
    operand: bool = False
    legacy_name: str | None = None


@dataclass(frozen=True, slots=True)
class Output:
    name: str
    _: KW_ONLY
    inplace: str | None = None
    view: str | None = None
    is_list: bool = False
    optional: bool = False
    intermediate: bool = False


@dataclass(eq=False, repr=False)
class OpDefinition:
    library: Library
    name: str
    _: KW_ONLY
    inputs: tuple[Input, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    outputs: tuple[Output, ...] = ()
    infer_meta: Function | None = None
    kernels: tuple[Function, ...] = ()
    composite: Function | None = None
    row_kernels: tuple[Function, ...] = ()  # the rules for signatures with `selected_rows`
    data_type: tuple[str | DType, ...] = ()
    backend: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    skip_if: str | None = None
    selective: bool = False  # the last attribute says which outputs are wanted
    traits: tuple[str, ...] = ()
    legacy_name: str | None = None
    amp: str | None = None
    is_backward: bool = False
    samples: tuple[dict[str, Any], ...] = ()  # valid calls, in whole or in part, as plain data
    plans: dict[Any, Run] = field(default_factory=dict, init=False)
    inplace_plans: dict[Any, Run] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.library.ops[self.name] = self
        _every_op.add(self)
        self.has_lists = any(tensor.is_list for tensor in self.inputs) or any(o.is_list for o in self.outputs)
        self.has_views = any(output.view for output in self.outputs)
        self._converters = [CONVERTERS[attribute.type] for attribute in self.attributes]

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """All that a user may call it in a list of ops."""
        forms = {self.name, f"{self.name}_"} if any(o.inplace for o in self.outputs) else {self.name}
        forms -= {f"{self.name}_"} if self.name.endswith("_") else set()
        return frozenset({*forms, *(f"pd_op.{form}" for form in forms), self.legacy_name or self.name})

    @functools.cached_property
    def argument_names(self) -> tuple[str, ...]:
        return (*(tensor.name for tensor in self.inputs), *(attribute.name for attribute in self.attributes))

    @functools.cached_property
    def targets(self) -> tuple[int | None, ...]:
        """For each output, the position of the input that the in-place form writes it into."""
        return tuple(None if o.inplace is None else self.argument_names.index(o.inplace) for o in self.outputs)

    @functools.cached_property
    def written_positions(self) -> tuple[int, ...]:
        return tuple(position for position in self.targets if position is not None)

    @functools.cached_property
    def written_names(self) -> frozenset[str]:
        return frozenset(output.inplace for output in self.outputs if output.inplace)

    @functools.cached_property
    def pick_targets(self) -> Callable[[Sequence[Any]], Any] | None:
        """From an in-place call's arguments to its result, if every output is written in place and returned."""
        if None in self.targets or any(output.intermediate for output in self.outputs):
            return None
        return operator.itemgetter(*self.written_positions)

    def implementation(self, backend: str | None = None) -> tuple[Marked, Function]:
        """With no back end, as while a program is built, the first kernel speaks for them all."""
        if backend not in self._implementations:
            self._implementations[backend] = self._find_implementation(backend)
        return self._implementations[backend]

    @functools.cached_property
    def _implementations(self) -> dict[str | None, tuple[Marked, Function]]:
        return {}

    def _find_implementation(self, backend: str | None) -> tuple[Marked, Function]:
        for function in self.kernels:
            marked = self.library.load(function, self.name, "kernel")
            if not isinstance(marked, Marked):
                raise TypeError(f"{self.name}: {function.name} is no longer marked as a kernel; run `opsmith gen`")
            if backend is None or not isinstance(marked, Kernel) or marked.serves(backend):
                return marked, function
        hint = f'; add a @kernel(backend="{backend}", name="{self.kernels[0].name}")' if self.kernels else ""
        raise NotImplementedError(
            f"{self.name}: there is no kernel for dense tensors on {backend or 'any device'}{hint}"
        )

    @functools.cached_property
    def infer_function(self) -> Callable[..., object]:
        assert self.infer_meta is not None
        function: Callable[..., object] = self.library.load(self.infer_meta, self.name, "infer_meta function")
        return function

    @functools.cached_property
    def rule(self) -> Callable[..., Any]:
        """The composite rule, ready to take its arguments."""
        assert self.composite is not None
        function = self.library.load(self.composite, self.name, "composite rule")
        return functools.partial(agreeing_with_kernels(function), self.library.namespace)

    def row_rule(self, index: int) -> Callable[..., object]:
        """One of `row_kernels`, ready to take all of the op's arguments."""
        function = self.library.load(self.row_kernels[index], self.name, "selected_rows kernel")
        return functools.partial(function, self.library.namespace)

    def decompose(self, *arguments: Any) -> Any:
        assert self.composite is not None
        values = dict.fromkeys((output.name for output in self.outputs), True)
        values.update(zip(self.argument_names, self.check(*arguments), strict=True))
        try:
            return self.rule(*self.composite.select(values))
        except (IndexError, NotImplementedError, TypeError, ValueError) as error:
            if len(error.args) == 1 and self.name not in str(error):  # the caller may not know the op that has failed
                error.args = (f"{self.name}: {error}",)
            raise

    def attribute(self, index: int, value: Any) -> Any:
        try:
            return self._converters[index](value)
        except Mismatch as wanted:
            raise self._mismatch(len(self.inputs) + index, str(wanted), value) from None

    def check(self, *arguments: Any) -> tuple[Any, ...]:
        """The arguments of a call in any mode, with attributes in their normal form."""
        count = len(self.inputs)
        self.check_inputs(arguments[:count], TensorBase)
        attributes = enumerate(arguments[count:])
        checked = (*arguments[:count], *(v if is_symbolic(v) else self.attribute(i, v) for i, v in attributes))
        if self.requirements:
            self.check_requirements(checked)
        return checked

    def check_requirements(self, arguments: Sequence[object]) -> None:
        values = dict(zip(self.argument_names, arguments, strict=True))
        for requirement in self.requirements:
            if problem := requirement.violation(values):
                raise ValueError(f"{self.name}: {problem}")

    def check_inputs(self, inputs: Sequence[Any], kind: type = Tensor) -> None:
        for position, (spec, value) in enumerate(zip(self.inputs, inputs, strict=True)):
            if value is None and spec.optional:
                continue
            if spec.is_list and not (isinstance(value, (list, tuple)) and (value or spec.optional)):
                raise self._mismatch(position, "a non-empty list of Tensors", value)
            for item in value if spec.is_list else (value,):
                if not isinstance(item, kind):
                    wanted = "a list of Tensors" if spec.is_list else "a Tensor"
                    wanted += " in eager mode" if isinstance(item, TensorBase) else ""
                    raise self._mismatch(position, wanted, item)

    def bad_inputs(self, *inputs: Any) -> Exception:
        try:
            self.check_inputs(inputs)
        except ArgumentTypeError as error:
            return error
        return ArgumentTypeError(f"{self.name}: a tensor argument is not a usable Tensor")

    def _mismatch(self, position: int, wanted: str, value: object) -> Exception:
        name = self.argument_names[position]
        return ArgumentTypeError(
            f"{self.name}: argument {name!r} (position {position}) must be {wanted}, got {describe(value)}"
        )

    def check_call(self, arguments: Sequence[Any]) -> None:
        """What the dispatcher's quick tests leave out; it is needed once for each plan."""
        self.check_inputs(arguments[: len(self.inputs)])
        for position in range(len(self.inputs), len(arguments)):
            try:
                require_int64(arguments[position])
            except Mismatch as wanted:
                raise self._mismatch(position, str(wanted), arguments[position]) from None

    def returned(self, outputs: Sequence[Any]) -> Any:
        """What a binding returns, given every output."""
        shown = tuple([value for value, spec in zip(outputs, self.outputs, strict=True) if not spec.intermediate])
        return shown if len(shown) > 1 else shown[0] if shown else None

    def run_arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """What a prepared plan takes: each tensor, then each run-time attribute."""
        flat = [*arguments[: len(self.inputs)]]
        if self.has_lists:
            flat = [
                t
                for spec, value in zip(self.inputs, flat, strict=True)
                for t in ((value or ()) if spec.is_list else (value,))
            ]
        for position in self._runtime_positions:
            flat.append(arguments[position])
        return flat

    @functools.cached_property
    def _runtime_positions(self) -> list[int]:
        return [position for position, spec in enumerate(self.attributes, len(self.inputs)) if spec.runtime]


def _forget_plans() -> None:
    for op in list(_every_op):
        op.plans.clear()
        op.inplace_plans.clear()


on_forget(_forget_plans)


def is_symbolic(value: object) -> bool:
    """Whether an attribute's value is, or holds, one that a program computes when it runs."""
    items = value if isinstance(value, (list, tuple)) else (value,)
    return any(isinstance(item, TensorBase) and not isinstance(item, Tensor) for item in items)


def layouts(tensors: Iterable[Tensor] | None) -> tuple[Layout, ...] | None:
    if tensors is None:
        return None
    if not isinstance(tensors, (list, tuple)):
        raise TypeError
    return tuple([tensor._layout for tensor in tensors])
