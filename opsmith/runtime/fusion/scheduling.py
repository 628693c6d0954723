"""Makes the `RowKernel` for launches that fit together."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith.runtime.core.meta import dense_strides
from opsmith.runtime.dtypes import DType
from opsmith.runtime.fusion.dataflow import Dataflow, total_type
from opsmith.runtime.fusion.grouping import Unfit, fused_names
from opsmith.runtime.fusion.members import Member, Windows, spans_rows
from opsmith.runtime.fusion.partition import partition
from opsmith.runtime.fusion.passes import Draft, PassWriter, Places
from opsmith.runtime.fusion.splitting import split_at_seams
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import WORKSPACE_BYTES, Launch, Reduce
from opsmith.runtime.plans.rows import RowKernel
from opsmith.runtime.plans.schedule import Combine, Convert, Divide, Load, Neutral, Schedule, Store, Value

_MOST_GPU_ROWS = 1 << 30


def row_kernel(
    backend: str,
    members: Sequence[Member],
    rows: tuple[int, ...],
    summed: tuple[int, ...],
    has_free_columns: bool,
    private: set[Slot],
    recipes: Mapping[Slot, Launch],
) -> tuple[RowKernel, list[Reduce]]:
    """The kernel, and the reductions that are left to do on its partial results.

    `summed` are the axes of the rows that reductions run down. They go innermost, so that a unit can add up its rows.
    """
    if backend == "cuda" and math.prod(rows) >= _MOST_GPU_ROWS:
        raise Unfit("a GPU counts rows in 32 bits")
    order = [*(axis for axis in range(len(rows)) if axis not in summed), *summed, len(rows)]
    seen = []
    for member in members:
        length, *sides = member.seen_as(rows)
        seen.append((member.launch, Windows(length, *([x.transpose(*order) for x in side] for side in sides))))
    if not has_free_columns:
        seen = split_at_seams(seen)
    scheduler = _Scheduler(
        backend, Dataflow(recipes), seen, tuple(rows[axis] for axis in order[:-1]), len(summed), has_free_columns
    )
    return scheduler.kernel(private), scheduler.unfinished


def _is_fold(launch: Launch, windows: Windows) -> bool:
    return isinstance(launch, Reduce) and windows.outputs[0].shape[-1] < windows.length


def _runs_down_columns(launch: Launch, windows: Windows) -> bool:
    if not isinstance(launch, Reduce) or _is_fold(launch, windows):
        return False
    return spans_rows(launch, windows.length, windows.outputs[0])


def _scratch(shape: tuple[int, ...], dtype: DType) -> Buffer:
    return Buffer(Slot(math.prod(shape) * dtype.itemsize), shape, dtype, dense_strides(shape))


class _Scheduler:
    def __init__(
        self,
        backend: str,
        flow: Dataflow,
        members: list[tuple[Launch, Windows]],
        rows: tuple[int, ...],
        summed: int,
        has_free_columns: bool,
    ) -> None:
        self.members, self.rows, self.kept = members, rows, rows[: len(rows) - summed]
        self.partition = partition(
            backend,
            math.prod(rows),
            max(windows.length for _, windows in members),
            math.prod(rows[len(self.kept) :]) if any(_runs_down_columns(*member) for member in members) else None,
            has_free_columns=has_free_columns,
            has_folds=any(_is_fold(*member) for member in members),
            is_alone=len(members) == 1,
        )
        self.backend, self.flow = backend, flow
        self.unfinished: list[Reduce] = []
        self.row_totals: list[tuple[Value, Buffer]] = []  # partial results
        self.column_totals: list[tuple[Reduce, Value, Buffer, int | None]] = []  # with the number of a divisor
        self.opening: list[Draft] = []
        self.carrying: list[Draft] = []
        self.closing: list[Draft] = []
        for launch, windows in members:
            if isinstance(launch, Reduce):
                self._reduce(launch, windows)
            else:
                for window, value in zip(windows.outputs, flow.results(launch, windows.inputs), strict=True):
                    flow.write(window, value)

    def _reduce(self, reduce: Reduce, windows: Windows) -> None:
        flow, (out,) = self.flow, windows.outputs
        value = flow.read(windows.inputs[0])
        if _is_fold(reduce, windows):
            total = flow.fold(reduce.how, value, windows.length)
            if spans_rows(reduce, windows.length, out) or self.partition.strips > 1:
                self.row_totals.append((total, _scratch((*self.rows, self.partition.strips), total.dtype)))
                self._leave(reduce, self.row_totals[-1][1], out)
            else:
                flow.write(out, flow.divided(total, reduce))
            return
        wide = total_type(reduce.how, value.dtype)
        if not _runs_down_columns(reduce, windows):
            flow.write(out, flow.divided(flow.convert(value, wide), reduce))
            return
        value = flow.convert(value, value.dtype.compute if reduce.how == "sum" and wide.kind == "float" else wide)
        if self.partition.pieces == 1:
            self.column_totals.append(
                (reduce, value, out, None if reduce.divisor == 1 else flow.number(reduce.divisor))
            )
        else:
            summed = (1,) * (len(self.rows) - len(self.kept))
            partials = _scratch((self.partition.pieces, *self.kept, *summed, windows.length), wide)
            self.column_totals.append((reduce, value, partials.broadcast_to((partials.shape[0], *out.shape)), None))
            self._leave(reduce, partials, out[None])

    def _leave(self, reduce: Reduce, partials: Buffer, out: Buffer) -> None:
        """`out` has a stride of 0 on the axes that are reduced."""
        shape = [size if stride else 1 for size, stride in zip(out.shape, out.strides, strict=True)]
        axes = tuple(axis for axis, size in enumerate(shape) if size != partials.shape[axis])
        self.unfinished.append(
            replace(reduce, inputs=(partials,), outputs=(out.as_strided(shape, out.strides),), axes=axes)
        )

    def kernel(self, private: set[Slot]) -> RowKernel:
        flow = self.flow
        private = private - flow.read_first
        places = Places(flow, private, len(self.rows))
        writer = PassWriter(flow, places, self.backend)
        for value in flow.pinned:
            writer.want(value, flow.sources[value].level, flow.sources[value].length, lambda draft: None)
        for write in flow.writes:
            if write.is_loaded or not (write.is_replaced or write.window.slot in private):
                place = places.of(write.window, "output")
                writer.store(write.value, place, write.level, write.window.shape[-1], is_last=write.is_last)
        for fold, length in flow.folds:
            writer.fold(fold, length)
        for value, partials in self.row_totals:
            writer.store(value, places.add(partials, "output", 0), flow.sources[value].level, 1, is_last=False)
        for total in self.column_totals:
            self._down_columns(writer, *total)
        drafts = self.opening, writer.drafts(), self.carrying, self.closing
        if places.scratch_bytes > WORKSPACE_BYTES:
            raise Unfit("the temporaries of a row would not fit in a thread's workspace")
        lengths: list[int] = []
        passes = [tuple(draft.finish(lengths) for draft in part) for part in drafts]
        launches = tuple({id(launch): launch for launch, _ in self.members}.values())
        op_name, origin = fused_names(launches)
        self.unfinished = [replace(reduce, origin=origin) for reduce in self.unfinished]
        return RowKernel(
            inputs=tuple(places.buffers["input"]),
            outputs=tuple(places.buffers["output"]),
            skips=launches[0].skips,
            op_name=op_name,
            origin=origin,
            schedule=Schedule(tuple(places.places), *passes),
            rows=self.rows,
            lengths=tuple(lengths),
            partition=self.partition,
            temporaries=tuple(places.buffers["temporary"]),
            scratch_bytes=places.scratch_bytes,
            members=launches,
        )

    def _down_columns(self, writer: PassWriter, reduce: Reduce, value: Value, out: Buffer, divisor: int | None) -> None:
        """Keep running totals in a temporary row, and store them when the piece is over."""
        flow, how, length = self.flow, reduce.how, out.shape[-1]

        def clear(draft: Draft, place: int) -> None:
            draft.instructions.append(Neutral(start := flow.value(writer.places.places[place].dtype), how))
            draft.stores.append(Store(start, place))

        def new_totals(dtype: DType) -> int:
            place = writer.places.temporary(dtype, min(length, self.partition.width))
            clear(self.opening[-1], place)
            return place

        def accumulate(draft: Draft, place: int, term: Value) -> None:
            before, after = flow.value(term.dtype), flow.value(term.dtype)
            draft.instructions += [Load(before, place), Combine(after, how, before, term)]
            draft.stores.append(Store(after, place))

        self.opening.append(Draft(length))
        totals = recent = new_totals(value.dtype)
        writer.want(value, flow.sources[value].level, length, lambda draft: accumulate(draft, recent, value))
        wide = total_type(how, value.dtype)
        if wide is not value.dtype:
            totals, narrow, widened = new_totals(wide), flow.value(value.dtype), flow.value(wide)
            self.carrying.append(Draft(length, [Load(narrow, recent), Convert(widened, narrow)]))
            accumulate(self.carrying[-1], totals, widened)
            clear(self.carrying[-1], recent)
        closing = Draft(length, [Load(total := flow.value(wide), totals)])
        if divisor is not None:
            closing.instructions.append(Divide(mean := flow.value(wide), total, divisor))
            total = mean
        if out.dtype is not wide:
            closing.instructions.append(Convert(rounded := flow.value(out.dtype), total))
            total = rounded
        closing.stores.append(Store(total, writer.places.add(out, "output", out.strides[-1])))
        self.closing.append(closing)
