"""Trading a second forward pass for memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from opsmith.autograd.saving import saved_tensors_hooks
from opsmith.distributed.fleet.sketch import Sketch
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import casting, enable_grad, in_dynamic_mode, mode
from opsmith.runtime.eager.journal import Journal
from opsmith.runtime.ops.argument_types import Array
from opsmith.runtime.planning.copying import copy_of
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.random import get_rng_state, set_rng_state

__all__ = ["recompute"]

T = TypeVar("T")


def recompute(
    function: Callable[..., T],
    *args: object,
    preserve_rng_state: bool = True,
    use_reentrant: bool = True,
    **kwargs: object,
) -> T:
    """`function(*args, **kwargs)`, which the backward pass calls again for the tensors that its gradients need.

    The tensors that it writes and the attributes of layers that it sets move once, and the second call sees them as
    the first did. If that call computes other values all the same, the backward pass raises.
    `use_reentrant` cannot change a result. In a program this is a plain call, since those choose what to keep.
    """
    if not (in_dynamic_mode() and mode.grad_enabled):
        return function(*args, **kwargs)
    inputs = [x for x in flatten([*args, *kwargs.values()]) if isinstance(x, Tensor)]
    versions, policy = _versions(inputs), mode.amp
    places = {"cpu", *(x.place.device_name for x in inputs)} if preserve_rng_state else ()
    streams = {place: get_rng_state(place) for place in places}
    sketches, again, journal = list[Sketch | None](), dict[int, Tensor](), Journal()

    def pack(tensor: Tensor) -> Tensor | tuple[int]:
        """A parameter takes no further memory, and stays checked for writes. It takes a number like any other."""
        sketches.append(None if tensor.persistable else Sketch(tensor))
        return tensor if tensor.persistable else (len(sketches) - 1,)

    def unpack(kept: Tensor | tuple[int]) -> Tensor:
        if isinstance(kept, Tensor):
            return kept
        if kept[0] not in again:
            again.update(enumerate(run_again()))
        return again.pop(kept[0])

    def run_again() -> list[Tensor]:
        saved: list[Tensor] = []
        when_saved: list[int] = []

        def note(tensor: Tensor) -> Tensor:
            saved.append(tensor.detach())
            when_saved.append(tensor.inplace_version)
            return saved[-1]

        if _versions(inputs) != versions:
            raise RuntimeError("recompute: an argument has been changed in place since the call; change a clone")
        with journal.rewound():
            with _drawing_from(streams), enable_grad(), casting(policy), saved_tensors_hooks(note, Tensor.detach):
                function(*args, **kwargs)
            if len(saved) != len(sketches):
                raise _differs(f"saved {len(sketches)} tensors, and {len(saved)}")
            if _versions(saved) != when_saved:
                raise RuntimeError("recompute: the function changes a tensor in place that one of its gradients needs")
            if not all(first is None or first.matches(Sketch(x)) for first, x in zip(sketches, saved, strict=True)):
                raise _differs("computed other values")
            return [copy_of(tensor) if journal.covers(tensor) else tensor for tensor in saved]

    with saved_tensors_hooks(pack, unpack), journal.recording():
        return function(*args, **kwargs)


def _differs(how: str) -> RuntimeError:
    return RuntimeError(
        f"recompute: the function {how} the second time, so its gradient would be wrong. Pass it what varies, such "
        "as a counter, as an argument, and see that no tensor that it reads is changed in place before backward()"
    )


def _versions(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.inplace_version for tensor in tensors]


@contextlib.contextmanager
def _drawing_from(streams: dict[str, list[Array]]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for place, state in streams.items():
            undo.callback(set_rng_state, get_rng_state(place), place)
            set_rng_state(state, place)
        yield
