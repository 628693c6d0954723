"""Makes a traced program part of eager autograd.

The ops that serve the same set of results form one node, so a function with one result is one node. With several, the
engine sees how they depend on each other: it leaves out what only an unused result needs, and a hook on one result
gets what flows into it from another. Where nothing looks between the nodes, they run as one.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.jit.joint_backward import JointBackward, Piece
from opsmith.jit.sharing import Sharing
from opsmith.runtime import dtypes
from opsmith.runtime.autograd.node import GradNode, shape_only
from opsmith.runtime.autograd.selected_rows import Rows, SelectedRows, stored_parts
from opsmith.runtime.core.meta import Layout, Meta
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.aliases import Aliases, nested, reads_only_shape
from opsmith.runtime.ir.builtin import ShapeOp, TensorOp
from opsmith.runtime.ir.core import STACK, Block, Operation, Program, Value
from opsmith.runtime.ir.execution.executor import live_ops
from opsmith.runtime.ir.execution.routine import Routine
from opsmith.runtime.ir.execution.runner import has_unknown_size
from opsmith.runtime.ir.gradients.backward import apart, as_defined, building_gradients
from opsmith.runtime.ir.gradients.history import History, Splice, Step, Version, joint_reach
from opsmith.runtime.ir.gradients.presence import Gradient
from opsmith.runtime.ir.gradients.recomputation import choose_recomputation
from opsmith.runtime.ir.gradients.reverse import Edits, Reverse
from opsmith.runtime.ir.passes.simplify import forget_buffers
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.tensor import Tensor, tensor_from_array


class Differentiated:
    """A program as a forward routine that also returns what its gradient needs, and a backward routine for each node.

    `copies` maps the outputs that are copies of written arguments to those, whose history they are to carry.
    """

    def __init__(
        self,
        name: str,
        program: Program,
        feeds: Sequence[Value],
        outputs: Sequence[Value],
        sources: Sequence[Value],
        copies: Mapping[Value, Value],
    ) -> None:
        joint = program.clone()
        block, twin = joint.global_block(), joint._originals.__getitem__
        ends = [twin(copies.get(output, output)) for output in outputs]
        feeds, outputs, sources = (list(map(twin, values)) for values in (feeds, outputs, sources))
        originals = _originals(block, outputs, sources)
        extra = [x for x in dict.fromkeys(x for found in originals for x in found) if x not in set(outputs)]
        outputs, ends = [*outputs, *extra], [*ends, *extra]
        self.count = len(outputs)
        positions = {output: index for index, output in enumerate(outputs)}
        self.originals = [(index, [positions[x] for x in found]) for index, found in enumerate(originals) if found]

        with (
            builder.appending_to(block, builder.Builder()),
            building_gradients(block, create_graph=False),
            as_defined(block),
        ):
            reverse = Reverse(block, sources, set(), Aliases(block.ops), Edits(), doomed=lambda root: False)
            versions = list(map(reverse.history.version, ends))
            parts = [_Part(name, reverse, *cut) for cut in _cuts(reverse.history, versions)]
        forget_buffers(joint)
        later = {op for part in parts for op in part.ops}
        with (
            builder.appending_to(block, builder.Builder()),
            building_gradients(block, create_graph=False),
            as_defined(block),
        ):
            forward = [op for op in block.ops if op not in later]
            for part in parts:
                part.recompute(forward, outputs)

        # A call lists the sources, then the outputs, and then stand-ins for the other values that join two nodes.
        slots = {reverse.history.of_source(x): index for index, x in enumerate(sources)}
        slots = {version: len(sources) + index for index, version in reversed(list(enumerate(versions)))} | slots
        self.repeats = [
            (index, None if version is None else slots[version])
            for index, version in enumerate(versions)
            if outputs[index]._tracked and (version is None or slots[version] != len(sources) + index)
        ]
        hidden = [version for part in parts for version in part.outputs if version not in slots]
        slots |= {version: index for index, version in enumerate(hidden, len(sources) + self.count)}
        saved = [x for part in parts for x in part.fetched] + [x.value for x in hidden if has_unknown_size(x.value)]
        fetched = {value: index for index, value in enumerate(dict.fromkeys(saved), self.count)}
        self.hidden: list[int | Layout] = [
            fetched[x.value] if has_unknown_size(x.value) else _layout(x.value, program._backend) for x in hidden
        ]
        self.nodes = []
        for part in parts:
            # One that reads a stack has no gradient, and depends on whatever filled the stack.
            inputs = [slots[x] for x in part.inputs] if slots.keys() >= set(part.inputs) else range(len(sources))
            self.nodes.append((part.backward(program._backend), inputs, [slots[x] for x in part.outputs]))
        pieces = [
            Piece(backward.routine, part.inputs, part.outputs, backward.masks)
            for part, (backward, _, _) in zip(parts, self.nodes, strict=True)
            if isinstance(backward, _Backward)
            and not (backward.stacks or part.flags or backward.heights)
            and slots.keys() >= set(part.inputs)
        ]
        self.joint = JointBackward(pieces, program._backend) if len(pieces) == len(parts) > 1 else None
        self.picks = [[fetched[value] for value in part.fetched] for part in parts]
        ops = [op for op in block.ops if op not in later]
        self.forward = Routine(ops, feeds, [*outputs, *fetched], backend=program._backend)

    def __call__(self, arguments: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Tensor]:
        results = self.forward(arguments)
        outputs = [tensor.detach() for tensor in results[: self.count]]  # one of them may be an argument itself
        tensors = [*sources, *outputs]
        for at in self.hidden:
            tensors.append((results[at] if isinstance(at, int) else zeros_view(at)).detach())
        call = None if self.joint is None else _Call(self.joint)
        for number, ((backward, inputs, made), picks) in enumerate(zip(self.nodes, self.picks, strict=True)):
            ends = [tensors[at] for at in inputs], [tensors[at] for at in made]
            if isinstance(backward, str):
                RefusingNode(*ends, [backward])
            else:
                _ProgramNode(*ends, backward, [results[at] for at in picks], call, number)
        for index, slot in self.repeats:
            if slot is not None and slot < len(sources):
                outputs[index] = sources[slot]
            else:
                outputs[index]._edge, outputs[index]._tracked = None if slot is None else tensors[slot]._edge, True
        for index, candidates in self.originals:
            outputs[index] = next((outputs[at] for at in candidates if results[at] is results[index]), outputs[index])
        return outputs


def _originals(block: Block, outputs: Sequence[Value], sources: Sequence[Value]) -> list[list[Value]]:
    """For each output, the earlier values that it may be and whose gradient may also come by another way."""
    sharing, given = Sharing(block), set(sources)
    is_alone = sum(output._tracked for output in outputs) == 1
    return [[x for x in sharing.originals(y) if x in given or (x._tracked and not is_alone)] for y in outputs]


def _layout(value: Value, backend: str) -> Layout:
    assert isinstance(value.type, Meta)
    return Layout.of(value.type.shape, value.type.dtype, None, backend)


def _cuts(
    history: History, ends: Sequence[Version | None]
) -> list[tuple[list[Step | Splice], list[Version], list[Version]]]:
    """The steps, the inputs and the outputs of each node, with those that others depend on first."""
    reach = history.reach(ends)
    groups: dict[int, list[Step | Splice]] = collections.defaultdict(list)
    for step in history.steps:
        groups[joint_reach(reach, step)].append(step)
    runs = [groups[mask] for mask in sorted(groups, key=int.bit_count, reverse=True) if mask]
    made = [dict.fromkeys(x for step in steps for x in step.outputs if x) for steps in runs]
    read = [
        list(dict.fromkeys(x for step in steps for x in step.inputs if x and x not in own))
        for steps, own in zip(runs, made, strict=True)
    ]
    shared = {*ends, *(x for inputs in read for x in inputs)}
    return list(zip(runs, read, ([x for x in own if x in shared] for own in made), strict=True))


class _Part:
    """The gradient ops of one node, or the reason why it has none, which matters only if a gradient gets there."""

    def __init__(
        self, name: str, reverse: Reverse, steps: list[Step | Splice], inputs: list[Version], outputs: list[Version]
    ) -> None:
        self.name, self.inputs, self.outputs, self.refusal = name, inputs, outputs, ""
        self.ops: list[Operation] = []
        self.results: list[Value] = []
        self.live: list[Operation] = []
        self.copies: dict[Value, Value] = {}
        block = reverse.block
        start = len(block._ops)
        try:
            with Edits() as reverse.edits, builder.all_or_nothing():
                self.seeds = [builder.feed(f"seed {start}.{at}", x.value.meta) for at, x in enumerate(outputs)]
                doubtful = range(len(outputs) if len(outputs) > 1 else 0)  # a node that runs has at least one
                self.given = [builder.feed(f"given {start}.{at}", Meta((), dtypes.bool_)) for at in doubtful]
                seeds = [
                    Gradient(x, tuple(self.given[at : at + 1]), is_cleared=True) for at, x in enumerate(self.seeds)
                ]
                found = reverse.propagate(steps, zip(outputs, seeds, strict=True), inputs)
                self.grads = [grad for grad in found if grad]
                self.results = apart(stored_parts(grad.value for grad in self.grads), self.seeds, block._ops[start:])  # type: ignore[assignment]
                self.ops = block._ops[start:]
        except RuntimeError as error:
            self.refusal = f"{name}: {error}"
            return
        self.inputs = [version for version, grad in zip(inputs, found, strict=True) if grad]
        given = set(self.given)
        self.flags = list(dict.fromkeys(flag for grad in self.grads for flag in grad.flags if flag not in given))

    def recompute(self, forward: Sequence[Operation], outputs: Sequence[Value]) -> None:
        """Settle the ops that its backward routine runs: its own, after the forward ones that are cheaper to repeat."""
        if self.refusal:
            return
        self.live = live_ops(self.ops, [*self.results, *self.flags])
        chosen = choose_recomputation(forward, self.live, self.outer(), outputs)
        self.live = [*chosen.ops, *self.live]
        self.copies = {value: roles.copy(value) for value in chosen.copied}

    def outer(self) -> list[Value]:
        """What it reads of the forward part."""
        made = {value for op in (*self.ops, *self.live) for value in op._results}
        used = dict.fromkeys(
            [*(x for op in self.live for x in (*op.operands_source(), *op._captures())), *self.results]
        )
        return [value for value in used if value.initialized() and value not in made and value.constant is None]

    @functools.cached_property
    def saved(self) -> list[Value]:
        return [x for x in self.outer() if x in self.copies or not isinstance(x.op, (TensorOp, ShapeOp))]

    @property
    def fetched(self) -> list[Value]:
        """What the forward routine returns for each of `saved`."""
        return [self.copies.get(value, value) for value in self.saved]

    def backward(self, backend: str) -> _Backward | str:
        if self.refusal:
            return self.refusal
        inputs, outputs = [*self.saved, *self.seeds, *self.given], [*self.results, *self.flags]
        ops, results = {inner for op in self.live for inner in nested(op)}, set(self.results)
        uses = [[use for use in value.uses if use._owner in ops] for value in self.saved]
        bits = {flag: 1 << index for index, flag in enumerate([*self.given, *self.flags])}
        return _Backward(
            self.name,
            Routine(self.live, inputs, outputs, backend=backend),
            [value.op.tensor for value in self.outer() if isinstance(value.op, TensorOp) and value not in self.copies],
            [at for at, x in enumerate(self.saved) if x not in results and all(map(reads_only_shape, uses[at]))],
            [at for at, x in enumerate(self.saved) if x.type == STACK],
            [tensor_from_array(np.array(truth), backend) for truth in (False, True) if self.given],
            [sum(map(bits.__getitem__, grad.flags)) for grad in self.grads] if bits else None,
            {at: grad.value.shape[0] for at, grad in enumerate(self.grads) if grad.value._rows is not None},
        )


@dataclass(frozen=True, slots=True)
class _Backward:
    name: str
    routine: Routine  # from what is saved, the seeds, and whether each is given, to the gradients and further flags
    held: list[Tensor]
    shapes_only: list[int]  # positions among what is saved, as are `stacks`
    stacks: list[int]
    truths: list[Tensor]  # False and True, if there are several seeds
    masks: list[int] | None  # for each gradient, a bit for each of its flags
    heights: dict[int, int]  # of the gradients that come as indices and values, by their positions


@dataclass(eq=False, slots=True)
class _Call:
    """What the nodes of one call know each other by. It holds none of them, as that would make a cycle."""

    joint: JointBackward


class _ProgramNode(GradNode):
    __slots__ = ("call", "has_siblings", "name", "number")
    name: str

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        backward: _Backward,
        saved: list[Any],
        call: _Call | None,
        number: int,
    ) -> None:
        self.name, self.call, self.number, self.has_siblings = backward.name, call, number, call is not None
        for at in backward.shapes_only:
            saved[at] = shape_only(saved[at])
        super().__init__(inputs, outputs, [backward, *backward.held, *saved])
        for at in backward.stacks:  # what is on them must not be changed either
            self._keep(_tensors_on(saved[at]))

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        if create_graph:
            raise RuntimeError(f"{self.name} has no gradient of the second order; call opsmith.grad inside it")
        backward, *saved = self.restore(False)
        given = [grad is not None for grad in grads] if backward.truths else []
        seeds = [zeros_view(layout) if g is None else g for g, layout in zip(grads, self.layouts, strict=True)]  # type: ignore[arg-type]
        found: list[Tensor] = backward.routine(
            [*map(_fresh, saved[len(backward.held) :]), *seeds, *[backward.truths[flag] for flag in given]]
        )
        for at, height in backward.heights.items():
            found[at : at + 2] = [SelectedRows(Rows(found[at], found[at + 1], height))]
        if backward.masks is None:
            return found
        true = sum(1 << index for index, flag in enumerate([*given, *found[len(backward.masks) :]]) if flag)
        return [grad if mask & true or not mask else None for grad, mask in zip(found, backward.masks, strict=False)]

    def apply_jointly(
        self, pending: dict[GradNode, list[Any]], is_observed: Callable[[GradNode], bool], retain_graph: bool
    ) -> Iterable[tuple[Any, Any]] | None:
        """Whatever used the call's results is newer than its nodes, so every gradient from outside has arrived."""
        assert self.call is not None
        reached = sorted(self._siblings_among(pending), key=lambda node: node.number)
        nodes, stack = {node.number: node for node in reached}, list(reached)
        while stack:
            for node in self._siblings_among(edge[0] for edge in stack.pop().edges if edge.__class__ is tuple):
                if node.number not in nodes:
                    stack.append(nodes.setdefault(node.number, node))
        if len(nodes) < 2 or any(map(is_observed, nodes.values())):
            return None
        arrivals = tuple([(node.number, tuple([grad is not None for grad in pending[node]])) for node in reached])
        joined = self.call.joint.joined(arrivals)
        if joined is None or not nodes.keys() >= set(joined.nodes):
            return None
        arguments = [grad for node in reached for grad in pending.pop(node) if grad is not None]
        for number in joined.nodes:
            backward, *saved = nodes[number].restore(False)
            arguments += saved[len(backward.held) :]
        grads = joined.routine(arguments)
        for number in () if retain_graph else joined.nodes:
            nodes[number].release()
        return zip([nodes[number].edges[at] for number, at in joined.edges], grads, strict=True)

    def _siblings_among(self, nodes: Iterable[GradNode]) -> list[_ProgramNode]:
        return [node for node in nodes if isinstance(node, _ProgramNode) and node.call is self.call]


def depends_on(tensors: Sequence[Tensor], target: Tensor) -> bool:
    """Whether a gradient could flow from one of the eager tensors to `target`."""
    pending, seen = [x._edge or x for x in tensors], set[object]()
    while pending:
        if (edge := pending.pop()) in seen:
            continue
        seen.add(edge)
        if isinstance(edge, tuple):
            pending += edge[0].edges
    return (target._edge or target) in seen


def has_hooks(tensor: Tensor) -> bool:
    if tensor._edge is None:
        return bool(tensor._hooks)
    node, index = tensor._edge
    return bool(node.hooks and node.hooks.get(index))


def _tensors_on(stack: list[list[Any]]) -> Iterator[Tensor]:
    for values in stack:
        for value in values:
            yield from _tensors_on(value) if value.__class__ is list else (value,)


def _fresh(value: Any) -> Any:
    """The backward routine empties its stacks, and may be run again."""
    return list(map(_fresh, value)) if value.__class__ is list else value


class RefusingNode(GradNode):
    """Marks results that have no gradient, and holds the reason."""

    __slots__ = ()
    name = "a traced function"

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        raise RuntimeError(*self.restore(False))
