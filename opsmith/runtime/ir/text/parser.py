"""Reads the text that `printer.py` writes. Nothing in it is evaluated, and it cannot have a module imported."""

from __future__ import annotations

import importlib
import inspect
import sys
from typing import Any, NamedTuple

import numpy as np

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir import builtin, bundles, control
from opsmith.runtime.ir.core import STACK, Block, Operation, Program, Type, Value, VerifyError, show_type, types_of
from opsmith.runtime.ir.derived_op import gradient_class
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ir.text.printer import FORWARD_ENDS
from opsmith.runtime.ir.text.tokens import Tokens
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import BUILT_IN, libraries
from opsmith.runtime.tensor import tensor_from_array

MAX_NESTING = 64


class CapturedOp(builtin.StateOp):
    """An eager tensor's elements are not in the text, so it comes back as the variable `captured_N` of the scope."""

    op_name = builtin.TensorOp.op_name

    def attrs(self) -> dict[str, Any]:
        return {}


class _Form(NamedTuple):
    """How many of each part an op without a spec has; None for any number."""

    operands: int | range | None = 0
    results: int | None = 1
    regions: int = 0
    attributes: tuple[str, ...] = ()


_SOME = range(1, sys.maxsize)
_FORMS: dict[type[Operation], _Form] = {
    builtin.DataOp: _Form(attributes=("name",)),
    **{kind: _Form(attributes=(kind.key,)) for kind in (builtin.StateOp, builtin.ParameterOp)},
    **{kind: _Form(1, 0, attributes=(kind.key,)) for kind in (builtin.SetStateOp, builtin.SetParameterOp)},
    builtin.ConstantOp: _Form(attributes=("value",)),
    **dict.fromkeys((CapturedOp, builtin.ShapeOp, control.NewStackOp), _Form()),
    builtin.CombineOp: _Form(None),
    **dict.fromkeys((builtin.SplitOp, control.PopOp), _Form(1, None)),
    **dict.fromkeys((builtin.HostOp, builtin.FetchOp, control.YieldOp), _Form(None, 0)),
    control.IfOp: _Form(1, None, 2),
    control.WhileOp: _Form(_SOME, None, 1),
    ScanOp: _Form(_SOME, None, 1, ("states", "reverse")),
    control.PushOp: _Form(_SOME, 0),
    control.HasElementsOp: _Form(1),
    **dict.fromkeys((bundles.EpilogueOp, bundles.GroupOp), _Form(0, None, 1)),
}
_STRUCTURAL = {kind.op_name: kind for kind in _FORMS}


