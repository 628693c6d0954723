"""The order in which to multiply the operands of an einsum."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence, Set

Tree = int | tuple["Tree", "Tree"]  # an operand's position, or the product of two trees
_MOST_SEARCHED = 7  # operands; the search takes 3 ** n steps


def contraction_order(operands: Sequence[Set[int]], output: Set[int], sizes: Mapping[int, int]) -> Tree:
    """The tree with the fewest multiplications. Beyond a few operands, those that shrink most are joined first."""
    everything = frozenset(range(len(operands)))

    @functools.cache
    def labels(group: frozenset[int]) -> frozenset[int]:
        """Those that the product of these operands has to keep."""
        needed = set(output).union(*(operands[at] for at in everything - group))
        return frozenset(label for at in group for label in operands[at] if label in needed)

    def volume(*groups: frozenset[int]) -> int:
        return math.prod(sizes[label] for label in frozenset().union(*map(labels, groups)))

    def growth(pair: tuple[frozenset[int], frozenset[int]]) -> tuple[int, int]:
        """Of the memory held, and for a tie the cost."""
        return volume(pair[0] | pair[1]) - sum(map(volume, pair)), volume(*pair)

    trees: dict[frozenset[int], Tree] = {frozenset([at]): at for at in range(len(operands))}
    while len(trees) > _MOST_SEARCHED:
        a, b = min(itertools.combinations(trees, 2), key=growth)
        trees[a | b] = trees.pop(a), trees.pop(b)

    @functools.cache
    def cheapest(groups: tuple[frozenset[int], ...]) -> tuple[int, Tree]:
        if len(groups) == 1:
            return 0, trees[groups[0]]
        options: list[tuple[int, Tree]] = []
        for count in range(1, len(groups)):
            for right in itertools.combinations(groups[:0:-1], count):
                sides = tuple(x for x in groups if x not in right), right[::-1]
                (left_cost, left_tree), (right_cost, right_tree) = map(cheapest, sides)
                cost = volume(*(frozenset().union(*side) for side in sides))
                options.append((left_cost + right_cost + cost, (left_tree, right_tree)))
        return min(options, key=lambda option: option[0])

    return cheapest(tuple(trees))[1]
