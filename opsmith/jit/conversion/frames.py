"""The state of one call of a converted function, and how it forks at a tensor condition and merges again."""

from __future__ import annotations

import contextlib
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from opsmith.jit.conversion import host, merging, numbers
from opsmith.jit.conversion.errors import ConversionError, Line, raised_at, user_line
from opsmith.jit.conversion.guards import CONTAINERS, MISSING
from opsmith.jit.conversion.merging import DEAD, Form, Unusable
from opsmith.jit.conversion.state import Snapshot, active, cell_value, current
from opsmith.runtime.ir import control
from opsmith.runtime.ir.builder import appending_to, current_block
from opsmith.runtime.ir.core import Block

ONWARD, CONTINUE, BREAK, RETURN = range(4)
RESULT, VALUE, _JUMP = "the result", "this expression", "the jump"
Live = Sequence[frozenset[str]] | None  # for each jump code, the variables that may still be read; None for all
State = dict[str, Any]


class Frame:
    """`jump` says how the last statement ended. If a tensor decides that, it is a value, and one of `possible`."""

    def __init__(
        self, variables: Any = None, captured: frozenset[str] = frozenset(), shared: frozenset[str] = frozenset()
    ) -> None:
        self.cells: dict[str, types.CellType] = {}
        if variables is not None:
            self.cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
        self.captured = captured  # a closure may read them at any time
        self.hidden: dict[str, types.CellType] = {}  # the counters of open loops
        self.result: Any = None
        self._trace, self._shared = active(), shared
        self.set_jump(ONWARD)

    def __enter__(self) -> Self:
        if self._trace is not None:
            self._trace.frames.append(self)
            self._trace.shared += [(name, self.cells[name]) for name in sorted(self._shared)]
        return self

    def __exit__(self, *_: object) -> None:
        if self._trace is not None:
            self._trace.frames.pop()

    def set_jump(self, jump: Any, possible: frozenset[int] | None = None) -> None:
        self.possible: frozenset[int] = frozenset([jump]) if possible is None else possible
        self.jump: Any = min(self.possible) if len(self.possible) == 1 else jump

    def return_(self, value: Any) -> None:
        self.set_jump(RETURN)
        self.result = value

    def break_(self) -> None:
        self.set_jump(BREAK)

    def continue_(self) -> None:
        self.set_jump(CONTINUE)

    def land(self, code: int) -> None:
        """A break or a continue has reached its target."""
        if code in self.possible:
            possible, jump = self.possible - {code} | {ONWARD}, self.jump
            if len(possible) > 1:
                jump = numbers.apply(operator.mul, jump, numbers.apply(operator.ne, jump, code))
            self.set_jump(jump, possible)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Run a finally block, whatever jump is under way."""
        before = self.jump, self.possible
        self.set_jump(ONWARD)
        yield
        self.set_jump(*before)

    def proceed(self, rest: Callable[[], Any], live: Live, otherwise: Callable[[], Any] = lambda: None) -> Any:
        """`rest()` unless a jump is under way."""
        if ONWARD not in self.possible:
            return otherwise()
        if len(self.possible) == 1:
            return rest()
        jump, others = self.jump, self.possible - {ONWARD}

        def going() -> Any:
            self.set_jump(ONWARD)
            return rest()

        def jumping() -> Any:
            self.set_jump(jump, others)
            return otherwise()

        return self.fork(jump, jumping, going, live)

    def fork(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any], live: Live) -> Any:
        """Build both paths as the regions of an if op. Returns the merger of what they return."""
        paths, blocks = Paths(self), [control.new_region(), control.new_region()]
        ends, possible = [], frozenset[int]()
        try:
            for block, path in zip(blocks, (then, otherwise), strict=True):
                paths.rewind()
                with appending_to(block):
                    ends.append(paths.state(live, paths.follow(path)))
                possible |= self.possible
            if not possible:
                raise paths.errors[0]
            forms = paths.joined(paths.joined({}, ends[0]), ends[1])
            yields = []
            for block, end in zip(blocks, ends, strict=True):
                with appending_to(block):
                    yields.append(paths.leaves(forms, end))
        except BaseException:
            control.discard(*blocks)
            raise
        results = control.build_if(condition, blocks[0], yields[0], blocks[1], yields[1])
        return paths.merge(forms, results, possible, ends)


class Paths:
    """The variables as they were before a branch or a loop, and the means to carry them through it."""

    def __init__(self, frame: Frame) -> None:
        trace = current()
        self.frame, self.errors = frame, list[BaseException]()
        self.line: Line = user_line()
        self.outside: Block = current_block()
        own = set(map(id, frame.cells.values()))
        shared = {f"{name} {index}": cell for index, (name, cell) in enumerate(trace.shared) if id(cell) not in own}
        self._cells = frame.cells | frame.hidden | shared
        self._before = {name: cell_value(cell, MISSING) for name, cell in self._cells.items()}
        self._jump, self._result = (frame.jump, frame.possible), frame.result
        roots = [cell_value(cell, None) for other in trace.frames for cell in other.cells.values()]
        held = trace.reachable([*roots, *self._before.values(), *(write.value for write in trace.writes.values())])
        self._older = {id(thing): thing for thing in held if isinstance(thing, (*CONTAINERS, np.ndarray, Iterator))}
        self._snapshots = [Snapshot(thing) for thing in self._older.values() if not isinstance(thing, Iterator)]

    def rewind(self) -> None:
        for name, value in self._before.items():
            set_cell(self._cells[name], value)
        self.frame.set_jump(*self._jump)
        self.frame.result = self._result

    def follow(self, path: Callable[[], Any]) -> Any:
        """Run one path. If the user's code raises on it, the program does so when it gets there."""
        trace = current()
        broken = trace.guards.broken()
        trace.regions.append(self._older)
        try:
            value = path()
        except ConversionError:
            raise
        except Exception as error:
            if id(error) not in trace.raised:
                trace.escaped = error, self.line
                raise
            if trace.handlers:
                raise raised_at(error).error("a try statement cannot catch what a tensor condition raises") from error
            host.raise_later(error)
            self.errors.append(error)
            self.frame.set_jump(ONWARD, frozenset())
            value = DEAD
        finally:
            trace.regions.pop()
        for snapshot in self._snapshots:
            if snapshot.changed():
                kind = type(snapshot.container).__name__
                raise self.line.error(f"a {kind} that was made outside this tensor condition is changed under it")
        if trace.guards.broken() - broken:
            raise self.line.error("code that is not converted changes the caller's state under this tensor condition")
        return value

    def state(self, live: Live, value: Any = None) -> State:
        frame, state = self.frame, {}
        for name, cell in self._cells.items():
            item = cell_value(cell, MISSING)
            is_read = live is None or name not in frame.cells or any(name in live[code] for code in frame.possible)
            is_seen = name in frame.captured and (frame.possible != {RETURN} or self._may_outlive())
            state[name] = item if frame.possible and (is_read or is_seen) else DEAD
        state[_JUMP] = frame.jump if frame.possible else DEAD
        state[RESULT] = frame.result if RETURN in frame.possible else DEAD
        return state | {VALUE: value if frame.possible else DEAD}

    def _may_outlive(self) -> bool:
        """Whether a closure of the returning function can still be called."""
        trace = current()
        held = trace.reachable([self.frame.result, *(write.value for write in trace.writes.values())])
        return any(isinstance(thing, (types.FunctionType, types.GeneratorType)) for thing in held)

    def joined(self, forms: dict[str, Form], state: State) -> dict[str, Form]:
        return {
            name: merging.join(forms.get(name), value, self.outside, _label(name), self.line)
            for name, value in state.items()
        }

    def leaves(self, forms: dict[str, Form], state: State) -> list[Any]:
        return [leaf for name, form in forms.items() for leaf in merging.leaves(form, state[name])]

    def merge(
        self, forms: dict[str, Form], results: Sequence[Any], possible: frozenset[int], ends: Sequence[State] = ()
    ) -> Any:
        """Set the variables from a region op's results, or from a loop body's arguments."""
        remaining = iter(results)
        merged = {name: merging.rebuild(form, remaining) for name, form in forms.items()}
        for name, form in forms.items():
            merging.protect_copies(form, merged[name], [end[name] for end in ends], self._aliased(name, form))
        for name, cell in self._cells.items():
            set_cell(cell, Unusable(_label(name), self.line) if forms[name] is None else merged[name])
        for name in (RESULT, VALUE):
            if isinstance(merged[name], Unusable):
                raise merged[name].error()
        self.frame.set_jump(merged[_JUMP], possible)
        self.frame.result = merged[RESULT]
        return merged[VALUE]

    def _aliased(self, name: str, form: Form) -> set[int]:
        """The older containers that are held by something other than this variable."""
        if not isinstance(form, merging.Nest):
            return set()
        trace, own = current(), self._cells.get(name)
        roots = [value for other, value in self._before.items() if other != name]
        cells = [cell for frame in trace.frames if frame is not self.frame for cell in frame.cells.values()]
        roots += [cell_value(cell, None) for cell in cells if cell is not own]
        return set(map(id, trace.reachable(roots))) & self._older.keys()


def _label(name: str) -> str:
    return name if name in (RESULT, VALUE, _JUMP) else f"the variable {name.partition(' ')[0]!r}"


def set_cell(cell: types.CellType, value: Any) -> None:
    cell.cell_contents = value
    if value is MISSING:
        del cell.cell_contents
