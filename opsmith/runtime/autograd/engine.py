"""The backward pass.

A node is always made after the nodes that feed it, so taking the newest first is a valid order, and no pass is
needed to count dependencies. Leaves are written last: a backward pass that fails changes no `grad`.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

from opsmith.runtime.autograd.foreign_writes import lend_until_freed, note_loan
from opsmith.runtime.autograd.node import GradNode, fit_gradient
from opsmith.runtime.autograd.scaling import at_scale, scaled_losses, scalings_behind
from opsmith.runtime.autograd.selected_rows import SelectedRows, add_gradients
from opsmith.runtime.backend import misplaced
from opsmith.runtime.core.gradient_lock import gradient_lock
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import Forward, differentiating, mode, set_grad_enabled
from opsmith.runtime.core.mpi import world
from opsmith.runtime.core.roles import roles
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.tensor import ZEROED, Tensor, as_gradient_of, autograd_calls

Hook = Callable[[Any], Any]


def backward(tensors: Sequence[Tensor], grads: Sequence[Tensor | None], retain_graph: bool = False) -> None:
    if mode.route is None:
        return _backward(tensors, grads, retain_graph)
    with differentiating(None):
        return _backward(tensors, grads, retain_graph)


def _backward(tensors: Sequence[Tensor], grads: Sequence[Tensor | None], retain_graph: bool) -> None:
    before, mode.grad_enabled = mode.grad_enabled, False
    try:
        leaves = _propagate(_seeds("backward", tensors, grads), retain_graph, False, None, {})
        scalings = scalings_behind(tensors, leaves) if scaled_losses else None
        with gradient_lock:
            for leaf, box in leaves.items():
                if scalings and isinstance(leaf._grad, Tensor) and leaf in scalings:
                    leaf._grad = at_scale(leaf._grad, scalings[leaf])
                _accumulate(leaf, box)
            if world.size > 1:
                reduce_gradients(leaves)
            for leaf, scaling in scalings.items() if scalings else ():
                leaf._grad._scaling = scaling
    finally:
        mode.grad_enabled = before


def reduce_gradients(leaves: Iterable[Tensor]) -> None:
    """Have each `DataParallel` average the gradients that a backward pass has given it."""
    if mode.handler is not None:  # a trace must not outlive a wrapping that comes later
        mode.handler.before_gradient_access((), world.reducers)
    if world.size > 1 and world.reducers.average is not None:
        world.reducers.average(set(leaves))


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    retain_graph: bool,
    create_graph: bool,
    blocked: Sequence[Tensor] = (),
) -> list[Tensor | None]:
    """The gradient for each input, or None for one that the outputs do not depend on. No `grad` is written."""
    with set_grad_enabled(create_graph), differentiating(None):
        seeds = _seeds("grad", outputs, grads)
        targets = [_edge_of(x) for x in inputs]
        useful = _useful_edges([edge for edge, _ in seeds], targets, set(map(_edge_of, blocked)))
        caught: dict[Any, Any] = {edge: None for edge in targets if isinstance(edge, tuple)}
        leaves = _propagate(seeds, retain_graph, create_graph, useful, caught)
        boxes = [[caught[e]] if isinstance(e, tuple) else leaves.get(e, [None]) for e in targets]
        found = [None if box[0] is None else _owned(box) for box in boxes]
    if scaled_losses and (scalings := scalings_behind(outputs, targets)):
        for target, grad in zip(targets, found, strict=True):
            if grad is not None:
                grad._scaling = scalings.get(target)
    return found


def _edge_of(tensor: Tensor) -> Any:
    return tensor._edge or tensor


def _seeds(caller: str, tensors: Sequence[Tensor], grads: Sequence[Tensor | None]) -> list[tuple[Any, Tensor]]:
    seeds = []
    for tensor, grad in zip(tensors, grads, strict=True):
        if not tensor._tracked:
            raise RuntimeError(f"{caller}: this tensor does not depend on any tensor with stop_gradient=False")
        if grad is None:
            grad = roles.full_like(tensor, 1.0)
        elif not isinstance(grad, Tensor):
            raise TypeError(f"{caller}: a gradient must be a Tensor, got {type(grad).__name__}")
        elif grad.shape != tensor.shape:
            raise ValueError(f"{caller}: the gradient has shape {grad.shape}, and its tensor {tensor.shape}")
        elif grad._layout.backend != tensor._layout.backend:
            raise misplaced(f"{caller}: the gradient", grad._layout.backend, "its tensor", tensor._layout.backend)
        elif grad.dtype is not tensor.dtype:
            grad = roles.cast(grad, tensor.dtype)
        seeds.append((_edge_of(tensor), grad))
    return seeds


def _useful_edges(roots: Iterable[Any], targets: Iterable[Any], blocked: set[Any]) -> set[Any]:
    """The edges along which a gradient can reach a target, and the nodes that they leave from."""
    stack = [edge[0] for edge in roots if isinstance(edge, tuple)]
    nodes = set(stack)
    while stack:
        for edge in stack.pop().edges:
            if isinstance(edge, tuple) and edge[0] not in nodes:
                nodes.add(edge[0])
                stack.append(edge[0])
    useful = set(targets) - blocked
    for node in sorted(nodes, key=lambda node: -node.order):
        if any(edge in useful for edge in node.edges):
            useful |= {node, *((node, index) for index in range(len(node.layouts)))} - blocked
    return useful


def _propagate(
    arrivals: Iterable[tuple[Any, Any]],
    retain_graph: bool,
    create_graph: bool,
    useful: set[Any] | None,
    caught: dict[Any, Any],
) -> dict[Tensor, list[Any]]:
    """Each leaf's total gradient, alone in a list. The gradients of the edges in `caught` are stored there."""
    leaves: dict[Tensor, list[Any]] = {}
    pending: dict[GradNode, list[Any]] = {}
    queue: list[tuple[int, GradNode]] = []
    node: Any = None
    is_watched = bool(mode.watchers)
    while True:
        for edge, grad in arrivals:
            if edge is None or grad is None or (useful is not None and edge not in useful):
                continue
            if edge.__class__ is tuple:
                earlier, index = edge
                layout, totals = earlier.layouts[index], pending.get(earlier)
                if totals is None:
                    totals = pending[earlier] = [None] * len(earlier.layouts)
                    heappush(queue, (earlier.order, earlier))
            else:
                layout, totals, index = edge._layout, leaves.get(edge), 0
                if totals is None:
                    totals = leaves[edge] = [None]
            if grad.__class__ is SelectedRows and (edge.__class__ is tuple or not _fits(grad, layout)):
                grad = grad.to_dense()  # only a leaf keeps rows
            if grad.__class__ is not SelectedRows and grad._layout is not layout:
                origin = node.name if node else "the result"
                if grad._layout.backend != layout.backend:
                    raise misplaced(f"the gradient of {origin}", grad._layout.backend, "its input", layout.backend)
                grad = fit_gradient(grad, zeros_view(layout), origin)
            totals[index] = grad if totals[index] is None else add_gradients(totals[index], grad)
        if not queue:
            break
        node = heappop(queue)[1]
        if node.has_siblings and not (create_graph or is_watched):
            joined = node.apply_jointly(pending, functools.partial(_is_observed, useful, caught), retain_graph)
            if joined is not None:
                arrivals, queue = joined, sorted(entry for entry in queue if entry[1] in pending)
                continue
        grads, arrivals = pending.pop(node), ()
        if is_watched:
            mode.gradient_of = Forward(node.name, getattr(node, "op", None))
        for index, hooks in node.hooks.items() if node.hooks else ():
            grads[index] = _run_hooks(hooks, grads[index], keeping=useful is None)
        if useful is None:
            wanted = tuple([edge is not None for edge in node.edges])
        else:
            caught.update({(node, i): grad for i, grad in enumerate(grads) if (node, i) in caught})
            wanted = tuple([edge in useful for edge in node.edges])
        if True in wanted:
            arrivals = zip(node.edges, node.apply(grads, wanted, create_graph), strict=True)
            if not retain_graph:
                node.release()
    for leaf, box in leaves.items():
        if leaf._hooks:
            box[0] = _run_hooks(leaf._hooks, box[0], keeping=False)
    return leaves


