"""Finds the columns that a mask hides from each block of rows.

A tile is hidden if all that it would add to a sum is zero, and it would change no maximum. That is proved by interval
arithmetic, from the positions and constants. Of other data the proof assumes a bound, as `0 * inf` is not zero, and a
row that is all hidden has a maximum of `-inf`. The plan checks those assumptions when it runs.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.dtypes import DType, bool_, int64
from opsmith.runtime.fusion.blocks.graph import Node, Operand
from opsmith.runtime.fusion.blocks.intervals import UNKNOWN, Evaluator, Interval, as_interval, every
from opsmith.runtime.fusion.blocks.regions import Dimension, Region
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.plan import Copy, PerTensor, Reduce, Sweep
from opsmith.runtime.tensor import new_tensor

BAND_ROWS = 48  # a multiple of the products' register tile
_GRAIN = 16  # columns, so that a band is whole vectors
# The largest that gives a proof is taken. A mask of -1e9 or -1e4, or half precision, needs a smaller one.
_BOUNDS = (1e9, 1e6, 1e3, 16.0)

Given = Buffer | Number
Tile = dict[Dimension, range]
Values = dict[Slot, tuple[Interval, DType]]  # with the dtype that each was written in


@dataclass(frozen=True)
class Mask:
    """`bands` has the columns that each `BAND_ROWS` rows need, provided that nothing `assumed` exceeds `bound`.

    What has the value True there is a divisor, and is also assumed to be no nearer to zero than `1 / bound`.
    """

    columns: Dimension
    bands: list[range]
    bound: float
    assumed: dict[Given, bool]


def find_mask(region: Region, rows: Dimension, columns: Dimension) -> Mask | None:
    blocks = [range(top, min(top + BAND_ROWS, rows.size)) for top in range(0, rows.size, BAND_ROWS)]
    edges = [*range(0, columns.size, _GRAIN), columns.size]
    corners = [
        {rows: block, columns: range(*ends)} for block in (blocks[0], blocks[-1]) for ends in (edges[:2], edges[-2:])
    ]
    proofs = (_Proof(region, columns, bound) for bound in _BOUNDS)
    proof = next((proof for proof in proofs if any(map(proof.hides, corners))), None)
    if proof is None:
        return None

    def hides_before(block: range, count: int) -> bool:
        return proof.hides({rows: block, columns: range(edges[count])})

    def hides_after(block: range, count: int) -> bool:
        return proof.hides({rows: block, columns: range(edges[-1 - count], columns.size)})

    before, after, grains = [0, 0], [0, 0], len(edges) - 1
    for block in blocks:  # at least one grain stays
        before.append(_longest(functools.partial(hides_before, block), 2 * before[-1] - before[-2], grains - 1))
        most = grains - 1 - before[-1]
        after.append(_longest(functools.partial(hides_after, block), 2 * after[-1] - after[-2], most))
    bands = [range(edges[left], edges[-1 - right]) for left, right in zip(before[2:], after[2:], strict=True)]
    return Mask(columns, bands, proof.bound, proof.assumed)


def _longest(holds: Callable[[int], bool], guess: int, most: int) -> int:
    """The largest count up to `most` that holds. Zero always does."""
    guess = min(max(guess, 0), most)
    if guess and not holds(guess):
        return bisect.bisect_left(range(1, guess), True, key=lambda count: not holds(count))
    if guess == most or not holds(guess + 1):
        return guess
    return guess + 1 + bisect.bisect_left(range(guess + 2, most + 1), True, key=lambda count: not holds(count))


class _Assumed(Interval):
    """Data that is taken to be within a bound."""

    def __init__(self, proof: _Proof, given: Given) -> None:
        super().__init__(-proof.bound, proof.bound)
        self.proof, self.given = proof, given
        proof.assumed.setdefault(given, False)

    def reciprocal(self) -> Interval:
        self.proof.assumed[self.given] = True
        return Interval(2 * self.low, 2 * self.high)


class _Proof:
    def __init__(self, region: Region, columns: Dimension, bound: float) -> None:
        self.region, self.graph, self.columns, self.bound = region, region.graph, columns, bound
        self.assumed: dict[Given, bool] = {}
        self.nodes = [node for node in region.nodes if node in columns.factors]
        self.tracked = {x.buffer.slot for node in self.nodes for x in node.outputs if columns.stride(node, x)}
        self._evaluator = Evaluator()
        self._verdicts: dict[tuple[tuple[float, float], ...], bool] = {}
        self._steps: dict[tuple[object, ...], list[Interval]] = {}
        self._windows: dict[tuple[object, ...], Interval] = {}
        # Each node with its inputs that are known while planning: first those that make the mask, then the rest.
        nodes = [(node, [x for x in node.inputs if self._is_known(x.buffer)]) for node in self.nodes]
        self._masking = [(node, inputs) for node, inputs in nodes if node in region.copied]
        self._masked = [(node, inputs) for node, inputs in nodes if node not in region.copied]

    def hides(self, tile: Tile) -> bool:
        values: Values = {}
        for node, inputs in self._masking:
            known = self._known_inputs(node, inputs, tile, values)
            key = node, *((value.low, value.high) for value in known.values())
            if key not in self._steps:
                self._steps[key] = self._results(node, known)
            self._store(node, self._steps[key], values)
        rest = [(node, self._known_inputs(node, inputs, tile, values)) for node, inputs in self._masked]
        # Most tiles differ only in how their mask comes about.
        ends = tuple((value.low, value.high) for _, known in rest for value in known.values())
        if ends not in self._verdicts:
            self._verdicts[ends] = all(self._changes_nothing(node, known, values) for node, known in rest)
        return self._verdicts[ends]

    def _known_inputs(self, node: Node, inputs: list[Operand], tile: Tile, values: Values) -> dict[Buffer, Interval]:
        known = {}
        for x in inputs:
            if x.buffer.slot in values:
                known[x.buffer] = _read_as(*values[x.buffer.slot], x.buffer.dtype)
                continue
            key = x.buffer, *(part for dimension, part in tile.items() if dimension.stride(node, x)), node
            if key not in self._windows:
                self._windows[key] = self._bounds(_in_tile(node, x, tile))
            known[x.buffer] = self._windows[key]
        return known

    def _changes_nothing(self, node: Node, known: dict[Buffer, Interval], values: Values) -> bool:
        for x, _ in node.inputs:
            if x.slot in self.tracked:
                known[x] = _read_as(*values.get(x.slot, (UNKNOWN, x.dtype)), x.dtype)
        results = self._results(node, known)
        if all(x.buffer.slot in self.tracked - self.region.escaping for x in node.outputs):
            self._store(node, results, values)
            return True
        out, (term, *_) = node.outputs[0].buffer, results
        if node.combiner == "sum":
            # Where it keeps the columns, it must be a total that starts at zero.
            return term.is_zero and (out.slot not in self.tracked or out.slot not in self.region.private)
        if node.combiner not in ("max", "min") or out.slot in self.tracked:
            return False
        if node.inputs[0].buffer.dtype is bool_:
            return term.low == term.high == (node.combiner == "min")
        term = term if node.combiner == "max" else -term
        return term.high == -math.inf or term.high < self._given(out).low

    def _store(self, node: Node, results: list[Interval], values: Values) -> None:
        for (x, _), value in zip(node.outputs, results, strict=True):
            if x.slot in values:
                value = value.hull(_read_as(*values[x.slot], x.dtype))
            values[x.slot] = value, x.dtype

    def _results(self, node: Node, known: dict[Buffer, Interval]) -> list[Interval]:
        """Bounds on each output, or for a node that reduces the columns, on the terms that it combines."""

        def value(x: object) -> object:
            x = x.buffer if isinstance(x, PerTensor) else x
            if isinstance(x, Buffer) and x in known:
                return known[x]
            if isinstance(x, (Buffer, Number)):
                return self._given(x)
            return as_interval(x) if isinstance(x, float) else x

        source = node.source
        if isinstance(source, Sweep):
            results = self._evaluator.results(
                source.body.function, list(map(value, source.inputs)), len(source.outputs)
            )
            results = [result for result, x in zip(results, source.outputs, strict=True) if x is not None]
        elif isinstance(source, (Copy, Reduce)) or node.combiner:
            terms = [known[x] if x in known else self._given(x) for x, _ in node.inputs]
            results = [terms[0] * terms[1] if node.is_product else terms[0]]
            if node.combiner == "sum":
                count = node.inputs[0].buffer.shape[-1] if node.is_product else _reduced_count(node)
                results = [results[0] * Interval(0, 2 * count) if results[0].is_finite else UNKNOWN]
            elif node.combiner == "prod":
                results = [UNKNOWN]
        else:
            results = [UNKNOWN] * len(node.outputs)
        return [result.stored(x.dtype) for result, (x, _) in zip(results, node.outputs, strict=True)]

    def _given(self, x: Given) -> Interval:
        kind = x.kind if isinstance(x, Number) else x.dtype.kind
        if kind != "float":
            return every(x.dtype if isinstance(x, Buffer) else bool_ if kind == "bool" else int64)
        # The check comes last, and sees only the last value.
        is_rewritten = x.slot in self.region.written and len(self.graph.writers[x.slot]) > 1
        is_lost = any(y.buffer.slot is x.slot for node in self.region.copied for y in node.outputs)
        return UNKNOWN if is_rewritten or is_lost else _Assumed(self, x)

    def _is_known(self, x: Buffer) -> bool:
        return self.graph.is_constant(x.slot) or self.graph.is_positional(x.slot)

    def _bounds(self, x: Buffer) -> Interval:
        """On a window of a constant, or of what is made from positions."""
        return _constant_bounds(x) if self.graph.is_constant(x.slot) else self._positional_bounds(x)

    def _positional_bounds(self, x: Buffer) -> Interval:
        (node,) = self.graph.writers[x.slot]
        out = next(y for y, _ in node.outputs if y.slot is x.slot)
        covered, index = _covering(x), [slice(None)] * out.ndim
        if out.is_contiguous and not out.offset and out.size in out.shape and out.dtype is x.dtype:
            first = covered.offset // x.dtype.itemsize
            index[out.shape.index(out.size)] = slice(first, first + covered.size)
        if node.contents is not None:
            part = node.contents[index[0]]
            return _read_as(Interval(*sorted((part[0], part[-1]))).stored(out.dtype), out.dtype, x.dtype)
        windows = {y: y if None in axes else y[tuple(index)] for y, axes in node.inputs}
        known = {y: self._bounds(window) for y, window in windows.items() if self._is_known(y)}
        results = dict(zip((y for y, _ in node.outputs), self._results(node, known), strict=True))
        return _read_as(results[out], out.dtype, x.dtype)


def _reduced_count(node: Node) -> int:
    return node.inputs[0].buffer.size // node.outputs[0].buffer.size


def _read_as(value: Interval, written: DType, read: DType) -> Interval:
    """The bits of one dtype as another."""
    keeps_flags = written.itemsize == read.itemsize == 1 and value.low >= 0 and value.high <= 1
    return value if written is read or keeps_flags or value.is_zero else every(read)


def _in_tile(node: Node, x: Operand, tile: Tile) -> Buffer:
    index = [slice(None)] * x.buffer.ndim
    for dimension, part in tile.items():
        axis, _, size = dimension.factors.get(node, [(None, 0, 0)])[-1]
        if axis is not None and axis in x.axes and size == dimension.size == node.size(axis):
            index[x.axes.index(axis)] = slice(part.start, part.stop)
    return x.buffer[tuple(index)]


def _covering(x: Buffer) -> Buffer:
    """The run of memory from the window's first element to its last."""
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    return x.as_strided([sum(map(abs, reaches)) + 1], [1], sum(reach for reach in reaches if reach < 0))


def _constant_bounds(x: Buffer) -> Interval:
    distinct = x.as_strided((size if stride else 1 for size, stride in zip(x.shape, x.strides, strict=True)), x.strides)
    x = min(distinct, _covering(x), key=lambda x: x.size)
    whole = x.slot.fixed
    window = new_tensor(Layout.of(x.shape, x.dtype, x.strides), whole._storage, whole._address + x.offset)
    array = get_backend("cpu").to_host(window)
    number = float if x.dtype.kind == "float" else int
    return Interval(number(array.min()), number(array.max()))
