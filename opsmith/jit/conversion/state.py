"""What a trace knows about Python objects: which are outside it, what it read of them, and what it wrote."""

from __future__ import annotations

import builtins
import dataclasses
import io
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.jit.conversion.errors import Line, refusal, user_line
from opsmith.jit.conversion.guards import (
    CONTAINERS,
    MISSING,
    PLAIN,
    ArrayGuard,
    AttributeGuard,
    GlobalGuard,
    Guard,
    Guards,
    ItemsGuard,
    ResultGuard,
    contents,
    same,
)
from opsmith.runtime.core.mode import in_dynamic_mode, mode
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.jit.conversion.checks import Handler
    from opsmith.jit.conversion.facts import Fact
    from opsmith.jit.conversion.kinds import Mixed


class Snapshot:
    """The shallow contents of a container or an array."""

    def __init__(self, container: Any) -> None:
        self.container = container
        self._saved: Any = container.copy() if isinstance(container, np.ndarray) else contents(container)

    def changed(self) -> bool:
        if isinstance(self.container, np.ndarray):
            return bool(self.container.tobytes() != self._saved.tobytes())
        now = contents(self.container)
        return len(now) != len(self._saved) or not all(map(same, now, self._saved))

    def items(self) -> dict[object, object]:
        """What a dict held."""
        return dict(zip(self._saved, self._saved[len(self._saved) // 2 :], strict=False))

    def restore(self) -> None:
        container, saved = self.container, self._saved
        if isinstance(container, np.ndarray):
            container[...] = saved
            return
        container.clear()
        if isinstance(container, dict):
            for key, value in self.items().items():
                container[key] = value
        else:
            (container.update if isinstance(container, set) else container.extend)(saved)


@dataclasses.dataclass
class Write:
    setter: Callable[[Any], None]
    old: object
    value: Any
    line: Line

    def undo(self) -> None:
        self.setter(self.old)


class TraceState:
    """Its tables go by id, and hold each object so that the id is not reused."""

    def __init__(self) -> None:
        self.guards = Guards()
        self.numbers: set[Value] = set()  # the values that stand for Python numbers
        self.mixed: dict[Value, Mixed] = {}  # the values whose Python type a tensor decides
        self.facts: list[Fact] = []
        self.passed_handlers: list[Handler] = []
        self.can_refuse = False  # whether a run may raise a ConversionError
        self.has_arrays = False  # whether any argument is a NumPy array
        self.left_numpy = False  # whether the program has a tensor where eager code would have NumPy's array or scalar
        self.calls_python = False  # whether the program may, which one that is to be saved may not
        self.frames: list[Any] = []
        self.shared: list[tuple[str, types.CellType]] = []  # variables that nested functions assign
        self.regions: list[dict[int, Any]] = []  # for each open one, the objects that are older than it
        self.made: dict[int, Any] = {}  # objects other than containers, made during the trace
        self.outer: dict[int, Any] = {}
        self.protected: dict[int, tuple[Snapshot, Line, str]] = {}  # with where it was met, and why it must not change
        self.exposed: list[Snapshot] = []  # the guarded containers and attribute dicts, which are not all protected
        self.writes: dict[tuple[int, str], Write] = {}
        self.raised: dict[int, BaseException] = {}  # by the user's raise statements
        self.escaped: tuple[BaseException, Line] | None = None  # an exception that broke off a region
        self.handlers = 0  # try statements that are open
        self.arrays: dict[int, np.ndarray[Any, Any]] = {}  # outer ones whose use is not known; guarded at the end
        self._guarded: dict[tuple[int, str], Any] = {}

    def is_outer(self, thing: Any) -> bool:
        """A container is known to be outer from how it was reached; any other object, unless the trace made it."""
        if isinstance(thing, (*CONTAINERS, tuple, frozenset, np.ndarray)):
            return id(thing) in self.outer
        return not (isinstance(thing, (*PLAIN, Value, slice)) or id(thing) in self.made or thing is mode)

    def is_new(self, holder: object, name: str) -> bool:
        """True once for each part of an object, unless the trace itself has set it."""
        key = (id(holder), name)
        new = key not in self._guarded and key not in self.writes
        self._guarded[key] = holder
        return new

    def guard_attribute(self, owner: object, name: str) -> object:
        """Returns the value, or None if it is guarded already."""
        if not self.is_new(owner, name):
            return None
        self.guards.add(guard := AttributeGuard(owner, name))
        return guard.value

    def guard_name(self, names: dict[str, Any], name: str) -> object:
        """Guard an entry of a namespace. Returns the value, or None if it is guarded already."""
        if not self.is_new(names, name):
            return None
        self.guards.add(guard := GlobalGuard(names, name))
        return guard.value

    def guard_global(self, names: dict[str, Any], name: str) -> object:
        value = self.guard_name(names, name)
        return self.guard_name(vars(builtins), name) if value is MISSING else value

    def guard_result(self, reader: Callable[[], object], *, may_settle: bool = False) -> None:
        self._add(ResultGuard(reader), may_settle)

    def guard_contents(self, container: Any) -> None:
        if not self.is_new(container, "[]"):
            return
        if isinstance(container, np.ndarray):
            self.guards.add(ArrayGuard(container))
            return
        self.exposed.append(Snapshot(container))
        self.guards.add(ItemsGuard(container))
        if isinstance(container, dict) and container:
            self.guards.add(ItemsGuard(container.values()))

    def guard_attributes(self, owner: object, *, may_settle: bool = False) -> None:
        if self.is_new(owner, "{}"):
            self._add(ItemsGuard(vars(owner).values()), may_settle)
            if not may_settle:
                self.exposed.append(Snapshot(vars(owner)))

    def guard_tensor(self, tensor: Tensor) -> None:
        """Its elements are an input of the program, but Python can read its shape and its flag."""
        self.guard_attribute(tensor, "_layout")
        self.guard_attribute(tensor, "_tracked")

    def _add(self, guard: Guard, may_settle: bool) -> None:
        guard.may_settle = may_settle
        self.guards.add(guard)

    def reach(self, thing: Any, *, guarded: bool = True) -> None:
        """Note an object from outside. A container's contents are guarded and protected, however deep."""
        if (
            isinstance(thing, (*PLAIN, TensorBase))
            or thing is MISSING
            or id(thing) in self.outer
            or id(thing) in self.made
        ):
            return
        self.outer[id(thing)] = thing
        if isinstance(thing, (*CONTAINERS, np.ndarray)):
            self.protect(thing, "it belongs to the caller, and the program would not change it again at each run")
            if not guarded:
                self.is_new(thing, "[]")
            elif isinstance(thing, np.ndarray):
                self.arrays[id(thing)] = thing
            else:
                self.guard_contents(thing)
        if isinstance(thing, (*CONTAINERS, tuple, frozenset)):
            for item in contents(thing):
                self.reach(item, guarded=guarded)

    def measure(self, array: np.ndarray[Any, Any]) -> None:
        """An outer array is asked for its shape, or for a part. The rest is guarded only if something else reads it."""
        self.arrays.pop(id(array), None)
        for name in ("shape", "strides", "dtype"):
            self.guard_attribute(array, name)

    def protect(self, container: Any, why: str) -> None:
        if id(container) not in self.protected:
            self.protected[id(container)] = (Snapshot(container), user_line(), why)

    def before_change(self, thing: Any) -> None:
        """Refuse to change a container, or the attributes of an object that the trace made, where that is wrong."""
        kind = type(thing).__name__
        if id(thing) in self.protected:
            raise refusal(f"this {kind} cannot be changed: {self.protected[id(thing)][2]}")
        if self.regions and {id(thing), id(getattr(thing, "__dict__", None))} & self.regions[-1].keys():
            raise refusal(f"this {kind} cannot be changed under a tensor condition, since it was made outside it")

    def before_advance(self, thing: Any) -> None:
        if not isinstance(thing, Iterator) or isinstance(thing, io.IOBase):
            return
        if id(thing) in self.outer:
            raise refusal("this iterator belongs to the caller, and the program would not advance it at each run")
        if self.regions and id(thing) in self.regions[-1]:
            raise refusal("this iterator cannot be advanced under a tensor condition, since it was made outside it")

    def write(self, holder: Any, name: str, value: Any, setter: Callable[[Any], None], old: Any) -> None:
        """Set an outer variable or attribute until the trace ends. `setter(MISSING)` deletes it."""
        if self.regions:
            raise refusal(f"{name!r} belongs to the caller, and cannot be set under a tensor condition")
        setter(value)
        earlier = self.writes.get((id(holder), name))
        old = earlier.old if earlier else old
        self.writes[id(holder), name] = Write(setter, old, value, user_line())

    def reachable(self, roots: Iterable[Any]) -> Iterator[Any]:
        """Everything that the roots hold, without looking inside outer objects."""
        pending, seen = list(roots), {}
        while pending:
            thing = pending.pop()
            if isinstance(thing, PLAIN) or id(thing) in seen or id(thing) in self.outer:
                continue
            seen[id(thing)] = thing
            yield thing
            if isinstance(thing, (*CONTAINERS, tuple)):
                pending += contents(thing)
            elif id(thing) in self.made and hasattr(thing, "__dict__"):
                pending.append(vars(thing))
            elif isinstance(thing, (types.MethodType, types.BuiltinMethodType)):
                pending.append(thing.__self__)
            elif isinstance(thing, types.FunctionType):
                pending += [cell_value(cell, None) for cell in thing.__closure__ or ()]


def cell_value(cell: types.CellType, default: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return default


class _Running(threading.local):
    trace: TraceState | None = None


running = _Running()


def active() -> TraceState | None:
    """None where converted code runs eagerly, as a closure that outlives its trace does."""
    return None if in_dynamic_mode() else running.trace


def current() -> TraceState:
    assert running.trace is not None
    return running.trace


def is_traced(thing: Any) -> bool:
    """Whether it is a tensor whose elements are not to be read now."""
    return isinstance(thing, TensorBase) and active() is not None
