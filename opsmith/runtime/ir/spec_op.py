"""The base of the generated IR op classes: it builds and verifies an operation from the op's definition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from opsmith.runtime import dtypes
from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import UNKNOWN, Meta
from opsmith.runtime.core.mode import Forward, mode, skip_flag
from opsmith.runtime.core.roles import roles
from opsmith.runtime.core.user_lines import Location, user_lines
from opsmith.runtime.eager.dispatch import Op
from opsmith.runtime.ir.builder import adopt, all_or_nothing, current_block, emit
from opsmith.runtime.ir.builtin import CombineOp, SplitOp, unpack
from opsmith.runtime.ir.core import Operation, Type, Value, VerifyError, show_type, types_of
from opsmith.runtime.ops import autocast
from opsmith.runtime.ops.definition import Attribute, OpDefinition, is_symbolic
from opsmith.runtime.ops.inference import infer, kernel_dtype
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.runtime.ir.gradients.stated import StatedGradient

_CONSTANT_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64, complex: dtypes.complex128}


class OperandField:
    """An operand as a binding takes it: a Value, a list of them, None, or an attribute's constant."""

    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, op: SpecOp | None, _: object = None) -> Any:
        if op is None:
            return self
        count = len(op.definition.inputs)
        declared = [at for at, spec in enumerate(op.definition.attributes, count) if spec.operand]
        return op.arguments()[self.index if self.index < count else declared[self.index - count]]


class AttributeField:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, op: SpecOp | None, _: object = None) -> Any:
        return self if op is None else op.arguments()[op.definition.argument_names.index(self.name)]


class ResultField:
    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, op: Operation | None, _: object = None) -> Any:
        return self if op is None else unpack(op.result(self.index))


