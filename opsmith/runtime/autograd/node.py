"""The record that an op leaves for the backward pass."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from opsmith.runtime.autograd.foreign_writes import Contents, count_writes, shared
from opsmith.runtime.core.lists import SEQUENCES, flatten, flatten_like, lengths, regroup
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.roles import roles
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.tensor import Tensor, new_tensor

T = TypeVar("T")
_order = itertools.count(0, -1)
_Unpack = Callable[..., Tensor]  # takes whatever its own pack hook gave
# The functions that pack and unpack saved tensors, for each thread that is inside `saved_tensors_hooks`.
packers: dict[int, tuple[Callable[[Tensor], object], _Unpack]] = {}


class _Packed(NamedTuple):
    """What a hook has made of a saved tensor, and where that tensor's own gradient goes."""

    handle: object
    unpack: _Unpack
    layout: Layout
    edge: tuple[GradNode, int] | Tensor | int | None  # an int for an output of the node that holds this


class _HoldsPacked(list[object]):
    __slots__ = ()


class GradNode:
    """Generated subclasses say how to call the op's gradient; this class keeps what that call needs.

    An edge says where an input's gradient goes: to `(node, output index)`, into a leaf Tensor, or nowhere.
    `edges` and `layouts` are flat: a list of tensors takes one place for each of its items.
    """

    __slots__ = ("edges", "hooks", "input_lengths", "layouts", "order", "output_lengths", "saved", "versions")
    op: OpDefinition
    grads: ClassVar[tuple[str, ...]] = ()  # for each output, whether its gradient is required, optional or unused
    left_out: ClassVar[tuple[int, ...]]  # the inputs that have a gradient which `backward` does not give
    backward: ClassVar[Callable[..., Sequence[Any]]]
    has_lists = takes_first_only = False
    has_siblings = False  # whether it has `apply_jointly`

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], saved: Sequence[Any]) -> None:
        self.order = next(_order)  # later nodes sort first
        self.hooks: dict[int, dict[object, Callable[[Any], Any]]] | None = None
        self.input_lengths = self.output_lengths = None
        if self.has_lists:
            self.input_lengths, self.output_lengths = lengths(inputs), lengths(outputs)
            inputs, outputs = flatten(inputs), flatten(outputs)
        edges: list[Any] = []
        for tensor in inputs:
            edges.append((tensor._edge or tensor) if tensor is not None and tensor._tracked else None)
        self.edges = edges
        layouts: list[Layout | None] = []
        for tensor in outputs:
            if tensor is not None and tensor._layout.dtype.is_inexact:
                tensor._edge, tensor._tracked = (self, len(layouts)), True
            layouts.append(None if tensor is None else tensor._layout)
        self.layouts = layouts
        # Each with its block, by which a loan sees that it is saved, or with its contents if it is shared already.
        self.versions: list[tuple[Storage, int | None, object]] = []
        self.saved: list[Any] | None = self._keep_packed(saved) if packers else self._keep(saved)

    def __init_subclass__(cls) -> None:
        if "op" in vars(cls) and hasattr(cls.op, "has_lists"):
            cls.has_lists = cls.op.has_lists
            used = [index for index, use in enumerate(cls.grads) if use != "unused"]
            cls.takes_first_only = used == [0] and not cls.has_lists
            if left_out := vars(cls).get("left_out", _possibly_left_out(cls)):
                cls.backward = staticmethod(_refusing(cls.op, left_out, cls.backward))

    @property
    def name(self) -> str:
        return self.op.name

    def _keep(self, values: Iterable[Any]) -> list[Any]:
        kept = []
        for value in values:
            if isinstance(value, Tensor):
                storage = value._storage
                edge = value._edge
                if edge is not None and edge[0] is self:  # holding the output itself would make a cycle
                    value = new_tensor(value._layout, value._storage, value._address)
                    value._grad = edge[1]  # marks it as this output, for `_reattach`
                if shared and id(storage) in shared and value._layout.backend == "cpu":
                    self.versions.append((storage, None, Contents(value)))
                else:
                    self.versions.append((storage, storage.version + storage.batch.count, storage.block))
            elif self.has_lists and value.__class__ in SEQUENCES and value and isinstance(value[0], Tensor):
                value = self._keep(value)
            kept.append(value)
        return kept

    def _keep_packed(self, values: Iterable[object]) -> list[object]:
        if (hooks := packers.get(threading.get_ident())) is None:
            return self._keep(values)

        def packed(value: object) -> object:
            items = cast("Sequence[object]", value)
            if self.has_lists and value.__class__ in SEQUENCES and items and isinstance(items[0], Tensor):
                return list(map(packed, items))
            if not isinstance(value, Tensor) or (value.size > 1 and not any(value._layout.strides)):
                return self._keep([value])[0]  # one that stands for a shape has nothing to pack
            edge = (value._edge or value) if value._tracked else None
            is_own = isinstance(edge, tuple) and edge[0] is self
            (handle,) = self._keep([hooks[0](value)])  # a tensor is still checked for writes
            return _Packed(handle, hooks[1], value._layout, edge[1] if is_own else edge)  # type: ignore[index]

        return _HoldsPacked(map(packed, values))

    def _unpacked(self, value: object, create_graph: bool) -> object:
        if value.__class__ is list:
            return [self._unpacked(item, create_graph) for item in cast("list[object]", value)]
        if not isinstance(value, _Packed):
            return self._reattach(value) if create_graph else value
        tensor, layout, edge = value.unpack(value.handle), value.layout, value.edge
        if not (isinstance(tensor, Tensor) and tensor.meta == layout.meta and tensor.place == layout.backend):
            got = f"{tensor.meta} on {tensor.place}" if isinstance(tensor, Tensor) else type(tensor).__name__
            raise ValueError(f"unpack_hook must give {self.name} the {layout.meta} Tensor that it saved, got {got}")
        if create_graph and isinstance(edge, Tensor):  # a leaf, which alone can receive its gradient
            return edge
        tensor = tensor.detach()
        if create_graph and not isinstance(edge, Tensor | None):
            tensor._edge, tensor._tracked = (self, edge) if isinstance(edge, int) else edge, True
        return tensor

    def restore(self, create_graph: bool) -> list[Any]:
        if self.saved is None:
            raise RuntimeError(
                f"the gradient of {self.name} has run already and its tensors are freed; "
                "pass retain_graph=True to go backward twice"
            )
        for storage, version, contents in self.versions:
            if shared:
                count_writes(storage)
            if storage.version + storage.batch.count == version:
                continue
            if not isinstance(contents, Contents):
                raise self._overwritten(f"it is at version {storage.writes}, and was at {version}")
            if contents.have_changed():
                raise self._overwritten("another library shares its memory")
        if self.saved.__class__ is _HoldsPacked:
            return [self._unpacked(value, create_graph) for value in self.saved]
        return list(map(self._reattach, self.saved)) if create_graph else self.saved

    def _overwritten(self, detail: str) -> RuntimeError:
        return RuntimeError(
            f"a tensor that the gradient of {self.name} needs has been changed in place ({detail}); "
            "change a clone instead"
        )

    def _reattach(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._reattach, value))
        if not (isinstance(value, Tensor) and isinstance(value._grad, int)):
            return value
        output = value.detach()
        output._edge, output._tracked = (self, value._grad), True
        return output

    def release(self) -> None:
        if self.versions or self.saved.__class__ is _HoldsPacked:
            self.saved, self.versions = None, []

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        """From the gradients of the outputs, some of them None, to those of the inputs."""
        saved = self.restore(create_graph)
        if self.takes_first_only and grads[0] is not None and (len(grads) == 1 or all(g is None for g in grads[1:])):
            return self.backward(wanted, *saved, grads[0])
        views = [None if layout is None else zeros_view(layout) for layout in self.layouts]
        zeros = regroup(views, self.output_lengths)
        given = arrange_grads(self.op, self.grads, regroup(grads, self.output_lengths), zeros, lambda zero: zero)
        if self.input_lengths is None:
            return self.backward(wanted, *saved, *given)
        flags = tuple(any(flag) if isinstance(flag, list) else flag for flag in regroup(wanted, self.input_lengths))
        return flatten_like(self.backward(flags, *saved, *given), self.input_lengths)

    def apply_jointly(
        self, pending: dict[GradNode, list[Any]], is_observed: Callable[[GradNode], bool], retain_graph: bool
    ) -> Iterable[tuple[Any, Any]] | None:
        """Run with the other nodes of its call, take them all out of `pending`, and give each edge with its gradient.

        None, with nothing done, if they have to run one by one, as they do if one of them is observed.
        """
        raise NotImplementedError


