"""The feeds of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.ir import builder
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor


def data(name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None) -> Tensor:
    """A value that is fed to each run under `name`. A size of -1 or None may differ from run to run."""
    if not isinstance(name, str):
        raise TypeError(f"static.data: name must be a str, got {type(name).__name__}")
    try:
        meta = Meta([-1 if size is None else size for size in shape], dtype or get_default_dtype())
    except (TypeError, ValueError) as error:
        raise type(error)(f"static.data: {name!r} cannot have shape {shape!r} and dtype {dtype!r}: {error}") from None
    return cast(Tensor, builder.feed(name, meta))  # functions and layers say Tensor, and take a Value too