def parse_program(text: str) -> Program:
    if not isinstance(text, str):
        raise TypeError(f"Program.parse: text must be a str, got {type(text).__name__}")
    return _Parser(text).run()


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens, self.program = Tokens(text), Program()
        self.values: dict[str, Value] = {}
        self.places: dict[Operation | None, int] = {}
        self.libraries: dict[str, dict[str, type[SpecOp]]] = {}
        self.captured = 0

    def run(self) -> Program:
        tokens, top = self.tokens, self.program.global_block()
        while tokens.accept("\n"):
            pass
        while tokens.token:
            if top._ops and tokens.accept(FORWARD_ENDS):
                self.program._forward_ends = top._ops[-1]
                tokens.end_line()
            else:
                self.operation(top, 0)
        try:
            self.program.verify()
        except VerifyError as error:
            raise tokens.error(error.reason, self.places[error.op]) from None
        return self.program

    def operation(self, block: Block, depth: int) -> None:
        tokens, names = self.tokens, []
        if tokens.kind == "value":
            names = tokens.several(self.name)
            tokens.expect("=")
        records = not tokens.accept("no_grad")
        at, kind = tokens.at, self.op_class()
        operands = tokens.enclosed("()", self.operand)
        pairs = tokens.enclosed("{}", self.attribute) if tokens.token == "{" else []
        described = tokens.several(self.description) if tokens.accept(":") else []
        tokens.end_line()
        if len(described) != len(names):
            raise tokens.error(f"{kind.op_name}: {len(names)} results are named, and {len(described)} have a type", at)
        regions = []
        while tokens.token == "region":
            regions.append(self.region(block, depth + 1))
        try:
            if len(attributes := dict(pairs)) != len(pairs):
                raise ValueError(f"{kind.op_name}: an attribute is given twice")
            op = self.build(kind, operands, attributes, types_of(described), regions)
        except (TypeError, ValueError, OverflowError) as error:
            raise tokens.error(str(error), at) from None
        if isinstance(op, SpecOp):
            op._records = records
        block.append(op)
        self.places[op] = at
        for name, value, description in zip(names, op._results, described, strict=True):
            self.define(name, value, description)

    def region(self, parent: Block, depth: int) -> Block:
        tokens = self.tokens
        if depth > MAX_NESTING:
            raise tokens.error(f"regions nest over {MAX_NESTING} deep")
        tokens.expect("region")
        arguments = tokens.enclosed("()", self.argument)
        block = Block(self.program, parent, [description.type for _, description in arguments])
        for (name, description), value in zip(arguments, block._arguments, strict=True):
            self.define(name, value, description)
        tokens.expect("{")
        tokens.end_line()
        while not tokens.accept("}"):
            self.operation(block, depth)
        tokens.end_line()
        return block

    def name(self) -> tuple[str, int]:
        at = self.tokens.at
        return self.tokens.take("value", "a value, such as %0"), at

    def argument(self) -> tuple[tuple[str, int], Value]:
        name = self.name()
        self.tokens.expect(":")
        return name, self.description()

    def operand(self) -> Value:
        if self.tokens.accept("null"):
            return Value(None)
        name, at = self.name()
        if name not in self.values:
            raise self.tokens.error(f"{name} is not defined before this use", at)
        return self.values[name]

    def attribute(self) -> tuple[str, Any]:
        tokens = self.tokens
        name = tokens.advance() if tokens.token in ("inf", "nan") else tokens.take("word", "an attribute's name")
        tokens.expect("=")
        return name, tokens.literal()

    def description(self) -> Value:
        """A type and what follows it, on a value that belongs to nothing."""
        tokens = self.tokens
        at, value = tokens.at, Value(tokens.type())
        if tokens.accept("grad"):
            value.stop_gradient = False
            if value.stop_gradient:
                raise tokens.error(f"a value of {show_type(value.type)} cannot have a gradient", at)
        if tokens.accept("named"):
            value.name = tokens.string()
        if tokens.accept("="):
            value.constant = numbers = tokens.literal()
            if not (isinstance(value.type, Meta) and _are_numbers(numbers, value.type.size)):
                raise tokens.error(f"these are not the elements of a value of {show_type(value.type)}", at)
        return value

    def define(self, name: tuple[str, int], value: Value, description: Value) -> None:
        if self.values.setdefault(name[0], value) is not value:
            raise self.tokens.error(f"{name[0]} is defined twice", name[1])
        value._tracked, value._name = description._tracked, description._name or value._name
        if description.constant is not None:
            value.constant = description.constant

    def op_class(self) -> type[Operation]:
        tokens = self.tokens
        at, name = tokens.at, tokens.take("word", "an operation")
        package = tokens.advance()[1:] if tokens.kind == "library" else BUILT_IN
        if package == BUILT_IN and name in _STRUCTURAL:
            return _STRUCTURAL[name]
        if package == BUILT_IN:
            importlib.import_module(BUILT_IN)
        elif package not in libraries:
            raise tokens.error(f"{name} is an op of the library {package}; import that first", at)
        classes = self.libraries.setdefault(package, {})
        for module in libraries[package].modules("ir_ops"):
            if name in classes:
                break
            classes |= {x.op_name: x for x in vars(module).values() if isinstance(x, type) and issubclass(x, SpecOp)}
        base, order = name, 0
        while base not in classes and base.endswith("_grad") and order < 8:
            base, order = base.removesuffix("_grad"), order + 1
        kind = classes.get(base) or (classes.get(f"{base}_") if order else None)
        if kind is None or (order and not kind.derived):
            raise tokens.error(f"{package} has no op called {name}", at)
        for _ in range(order):
            kind = gradient_class(kind.definition)
        return kind

    def build(
        self, kind: Any, operands: list[Value], attributes: dict[str, Any], types: list[Type], regions: list[Block]
    ) -> Operation:
        if issubclass(kind, SpecOp):
            return _spec_op(kind, operands, attributes, types, regions)
        form, name = _FORMS[kind], kind.op_name
        counts = len(operands), len(types), len(regions)
        for what, found, count in zip(form._fields, counts, form[:3], strict=False):
            if count is not None and found not in (count if isinstance(count, range) else (count,)):
                raise ValueError(f"{name}: expected {'some' if count is _SOME else count} {what}, got {found}")
        given = tuple(key for key in attributes if kind is not builtin.DataOp or key not in ("shape", "dtype"))
        if given != form.attributes:
            raise ValueError(f"{name}: expected the attributes {list(form.attributes)}, got {list(attributes)}")
        label = attributes[given[0]] if given else None
        if given and kind not in (builtin.ConstantOp, ScanOp) and type(label) is not str:
            raise TypeError(f"{name}: {given[0]} must be a string")
        if issubclass(kind, builtin.SourceOp):
            return self.source(kind, label, attributes, types[0])
        op: Operation = kind.__new__(kind)
        Operation.__init__(op, operands, attributes, types, regions)
        if isinstance(op, builtin.SetStateOp):
            op.variable = str(label)
        elif isinstance(op, builtin.HostOp):
            op.function = _lost_function
        return op

    def source(self, kind: Any, label: Any, attributes: dict[str, Any], meta: Type) -> Operation:
        op: Operation
        if kind is builtin.DataOp and meta == STACK:  # the input of a backward routine
            op = builtin.DataOp(label, Meta((), "bool"))
            op.result(0).type = STACK
        elif not isinstance(meta, Meta):
            raise TypeError(f"{kind.op_name}: the result must be a tensor, got {show_type(meta)}")
        elif kind is builtin.ShapeOp:
            return builtin.ShapeOp(meta)
        elif kind is builtin.ConstantOp:
            if not _are_numbers(label, meta.size):
                raise ValueError(f"{kind.op_name}: value does not list the elements of a {meta}")
            with np.errstate(over="ignore"):
                return builtin.ConstantOp(tensor_from_array(np.array(label, meta.dtype.numpy).reshape(meta.shape)))
        else:
            if kind is CapturedOp:
                label, self.captured = f"captured_{self.captured}", self.captured + 1
            op = kind(label, meta)
        if kind is builtin.DataOp:
            if not attributes.items() <= op._attributes.items():
                raise ValueError(f"{kind.op_name}: the shape and dtype are not those of {meta}")
            op._attributes = attributes
        self.program._imports.setdefault(label, op.result(0))
        return op


