"""What the proofs about a kernel may assume of its arguments."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.compiler.safety.accesses import Accesses, Use
from opsmith.runtime.compiler.safety.polynomial import ONE, ZERO, Polynomial, Symbol
from opsmith.runtime.compiler.safety.regions import Static, Value, View
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.specialize import specialize
from opsmith.runtime.plans.buffer import Buffer, Number, Pointer
from opsmith.runtime.plans.marks import Kernel
from opsmith.runtime.plans.plan import Call

WORKSPACE = "workspace"


class LaunchFacts(NamedTuple):
    """How a launch departs from the usual one, whose integers and sizes are positive and whose arrays lie apart.

    Arguments go by their position among the `leaves`.
    """

    zero: tuple[int, ...] = ()
    signed: tuple[int, ...] = ()  # negative, or not known before the plan runs
    empty: tuple[int, ...] = ()
    overlapping: tuple[tuple[int, int, bool], ...] = ()  # two arrays, and whether they are the same one


USUAL = LaunchFacts()


def leaves(values: Sequence[object]) -> Iterator[object]:
    """The arguments of a launch, with tuples spread out and without strings and Nones."""
    for value in values:
        if isinstance(value, tuple):
            yield from leaves(value)
        elif value is not None and not isinstance(value, str):
            yield value


def launch_facts(launch: Call) -> LaunchFacts:
    given = dict(enumerate(leaves((*launch.inputs, *launch.outputs))))
    integers = {at: x for at, x in given.items() if type(x) is int}
    unknown = [at for at, x in given.items() if isinstance(x, Number) and x.kind == "int"]
    buffers = {at: x.buffer if isinstance(x, Pointer) else x for at, x in given.items()}
    arrays = {at: x for at, x in buffers.items() if isinstance(x, Buffer)}
    pairs = [(a, b) for a, b in itertools.combinations(arrays, 2) if arrays[a].overlaps(arrays[b])]
    return LaunchFacts(
        zero=tuple(at for at, x in integers.items() if x == 0),
        signed=(*(at for at, x in integers.items() if x < 0), *unknown),
        empty=tuple(at for at, x in arrays.items() if not x.size),
        overlapping=tuple((a, b, given[a] == given[b]) for a, b in pairs),
    )


def specialized_tree(kernel: Kernel, arguments: tuple[Argument, ...]) -> ast.FunctionDef:
    tree = syntax_tree(kernel.function)
    specialize(tree, {i: argument.detail for i, argument in enumerate(arguments) if argument.role == "constant"})
    return tree


def symbolic_parameters(
    kernel: Kernel, tree: ast.FunctionDef, arguments: tuple[Argument, ...], facts: LaunchFacts
) -> dict[str, Value]:
    """The root of an array is its position among the leaves, or the least of those that it is tied to by overlaps."""
    positions = itertools.count()

    def root(at: int) -> int:
        group = {at}
        while more := {x for a, b, _ in facts.overlapping if {a, b} & group for x in (a, b)} - group:
            group |= more
        return min(group)

    def make(argument: Argument) -> Value:
        role, detail = argument
        if role == "tuple":
            return tuple(map(make, detail))
        if role == "constant":
            return Static(detail)
        at = next(positions)
        if role == "number":
            is_bounded = detail == "int" and at not in facts.signed
            least = ZERO if at in facts.zero else ONE
            return _unknown((least,) if is_bounded else (), is_integer=detail == "int")
        layout = min([at, *(a for a, b, is_same in facts.overlapping if is_same and b == at)])
        shape = [_unknown((ZERO if at in facts.empty else ONE,)) for _ in range(detail[1] if role == "array" else 1)]
        return View.whole(root(at), layout, shape)

    values = [make(argument) for argument in arguments if argument.role != "constant"]
    names = {parameter.arg: value for parameter, value in zip(tree.args.args, values, strict=True)}
    for name, default in (kernel.function.__kwdefaults__ or {}).items():
        names[name] = Polynomial.of(default) if type(default) is int else View()
    if any(parameter.arg == WORKSPACE for parameter in tree.args.kwonlyargs):
        names[WORKSPACE] = View.whole(WORKSPACE, None, [None])
    return names


def _unknown(lower: tuple[Polynomial, ...], *, is_integer: bool = True) -> Polynomial:
    return Polynomial.of(Symbol(varies=False, is_integer=is_integer, lower=lower))


@functools.lru_cache(maxsize=4096)
def written_leaves(kernel: Kernel, arguments: tuple[Argument, ...]) -> tuple[set[object], set[object]]:
    """The positions of the arrays that the kernel has a statement to write to, and of the others that it may change."""
    tree = specialized_tree(kernel, arguments)
    accesses = Accesses(kernel.function, tree, symbolic_parameters(kernel, tree, arguments, USUAL), None)
    writes = [access for access in accesses.found if access.use is not Use.READ]
    certain = {x.region.root for x in writes if x.use is not Use.UNKNOWN and not x.region.may_be_copy}
    return certain, {x.region.root for x in writes} - certain
