"""The numbers that steer `convolve` and `correlate`. They are ints as they are planned, and `Int`s in the kernel.

Strides and offsets are in bytes.
"""

from __future__ import annotations

import itertools
from typing import Generic, NamedTuple, TypeVar

from opsmith.kernels.conv.tile import word_at
from opsmith.runtime.cpu.emitter import Int

T = TypeVar("T", int, Int)


class Cut(NamedTuple, Generic[T]):
    """The fields of an `Axis`."""

    outputs: T
    block: T
    blocks: T
    period: T
    step: T
    origin: T
    span: T
    size: T


class Strides(NamedTuple, Generic[T]):
    item: T
    row: T
    column: T
    channel: T


class Sizes(NamedTuple, Generic[T]):
    is_lanewise: T
    is_winograd: T
    in_place: T  # the tile reads the image where it lies
    groups: T
    channels: T
    filters: T
    all_filters: T  # the last lanewise group may have fewer than the others
    taps: T
    phases: T
    chunk: T  # channels at a time
    pitch: T  # filters at a time


class Division(NamedTuple, Generic[T]):
    workers: T
    tasks: T
    shares: T  # of the blocks
    bundles: T  # of the filters
    strands: T  # of the channels


class Weights(NamedTuple, Generic[T]):
    """Their strides in the tensor. `together` channels make one matrix there, whose rows are `row` apart."""

    share: T
    group: T
    channel: T
    filter: T
    row: T
    together: T
    turn: T  # -1 gives Winograd's filter half a turn


class Memory(NamedTuple, Generic[T]):
    """Where a thread keeps things, after the sums of a panel. Each `_point` is the stride of Winograd's points."""

    pixels: T  # the table of their offsets in the stage and in the sums
    bias: T
    spare: T  # weights on their way to or from Winograd's points
    stage: T  # and the image, likewise
    products: T
    product_point: T
    chunks: T  # of the image, as the tile reads them
    chunk_step: T  # 0 if each is read only once
    chunk_point: T
    slots: T  # of packed weights, or of their gradients
    slot_step: T  # 0 if none is kept from one block to the next
    slot_point: T


class Tables(NamedTuple, Generic[T]):
    """Where the constant tables start, from the start of the record."""

    taps: T  # a chunk's offsets in the stage and in a slot
    phases: T  # for each, its row, its column, its first tap and its taps in a channel
    zeros: T
    squares: T  # their offsets in a point of the image and of the products
    filters: T  # their offsets in `spare` and in a point of a slot
    lines: T  # the cache lines of a slot's weights in the tensor, in a list for each phase or point
    list_bytes: T


class Record(NamedTuple, Generic[T]):
    batch: Cut[T]
    down: Cut[T]
    across: Cut[T]
    image: Strides[T]
    stage: Strides[T]
    sums: Strides[T]
    result: Strides[T]  # or its gradient
    sizes: Sizes[T]
    division: Division[T]
    weights: Weights[T]
    memory: Memory[T]
    tables: Tables[T]


RECORD_BYTES = 1024  # room for it, ahead of the tables


def read_record(address: Int) -> Record[Int]:
    words = (word_at(address + offset) for offset in itertools.count(0, 8))
    kinds = Cut, Cut, Cut, Strides, Strides, Strides, Strides, Sizes, Division, Weights, Memory, Tables
    return Record._make(kind._make(itertools.islice(words, len(kind._fields))) for kind in kinds)
