"""Static mode: the programs that a thread's `_C_ops` calls are appended to."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from opsmith.runtime.ir.builtin import DataOp, ParameterOp, SetParameterOp, SetStateOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.meta import Meta
from opsmith.runtime.mode import handled_by, mode, no_grad
from opsmith.runtime.tensor import Tensor

O = TypeVar("O", bound=Operation)  # noqa: E741
_DEFAULTS = (Program(), Program())


class _Builder(threading.local):
    def __init__(self) -> None:
        self.main, self.startup = _DEFAULTS

    def __call__(self, op_class: Any, *arguments: Any) -> Any:
        return op_class.append(*arguments)

    def before_host_access(self) -> None:
        pass


_builder = _Builder()


def enable_static() -> None:
    """From now on, this thread's ops are appended to the default main program instead of running."""
    mode.handler = _builder


def disable_static() -> None:
    """From now on, this thread's ops run eagerly."""
    mode.handler = None


def in_dynamic_mode() -> bool:
    return mode.handler is not _builder


def default_main_program() -> Program:
    return _builder.main


def default_startup_program() -> Program:
    return _builder.startup


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Append ops to `main_program`, and the initialisation of variables to `startup_program`."""
    for name, program in (("main_program", main_program), ("startup_program", startup_program or main_program)):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: {name} must be a Program, got {type(program).__name__}")
    before = _builder.main, _builder.startup
    _builder.main, _builder.startup = main_program, startup_program or _builder.startup
    try:
        with handled_by(_builder):
            yield
    finally:
        _builder.main, _builder.startup = before


def emit(op: O) -> O:
    _builder.main.global_block().append(op)
    return op


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """Take back what the block appended to the main program, if it raises."""
    program = _builder.main
    length = len(program.global_block()._ops)
    try:
        yield
    except BaseException:
        program.global_block().truncate(length)
        program._imports = {key: value for key, value in program._imports.items() if value.program is program}
        raise


def adopt(value: Tensor | Value) -> Value:
    """The current program's value for a tensor, for a variable of another program, or for one of its own."""
    program = _builder.main
    if isinstance(value, Tensor):
        if value not in program._imports:
            program._imports[value] = emit(TensorOp(value)).result(0)
        return program._imports[value]
    if value.program is program:
        return value
    reader = value.get_defining_op()
    if not isinstance(reader, StateOp):
        raise ValueError(f"{value!r} belongs to another program")
    if reader.variable not in program._imports:
        twin = program._imports[reader.variable] = emit(type(reader)(reader.variable, value.meta)).result(0)
        vars(twin).update({key: item for key, item in vars(value).items() if key not in ("uses", "_owner")})
    return program._imports[reader.variable]


def feed(name: str, meta: Meta) -> Value:
    if in_dynamic_mode():
        raise RuntimeError("static.data works only in static mode; call enable_static(), or use program_guard")
    return _declare(DataOp(name, meta), name)


def variable(name: str, initial: Callable[[], Any], *, is_parameter: bool) -> Any:
    """A tensor that lasts from step to step: `initial()` itself in eager mode, and a scope's variable in a program."""
    if in_dynamic_mode():
        with no_grad(), handled_by(None):
            tensor = initial()
        tensor.name, tensor.persistable = name, True
        return tensor
    read, write = (ParameterOp, SetParameterOp) if is_parameter else (StateOp, SetStateOp)
    _require_unused(name)
    with program_guard(_builder.startup), no_grad(), all_or_nothing():
        value = adopt(initial())
        emit(write(name, value))
    return _declare(read(name, value.meta), name)


def _require_unused(name: str) -> None:
    if name in _builder.main._imports:
        raise ValueError(f"the program already has a feed or a variable called {name!r}")


def _declare(op: Operation, name: str) -> Value:
    _require_unused(name)
    _builder.main._imports[name] = emit(op).result(0)
    return op.result(0)
