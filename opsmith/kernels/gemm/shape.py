"""The shape of the register tile."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.runtime.cpu.target import target
from opsmith.runtime.dtypes import DType, as_dtype, int32


@dataclass(frozen=True)
class Tile:
    """`rows` x `vectors` accumulators, for matrices of `dtype`.

    Six rows fill three quarters of the registers, and leave room for a row of B and an element of A:
    6 x 16 floats on AVX2 and NEON, 6 x 64 on AVX-512, 6 x 8 on SSE2.
    """

    dtype: DType
    vector_bytes: int
    vectors: int
    rows = 6
    strip_lanes = 8  # the width of a packed strip of A: `rows`, padded so that whole vectors fill it

    @classmethod
    def for_target(cls, dtype: DType) -> Tile:
        return cls(dtype, target().vector_bytes, target().vector_registers // 8)

    @classmethod
    def from_key(cls, key: str) -> Tile:
        dtype, vector_bytes, vectors = key.split("_")
        return cls(as_dtype(dtype), int(vector_bytes), int(vectors))

    @property
    def key(self) -> str:
        """The tile as a string, which a kernel takes as a compile-time constant."""
        return f"{self.dtype}_{self.vector_bytes}_{self.vectors}"

    @property
    def compute(self) -> DType:
        """The type of packed operands and of sums. Narrow integers wrap the same way in int32."""
        return int32 if self.dtype.kind == "int" and self.dtype.itemsize < 4 else self.dtype.compute

    @property
    def lanes(self) -> int:
        return self.vector_bytes // self.compute.itemsize

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes
