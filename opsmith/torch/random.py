"""Makes random ops follow PyTorch's generator.

Each call gets a generator of its own, whose seed and counter PyTorch draws. In a compiled graph that draw is an op of
PyTorch's, and ours is a pure function of it, which the compiler may repeat, as it does for a checkpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

from opsmith.kernels.random.distributions import is_generator_state
from opsmith.runtime.dtypes import int64
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.torch import bridge
from opsmith.torch.schema import Signature

SEEDED = "__seeded"  # ends the name of the pure operator
_given: ContextVar[torch.Tensor | None] = ContextVar("generator", default=None)


def _generator(device: torch.device) -> torch.Tensor:
    given = _given.get()
    if given is None:
        return torch.randint(0, 2**62, (2,), dtype=torch.int64, device=device)
    return given.clone()  # the plan advances it


class SeededContext(Context):
    """Puts the call's generator in the place of opsmith's."""

    def __init__(self, device: torch.device, *, live: bool) -> None:
        super().__init__(device.type, live=live)
        self._device = device
        self.generator: Buffer | None = None  # a parameter of the plan

    def constant(self, value: object, dtype: object = None) -> Buffer:
        if not is_generator_state(value):
            return super().constant(value, dtype)
        if self._live:  # the plan is for this call alone, and may start before it is finished
            return super().constant(bridge.borrow(_generator(self._device), "the generator"))
        if self.generator is None:
            self.generator = Buffer(Slot(), (2,), int64, (1,))
        return self.generator


def with_generator(launch: Callable[..., object], device: torch.device, *words: object) -> None:
    generator = _generator(device)
    launch(*words, generator.data_ptr())


def define_seeded(
    library: torch.library.Library,
    name: str,
    signature: Signature,
    run: Callable[..., object],
    fake: Callable[..., object],
) -> torch._ops.OpOverload:
    """The operator that takes a generator, and then the op's own arguments."""

    def kernel(generator: torch.Tensor, *given: object) -> object:
        token = _given.set(generator)
        try:
            return run(*given)
        finally:
            _given.reset(token)

    name += SEEDED
    schema = signature.schema(name).replace("(", "(Tensor generator_state, ", 1)
    library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{name}", lambda _, *given: fake(*given), lib=library)
    return getattr(getattr(torch.ops, library.ns), name).default


def seed_in_graphs(
    library: torch.library.Library,
    overload: torch._ops.OpOverload,
    signature: Signature,
    seeded: Callable[[], torch._ops.OpOverload],
) -> None:
    """Have the compiler trace `overload` as a draw and a call of the pure operator."""

    def rule(mode: FunctionalTensorMode, _op: object, _types: object, given: Sequence[object], _: object) -> object:
        with mode:
            return seeded()(_generator(signature.device_of(signature.complete(tuple(given)))), *given)

    torch.library.register_torch_dispatch(overload, FunctionalTensorMode, rule, lib=library)
