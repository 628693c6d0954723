"""What the forward and the backward kernel both do to a tile of scores.

A tile lies in the thread's workspace with a row for each key, and its queries along the row. So a query is a lane of
a vector, and the softmax never combines lanes. Places in the workspace count elements; windows are as in `gemm`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from opsmith.kernels.gemm.routines import at, multiply
from opsmith.kernels.meta import Floats
from opsmith.kernels.random.counter_hash import BLOCK, keyed_hash, random_word
from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.simd.vectors import LANES, load, store
from opsmith.runtime.dtypes import uint8

if TYPE_CHECKING:
    from numpy.typing import NDArray

Real: TypeAlias = float | np.floating
Bytes: TypeAlias = "NDArray[np.uint8]"
Window: TypeAlias = tuple[int, int, int]
Operand: TypeAlias = "tuple[NDArray[np.generic], int, int, int, int]"  # a pointer, and four strides in bytes

SIDE = 64  # a tile has this many queries and keys, so that two of them and an operand fit the first-level cache
AREA = SIDE * SIDE
NO_MASK, BOOL_MASK, FLOAT_MASK = range(3)
# The workspace starts with two tiles of bytes, which take less than a tile of floats. Then come tiles of floats.
FLAGS, DRAWN = 0, AREA
SCORES, SCORE_GRADS, PER_QUERY, STAGED = AREA, 2 * AREA + SIDE, 3 * AREA + SIDE, 3 * AREA + 2 * SIDE
_ROWS = Tile.rows
_BYTE_TILE = Tile(uint8, 16, 1).key  # `move` reads only its dtype


class Sizes(NamedTuple):
    batch: int
    heads: int
    group: int
    queries: int
    keys: int
    key_size: int
    value_size: int
    key_pitch: int  # the two sizes, rounded up to whole vectors
    value_pitch: int
    span: int  # how many keys are staged in the workspace at a time
    itemsize: int
    panel_bytes: int
    is_causal: int
    mask_kind: int
    threshold: int


class Block(NamedTuple):
    """The part of the scores that a tile holds."""

    item: int
    head: int
    first_query: int
    queries: int
    first_key: int
    keys: int


def head_of(x: Operand, item: int, head: int) -> Window:
    return address_of(x[0]) + item * x[1] + head * x[2], x[3], x[4]


def window(space: Floats, sizes: Sizes, place: int, pitch: int) -> Window:
    return address_of(space) + place * sizes.itemsize, pitch * sizes.itemsize, sizes.itemsize


def transposed(x: Window) -> Window:
    return x[0], x[2], x[1]


def keys_seen(sizes: Sizes, end_of_queries: int) -> int:
    return min(sizes.keys, end_of_queries) if sizes.is_causal else sizes.keys


def whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


def product(tile: str, sizes: Sizes, out: Window, adds: bool, a: Window, b: Window, shape: Window) -> None:
    """`out = a @ b`, or `+=`. `shape` is rows, columns and depth, and the rows of `b` are whole vectors."""
    a_panels, b_panels = (a[0], a[2], a[1], _ROWS * a[1]), (b[0], b[1], b[2], sizes.panel_bytes)
    multiply(tile, (out, (0, 0, 0), adds, 0), a_panels, b_panels, shape[0], shape[1], shape[2])


def fill(space: Floats, place: int, count: int, value: float) -> None:
    for i in range(0, count, LANES):
        store(space, place + i, count - i, load(space, place, 0, value))


def rescale(space: Floats, place: int, count: int, factor: Real) -> None:
    for i in range(0, count, LANES):
        store(space, place + i, count - i, load(space, place + i, count - i, 0) * factor)


def stage_columns(tile: str, space: Floats, sizes: Sizes, place: int, rows: Window, count: int, size: int) -> None:
    """Turn `count` rows of `size` elements into the columns of a tile's operand."""
    if count % LANES:
        fill(space, place, size * SIDE, 0)  # what was left in the idle lanes may be subnormal, and so slow
    move(tile, window(space, sizes, place, SIDE), transposed(rows), size, count)


def score(
    tile: str, space: Floats, flags: Bytes, sizes: Sizes, block: Block, keys: Window, queries: int, mask: Operand | None
) -> bool:
    """Fill SCORES from the block's keys and the staged `queries`. Returns False instead if the mask hides it all."""
    scores, lanes = window(space, sizes, SCORES, SIDE), whole_vectors(block.queries)
    if mask is not None:
        given = transposed(at(head_of(mask, block.item, block.head), block.first_query, block.first_key))
        if sizes.mask_kind == FLOAT_MASK:
            move(tile, scores, given, block.keys, block.queries)
        else:
            move(_BYTE_TILE, (address_of(flags) + FLAGS, SIDE, 1), given, block.keys, block.queries)
            if not _is_any_set(flags, block):
                return False
    columns = window(space, sizes, queries, SIDE)
    product(tile, sizes, scores, sizes.mask_kind == FLOAT_MASK, keys, columns, (block.keys, lanes, sizes.key_size))
    if mask is not None and sizes.mask_kind == BOOL_MASK:
        keep_flagged(space, flags, SCORES, block.keys, 1, -math.inf)
    if sizes.is_causal:
        for key in range(max(block.first_query + 1 - block.first_key, 0), block.keys):
            fill(space, SCORES + key * SIDE, block.first_key + key - block.first_query, -math.inf)
    return True


def _is_any_set(flags: Bytes, block: Block) -> bool:
    for key in range(block.keys):
        for query in range(block.queries):
            if flags[np.uint64(FLAGS + key * SIDE + query)]:
                return True
    return False


def keep_flagged(space: Floats, flags: Bytes, place: int, keys: int, factor: Real, otherwise: Real) -> None:
    """Multiply a tile by `factor` where FLAGS is set, and put `otherwise` elsewhere."""
    for i in range(keys * SIDE):
        here = np.uint64(place + i)
        kept = space[here] * factor
        space[here] = kept if flags[np.uint64(FLAGS + i)] else otherwise


def draw_flags(flags: Bytes, sizes: Sizes, block: Block, stream: int) -> None:
    """Set FLAGS for the weights that dropout keeps. They are those that the op `dropout` would keep."""
    first_row = (block.item * sizes.heads + block.head) * sizes.queries + block.first_query
    for query in range(block.queries):
        start = (first_row + query) * sizes.keys + block.first_key
        word, following = random_word(stream, start // BLOCK), random_word(stream, start // BLOCK + 1)
        offset = start % BLOCK
        for key in range(SIDE):
            index = np.uint32(offset + key)
            bits = keyed_hash(word if index < BLOCK else following, np.uint32(index & (BLOCK - 1)))
            flags[np.uint64(DRAWN + query * SIDE + key)] = bits >> np.uint32(1) >= np.uint32(sizes.threshold)
    drawn = (address_of(flags) + DRAWN, 1, SIDE)
    move(_BYTE_TILE, (address_of(flags) + FLAGS, SIDE, 1), drawn, block.keys, block.queries)
