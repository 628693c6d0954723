"""Static mode: the programs that a thread's `_C_ops` calls are appended to."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from opsmith.runtime.backend import as_place
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, mode, no_grad, set_handler
from opsmith.runtime.eager.placement import set_default_place
from opsmith.runtime.ir.builtin import DataOp, ParameterOp, SetParameterOp, SetStateOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value
from opsmith.runtime.tensor import Tensor

O = TypeVar("O", bound=Operation)  # noqa: E741
_DEFAULTS = (Program(), Program())


class Builder:
    """The handler that appends each call to the current block."""

    builds_program = True
    makes_variables = True  # or else new parameters and state are eager tensors, which the program captures

    def __call__(self, op_class: Any, *arguments: Any) -> Any:
        return op_class.append(*arguments)

    def before_host_access(self) -> None:
        pass

    def before_gradient_access(self, tensors: Iterable[Tensor], owner: object = None) -> None:
        pass

    def before_gradient_read(self, tensor: Tensor) -> None:
        pass

    def gradient_for_update(self, tensor: Tensor) -> Tensor | Value | None:
        """`grad`, for a caller that honours its `presence`."""
        return tensor.grad

    def before_presence_test(self, grad: Tensor | Value | None) -> None:
        """Python code is about to get a gradient, and may ask whether it is None."""

    def before_grad(self, outputs: Sequence[Value], inputs: Sequence[Value]) -> None:
        """The gradient of `outputs` is about to be taken for these values, or stopped at them."""

    def require_presence(self, grad: Value, message: str) -> None:
        """A run on which this gradient does not exist is an error in eager mode."""

    def capture(self, tensor: Tensor) -> Operation:
        """The operation that stands for an eager tensor, made at its first use."""
        return TensorOp(tensor)

    def reuse(self, tensor: Tensor, value: Value) -> None:
        """Called at each later use."""

    def after_rollback(self) -> None:
        """Called when ops have been taken back, which captures may be among."""


class _Position(threading.local):
    def __init__(self) -> None:
        self.block, self.startup = _DEFAULTS[0].global_block(), _DEFAULTS[1]


_builder, _position = Builder(), _Position()


def enable_static() -> None:
    """From now on, this thread's ops are appended to the default main program instead of running."""
    set_handler(_builder)


def disable_static(place: object = None) -> None:
    """From now on, this thread's ops run eagerly. A `place` becomes the default one."""
    set_default_place(as_place(place))
    set_handler(None)


def current_builder() -> Builder:
    return mode.handler if isinstance(mode.handler, Builder) else _builder


def default_main_program() -> Program:
    return _position.block.program


def default_startup_program() -> Program:
    return _position.startup


def current_block() -> Block:
    return _position.block


@contextlib.contextmanager
def skipping_if(flag: Value | None) -> Iterator[None]:
    before, mode.skip = mode.skip, flag
    try:
        yield
    finally:
        mode.skip = before


@contextlib.contextmanager
def appending_to(block: Block, builder: Builder | None = None) -> Iterator[None]:
    before, _position.block = _position.block, block
    try:
        with handled_by(builder or (_builder if in_dynamic_mode() else mode.handler)):
            yield
    finally:
        _position.block = before


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Append ops to `main_program`, and the initialisation of variables to `startup_program`."""
    for name, program in (("main_program", main_program), ("startup_program", startup_program or main_program)):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: {name} must be a Program, got {type(program).__name__}")
    before, _position.startup = _position.startup, startup_program or _position.startup
    try:
        with appending_to(_position.block if main_program is default_main_program() else main_program.global_block()):
            yield
    finally:
        _position.startup = before


def emit(op: O) -> O:
    _position.block.append(op)
    return op


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """Take back what the block appended, if it raises."""
    block = _position.block
    length, program = len(block._ops), block.program
    try:
        yield
    except BaseException:
        block.replace_ops(block._ops[:length])
        program._imports = {key: value for key, value in program._imports.items() if value.program is program}
        current_builder().after_rollback()
        raise


def adopt(value: Tensor | Value) -> Value:
    """The current program's value for a tensor, for a variable of another program, or for one of its own."""
    program = default_main_program()
    if isinstance(value, Tensor):
        builder = current_builder()
        if value in program._imports:
            builder.reuse(value, program._imports[value])
        else:
            _import(value, builder.capture(value))
        value = program._imports[value]
    value = program._originals.get(value, value)
    while value.successor is not None:
        value = value.successor
    if _position.block.can_use(value):
        return value
    if value.program is program:
        raise ValueError(f"{value!r} was made inside a branch or a loop, and is not visible here")
    if not isinstance(reader := value.op, StateOp):
        raise ValueError(f"{value!r} belongs to another program")
    if reader.variable not in program._imports:
        twin = _import(reader.variable, type(reader)(reader.variable, value.meta, reader.setter))
        vars(twin).update({key: item for key, item in vars(value).items() if key not in ("uses", "_owner")})
    return program._imports[reader.variable]


def feed(name: str, meta: Meta, *, may_repeat: bool = False) -> Value:
    """With `may_repeat`, several feeds can have one name, and are then given the same array."""
    if in_dynamic_mode():
        raise RuntimeError("static.data works only in static mode; call enable_static(), or use program_guard")
    earlier = default_main_program()._imports.get(name)
    if not (may_repeat and earlier is not None and isinstance(earlier.op, DataOp)):
        _require_unused(name)
    return _import(name, DataOp(name, meta))


def variable(name: str, initial: Callable[[], Any], *, is_parameter: bool) -> Any:
    """A tensor that lasts from step to step: `initial()` itself when eager, and a scope's variable in a program."""
    if not getattr(mode.handler, "makes_variables", False):
        with no_grad(), casting(None), handled_by(None):
            tensor = initial()
        tensor.name, tensor.persistable = name, True
        return tensor
    read, write = (ParameterOp, SetParameterOp) if is_parameter else (StateOp, SetStateOp)
    _require_unused(name)
    with appending_to(_position.startup.global_block()), no_grad(), casting(None), all_or_nothing():
        value = adopt(initial())
        setter = emit(write(name, value))
    return _import(name, read(name, value.meta, setter))


def _require_unused(name: str) -> None:
    if name in default_main_program()._imports:
        raise ValueError(f"the program already has a feed or a variable called {name!r}")


def _import(key: object, op: Operation) -> Value:
    """In the outermost block, where it comes before any region op that is being built."""
    program = default_main_program()
    program.global_block().append(op)
    program._imports[key] = op.result(0)
    return op.result(0)
