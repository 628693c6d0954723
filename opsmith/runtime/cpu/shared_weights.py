"""Finds the weights that a plan's kernels read and its sweeps then update, as in a training step.

Every core has a copy of such a weight in its cache, and a store waits until the others have dropped theirs. Between an
optimizer's other stores few of those waits overlap. So the runner first touches each line, and then many do.
"""

from __future__ import annotations

import itertools

from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Call, Plan, Sweep, slots_in

_CACHED_BYTES = 16 << 20  # more than this will have left the caches by the time that it is updated


def updated_weights(plan: Plan) -> dict[int, Buffer]:
    """By the `id` of the sweep, the weight that it writes."""
    calls: list[Call] = []
    read: set[Slot] = set()
    found: dict[int, Buffer] = {}
    for launch in itertools.chain.from_iterable(plan.steps):
        if isinstance(launch, Call):
            calls.append(launch)
        elif isinstance(launch, Sweep):
            written = [x for x in launch.outputs if isinstance(x, Buffer) and x.slot.nbytes is None]
            while written and calls:  # most plans write in place nowhere, and so never look
                read.update(slots_in(calls.pop().inputs))
            if weights := [x for x in written if x.slot in read]:
                found[id(launch)] = weights[0]
    return found if sum(x.size * x.dtype.itemsize for x in found.values()) <= _CACHED_BYTES else {}
