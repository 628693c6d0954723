"""Permutations and weighted draws in parallel, with the results that a CPU reaches one step at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.kernels.grid.flat_index import blocks_for
from opsmith.kernels.random.counter_hash import below, stream_of, unit_interval
from opsmith.kernels.random.weight_tree import checked_weight, draw_leaf
from opsmith.kernels.sorting.merge_sort_cuda import sort
from opsmith.runtime import INTEGERS, NUMBERS, Buffer, Context, gpu, kernel, prange


def randperm(ctx: Context, ticket: Buffer, out: Buffer) -> None:
    """Step i of Fisher and Yates's shuffle moves a random slot's number to slot i, and puts i in its place."""
    slots = ctx.scratch([out.size], "int64")
    ctx.launch(_choose_slots, ticket, out=slots)
    chosen, steps = sort(ctx, slots[None], out.size, False)
    ctx.launch(_trace_shuffle, slots, chosen[0], steps[0], out=out)


@kernel(backend="cuda", check_bounds=False)
def _choose_slots(ticket: Any, slots: Any) -> None:
    stream = stream_of(ticket)
    for step in prange(len(slots)):
        slots[step] = below(np.uint64(step + 1), stream, step)


@kernel(backend="cuda", dtypes=NUMBERS, check_bounds=False)
def _trace_shuffle(slots: Any, chosen: Any, steps: Any, out: Any) -> None:
    """A slot holds the last step that chose it, or if none did, whatever its own step moved there."""
    for i in prange(len(out)):
        slot, step = i, _last_step(chosen, steps, i, len(out))
        while step < 0:
            slot, step = slots[slot], _last_step(chosen, steps, slots[slot], slot)
        out[i] = step


def _last_step(chosen: Any, steps: Any, slot: int, before: int) -> Any:
    """The last step before this one that chose the slot, or -1. The steps are in the order of their choices."""
    low, high = 0, len(steps)
    while low < high:
        middle = (low + high) >> 1
        if chosen[middle] < slot or (chosen[middle] == slot and steps[middle] < before):
            low = middle + 1
        else:
            high = middle
    return steps[low - 1] if low > 0 and chosen[low - 1] == slot else -1


def multinomial(ctx: Context, ticket: Buffer, weights: Buffer, replacement: bool, picks: Buffer) -> None:
    rows, width = weights.shape
    trees = ctx.scratch([rows, 2 * width], "float64")
    ctx.launch(_set_leaves, weights, out=trees, blocks=blocks_for(weights.size))
    ctx.launch(_sum_branches, trees, out=trees, blocks=rows)
    workers = max(picks.shape[1], 1) if replacement else 1  # in a row: a removal changes the draws that follow it
    ctx.launch(_draw_leaves, ticket, replacement, workers, trees, out=(trees, picks), blocks=blocks_for(rows * workers))


@kernel(backend="cuda", check_bounds=False)
def _set_leaves(weights: Any, trees: Any) -> None:
    width = weights.shape[1]
    for flat in prange(weights.size):
        row, leaf = flat // width, flat % width
        trees[row, width + leaf] = checked_weight(weights[row, leaf])


@kernel(backend="cuda", check_bounds=False)
def _sum_branches(old: Any, trees: Any) -> None:
    for row in gpu.blocks(len(trees)):
        tree, known = trees[row], trees.shape[1] // 2  # the nodes from this one on have their sums
        while known > 1:
            first = (known + 1) // 2
            for i in gpu.threads(known - first):
                node = first + i
                tree[node] = tree[2 * node] + tree[2 * node + 1]
            gpu.syncthreads()
            known = first


@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _draw_leaves(ticket: Any, replacement: bool, workers: int, old: Any, trees: Any, picks: Any) -> None:
    stream, samples = stream_of(ticket), picks.shape[1]
    for task in prange(len(picks) * workers):
        row = task // workers
        for sample in range(task % workers, samples, workers):
            fraction = unit_interval(stream, row * samples + sample)
            picks[row, sample] = draw_leaf(trees[row], fraction, replacement, row, sample)
