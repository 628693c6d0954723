"""Images from files."""

from __future__ import annotations

import os
from typing import Literal

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """The bytes of a file, as a vector of uint8."""
    return named(_C_ops.read_file(os.fspath(filename)), name)


def decode_jpeg(x: Tensor, mode: Literal["unchanged", "gray", "rgb"] = "unchanged", name: str | None = None) -> Tensor:
    """The image in a JPEG's bytes, as uint8 [channels, height, width]. It needs the `vision` extra."""
    return named(_C_ops.decode_jpeg(x, mode), name)
