"""Repeats tapes for new inputs. Tapes of the same code agree up to a guard with another answer, and so form a tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from opsmith.runtime.core.tape import Step, Tape, Traced

Values = list[object]  # the inputs, and then the result of each step
Fill = Callable[[Values], object]


def _filler(template: object) -> Fill | None:
    """Makes nested lists and tuples anew, with a run's value for each traced one. None if they hold none."""
    if type(template) is Traced:
        return operator.itemgetter(template._at)
    if not isinstance(template, (list, tuple)):
        return None
    holes = [(at, part) for at, item in enumerate(template) if type(item) is not int and (part := _filler(item))]
    if not holes:
        return None
    blank, make = list(template), getattr(template, "_make", type(template))
    for at, _ in holes:
        blank[at] = None

    def fill(values: Values) -> object:
        items = blank.copy()
        for at, part in holes:
            items[at] = part(values)
        return make(items)

    return fill


@dataclass(slots=True)
class Tree:
    """Steps, and then either the trees for each answer of the last step, or the outcome."""

    steps: list[Step]
    branches: dict[Hashable, Tree] = field(default_factory=dict)
    outcome: Fill | None = None

    def replay(self, inputs: Sequence[int]) -> object:
        """The outcome for these inputs, or None if no tape has gone their way."""
        values: Values = list(inputs)
        append = values.append
        tree: Tree | None = self
        while tree is not None:
            for function, left, right, constant in tree.steps:
                append(function(values[left], constant if right is None else values[right]))
            if tree.outcome is not None:
                return tree.outcome(values)
            tree = tree.branches.get(values[-1])
        return None


def grafted(root: Tree | None, tape: Tape, outcome: object) -> Tree:
    """The tree with one more tape. It stays as it is if the code has depended on more than the inputs."""
    tree = Tree(tape.steps, outcome=_filler(outcome) or (lambda _: outcome))
    path = [tree]
    for steps, answer in reversed(tape.sections):
        tree = Tree(steps, {answer: tree})
        path.append(tree)
    if root is None:
        return tree
    old = root
    for new in reversed(path):
        if new.outcome is not None or old.outcome is not None or new.steps != old.steps:
            break
        ((answer, rest),) = new.branches.items()
        if (old := old.branches.setdefault(answer, rest)) is rest:
            break
    return root
