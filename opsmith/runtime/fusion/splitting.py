"""Cuts launches at the columns where others begin or end, so that a slice or a join costs no trip through memory."""

from __future__ import annotations

import itertools

from opsmith.runtime.fusion.members import Windows
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Launch, Reduce

_MOST_PARTS = 4  # each may be compiled as a loop of its own


def split_at_seams(members: list[tuple[Launch, Windows]]) -> list[tuple[Launch, Windows]]:
    """The launches stay whole if the cuts do not settle, as with a difference of neighbours."""
    seams: dict[Slot, set[int]] = {x.slot: set() for _, windows in members for x in windows.outputs}
    cuts = [{0, windows.length} for _, windows in members]
    known = -1
    while (found := sum(map(len, (*cuts, *seams.values())))) > known:
        known = found
        for (launch, windows), columns in zip(members, cuts, strict=True):
            for x in (x for x in (*windows.inputs, *windows.outputs) if x.slot in seams and x.strides[-1] == 1):
                if not isinstance(launch, Reduce):
                    offered = ((seam - x.offset) // x.dtype.itemsize for seam in seams[x.slot])
                    columns.update(column for column in offered if 0 < column < windows.length)
                seams[x.slot].update(x.offset + column * x.dtype.itemsize for column in columns)
            if len(columns) > _MOST_PARTS + 1:
                return members
    parts = []
    for (launch, windows), columns in zip(members, cuts, strict=True):
        for start, stop in itertools.pairwise(sorted(columns)):
            inputs, outputs = ([_part(x, start, stop) for x in side] for side in (windows.inputs, windows.outputs))
            parts.append((launch, Windows(stop - start, inputs, outputs)))
    return parts


def _part(window: Buffer, start: int, stop: int) -> Buffer:
    if window.strides[-1] == 0:
        return window
    part = window[..., start:stop]
    return part if stop - start > 1 else part.as_strided(part.shape, (*part.strides[:-1], 0))
