"""Nested lists, tuples and dicts. As in Paddle, a dict's items are taken in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest


def flatten(nest: object) -> list[object]:
    items = [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else nest
    return [leaf for item in items for leaf in flatten(item)] if isinstance(items, (list, tuple)) else [nest]


def pack_sequence_as(structure: object, flat_sequence: Sequence[object]) -> object:
    """Undo `flatten`, with other leaves."""
    leaves, nesting = flatten_nest(structure)
    if len(leaves) != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: the structure has {len(leaves)} leaves, got {len(flat_sequence)}")
    positions = flatten(rebuild_nest(nesting, range(len(leaves))))
    placed = dict(zip(positions, flat_sequence, strict=True))
    return rebuild_nest(nesting, [placed[at] for at in range(len(leaves))])


def map_structure(func: Callable[..., object], *structure: object) -> object:
    """`func` of the leaves that are at the same place in each structure."""
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in zip(*map(flatten, structure), strict=True)])
