"""Values, operations, blocks and programs.

A value names a tensor, and is defined once. Its elements may change: an in-place op writes them, and a view shares
them. So a block's order matters beyond its use lists, and `aliases.py` says which values can share memory.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, cast

from opsmith.runtime.autograd.scaling import Scaled
from opsmith.runtime.autograd.selected_rows import Rows
from opsmith.runtime.backend import Place, as_place, default_place
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.tensor import TensorBase

STACK: Final = "stack"  # the type of what control flow saves for its gradient
Type = Meta | tuple[Meta, ...] | Literal["stack"] | None  # a tensor, a list of tensors, a stack, or null


class VerifyError(ValueError):
    """An operation breaks the rules of its definition or of SSA form."""

    op: Operation | None = None  # `Program.verify` sets these two, and adds the printed lines to the message
    reason = ""


class Value(TensorBase):
    """A result or a block argument. A null one keeps the slot of an absent optional input or output."""

    _name_prefix = "value"
    persistable = False
    constant: tuple[Any, ...] | None = None  # its elements, where they are known and it serves as an attribute
    successor: Value | None = None  # what this Python object has stood for since an in-place view op, like reshape_
    loss_scaling: Scaled | None = None  # of a loss that a scaler has multiplied
    _own_rows: Rows | None = None
    presence: tuple[
        Value, ...
    ] = ()  # of a gradient that exists on some runs only: bools, one of which is true on those

    def __init__(self, type: Type, owner: Operation | Block | None = None) -> None:
        self.type = type
        self.uses: dict[Operand, None] = {}  # an ordered set
        self._owner = owner
        self._tracked = False
        self._name: str | None = None

    @property
    def meta(self) -> Meta:
        if self.successor is not None:
            return self.successor.meta
        if not isinstance(self.type, Meta):
            raise TypeError(f"this value is {show_type(self.type)}, and has no shape or dtype")
        return self.type

    @property
    def _rows(self) -> Rows | None:
        return self._own_rows if self.successor is None else self.successor._rows

    @_rows.setter
    def _rows(self, rows: Rows | None) -> None:
        self._own_rows = rows

    def _replace_rows(self, rows: Rows) -> None:
        """From here on in the program, this object stands for other rows."""
        last = self
        while last.successor is not None:
            last = last.successor
        last.successor = cast(Value, rows.as_tensor())

    @property
    def place(self) -> Place:
        """Inside `to_static`, that of the function's tensors. A program that nothing binds gives the default one."""
        return as_place(self.program._backend if self.program else None)

    @property
    def stop_gradient(self) -> bool:
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._tracked = not stop and isinstance(self.type, Meta) and self.type.dtype.is_inexact

    @property
    def op(self) -> Operation | None:
        """The defining operation; None for a block argument or a null operand."""
        return self._owner if isinstance(self._owner, Operation) else None

    @property
    def block(self) -> Block | None:
        return self._owner.block if isinstance(self._owner, Operation) else self._owner

    @property
    def program(self) -> Program | None:
        return self.block.program if self.block else None

    def initialized(self) -> bool:
        """False for a null value."""
        return self.type is not None

    def get_defining_op(self) -> Operation:
        if self.op is None:
            raise ValueError("a block argument or a null operand has no defining op")
        return self.op

    def all_used_ops(self) -> list[Operation]:
        return [use._owner for use in self.uses]

    def use_empty(self) -> bool:
        return not self.uses

    def replace_all_uses_with(self, value: Value) -> None:
        for use in list(self.uses):
            use.set_source(value)

    def is_same(self, other: object) -> bool:
        return self is other

    def detach(self) -> Any:
        """A value on the same memory, through which no gradient flows."""
        with no_grad():
            return roles.view_as(self, self)

    def contiguous(self) -> Any:
        return self.clone()

    def backward(self, grad_tensor: Any = None, retain_graph: bool = False) -> None:
        """Inside `to_static`, what `Tensor.backward` does."""
        trace_backward = getattr(mode.handler, "backward", None)
        if trace_backward is None:
            raise TypeError("a program's value has no backward(); use optimizer.minimize or static.gradients")
        trace_backward(self, grad_tensor, retain_graph)

    def register_hook(self, hook: Any) -> None:
        raise NotImplementedError("register_hook: a value of a program, or inside to_static, cannot have a hook")

    @property
    def grad(self) -> Any:
        """Inside `to_static`, the gradient of an argument."""
        return getattr(mode.handler, "gradient_of", lambda value: None)(self)

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        getattr(mode.handler, "clear_gradient", lambda *_: None)(self, set_to_zero)

    clear_grad = clear_gradient

    def _has_no_elements(self, *_: object, **__: object) -> Any:
        raise TypeError("a program's value has no elements until the program runs; fetch it with Executor.run")

    numpy = item = tolist = __array__ = __bool__ = __float__ = __int__ = __index__ = _has_no_elements

    def __repr__(self) -> str:
        return f"Value({show_type(self.type)}, {f'from {self.op.name()}' if self.op else 'an argument'})"


