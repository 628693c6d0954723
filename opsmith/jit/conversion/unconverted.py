"""Sees the user's code that runs unconverted in a trace, and guards all that it can name.

That is code with no source, and code that Python or a library calls by itself, such as an optimizer's hooks.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import inspect
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from opsmith.collector import collector_paused
from opsmith.jit.conversion import library
from opsmith.jit.conversion.functions import is_rewritten
from opsmith.jit.conversion.guards import MISSING
from opsmith.jit.conversion.sources import nested_codes
from opsmith.jit.conversion.state import TraceState, cell_value
from opsmith.jit.conversion.watching import RUNTIME, Depth, watch
from opsmith.nn.parameter import create_parameter
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.user_lines import is_generated, is_library_file
from opsmith.runtime.tensor import Tensor

# What these call is no part of the traced function: kernels, schedules, imports and finalizers.
_NOT_TRACED = (*RUNTIME, "importlib", "_frozen_importlib", "weakref")


@contextlib.contextmanager
def observing(trace: TraceState) -> Iterator[None]:
    """A debugger's or a coverage tool's trace function goes on being called."""
    before: Any = sys.gettrace()
    observer = _Observer(trace)

    def on_call(frame: types.FrameType, event: str, argument: object) -> Any:
        if mode.handler is not None:
            observer.enter(frame)
        if before is None:
            return None
        local = before(frame, event, argument)
        sys.settrace(on_call)  # coverage.py puts itself back
        return local

    # Its callbacks, such as JAX's, would pass for code that the function has called.
    with collector_paused():
        sys.settrace(on_call)
        try:
            yield
        finally:
            if sys.gettrace() is on_call:
                sys.settrace(before)
            else:  # a debugger has taken over, and what ran since is not known
                trace.guards.never_hold()


class _Observer:
    def __init__(self, trace: TraceState) -> None:
        self._trace = trace
        self._seen: dict[int, types.CodeType] = {}

    def enter(self, frame: types.FrameType) -> None:
        code = frame.f_code
        if not is_library_file(code.co_filename):
            if _is_unconverted(frame) and _is_traced(frame):
                self._guard_frame(frame)
        elif code.co_name.startswith(("get_", "is_", "_learning_rate")):
            caller = frame.f_back
            if caller is not None and _is_unconverted(caller) and _is_traced(caller):
                self._guard_getter(frame)
        elif code is Tensor.detach.__code__:  # the program captures the result, which stays on the present memory
            for name in ("_layout", "_storage", "_address"):
                self._trace.guard_attribute(frame.f_locals["self"], name)
        elif code is create_parameter.__code__:  # each call has to make its own
            self._trace.guards.never_hold()

    def _guard_frame(self, frame: types.FrameType) -> None:
        code, trace = frame.f_code, self._trace
        variables = frame.f_locals
        named = [variables[name] for name in (*code.co_varnames, *code.co_cellvars) if name in variables]
        if code.co_name == "<module>" and variables is not frame.f_globals:  # of eval or exec
            named = [variables[name] for name in code.co_names if name in variables]
        for thing in named:
            self._watch(thing, code, is_outer=False)
        if id(code) in self._seen:
            return
        self._seen |= {id(inner): inner for inner in nested_codes(code)}
        found = self._guard_names(frame, code)
        for function in _functions_of(code) if code.co_freevars else ():
            for cell in function.__closure__ or ():
                trace.guard_attribute(cell, "cell_contents")
                found.append(cell_value(cell, None))
        is_called_directly = frame.f_back is not None and frame.f_back.f_globals.get("__package__") == __package__
        for thing in found:
            if is_called_directly:
                trace.reach(thing)
            self._watch(thing, code, is_outer=True)

    def _guard_names(self, frame: types.FrameType, code: types.CodeType) -> list[object]:
        """Guard the globals that the code names, and what it may name in the modules among them. Returns them all."""
        trace, names, found = self._trace, frame.f_globals, list[object]()
        for step in (step for inner in nested_codes(code) for step in dis.get_instructions(inner)):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"):
                trace.guard_global(names, step.argval)
                found.append(names.get(step.argval, frame.f_builtins.get(step.argval)))
            elif step.opname == "IMPORT_NAME":
                if step.argval not in sys.modules:
                    trace.guards.never_hold()
                found.append(sys.modules.get(step.argval))
        if any(thing is globals for thing in found):
            found.append(names)
        return [part for thing in found for part in self._through_modules(thing, code)]

    def _through_modules(self, thing: object, code: types.CodeType) -> Iterator[object]:
        used = {name for inner in nested_codes(code) for name in inner.co_names}
        pending, seen = [thing], set[int]()
        while pending:
            thing = pending.pop()
            if not isinstance(thing, types.ModuleType):
                yield thing
            elif id(thing) not in seen:
                seen.add(id(thing))
                is_library = library.is_library_module(thing)
                if not is_library and used & {"getattr", "hasattr", "vars", "__dict__"}:
                    yield vars(thing)
                for name in sorted(used & vars(thing).keys() if is_library else used):
                    self._trace.guard_name(vars(thing), name)
                    pending.append(vars(thing).get(name, MISSING))

    def _watch(self, thing: object, code: types.CodeType, *, is_outer: bool) -> None:
        for part in self._through_modules(thing, code) if isinstance(thing, types.ModuleType) else [thing]:
            if isinstance(part, type) and library.is_library_class(part):
                members = (getattr(part, name, None) for name in code.co_names)
                if any(map(library.has_hidden_state, (part, *members))):
                    self._trace.guards.never_hold()
            part = os.environ if part is os.getenv else part
            watch(self._trace, part, Depth.ALL, is_outer=is_outer or part is not thing)

    def _guard_getter(self, frame: types.FrameType) -> None:
        code, (first, *rest) = frame.f_code, frame.f_code.co_qualname.split(".")
        found = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, frame.f_globals.get(first))
        arguments = [frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]]
        if isinstance(found, property) and len(arguments) == 1:
            self._trace.guard_attribute(arguments[0], code.co_name)
        elif callable(found) and library.is_getter(found):
            self._trace.guard_result(functools.partial(found, *arguments))


def _is_unconverted(frame: types.FrameType) -> bool:
    """The methods that Python writes for a named tuple, or for a library's dataclass, are not the user's."""
    code, names = frame.f_code, frame.f_globals
    if is_rewritten(code):
        return not code.co_flags & inspect.CO_OPTIMIZED  # the body of a class is left as it is
    if is_library_file(code.co_filename) or is_library_file(names.get("__file__") or ""):
        return False
    return not (is_generated(names) or "_tuple_new" in names)


def _is_traced(frame: types.FrameType | None) -> bool:
    """Whether the converted code has called it, through nothing but the front end and the standard library."""
    while frame is not None and not is_rewritten(frame.f_code):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(f"{__package__}.calls"):
            break
        is_decorator = module == "opsmith.runtime.core.mode"
        if frame.f_code.co_name == "__del__" or (module.startswith(_NOT_TRACED) and not is_decorator):
            return False
        frame = frame.f_back
    return True


def _functions_of(code: types.CodeType) -> list[types.FunctionType]:
    """A frame does not say which closure it runs in."""
    return [x for x in gc.get_referrers(code) if isinstance(x, types.FunctionType) and x.__code__ is code]
