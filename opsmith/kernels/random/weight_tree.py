"""Weights as the leaves of a tree of sums, in which node n has the children 2n and 2n + 1, and 1 is the root."""

from __future__ import annotations

import math
from typing import Any


def checked_weight(weight: float) -> float:
    if not 0 <= weight < math.inf:
        raise ValueError(f"a weight must be finite and not negative, got {weight}")
    return weight


def draw_leaf(tree: Any, fraction: float, replacement: bool, row: int, sample: int) -> int:
    """The leaf at this fraction of the total weight. Finding it and removing it each take log(n) steps."""
    if not 0 < tree[1] < math.inf:
        raise ValueError(f"the weights that are left for sample {sample} of row {row} sum to {tree[1]}")
    width, node, rest = len(tree) // 2, 1, tree[1] * fraction
    while node < width:
        node *= 2
        if rest >= tree[node] and tree[node + 1] > 0:
            rest -= tree[node]
            node += 1
    leaf = node - width
    if not replacement:
        tree[node] = 0
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]
    return leaf
