"""Values, operations, blocks and programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.runtime import naming
from opsmith.runtime.meta import Meta
from opsmith.runtime.tensor import TensorBase

Type = Meta | tuple[Meta, ...] | None  # a tensor, a list of tensors, or null


class VerifyError(ValueError):
    """An operation breaks the rules of its definition or of SSA form."""


class Value(TensorBase):
    """The result of an operation. A null one keeps the slot of an absent optional input or output."""

    persistable = False
    constant: Any = None  # the attribute value that a constant operand was made from

    def __init__(self, type: Type, owner: Operation | None = None) -> None:
        self.type = type
        self.uses: list[Operand] = []
        self._owner = owner
        self._tracked = False
        self._name: str | None = None

    @property
    def meta(self) -> Meta:
        if not isinstance(self.type, Meta):
            raise TypeError(f"this value is {'null' if self.type is None else 'a list'}, and has no shape or dtype")
        return self.type

    @property
    def name(self) -> str:
        if self._name is None:
            self._name = naming.generate("value")
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def stop_gradient(self) -> bool:
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._tracked = not stop and self.dtype.kind == "float"

    @property
    def program(self) -> Program | None:
        return self._owner.block.program if self._owner and self._owner.block else None

    def initialized(self) -> bool:
        """False for a null value."""
        return self.type is not None

    def get_defining_op(self) -> Operation:
        if self._owner is None:
            raise ValueError("a null operand has no defining op")
        return self._owner

    def is_same(self, other: object) -> bool:
        return self is other

    def _has_no_elements(self, *_: object, **__: object) -> Any:
        raise TypeError("a program's value has no elements until the program runs; fetch it with Executor.run")

    numpy = item = tolist = __array__ = __bool__ = __float__ = __int__ = _has_no_elements

    def __repr__(self) -> str:
        return f"Value({show_type(self.type)}, from {self._owner.name() if self._owner else 'nothing'})"


@dataclass(eq=False, slots=True)
class Operand:
    """One use of a value."""

    _owner: Operation
    _source: Value

    def owner(self) -> Operation:
        return self._owner

    def source(self) -> Value:
        return self._source


class Operation:
    op_name: str
    inplace = False

    def __init__(self, operands: Iterable[Value], attributes: Mapping[str, Any], result_types: Iterable[Type]) -> None:
        self.block: Block | None = None
        self._operands = [Operand(self, value) for value in operands]
        self._attributes = dict(attributes)
        self._results = [Value(kind, self) for kind in result_types]

    def name(self) -> str:
        return self.op_name

    def attrs(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in self._attributes.items()}

    def operand(self, index: int) -> Operand:
        return self._operands[index]

    def operands(self) -> list[Operand]:
        return list(self._operands)

    def operands_source(self) -> list[Value]:
        return [operand._source for operand in self._operands]

    def num_operands(self) -> int:
        return len(self._operands)

    def result(self, index: int) -> Value:
        return self._results[index]

    def results(self) -> list[Value]:
        return list(self._results)

    def num_results(self) -> int:
        return len(self._results)

    def verify(self) -> None:
        """Raise VerifyError unless the operands, attributes and results fit this kind of operation."""

    def __repr__(self) -> str:
        return f"<{self.op_name}>"


class Block:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._ops: list[Operation] = []

    @property
    def ops(self) -> list[Operation]:
        return list(self._ops)

    def append(self, op: Operation) -> None:
        op.block = self
        for operand in op._operands:
            operand._source.uses.append(operand)
        self._ops.append(op)
        self.program.version += 1

    def truncate(self, length: int) -> None:
        """Remove the last operations, as when building a call has failed half way."""
        while len(self._ops) > length:
            op = self._ops.pop()
            op.block = None
            for operand in op._operands:
                operand._source.uses.remove(operand)
            self.program.version += 1


class Program:
    """A list of operations to run. Build one inside `program_guard`, and run it with an `Executor`."""

    def __init__(self) -> None:
        self.version = 0
        self.before_run: list[Callable[[], None]] = []  # such as bringing a learning rate up to date
        self._block = Block(self)
        self._imports: dict[object, Value] = {}  # the one value for each feed, variable and captured tensor

    @property
    def num_blocks(self) -> int:
        return 1

    def global_block(self) -> Block:
        return self._block

    def all_parameters(self) -> list[Value]:
        return [op.result(0) for op in self._block._ops if op.op_name == "builtin.parameter"]

    def verify(self) -> None:
        defined: set[Value] = set()
        for op in self._block._ops:
            for index, value in enumerate(op.operands_source()):
                if value.initialized() and value not in defined:
                    raise VerifyError(f"{op.op_name}: operand {index} is used before it is defined")
            op.verify()
            defined.update(op._results)

    def __str__(self) -> str:
        names: dict[Value, str] = {}
        lines = []
        for op in self._block._ops:
            names.update({value: f"%{number}" for number, value in enumerate(op._results, len(names))})
            results = ", ".join(names[value] for value in op._results)
            operands = ", ".join(names.get(value, "null") for value in op.operands_source())
            attributes = ", ".join(f"{name}={value!r}" for name, value in op.attrs().items())
            line = f"{op.op_name}({operands})" + (f" {{{attributes}}}" if attributes else "")
            kinds = ", ".join(show_type(value.type) for value in op._results)
            lines.append(f"{results} = {line} : {kinds}" if results else line)
        return "\n".join(lines)


def show_type(kind: Type) -> str:
    return "null" if kind is None else f"[{', '.join(map(str, kind))}]" if isinstance(kind, Sequence) else str(kind)
