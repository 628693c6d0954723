"""Runs the backward routines of one call's nodes as one, so that what passes between them can be fused away."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.builder import Builder, appending_to
from opsmith.runtime.ir.builtin import DataOp, SourceOp
from opsmith.runtime.ir.clone import PartCloner
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ir.execution.routine import Routine
from opsmith.runtime.ir.gradients.backward import building_gradients
from opsmith.runtime.ir.gradients.history import Version

# For each node that gradients have reached from outside: its number, and which of its outputs have one.
Arrivals = tuple[tuple[int, tuple[bool, ...]], ...]


@dataclass(frozen=True, slots=True)
class Piece:
    """The backward routine of one node: from what it saved, its seeds and their flags, to the gradients of `inputs`."""

    routine: Routine
    inputs: Sequence[Version]
    outputs: Sequence[Version]
    masks: Sequence[int] | None  # for each gradient, a bit for each seed that gives rise to it; none if all do


@dataclass(frozen=True, slots=True)
class Joined:
    """`routine` takes the gradients that have arrived, and then what each of `nodes` has saved."""

    routine: Routine
    nodes: list[int]
    edges: list[tuple[int, int]]  # for each result, a node and the position of its input


class JointBackward:
    """`pieces` has the nodes that others depend on first."""

    def __init__(self, pieces: Sequence[Piece], backend: str) -> None:
        self._pieces, self._backend = pieces, backend
        self._joined: dict[Arrivals, Joined | None] = {}

    def joined(self, arrivals: Arrivals) -> Joined | None:
        """None if these gradients reach only one node, or if a missing one would need zeros of an unknown size."""
        if arrivals not in self._joined:
            block = Program().global_block()
            with appending_to(block, Builder()), building_gradients(block, create_graph=False):
                remember(self._joined, arrivals, self._join(block.program, arrivals), 16)
        return self._joined[arrivals]

    def _join(self, program: Program, arrivals: Arrivals) -> Joined | None:
        feeds: list[Value] = []

        def feed(like: Value) -> Value:
            assert isinstance(like.type, Meta)
            program.global_block().append(op := DataOp(str(len(feeds)), like.type))
            feeds.append(op.result(0))
            return feeds[-1]

        totals: dict[Version, Value] = {}
        for number, present in arrivals:
            piece = self._pieces[number]
            totals |= {x: feed(x.value) for x, is_present in zip(piece.outputs, present, strict=True) if is_present}
        nodes, edges = [], {}
        for number, piece in reversed(list(enumerate(self._pieces))):
            if totals.keys().isdisjoint(piece.outputs):
                continue
            nodes.append(number)
            seeds = [totals.pop(version, None) for version in piece.outputs]
            flags = [roles.full((), seed is not None, "bool") for seed in seeds] if len(seeds) > 1 else []
            saved = list(map(feed, piece.routine.inputs[: -len(seeds) - len(flags)]))
            if any(seed is None and -1 in x.value.shape for seed, x in zip(seeds, piece.outputs, strict=True)):
                return None
            filled = [_zeros(x.value) if seed is None else seed for seed, x in zip(seeds, piece.outputs, strict=True)]
            grads = _Inliner(program, dict(zip(piece.routine.inputs, [*saved, *filled, *flags], strict=True))).run(
                piece
            )
            given = sum(1 << at for at, seed in enumerate(seeds) if seed is not None)
            for at, (version, grad) in enumerate(zip(piece.inputs, grads, strict=True)):
                if piece.masks is None or not piece.masks[at] or piece.masks[at] & given:
                    totals[version] = roles.add(totals[version], grad) if version in totals else grad
                    edges[version] = number, at
        if len(nodes) < 2:
            return None
        routine = Routine(program.global_block().ops, feeds, list(totals.values()), backend=self._backend)
        return Joined(routine, nodes, [edges[version] for version in totals])


def _zeros(like: Value) -> Value:
    zeros: Value = roles.full(like.shape, 0.0, like.dtype)
    return zeros


class _Inliner(PartCloner):
    """Copies a routine's ops into a program, with `values` for its inputs."""

    def __init__(self, program: Program, values: Mapping[Value, Value]) -> None:
        self.program, self.values = program, dict(values)

    def run(self, piece: Piece) -> list[Value]:
        ops = [op for op in piece.routine.ops if not (isinstance(op, SourceOp) and op.result(0) in self.values)]
        self.copy_ops(ops, self.program.global_block())
        return list(map(self._mapped, piece.routine.outputs))
