"""The cheapest set of vertices that parts the sources of a directed graph from its sinks."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

V = TypeVar("V", bound=Hashable)


def min_vertex_cut(parents: Mapping[V, Sequence[V] | None], costs: Mapping[V, float], sinks: Iterable[V]) -> set[V]:
    """A source has None for its parents. Of equal cuts, this gives the one nearest the sinks.

    Each vertex is split into an entry and an exit, joined by an edge of its cost, and flow is pushed from the sinks
    towards the sources along shortest paths (Edmonds and Karp).
    """
    entries = {vertex: 2 * index for index, vertex in enumerate(parents)}
    residual: dict[int, dict[int, float]] = collections.defaultdict(dict)
    for vertex, entry in entries.items():
        residual[entry][entry + 1] = costs[vertex]
        residual[entry + 1] |= dict.fromkeys((entries[x] for x in parents[vertex] or ()), math.inf)
    ends = {entry + 1 for vertex, entry in entries.items() if parents[vertex] is None}
    # What a failed search has seen stays cut off from the sources, so no later search need enter it.
    reached: set[int] = set()
    for sink in sinks:
        while entries[sink] not in reached:
            _augment(residual, entries[sink], ends, reached)
    return {vertex for vertex, entry in entries.items() if entry in reached and entry + 1 not in reached}


def _augment(residual: dict[int, dict[int, float]], start: int, ends: set[int], reached: set[int]) -> None:
    """Fill one path from `start` to an end. If there is none, add all that `start` reaches to `reached`."""
    previous, queue = {start: start}, collections.deque([start])
    while queue and queue[0] not in ends:
        node = queue.popleft()
        for other, capacity in residual[node].items():
            if capacity > 0 and other not in previous and other not in reached:
                previous[other] = node
                queue.append(other)
    if not queue:
        reached.update(previous)
        return
    path, node = [], queue[0]
    while node != start:
        path.append((previous[node], node))
        node = previous[node]
    flow = min(residual[tail][head] for tail, head in path)
    for tail, head in path:
        residual[tail][head] -= flow
        residual[head][tail] = residual[head].get(tail, 0) + flow
