"""What the functions that make their own parameters have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from opsmith.nn.functional.activation import activation_named
from opsmith.nn.initializer import Initializer
from opsmith.nn.parameter import ParamAttr, ParamAttrLike, ParameterOrNone, create_parameter, is_parameter
from opsmith.runtime.core import naming
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase


class CallSite:
    """One call of such a function on x. Its parameters are named after it, and have x's dtype unless told another."""

    def __init__(self, function: str, x: Tensor, name: str | None, dtype: DTypeLike | None = None) -> None:
        self.function = f"static.nn.{function}"
        if not getattr(mode.handler, "makes_variables", False):
            raise RuntimeError(
                f"{self.function} makes new parameters at each call, so it works only in static mode; "
                "elsewhere use a layer of nn"
            )
        self.require_tensor(x)
        if dtype is None and x.dtype.kind != "float":
            raise TypeError(f"{self.function}: the input must be of a float dtype, got {x.dtype}")
        self._x, self._dtype, self._name = x, dtype or x.dtype, name or naming.generate(function)

    def require_tensor(self, x: object) -> None:
        if not isinstance(x, TensorBase):
            raise TypeError(f"{self.function}: an input must be a Tensor, got {type(x).__name__}")

    def channels(self, data_format: str) -> int:
        if self._x.ndim < 2:
            raise ValueError(f"{self.function}: the input needs a batch and channels, got shape {self._x.shape}")
        return self.known([self._x.shape[-1 if data_format.endswith("C") else 1]])[0]

    def known(self, sizes: Sequence[int]) -> list[int]:
        if -1 in sizes:
            raise ValueError(f"{self.function}: a parameter's shape depends on an unknown size, in {list(sizes)}")
        return list(sizes)

    def weight(
        self,
        shape: Sequence[int],
        attr: ParamAttrLike | None,
        initializer: Initializer | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        return self._parameter(Meta(self.known(shape), dtype or self._dtype), attr, initializer, is_bias=False)

    def bias(self, shape: Sequence[int], attr: ParamAttrLike | None, dtype: DTypeLike | None = None) -> ParameterOrNone:
        if attr is False:
            return None
        return self._parameter(Meta(self.known(shape), dtype or self._dtype), attr, None, is_bias=True)

    def _parameter(
        self, meta: Meta, attr: ParamAttrLike | None, initializer: Initializer | None, is_bias: bool
    ) -> Tensor:
        """Calls that give a parameter the same name share it."""
        if attr is False:
            raise ValueError(f"{self.function} needs its weight, so that attr cannot be False")
        attr = ParamAttr.of(attr)
        shared = default_main_program()._imports.get(attr.name)
        if shared is not None and is_parameter(shared):
            if shared.meta != meta:
                raise ValueError(f"{self.function}: the parameter {attr.name!r} is {shared.meta}, and not {meta}")
            return cast(Tensor, shared)
        name = naming.generate(f"{self._name}.{'b' if is_bias else 'w'}")
        return create_parameter(meta.shape, meta.dtype, name, attr, is_bias, initializer)


def activated(x: Tensor, act: str | None) -> Tensor:
    return x if act is None else activation_named(act)(x)
