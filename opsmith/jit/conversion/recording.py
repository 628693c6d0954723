"""One trace of a function, as `to_static` sees it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from opsmith.jit.conversion import leftovers, substitutes  # noqa: F401
from opsmith.jit.conversion.calls import call, enter_layer
from opsmith.jit.conversion.errors import ConversionError, as_refusal
from opsmith.jit.conversion.state import TraceState, Write, running
from opsmith.jit.conversion.unconverted import observing
from opsmith.jit.conversion.watching import Depth, watch_object
from opsmith.nn.layer.layers import Layer, tracers
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.dtypes import get_default_dtype


class Recording:
    """Calls a function while a program is being built.

    Afterwards `guards.hold()` says whether the Python state that it read is unchanged. `stores` has its writes to outer
    variables and attributes, which have been undone: after each run, call every setter with its value's tensors.
    """

    def __init__(self) -> None:
        self._trace = TraceState()
        self.guards = self._trace.guards
        self.stores: list[tuple[Callable[[Any], None], Any]] = []

    def watch(self, thing: object) -> None:
        """Guard an object's attributes, and all that they hold."""
        watch_object(self._trace, thing, Depth.OPTIONS)

    def watch_attributes(self, owner: object, *names: str) -> None:
        """Guard these attributes, and the items of the containers among them."""
        for name in names:
            self._trace.reach(self._trace.guard_attribute(owner, name))

    def watch_result(self, function: Callable[[], object]) -> None:
        """Guard the result of a function that has no effects."""
        self._trace.guard_result(function)

    def layers_read(self) -> list[Layer]:
        """The layers from outside that the function has called or looked at."""
        holders = {id(holder): holder for holder in self._trace._guarded.values()}
        return [holder for holder in holders.values() if isinstance(holder, Layer)]

    def carried_state(self) -> dict[str, Write]:
        """By name, the outer variables and attributes that the function first read and then set."""
        return {key[1]: write for key, write in self._trace.writes.items() if key in self._trace._guarded}

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        trace = self._trace
        if running.trace is trace:  # unconverted code has called back
            return call(function, *args, **kwargs)
        for leaf in flatten_nest((args, kwargs))[0]:
            trace.reach(leaf)
        trace.reach((*args, *kwargs.values()), guarded=False)  # the lists and dicts round them are made for each trace
        modes = _modes()
        try:
            with self._running():
                result = call(function, *args, **kwargs)
                self.stores = [(write.setter, write.value) for write in trace.writes.values()]
        except Exception as error:
            if isinstance(error, RecursionError) and trace.escaped is not None:
                raise trace.escaped[1].error("a tensor condition cannot end a recursion; use a loop") from None
            if (refused := as_refusal(error)) is None or refused is error:
                raise
            raise refused from error
        finally:
            changed = self._undo()
            left = leftovers.take_back(trace)
        if changed is not None:
            raise changed
        if trace.escaped is not None:
            cause, line = trace.escaped
            raise line.error(f"{cause!r} was raised under this tensor condition, and caught outside it") from cause
        for array in trace.arrays.values():
            trace.guard_contents(array)
        # If unconverted code has changed something, only another trace does that again.
        self.stores += [(write.setter, write.value) for write in left]
        if left or _modes() != modes or not self.guards.hold():
            self.guards.never_hold()
        return result

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        before, running.trace = running.trace, self._trace
        tracers.append(enter_layer)
        try:
            with observing(self._trace):
                yield
        finally:
            tracers.pop()
            running.trace = before

    def _undo(self) -> ConversionError | None:
        trace, error = self._trace, None
        for write in reversed(trace.writes.values()):
            write.undo()
        for snapshot, line, why in trace.protected.values():
            if snapshot.changed():
                snapshot.restore()
                error = line.error(f"a {type(snapshot.container).__name__} that is used here was changed, but {why}")
        return error


def _modes() -> tuple[object, ...]:
    return mode.grad_enabled, mode.amp, mode.watchers, get_default_dtype()
