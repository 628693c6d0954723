"""How one product is cut into blocks that fit the caches, and shared among threads."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.kernels.gemm.dots import DOT_ROWS
from opsmith.kernels.simd.tile_shape import Tile

TILES, DOTS, REDUCE = range(3)

# A thread's workspace: packed B first, then packed A, then sums that are not ready to be stored.
A_OFFSET, SUMS_OFFSET = 1 << 20, 3 << 19
_SUMS_BYTES = 2 << 20
PACKED_ROWS = 96

_FEW = 4  # up to this many rows or columns, a product is bound by memory
_DEPTH = 256  # a strip of A this long stays in the first-level cache
_NEAR_BYTES = 16 << 10  # an operand that spans no more is read where it lies, whatever its strides


class Product(NamedTuple):
    """`batch` products of [m, k] by [k, n]. Strides are (row, column), in elements."""

    batch: int
    m: int
    n: int
    k: int
    a: tuple[int, int]
    b: tuple[int, int]
    out: tuple[int, int]

    def transposed(self) -> Product:
        return Product(self.batch, self.n, self.m, self.k, self.b[::-1], self.a[::-1], self.out[::-1])

    def work(self, tile: Tile) -> int:
        """The cost in elements touched, weighted so that threads join in from about 2.5 us."""
        width = self.n if self.prefers_dots else _ceil(self.n, tile.lanes) * tile.lanes
        return self.batch * (self.m * width * self.k // 3 + (self.m + self.n) * self.k + self.m * self.n + 100)

    @property
    def prefers_dots(self) -> bool:
        return self.n <= _FEW and self.a[1] == 1 and self.k >= 16 * self.n


class Blocking(NamedTuple):
    """A task is one block of the output, over one of the `splits` stretches of K, `depth` at a time."""

    method: int
    splits: int
    row_blocks: int
    column_blocks: int
    depth: int
    packs_a: bool
    packs_b: bool
    stages: bool  # sums build up in the workspace and not in the output
    interleaves: bool = False  # a pass takes rows of B from all over its stretch, and the next pass those after them


def is_better_transposed(tile: Tile, p: Product) -> bool:
    """Whether to compute the transpose of the output, as the transpose of B times that of A."""
    if p.prefers_dots or p.transposed().prefers_dots:
        return not p.prefers_dots or (p.transposed().prefers_dots and p.m < p.n)
    if p.n == 1 or p.m == 1:
        return p.n == 1 and p.m > 1
    # Vectors run along the output's rows. Idle lanes cost more than scattered stores once K is long.
    if p.k >= 64 and min(p.m, p.n) < tile.columns * 3 // 4 and max(p.m, p.n) >= 2 * tile.columns:
        if p.n < p.m and p.a[0] == 1:
            return True
        if p.m < p.n and p.b[1] == 1:
            return False
    return p.out[0] == 1 and p.out[1] != 1


def choose_blocking(tile: Tile, p: Product, threads: int) -> Blocking:
    size, converts = tile.compute.itemsize, tile.compute is not tile.dtype
    splits = _splits(p)
    k = max(_ceil(p.k, splits), 1)
    threads = _ceil(threads, p.batch * splits) if p.batch * splits < 4 * threads else 1
    if p.prefers_dots:
        row_blocks = max(min(threads, p.m // DOT_ROWS), _ceil(p.m * p.n * size, _SUMS_BYTES // 2))
        return Blocking(DOTS, splits, row_blocks, 1, _even(k, 4096), False, converts or p.b[0] != 1, converts)

    # Too few rows to repay packing B. A few of its rows at a time then stream from memory, where a tall
    # panel would jump a page with each load.
    is_skinny = p.m <= 2 * tile.rows and p.b[1] == 1
    streams = is_skinny and p.n * size >= 1024 and k * p.n * size > 64 << 10
    depth = (8 if p.m <= 2 else 16) if streams else _even(k, _DEPTH * tile.step)
    packs_b = converts or not (is_skinny or _reads_well_in_place(tile, p, depth))
    is_scattered = abs(p.a[1]) != 1 and depth * abs(p.a[1]) * size > 2 * _NEAR_BYTES
    packs_a = converts or (is_scattered and p.n > tile.columns)
    if packs_b and not packs_a and abs(p.a[1]) == 1 and size <= 4:
        depth = _even(k, 2 * _DEPTH)  # dense rows of A stream in, so fewer passes over the output cost nothing
    stages = converts or (p.out[1] != 1 and k > depth)

    # B's block takes half of the second-level cache, which is larger wherever there is AVX-512.
    # Where A is packed anew for each block, fewer blocks are worth some misses.
    block_bytes = (512 if tile.vector_bytes == 64 or packs_a else 256) << 10
    most_panels = min(block_bytes // _ceil(depth, tile.step), 16 << 10) // (tile.columns * size)
    row_blocks, column_blocks = _grid(tile, p, threads, max(most_panels, 1), depth, packs_a, packs_b)
    if stages:
        row_bytes = _ceil(_ceil(p.n, tile.columns), column_blocks) * tile.columns * size
        fewest = _ceil(_ceil(p.m, tile.rows), _SUMS_BYTES // (row_bytes * tile.rows))
        row_blocks *= _ceil(fewest, row_blocks)
    # Adjacent rows of a page or less are too short for the processor to fetch ahead in. Distant ones make long streams.
    interleaves = streams and p.m <= 2 and not converts
    return Blocking(TILES, splits, row_blocks, column_blocks, depth, packs_a, packs_b, stages, interleaves)


def gains_from_panels(tile: Tile, p: Product) -> bool:
    """Whether B, if it serves many such products, is worth laying out in panels that need no packing."""
    panel = p._replace(n=tile.columns, b=(tile.columns, 1))
    is_plain = tile.compute is tile.dtype and not p.prefers_dots and p.n >= tile.columns
    return is_plain and _reads_well_in_place(tile, panel, p.k) and not _reads_well_in_place(tile, p, p.k)


def _reads_well_in_place(tile: Tile, p: Product, depth: int) -> bool:
    """Whether packing B would cost more than it saves."""
    row_bytes = abs(p.b[0]) * tile.compute.itemsize
    is_compact = row_bytes <= 512 and row_bytes % tile.vector_bytes == 0 and p.m <= 256
    return p.b[1] == 1 and (is_compact or depth * row_bytes <= _NEAR_BYTES)


def _splits(p: Product) -> int:
    """A small output can keep threads busy only if they share K.

    The count ignores how many threads there are, so that the result does too.
    """
    outputs = p.batch * p.m * p.n
    if outputs > 1 << 14 or p.batch >= 32 or (p.prefers_dots and p.m >= 256):
        return 1
    # With few rows the partial sums are small beside B, and each thread gets whole rows of it to stream.
    shortest = 128 * p.m if p.m < 8 and p.b[1] == 1 and p.n >= 256 else 1024
    count = min(p.k // max(shortest, (1 << 15) // outputs), 32)
    return 1 << max(count.bit_length() - 1, 0)


def _grid(
    tile: Tile, p: Product, threads: int, most_panels: int, depth: int, packs_a: bool, packs_b: bool
) -> tuple[int, int]:
    """The numbers of row and column blocks with which the busiest thread finishes first."""
    strips, panels = _ceil(p.m, tile.rows), _ceil(p.n, tile.columns)
    # In tiles: each task fetches, and may pack, its own copy of its panels and its strips.
    panel_cost, strip_cost = 2.0 if packs_b else 0.3, 2.0 if packs_a else 0.3

    def time(grid: tuple[int, int]) -> float:
        height, width = _ceil(strips, grid[0]), _ceil(panels, grid[1])
        # Threads that write parts of the same rows prefetch each other's lines, on each pass over the output.
        sharing = 1 + (20 / max(depth, 64) if grid[0] < threads else 0)
        tiles = height * width * sharing + panel_cost * width + strip_cost * height
        return _ceil(grid[0] * grid[1], threads) * tiles

    fewest = _ceil(panels, most_panels)
    grids = [
        (min(max(rows, 1), strips), columns)
        for columns in range(fewest, min(fewest + threads, panels + 1))
        for rows in (threads // columns, _ceil(threads, columns), threads)
    ]
    return min(grids, key=time)


def _ceil(size: int, step: int) -> int:
    return -(-size // step)


def _even(size: int, limit: int) -> int:
    """The step, of about `limit` at most, that covers `size` with no short stretch left at the end."""
    return min(_ceil(_ceil(size, _ceil(size, limit + limit // 8)), 8) * 8, size)