def _fits(grad: Tensor, layout: Layout) -> bool:
    return grad.meta == layout.meta and grad.place == layout.backend


def _is_observed(useful: set[Any] | None, caught: dict[Any, Any], node: GradNode) -> bool:
    """Whether a hook sees the gradient of one of its outputs, or the pass returns one or stops at one."""
    edges = [] if useful is None else [(node, index) for index in range(len(node.layouts))]
    return bool(node.hooks) or any(edge in caught or edge not in (useful or ()) for edge in edges)


def _run_hooks(hooks: dict[object, Hook], grad: Any, *, keeping: bool) -> Any:
    if grad is None:
        return None
    for key, hook in list(hooks.items()):
        if key is _RETAIN:
            continue
        grad = grad._map_values(roles.copy)  # it may be shared with other edges, and a hook may write to it
        result = hook(grad)
        if result is not None and not (isinstance(result, Tensor) and result.meta == grad.meta):
            got = result.meta if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(f"a gradient hook must return None or a {grad.meta} Tensor, got {got}")
        if result is not None and result.place != grad.place:
            raise misplaced("a hook's result", result.place, "its gradient", grad.place)
        grad = grad if result is None else result
    if keeping and _RETAIN in hooks:
        hooks[_RETAIN](grad)
    return grad