def _spec_op(
    kind: type[SpecOp], operands: list[Value], attributes: dict[str, Any], types: list[Type], regions: list[Block]
) -> SpecOp:
    if regions or STACK in types_of(operands):
        raise ValueError(f"{kind.op_name} takes no {'regions' if regions else 'stack'}")
    definition = kind.definition
    attributes = _with_defaults(definition, attributes)
    normal = {
        spec.name: definition.attribute(index, attributes[spec.name])
        for index, spec in enumerate(definition.attributes)
        if spec.name in attributes
    }
    return kind(operands, normal | {key: value for key, value in attributes.items() if key not in normal}, types)


def _with_defaults(op: OpDefinition, given: dict[str, object]) -> dict[str, object]:
    """A last attribute that has a default may be left out, so an op can gain one after its text was stored."""
    last = op.attributes[-1] if op.attributes and not op.is_backward else None
    if last is None or last.name in given or last.operand or last.type in ("Scalar", "IntArray"):
        return given
    *_, parameter = inspect.signature(getattr(op.library.namespace, op.name)).parameters.values()
    return given if parameter.default is parameter.empty else given | {last.name: parameter.default}


def _are_numbers(items: Any, count: int) -> bool:
    return isinstance(items, tuple) and len(items) == count and all(isinstance(x, (int, float)) for x in items)


def _lost_function(*_: object) -> None:
    raise RuntimeError(f"{builtin.HostOp.op_name}: a parsed program lacks the Python function that this op called")