@dataclass(eq=False, slots=True)
class Operand:
    """One use of a value."""

    _owner: Operation
    _source: Value

    def owner(self) -> Operation:
        return self._owner

    def source(self) -> Value:
        return self._source

    def set_source(self, value: Value) -> None:
        self._source.uses.pop(self, None)
        self._source = value
        value.uses[self] = None
        if self._owner.block:
            self._owner.block.program.version += 1


class Operation:
    """Each region of an operation is one block, whose ops may use any value that the operation could."""

    op_name: str
    inplace = False

    def __init__(
        self,
        operands: Iterable[Value],
        attributes: Mapping[str, Any],
        result_types: Iterable[Type],
        blocks: Iterable[Block] = (),
    ) -> None:
        self.block: Block | None = None
        self._operands = [Operand(self, value) for value in operands]
        self._attributes = dict(attributes)
        self._results = [Value(kind, self) for kind in result_types]
        self._blocks = list(blocks)
        for operand in self._operands:
            operand._source.uses[operand] = None

    def _add_operand(self, value: Value) -> None:
        self._operands.append(operand := Operand(self, value))
        value.uses[operand] = None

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

    def blocks(self) -> list[Block]:
        return list(self._blocks)

    def verify(self) -> None:
        """Raise VerifyError unless the operands, attributes and results fit this kind of operation."""

    def _has_effect(self) -> bool:
        """Whether it must run, in its place, even if nothing uses its results."""
        return any(op._has_effect() for block in self._blocks for op in block._ops)

    def _captures(self) -> list[Value]:
        """The values from outside that its regions use."""
        return list(dict.fromkeys(value for block in self._blocks for value in block.free_values()))

    def _drop_uses(self) -> None:
        for op in (self, *(inner for block in self._blocks for inner in block.walk())):
            for operand in op._operands:
                operand._source.uses.pop(operand, None)
        self.block = None

    def __repr__(self) -> str:
        return f"<{self.op_name}>"


class Block:
    def __init__(self, program: Program, parent: Block | None = None, argument_types: Iterable[Type] = ()) -> None:
        self.program, self.parent = program, parent
        self.sees: Block | None = None  # while a gradient's region is built, the forward one whose values it may use
        self._arguments = [Value(kind, self) for kind in argument_types]
        self._ops: list[Operation] = []

    @property
    def ops(self) -> list[Operation]:
        return list(self._ops)

    def args(self) -> list[Value]:
        return list(self._arguments)

    def all_parameters(self) -> list[Value]:
        return [op.result(0) for op in self._ops if op.op_name == "builtin.parameter"]

    def append(self, op: Operation) -> None:
        op.block = self
        self._ops.append(op)
        self.program.version += 1

    def replace_ops(self, ops: Iterable[Operation]) -> None:
        """Set the whole list at once, so that a pass stays linear. Ops that are left in no block lose their uses."""
        before, self._ops = self._ops, list(ops)
        for op in before:
            if op.block is self:
                op.block = None
        for op in self._ops:
            op.block = self
        for op in before:
            if op.block is None:
                op._drop_uses()
        self.program.version += 1

    def walk(self) -> Iterator[Operation]:
        """Every operation, each before those in its regions."""
        for op in self._ops:
            yield op
            for block in op._blocks:
                yield from block.walk()

    def is_within(self, other: Block | None) -> bool:
        block: Block | None = self
        while block is not None and block is not other:
            block = block.parent
        return block is not None

    def can_use(self, value: Value) -> bool:
        block: Block | None = self
        while block is not None and value.block not in (block, block.sees or block):
            block = block.parent
        return block is not None

    def free_values(self) -> list[Value]:
        used = dict.fromkeys(operand._source for op in self.walk() for operand in op._operands)
        return [value for value in used if value.block is not None and not value.block.is_within(self)]


