"""NumPy's writes and views, on top of immutable terms.

An array is a cell that holds its present term. A write gives the cell a new one. A view knows how to get its part from
its parent and how to put it back, so a write through it reaches the parent, and from there every other view.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from opsmith.arraywise.errors import TraceError
from opsmith.arraywise.terms import Term
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.ir.builder import current_block

_MAY_BE_A_COPY = (
    "this array and a reshaped form of it may or may not share memory in NumPy, and the other one has been written to; "
    "use .copy() to part them"
)


@dataclass(frozen=True)
class View:
    parent: Cell
    get: Callable[[Term], Term]
    put: Callable[[Term, Term], Term] | None  # from the parent's term and the part's; None if the view is read-only
    is_certain: bool = True  # or else NumPy makes a view or a copy, depending on strides
    keeps_order: bool = False  # whether it has all of the parent's elements, in their order


class Cell:
    def __init__(self, term: Term, view: View | None = None, read_only: str | None = None) -> None:
        self.meta = term.meta
        self._term, self._view, self._read_only = term, view, read_only
        self._version: int = view.parent._root()._version if view else 0
        self._is_doubtful = False
        self._block = _region()

    def _root(self) -> Cell:
        return self._view.parent._root() if self._view else self

    @property
    def is_dense(self) -> bool:
        """Whether NumPy is sure to hold it in one piece and in C's order."""
        return self._view.keeps_order and self._view.parent.is_dense if self._view else not self._term.is_permuted

    def read(self) -> Term:
        if self._view is None:
            if self._is_doubtful:
                raise TraceError(_MAY_BE_A_COPY)
            return self._term
        if self._version == self._root()._version:
            return self._term
        if not self._view.is_certain:
            raise TraceError(_MAY_BE_A_COPY)
        return self._view.get(self._view.parent.read())

    def write(self, term: Term) -> None:
        self.require_writable()
        view = self._view
        if view is None:
            term = term.laid_out(self._term.is_permuted)
            self._term, self._version = term, self._version + 1
        elif view.is_certain:
            assert view.put is not None
            view.parent.write(view.put(view.parent.read(), term))
        else:
            root = self._root()
            root._is_doubtful, root._version = True, root._version + 1
            self._term, self._view, self._version = term.laid_out(True), None, root._version

    def require_writable(self) -> None:
        if self._read_only:
            raise TraceError(f"cannot write to {self._read_only}; write to a .copy() of it, or compute a new array")
        if self._view is None:
            if self._block is not _region():
                raise TraceError("a scan's step cannot write to an array from outside; make it a part of the state")
        elif self._view.put is None:
            raise ValueError("assignment destination is read-only")
        else:
            self._view.parent.require_writable()


def _region() -> object:
    return None if in_dynamic_mode() else current_block()
