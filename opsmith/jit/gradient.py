"""Makes a traced program one node of eager autograd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.copying import zeros_view
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.backward import append_gradients
from opsmith.runtime.ir.builtin import ShapeOp, TensorOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.executor import live_ops
from opsmith.runtime.ir.passes.simplify import forget_buffers
from opsmith.runtime.ir.routine import Routine
from opsmith.runtime.tensor import Tensor


class Differentiated:
    """A program as a forward routine that also returns what its gradient needs, and a backward routine."""

    def __init__(
        self, name: str, program: Program, feeds: Sequence[Value], outputs: Sequence[Value], sources: Sequence[Value]
    ) -> None:
        joint = program.clone()
        feeds, outputs, sources = ([joint._originals[x] for x in values] for values in (feeds, outputs, sources))
        self.name, self.count = name, len(outputs)
        self.tracked = [index for index, output in enumerate(outputs) if output._tracked]
        with builder.appending_to(joint.global_block(), builder.Builder()):
            seeds = [builder.feed(f"seed of {index}", outputs[index].meta) for index in self.tracked]
            grads = append_gradients([outputs[index] for index in self.tracked], sources, seeds)
        forget_buffers(joint)
        ops = joint.global_block().ops
        start = ops.index(seeds[0].get_defining_op())
        self.reached = [index for index, grad in enumerate(grads) if grad is not None]
        results = [grad for grad in grads if grad is not None]
        later = live_ops(ops[start:], results)

        made = {value for op in ops[start:] for value in op._results}
        used = dict.fromkeys([*(x for op in later for x in (*op.operands_source(), *op._captures())), *results])
        outer = [value for value in used if value.initialized() and value not in made and value.constant is None]
        self.held = [value.op.tensor for value in outer if isinstance(value.op, TensorOp)]
        saved = [value for value in outer if not isinstance(value.op, (TensorOp, ShapeOp))]
        self.forward = Routine(ops[:start], feeds, [*outputs, *saved], backend=program._backend)
        self.backward = Routine(later, [*saved, *seeds], results, backend=program._backend)
        self.depends_on = _seeds_behind(later, seeds, results)

    def __call__(self, arguments: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Tensor]:
        results = self.forward(arguments)
        outputs = [tensor.detach() for tensor in results[: self.count]]  # one of them may be an argument itself
        inputs, tracked = [sources[index] for index in self.reached], [outputs[index] for index in self.tracked]
        _ProgramNode(inputs, tracked, [self, *self.held, *results[self.count :]])
        return outputs


def _seeds_behind(ops: Sequence[Operation], seeds: Sequence[Value], results: Sequence[Value]) -> list[int]:
    """For each result, a bit for each seed that it depends on."""
    masks = {seed: 1 << index for index, seed in enumerate(seeds)}
    for op in ops:
        mask = 0
        for value in (*op.operands_source(), *op._captures()):
            mask |= masks.get(value, 0)
        masks.update(dict.fromkeys(op._results, mask) if mask else {})
    return [masks.get(result, -1) for result in results]


class _ProgramNode(GradNode):
    __slots__ = ("name",)
    name: str

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], saved: list[Any]) -> None:
        self.name = saved[0].name
        super().__init__(inputs, outputs, saved)

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        if create_graph:
            raise RuntimeError(f"{self.name} has no gradient of the second order; call opsmith.grad inside it")
        function, *saved = self.restore(False)
        given = sum(1 << index for index, grad in enumerate(grads) if grad is not None)
        seeds = [zeros_view(layout) if g is None else g for g, layout in zip(grads, self.layouts, strict=True)]  # type: ignore[arg-type]
        found = function.backward([*map(_fresh, saved[len(function.held) :]), *seeds])
        return [grad if mask & given else None for grad, mask in zip(found, function.depends_on, strict=True)]


def _fresh(value: Any) -> Any:
    """The backward routine empties its stacks, and may be run again."""
    return list(map(_fresh, value)) if value.__class__ is list else value


class RefusingNode(GradNode):
    """Marks results that have no gradient, and holds the reason."""

    __slots__ = ()
    name = "a traced function"

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        raise RuntimeError(*self.restore(False))
