"""The feeds and the global variables of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from opsmith.runtime.core import naming
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.ir import builder
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor import full


def data(name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None, lod_level: int = 0) -> Tensor:
    """A value that is fed to each run under `name`. A size of -1 or None may differ from run to run."""
    if not isinstance(name, str):
        raise TypeError(f"static.data: name must be a str, got {type(name).__name__}")
    if lod_level:
        raise NotImplementedError("static.data: lod_level is not supported; pad the sequences")
    try:
        meta = Meta([-1 if size is None else size for size in shape], dtype or get_default_dtype())
    except (TypeError, ValueError) as error:
        raise type(error)(f"static.data: {name!r} cannot have shape {shape!r} and dtype {dtype!r}: {error}") from None
    return cast(Tensor, builder.feed(name, meta, may_repeat=True))  # functions say Tensor, and take a Value too


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A variable that the startup program fills with `value`, and that no optimizer updates.

    It lasts from run to run, at the Executor's place, whatever `persistable` and `force_cpu` say.
    """
    name = name or naming.generate("global_var")
    variable: Tensor = builder.variable(name, lambda: full(shape, value, dtype), is_parameter=False)
    return variable