class SpecOp(Operation):
    """Operands are the tensor inputs, and then every attribute that is not in `attrs()`.

    Those are the ones that op_compat.yaml names, and any Scalar or IntArray that the program computes. An in-place op
    may have one more at the end: a bool that turns it off.
    """

    definition: ClassVar[Op]
    grad_node: ClassVar[type[GradNode] | None] = None
    derived: ClassVar[bool] = False
    run_eagerly: ClassVar[Callable[..., Any]]
    location: Location | None = None  # of the user's code that built it
    _records = False  # whether gradients were being recorded when it was built
    _wholes: tuple[OpDefinition, ...] = ()  # the ops that it is a part of, outermost first
    _under_amp = False  # whether an `auto_cast` block chose its precision, even a disabled one
    _gradient_of: Forward | None = None
    _stated_gradient: StatedGradient | None = None  # for an op of two lists: its results, and their operands

    @classmethod
    def append(cls, *arguments: Any) -> Any:
        """Add this op to the current program, and return its results as the eager call would."""
        op, count = cls.definition, len(cls.definition.inputs)
        with all_or_nothing():
            arguments, skip = cls._placing(skip_flag(), arguments)
            arguments = op.check(*arguments[:count], *map(_by_reference, op.attributes, arguments[count:]))
            operands = [cls._operand(spec.name, value) for spec, value in zip(op.inputs, arguments, strict=False)]
            attributes = {}
            for spec, value in zip(op.attributes, arguments[count:], strict=True):
                if is_symbolic(value) and spec.type not in ("Scalar", "IntArray"):
                    raise TypeError(f"{op.name}: argument {spec.name!r} must be known when the program is built")
                if spec.operand or is_symbolic(value):
                    operands.append(cls._operand(spec.name, _as_values(spec, value)))
                else:
                    attributes[spec.name] = value
            self = emit(cls._create(operands if skip is None else [*operands, skip], attributes))
            for result in self._results:
                if isinstance(result.type, tuple):
                    emit(SplitOp(result))
            self._records, self._under_amp, self._gradient_of = (
                mode.grad_enabled,
                mode.amp is not None,
                mode.gradient_of,
            )
            self._wholes = autocast.wholes.ops
            self.location = mode.gradient_of.location if mode.gradient_of else next(user_lines(), None)
            self._note_history()
            if current_block().program._has_presence:
                self._note_presence()
        return op.returned(self._outputs())

    @classmethod
    def _placing(cls, flag: Any, arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], Value | None]:
        """A skip flag goes into the op's own `skip_if` input where that is free, and else comes back as an extra."""
        op = cls.definition
        if flag is None or not cls.inplace or op.has_views:
            return arguments, None
        if not _is_flag(flag := adopt(flag)):
            raise ValueError(f"a skip flag must be one bool, got {show_type(flag.type)}")
        if op.skip_if and arguments[at := op.argument_names.index(op.skip_if)] is None:
            return (*arguments[:at], flag, *arguments[at + 1 :]), None
        return arguments, flag

    def _skip(self) -> Value | None:
        has_extra = len(self._operands) + len(self._attributes) > len(self.definition.argument_names)
        return self._operands[-1]._source if has_extra else None

    def kernel_dtype(self) -> dtypes.DType:
        """The dtype that it runs in."""
        return kernel_dtype(self.definition, self._metas(self.operands_source(), self._attributes))

    def arguments(self) -> list[Any]:
        """The call that this operation stands for."""
        return _call_of(self.definition, self.operands_source(), self._attributes)

    def saved(self) -> tuple[Any, ...]:
        """What `grad_node.backward` takes from the forward op."""
        return ()

    def verify(self) -> None:
        op, operands = self.definition, self.operands_source()
        plain = {spec.name for spec in op.attributes if not spec.operand}
        required = {spec.name for spec in op.attributes if spec.type not in ("Scalar", "IntArray")}
        if not required <= self._attributes.keys() <= plain:
            raise VerifyError(f"{self.op_name}: expected the attributes {sorted(plain)}, got {list(self._attributes)}")
        expected = len(op.argument_names) - len(self._attributes)
        has_skip = self.inplace and not op.has_views and len(operands) == expected + 1 and _is_flag(operands[-1])
        if len(operands) != expected + has_skip:
            raise VerifyError(f"{self.op_name}: expected {expected} operands, got {len(operands)}")
        try:
            op.check(*self.arguments())
            inferred = self._result_types(operands, self._attributes)
        except (TypeError, ValueError, IndexError) as error:
            raise VerifyError(str(error)) from None
        if inferred != types_of(self._results):
            have, want = (", ".join(map(show_type, kinds)) for kinds in (types_of(self._results), inferred))
            raise VerifyError(f"{self.op_name}: the results are {have}, but should be {want}")

    @classmethod
    def _create(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> Self:
        return cls(operands, attributes, cls._result_types(operands, attributes))

    def _inputs(self) -> list[Any]:
        """A Value, a list of them or None for each tensor input."""
        return [unpack(operand._source) for operand in self._operands[: len(self.definition.inputs)]]

    def _outputs(self) -> list[Any]:
        return list(map(unpack, self._results))

    def _shared(self) -> Iterator[tuple[Value, Value, bool]]:
        """(result, input, whether it is written) for each result that is on an input's memory."""
        if not (self.inplace or self.definition.has_views):
            return
        inputs = dict(zip(self.definition.argument_names, self._inputs(), strict=False))
        for spec, result in zip(self.definition.outputs, self._outputs(), strict=True):
            source = spec.view or (spec.inplace if self.inplace else None)
            if source and result is not None:
                olds = flatten([inputs[source]])
                for index, new in enumerate(flatten([result])):
                    yield new, olds[index % len(olds)], not spec.view

    def _has_effect(self) -> bool:
        return (self.inplace and not self.definition.has_views) or "SideEffectTrait" in self.definition.traits

    def _note_history(self) -> None:
        tracked = self._records and "ForwardOnlyTrait" not in self.definition.traits
        tracked = tracked and any(value is not None and value._tracked for value in flatten(self._inputs()))
        for value in flatten(self._outputs()):
            if value is not None:
                value.stop_gradient = not tracked
        for new, old, written in self._shared() if self.inplace else ():
            for value in _memory_behind(old):
                value._rows = None  # it is dense from now on
            if not written:
                names = _same_tensor(old)
                if names[0].block is not current_block():
                    raise ValueError(f"{self.op_name}: a branch or a loop cannot reshape an outer value in place")
                for value in names:
                    value.successor = new
            elif tracked:
                _track_memory(old)
            else:
                new._tracked = old._tracked

    def _note_presence(self) -> None:
        """A gradient that is scaled, cast or added to others is still missing on the runs where all of them are.

        Once anything else has gone into it, such as another rank's gradient, it always exists.
        """
        inputs = [value for value in flatten(self._inputs()) if value is not None]
        is_derived = any(value.presence for value in inputs) and "SideEffectTrait" not in self.definition.traits
        for result in self._results if is_derived else ():
            alike = [x.presence for x in inputs if isinstance(result.type, Meta) and x.shape == result.shape]
            if all(alike):
                result.presence = tuple(dict.fromkeys(flatten(alike)))
        for new, old, written in self._shared() if self.inplace and not self.definition.has_lists else ():
            for value in _memory_behind(old) if written else ():
                value.presence = value.presence and new.presence

    @classmethod
    def _operand(cls, name: str, value: Any) -> Value:
        try:
            if isinstance(value, (list, tuple)):
                return emit(CombineOp(list(map(adopt, value)))).result(0) if value else Value(None)
            return Value(None) if value is None else adopt(value)
        except ValueError as error:
            raise ValueError(f"{cls.definition.name}: argument {name!r}: {error}") from None

    @classmethod
    def _metas(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Any]:
        """The call as inference takes it."""
        op, count = cls.definition, len(cls.definition.inputs)
        arguments = _call_of(op, operands, attributes)
        arguments[:count] = [list(v.type) if isinstance(v.type, tuple) else v.type for v in operands[:count]]
        for position, spec in enumerate(op.attributes, count):
            if spec.name not in attributes:
                arguments[position] = _as_far_as_known(op, spec, arguments[position])
        return arguments

    @classmethod
    def _result_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        op, arguments = cls.definition, cls._metas(operands, attributes)
        outputs = infer(op, arguments, inplace=cls.inplace).outputs
        if cls.inplace:
            pairs = zip(op.outputs, op.targets, outputs, strict=True)
            outputs = [new if at is None or spec.view else arguments[at] for spec, at, new in pairs]
        wanted = arguments[-1] if op.selective else [True] * len(outputs)
        kinds = [tuple(meta) if isinstance(meta, list) else meta for meta in outputs]
        return [kind if keep else None for kind, keep in zip(kinds, wanted, strict=True)]


def _is_flag(value: Value) -> bool:
    return isinstance(value.type, Meta) and value.type.size == 1 and value.type.dtype is dtypes.bool_


def _memory_behind(value: Value) -> Iterator[Value]:
    """A value, and those that it is a view or a later state of."""
    yield value
    while isinstance(value.op, SpecOp) and (olds := [old for new, old, _ in value.op._shared() if new is value]):
        yield (value := olds[0])


def _same_tensor(value: Value) -> list[Value]:
    """The values that in eager mode are one object, since an in-place op returns its target; the oldest first."""

    def writes(op: Operation | None) -> list[tuple[Value, Value]]:
        return [(new, old) for new, old, written in op._shared() if written] if isinstance(op, SpecOp) else []

    while targets := [old for new, old in writes(value.op) if new is value]:
        value = targets[0]
    found = [value]
    for known in found:
        found += [new for op in dict.fromkeys(known.all_used_ops()) for new, old in writes(op) if old is known]
    return found


def _track_memory(value: Value) -> None:
    """A gradient has been written into `value`, so it now flows through everything on that memory."""
    pending = [value]
    while pending:
        value = pending.pop()
        if value._tracked or not value.dtype.is_inexact:  # its aliases have been seen to
            continue
        value.stop_gradient = False
        maker = value.op.operand(0).source().op if isinstance(value.op, SplitOp) else value.op
        for op in (maker, *value.all_used_ops()):
            pairs = op._shared() if isinstance(op, SpecOp) and (op._records or op.inplace) else ()
            pending += [other for new, old, _ in pairs for other in (new, old) if value is new or value is old]


def _call_of(op: Op, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Any]:
    extra = iter(operands[len(op.inputs) :])
    arguments = [unpack(value) for value in operands[: len(op.inputs)]]
    for spec in op.attributes:
        arguments.append(attributes[spec.name] if spec.name in attributes else _attribute_of(spec, next(extra)))
    return arguments


def _attribute_of(spec: Attribute, operand: Value) -> Any:
    if isinstance(operand.type, tuple):
        return tuple(item if item.constant is None else item.constant[0] for item in unpack(operand))
    return operand if operand.constant is None else operand.constant if spec.type == "IntArray" else operand.constant[0]


def _by_reference(spec: Attribute, value: Any) -> Any:
    """An eager tensor that serves as an attribute is read at each run, like any other that a program uses."""
    if spec.type not in ("Scalar", "IntArray"):
        return value
    if isinstance(value, (list, tuple)):
        return [adopt(item) if isinstance(item, Tensor) else item for item in value]
    return adopt(value) if isinstance(value, Tensor) else value


def _as_values(spec: Attribute, value: Any) -> Any:
    def constant(number: Any) -> Any:
        if isinstance(number, TensorBase):
            return number
        result = roles.full((1,), number, _CONSTANT_DTYPES[type(number)])
        result.constant = (number,)
        return result

    if spec.type == "Scalar" or isinstance(value, TensorBase):
        return constant(value)
    if is_symbolic(value):
        return [constant(item if isinstance(item, TensorBase) else int(item)) for item in value]
    result = roles.int_array(value)
    result.constant = value
    return result


def _as_far_as_known(op: Op, spec: Attribute, value: Any) -> Any:
    def one(item: Any, count: int | None) -> tuple[Any, ...]:
        if not isinstance(item, Value):
            return (item,)
        meta = item.type
        fits = isinstance(meta, Meta) and meta.size >= 0 and count in (None, meta.size)
        if not (fits and (spec.type == "Scalar" or item.dtype.kind == "int")):
            wanted = "integers, of a known count" if spec.type == "IntArray" else "one element"
            raise ValueError(f"{op.name}: argument {spec.name!r} must hold {wanted}, got {show_type(meta)}")
        return (UNKNOWN,) * item.size

    if spec.type == "Scalar":
        return one(value, 1)[0]
    return one(value, None) if isinstance(value, Value) else tuple(one(item, 1)[0] for item in value)