def _possibly_left_out(node: type[GradNode]) -> tuple[int, ...]:
    """For generated code that does not say. Its `backward` has a variable for each gradient that it gives."""
    code, inputs = node.backward.__code__, node.op.inputs
    given = set(code.co_varnames[code.co_argcount :]) - {"_"}
    return () if len(given) == len(inputs) else tuple(at for at, spec in enumerate(inputs) if not spec.shape_only)


def _refusing(
    op: OpDefinition, left_out: Sequence[int], backward: Callable[..., Sequence[T]]
) -> Callable[..., Sequence[T]]:
    """`backward`, raising where a gradient is wanted that it leaves out, which would else count as zero."""

    @functools.wraps(backward)
    def checked(wanted: tuple[bool, ...], *arguments: object) -> Sequence[T]:
        found = backward(wanted, *arguments)
        for at in left_out:
            if wanted[at] and found[at] is None:
                raise RuntimeError(
                    f"{op.name} has no gradient for its input {op.inputs[at].name!r}, which its backward entry leaves "
                    "out; detach() that input, or list it under `no_gradient` in the spec"
                )
        return found

    return checked


class MissingGradNode(GradNode):
    """Stands for an op that has no gradient, so that asking for one is an error and never a silent zero."""

    __slots__ = ("op",)
    has_lists = True

    def __init__(self, op: OpDefinition, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.op = op
        super().__init__(inputs, outputs, ())

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        raise no_gradient(self.op)


def no_gradient(op: OpDefinition) -> RuntimeError:
    return RuntimeError(f"{op.name} has no gradient: its spec has no `backward`; detach() its inputs or its result")


def arrange_grads(
    op: OpDefinition,
    uses: Sequence[str],
    grads: Sequence[Any],
    outputs: Sequence[Any],
    zeros_like: Callable[[Any], Any],
) -> list[Any]:
    """The output gradients as a backward entry takes them: zeros for those that are required but absent."""
    given: list[Any] = []
    for spec, use, grad, output in zip(op.outputs, uses, grads, outputs, strict=True):
        items = grad if isinstance(grad, list) else [grad]
        absent = all(item is None for item in items)
        if use == "unused":
            if not absent:
                raise RuntimeError(f"{op.name} has no gradient through its output {spec.name!r}")
        elif output is None or (absent and use == "optional"):
            given.append(None)
        elif isinstance(output, list):
            given.append([zeros_like(o) if g is None else g for g, o in zip(items, output, strict=True)])
        else:
            given.append(zeros_like(output) if grad is None else grad)
    return given


def fit_gradient(grad: Any, like: Any, op_name: str, *, may_broadcast: bool = False) -> Any:
    """A gradient with the shape and dtype of its input: summed over broadcast axes, and cast back."""
    if may_broadcast or grad.shape != like.shape:
        try:
            grad = roles.reduce_as(grad, like)
        except ValueError:
            raise ValueError(f"the gradient of {op_name} has shape {grad.shape} for an input of {like.shape}") from None
    return grad if grad.dtype is like.dtype else roles.cast(grad, like.dtype)


def shape_only(value: Any) -> Any:
    """What to save of a `no_need_buffer` input: its shape and dtype, and not its memory."""
    if isinstance(value, Tensor):
        return zeros_view(value._layout)
    return list(map(shape_only, value)) if isinstance(value, SEQUENCES) else value


def any_tracked(tensors: Iterable[Tensor] | None) -> bool:
    return any(tensor._tracked for tensor in tensors or ())