class Program:
    """Operations to run. Build one inside `program_guard`, and run it with an `Executor`."""

    def __init__(self) -> None:
        self.version = 0
        self._claim: tuple[str, str] | None = None  # the back end that it is bound to, and what binds it
        self.before_run: list[Callable[[], None]] = []  # such as bringing a learning rate up to date
        self._block = Block(self)
        self._imports: dict[object, Value] = {}  # the one value for each feed, variable and captured tensor
        self._originals: dict[Value, Value] = {}  # in a clone, from the original's values to its own
        self._has_presence = False  # whether any of its gradients exists on some runs only
        self._is_fused = True  # whether its plans go through the fuser
        self._keeps_copies = False  # whether they may keep packed copies of its weights
        self._forward_ends: Operation | None = None  # where a clone for testing stops

    @property
    def blocks(self) -> list[Block]:
        return [self._block, *(block for op in self._block.walk() for block in op._blocks)]

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def _bind_to(self, backend: str, what: str) -> None:
        """Note that `what` is on this device. A program that nothing binds can run on any."""
        self._claim = self._claim or (str(backend), what)
        if backend != self._claim[0]:
            first = f"{self._claim[1]} is on {Place(self._claim[0])!r}"
            raise ValueError(f"{what} is on {Place(backend)!r}, but {first}, and a program runs on one device")

    @property
    def _backend(self) -> str:
        return self._claim[0] if self._claim else str(default_place[0])

    def global_block(self) -> Block:
        return self._block

    def _optimized_guard(self, param_and_grads: object) -> contextlib.AbstractContextManager[None]:
        """Paddle's optimizers mark their ops with this. Here those are known by having been built without gradients."""
        guard: contextlib.AbstractContextManager[None] = no_grad()
        return guard

    def all_parameters(self) -> list[Value]:
        return self._block.all_parameters()

    def list_vars(self) -> list[Value]:
        """The tensors of the outermost block."""
        return [value for op in self._block._ops for value in op._results if isinstance(value.type, Meta)]

    def clone(self, for_test: bool = False) -> Program:
        """A copy that shares this program's variables, and in which this program's values can be fetched.

        With `for_test`, every `is_test` attribute is set, and gradients and optimizer updates are left out.
        """
        from opsmith.runtime.ir.clone import clone_program

        return clone_program(self, for_test)

    def verify(self) -> None:
        """Raise VerifyError for the first operation that is not well formed."""
        try:
            _verify(self._block, set())
        except VerifyError as error:
            from opsmith.runtime.ir.text.printer import excerpt

            assert error.op is not None
            error.reason, error.args = str(error), (f"{error}\n{excerpt(self, error.op)}",)
            raise

    @staticmethod
    def parse(text: str) -> Program:
        """The verified program for which `str` gives `text`. Any op library that it names must be imported already."""
        from opsmith.runtime.ir.text.parser import parse_program

        return parse_program(text)

    def __str__(self) -> str:
        from opsmith.runtime.ir.text.printer import print_program

        return print_program(self)

    def to_dot(self) -> str:
        """The data flow as a Graphviz graph, with each region as a cluster."""
        from opsmith.runtime.ir.text.drawing import to_dot

        return to_dot(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """What a notebook shows: the graph if Graphviz is installed, and else the text."""
        from opsmith.runtime.ir.text.drawing import to_svg

        svg = to_svg(self)
        return {"text/plain": str(self)} | ({"image/svg+xml": svg} if svg else {})


def _verify(block: Block, visible: set[Value]) -> None:
    own = list(block._arguments)
    visible.update(own)
    for op in block._ops:
        try:
            for index, operand in enumerate(op._operands):
                if operand._source._owner is not None and operand._source not in visible:
                    raise VerifyError(f"{op.op_name}: operand {index} is not defined before this use")
                if operand not in operand._source.uses:
                    raise VerifyError(f"{op.op_name}: operand {index} is missing from its value's use list")
            for inner in op._blocks:
                _verify(inner, visible)
            op.verify()
        except VerifyError as error:
            error.op = error.op or op
            raise
        own += op._results
        visible.update(op._results)
    visible.difference_update(own)


def show_type(kind: Type) -> str:
    return "null" if kind is None else f"[{', '.join(map(str, kind))}]" if isinstance(kind, tuple) else str(kind)


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]
