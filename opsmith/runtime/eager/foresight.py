"""Plans the calls that are likely to come, without running them, so that idle cores compile their kernels meanwhile.

An eager call waits for its kernels, and so shows too few at a time to keep the cores busy. A wrong guess costs only
time on a core that had nothing to do.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.backend import cpu_backend, default_place
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import Layout, Meta
from opsmith.runtime.core.mode import differentiating, handled_by, mode, no_grad, watched_by
from opsmith.runtime.ops import lowering
from opsmith.runtime.ops.library import BUILT_IN
from opsmith.runtime.planning.context import Context
from opsmith.runtime.tensor import Tensor

if TYPE_CHECKING:
    from opsmith.runtime.ir.spec_op import SpecOp
    from opsmith.runtime.plans.buffer import Buffer


class _UnforeseeableError(Exception):
    """The rest depends on data, or has effects."""


class _Planner:
    """A handler that shows each call's plan to the back end, and answers with tensors that hold nothing."""

    builds_program = False

    def __call__(self, op_class: type[SpecOp], *arguments: object) -> object:
        op = op_class.definition
        if op_class.inplace:
            raise _UnforeseeableError
        if not op.kernels:
            return op.decompose(*arguments)
        arguments = op.check(*arguments)
        if lowering.backend_of(op, arguments) != "cpu":
            raise _UnforeseeableError
        context = Context("cpu")
        outputs = lowering.lower_call(context, op, lowering.declare(context, op, arguments), inplace=False)
        cpu_backend().foresee(lowering.finish(context, flatten(outputs)))
        results = [None if buffer is None else _blank(buffer) for buffer in flatten(outputs)]
        return op.returned(regroup(results, lengths(outputs)))

    def before_host_access(self) -> None:
        raise _UnforeseeableError

    def before_gradient_access(self, tensors: Iterable[object], owner: object = None) -> None:
        raise _UnforeseeableError

    def before_gradient_read(self, tensor: object) -> None:
        raise _UnforeseeableError


def _blank(like: Meta | Layout | Buffer) -> Tensor:
    return cpu_backend().empty(Layout.of(like.shape, like.dtype))


@contextlib.contextmanager
def _planning() -> Iterator[None]:
    """An error is left for the real call to raise, if that ever comes."""
    with handled_by(_Planner()), watched_by(()), differentiating(None), no_grad(), contextlib.suppress(Exception):
        yield


def foresee_call(binding: Callable[..., object], shapes: Iterable[Iterable[int]], dtype: object) -> None:
    """A call on tensors that do not exist yet."""
    if mode.handler is not None or default_place[0] != "cpu":
        return
    if cpu_backend().wants_foresight() or cpu_backend().is_cache_new():
        with _planning():
            binding(*(_blank(Meta(shape, dtype)) for shape in shapes))


_newest = [1]  # the order of the last node that has been looked at; later nodes have lower ones


def foresee_gradients(arguments: Sequence[object]) -> None:
    """Those of the ops that led to these arguments, and have not been foreseen."""
    if not cpu_backend().wants_foresight():
        return
    edges = [x._edge for x in flatten(arguments) if isinstance(x, Tensor)]
    nodes: dict[int, GradNode] = {}
    while edges:
        edge = edges.pop()
        if isinstance(edge, tuple) and edge[0].order < _newest[0] and edge[0].order not in nodes:
            nodes[edge[0].order] = edge[0]
            edges += edge[0].edges
    _newest[0] = min(nodes, default=_newest[0])
    distinct = {(node.op, *node.layouts): node for node in nodes.values() if _runs_no_users_code(node)}
    for node in distinct.values():
        with _planning():
            node.apply(_output_gradients(node), tuple(edge is not None for edge in node.edges), False)


def _runs_no_users_code(node: GradNode) -> bool:
    """A list of another class holds what a hook has packed."""
    op = getattr(node, "op", None)
    return op is not None and op.library.package == BUILT_IN and node.saved.__class__ is list


def _output_gradients(node: GradNode) -> list[Tensor | None]:
    """Nearly always, only the first output is used."""
    first = node.layouts[0]
    if first is None or first.backend != "cpu":
        raise _UnforeseeableError
    return [_blank(first), *[None] * (len(node.layouts) - 1)]