def _accumulate(leaf: Tensor, box: list[Any]) -> None:
    if leaf._master_grad:
        box[0] = as_gradient_of(leaf, box[0])
    if leaf._grad is not None and leaf._grad is not ZEROED:
        leaf._grad = add_gradients(leaf._grad, box[0])
    else:
        leaf._grad = _owned(box)


def _owned(box: list[Any]) -> Any:
    """The tensor in the box if nothing else can see its memory, and otherwise a copy."""
    if box[0]._rows is not None:
        return box[0]._rows.as_tensor()
    is_alone = sys.getrefcount(box[0]) == 2 and sys.getrefcount(box[0]._storage) == 2
    grad = box[0]
    if is_alone and grad._layout.is_contiguous and not grad._storage.is_borrowed:
        return grad if grad.stop_gradient or mode.grad_enabled else grad.detach()
    return roles.copy(grad)


_RETAIN = object()


class HookHandle:
    def __init__(self, hooks: dict[object, Hook]) -> None:
        self._hooks = hooks

    def remove(self) -> bool:
        """Stop calling the hook. Returns whether it was still registered."""
        return self._hooks.pop(self, None) is not None


def _hooks_of(tensor: Tensor, caller: str) -> dict[object, Hook]:
    if not tensor._tracked:
        raise RuntimeError(f"{caller}: this tensor has stop_gradient=True, so it gets no gradient")
    if tensor._edge is None:
        tensor._hooks = {} if tensor._hooks is None else tensor._hooks
        return tensor._hooks
    node, index = tensor._edge
    node.hooks = node.hooks or {}
    return node.hooks.setdefault(index, {})


def register_hook(tensor: Tensor, hook: Hook) -> HookHandle:
    if not callable(hook):
        raise TypeError(f"register_hook: hook must be callable, got {type(hook).__name__}")
    hooks = _hooks_of(tensor, "register_hook")
    handle = HookHandle(hooks)
    hooks[handle] = hook
    return handle


def retain_grads(tensor: Tensor) -> None:
    if not tensor._tracked:  # it gets no gradient
        return
    hooks, reference = _hooks_of(tensor, "retain_grads"), weakref.ref(tensor)

    def keep(grad: Tensor) -> None:
        if (alive := reference()) is not None:
            with gradient_lock:
                _accumulate(alive, [grad])

    hooks[_RETAIN] = keep


autograd_calls.backward = backward
autograd_calls.register_hook = register_hook
autograd_calls.retain_grads = retain_grads
autograd_calls.lend_until_freed = lend_until_freed
autograd_calls.note_loan = note_loan
