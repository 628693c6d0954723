"""Gradients of which only some rows are stored, as that of a sparse embedding.

Such a gradient stands for a dense tensor, and knows its `Rows`. An op whose spec has a `selected_rows` kernel gets
those. Any other op gets the dense form, which is computed only then: eagerly on first use, and in a program by an op
that is dropped if nothing reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, TypeVar, cast

import numpy as np

from opsmith.runtime.autograd.foreign_writes import Mirror
from opsmith.runtime.backend import Place
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, mode, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.runtime.ops.argument_types import Array

G = TypeVar("G", bound=TensorBase)
_DENSE_SLOTS = ("_layout", "_storage", "_address")


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """`values[i]` belongs to row `indices[i]` of a tensor of `height` rows, which is zero elsewhere.

    An index may repeat, and its values then add up. An index of -1 marks an unused place, so that no shape depends on
    the data. Neither tensor is ever written.
    """

    indices: Tensor
    values: Tensor
    height: int
    is_merged: bool = False  # whether each row is known to come at most once

    def with_values(self, values: Tensor) -> Rows:
        return replace(self, values=values)

    def merged(self, *, round_up: bool = True) -> Rows:
        """With each row once. `round_up` adds unused places up to a power of two, so that few plans serve any count."""
        if self.is_merged:
            return self
        indices, values = roles.merge_rows(self.indices, self.values, round_up)
        return Rows(indices, values, self.height, is_merged=True)

    def as_tensor(self) -> Tensor:
        """The tensor that these rows stand for."""
        is_recorded = mode.grad_enabled and self.values._tracked
        if in_dynamic_mode() and not is_recorded:
            return SelectedRows(self)
        dense: Tensor = roles.rows_to_dense(self.indices, self.values, self.height)
        if not in_dynamic_mode():
            dense._rows = self
        return dense


class SelectedRows(Tensor):
    """An eager tensor that is stored as rows. Once it has been written in place, it is dense like any other."""

    __slots__ = ("_has_dense_form", "_mirror", "_stored", "_writes_for_rows")
    have_been_made: ClassVar[bool] = False  # until then, a repeated step need not look for them

    def __init__(self, rows: Rows) -> None:
        SelectedRows.have_been_made = True
        self._stored, self._has_dense_form, self._writes_for_rows = rows, False, 0
        self._mirror: Mirror | None = None
        self._tracked = False
        self._edge = self._grad = self._base = None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            """Whatever computes with a tensor reads its layout first, and that slot is empty until now."""
            if name not in _DENSE_SLOTS:
                raise AttributeError(f"'SelectedRows' object has no attribute {name!r}")
            dense = _dense_form(self._stored)
            self._layout, self._storage, self._address = dense._layout, dense._storage, dense._address
            self._has_dense_form, self._mirror = True, Mirror(dense)
            return getattr(self, name)

    @property
    def _rows(self) -> Rows | None:  # type: ignore[override]
        return None if self.inplace_version else self._stored

    def _replace_rows(self, rows: Rows) -> None:
        self._stored = rows
        if self._mirror is not None:  # which may have views
            copy_into(self, _dense_form(rows))
            self._mirror.note_refill()
            self._writes_for_rows = self._storage.writes

    def _rebind(self, other: Tensor) -> None:
        super()._rebind(other)
        self._stored, self._mirror, self._writes_for_rows = None, None, 0  # type: ignore[assignment]

    @property
    def meta(self) -> Meta:
        if self._has_dense_form:
            return self._layout.meta
        values = self._stored.values
        return Meta((self._stored.height, *values.shape[1:]), values.dtype)

    @property
    def shape(self) -> list[int]:
        return list(self.meta.shape)

    @property
    def dtype(self) -> DType:
        return self.meta.dtype

    @property
    def place(self) -> Place:
        return super().place if self._has_dense_form else self._stored.values.place

    @property
    def inplace_version(self) -> int:
        if self._mirror is not None and self._storage.writes == self._writes_for_rows:
            self._mirror.count_write()
        return self._storage.writes - self._writes_for_rows if self._has_dense_form else 0

    def rows(self) -> list[int]:
        """The row that each of the stored values belongs to."""
        indices = self._require_rows().indices.numpy()
        return cast(list[int], indices[indices >= 0].tolist())

    def numpy(self, *args: bool) -> Array:
        """The stored values, one for each of `rows()`. `to_dense()` gives the whole tensor."""
        rows = self._rows
        return super().numpy(*args) if rows is None else rows.values.numpy()[rows.indices.numpy() >= 0]

    def _require_rows(self) -> Rows:
        if self._rows is None:
            raise RuntimeError("rows: this tensor has been written in place, and is dense since")
        return self._rows

    def __repr__(self) -> str:
        if self._rows is None:
            return super().__repr__()
        rows, values = np.array(self.rows()), self.numpy().astype(self.dtype.compute.numpy)
        facts = f"shape={self.shape}, dtype={self.dtype}, place={self.place!r}"
        text = np.array2string(values, separator=", ", prefix=" " * 7)
        return f"SelectedRows({facts}, rows={np.array2string(rows, separator=', ')},\n       {text})"

    def __reduce__(self) -> tuple[object, ...]:
        return self.detach().__reduce__() if self._rows is None else (SelectedRows, (self._rows,), {})


def _dense_form(rows: Rows) -> Tensor:
    # A group has to see the call, since it may still hold the one that computes the values.
    with handled_by(mode.handler if in_dynamic_mode() else None), no_grad(), casting(None):
        dense: Tensor = roles.rows_to_dense(rows.indices, rows.values, rows.height)
    return dense


def has_rows(value: object) -> bool:
    return isinstance(value, TensorBase) and value._rows is not None


def stored_parts(tensors: Iterable[G]) -> list[G]:
    """The tensors, with its indices and its values in place of each that is stored as rows."""
    parts: list[TensorBase] = []
    for tensor in tensors:
        rows = tensor._rows
        parts += (tensor,) if rows is None else (rows.indices, rows.values)
    return cast("list[G]", parts)


def add_gradients(a: G, b: G) -> G:
    """Their sum, which is stored as rows if both are."""
    first, second = a._rows, b._rows
    if first is None or second is None:
        return cast(G, roles.add(a, b))
    indices, values = roles.concat([first.indices, second.indices]), roles.concat([first.values, second.values])
    total = Rows(indices, values, first.height)
    if not (mode.grad_enabled and values._tracked):
        total = replace(total.merged(round_up=False), is_merged=False)  # an update will still want to round it up
    return cast(G, total.as_tensor())


def row_counts(rows: Rows) -> Tensor:
    """How often each row of the whole tensor is named. Unlike the rows themselves, it has a fixed shape."""
    counts: Tensor = roles.rows_to_dense(rows.indices, roles.full_like(rows.indices, 1.0, "float32"), rows.height)
    return counts


def counted_rows(dense: Tensor, counts: Tensor) -> Tensor:
    """`dense` as the rows whose count is not zero."""
    return Rows(roles.nonzero_rows(counts), dense, dense.shape[0], is_merged=True).as_tensor()


def call_with_rows(rule: Callable[..., object], positions: tuple[int, ...], *arguments: object) -> object:
    """Call an op's `selected_rows` kernel, with `Rows` for the tensors at these positions."""
    return rule(*(cast(TensorBase, x)._rows if at in positions else x for at, x in enumerate(arguments)))
