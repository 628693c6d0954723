"""What recurrent layers and decoders share: nests of tensors, and loops whose length a program may not know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from opsmith import _C_ops
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ir import control
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase

# A tensor, or tuples, lists and dicts of them, as each cell chooses. With `Any`, unpacking one needs no type check.
Nest: TypeAlias = Tensor | Any
State = TypeVar("State")


def map_nest(function: Callable[..., Tensor], *nests: Nest) -> Nest:
    """`function` of the matching tensors of each nest, nested like the first."""
    leaves, nestings = zip(*map(flatten_nest, nests), strict=True)
    if len(set(map(len, leaves))) > 1:
        raise ValueError(f"a step must keep the nesting of its states, got {' and '.join(map(str, nestings))}")
    return rebuild_nest(nestings[0], [function(*items) for items in zip(*leaves, strict=True)])


def first_tensor(nest: Nest, what: str) -> Tensor:
    leaves = flatten_nest(nest)[0]
    if not leaves or not isinstance(leaves[0], TensorBase):
        raise TypeError(f"{what} must be a Tensor or a nest of them, got {type(nest).__name__}")
    return cast(Tensor, leaves[0])


def size_of(x: Tensor, axis: int) -> int | Tensor:
    """A tensor, if a program does not know the size yet."""
    return x.shape[axis] if x.shape[axis] >= 0 else _C_ops.shape(x)[axis]


def full_beside(x: Tensor, shape: Sequence[int | Tensor], value: float, dtype: DTypeLike) -> Tensor:
    return _C_ops.full(shape, value, dtype, place_of(x))


def swap_leading(x: Tensor) -> Tensor:
    return _C_ops.transpose(x, [1, 0, *range(2, x.ndim)])


def where_rows(mask: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """`where`, for a mask over the leading axes."""
    if chosen.ndim > mask.ndim:
        mask = _C_ops.unsqueeze(mask, list(range(mask.ndim, chosen.ndim)))
    return _C_ops.where(mask, chosen, otherwise)


def collect(step: Callable[[State], tuple[State, Nest, bool | Tensor]], state: State) -> tuple[Nest, State]:
    """Repeat `state, output, again = step(state)`, at least once, and return the stacked outputs and the last state.

    In a program, an `again` that is a tensor makes a loop of the remaining steps.
    """
    state, output, again = step(state)
    outputs = [output]
    while (in_dynamic_mode() or not isinstance(again, TensorBase)) and again:
        state, output, again = step(state)
        outputs.append(output)
    stacks = map_nest(lambda *items: _C_ops.stack(list(items), 0), *outputs)
    if in_dynamic_mode() or not isinstance(again, TensorBase):
        return stacks, state
    initial, nesting = flatten_nest((stacks, state))

    def turn(leaves: list[Tensor]) -> tuple[bool | Tensor, list[Tensor]]:
        stacks, state = rebuild_nest(nesting, leaves)
        state, output, again = step(state)
        stacks = map_nest(lambda stack, item: _C_ops.concat([stack, _C_ops.unsqueeze(item, [0])], 0), stacks, output)
        return again, flatten_nest((stacks, state))[0]

    stacks, state = rebuild_nest(nesting, control.build_while(again, initial, turn))
    return stacks, state
