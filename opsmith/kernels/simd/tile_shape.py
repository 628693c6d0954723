"""The shape of the register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opsmith.runtime.cpu.target import target
from opsmith.runtime.dtypes import DType, as_dtype, bfloat16, int32


@dataclass(frozen=True)
class Tile:
    """`rows` x `vectors` accumulators, for matrices of `dtype`.

    Six rows fill three quarters of the registers, and leave room for a row of B and an element of A:
    6 x 16 floats on AVX2 and NEON, 6 x 64 on AVX-512, 6 x 8 on SSE2.

    With a `pairing`, bfloat16 is multiplied two at a time, as in `pairs`, instead of being widened. It is "native",
    or "emulated", which is slow and lets any processor test the same packing and loops.
    """

    dtype: DType
    vector_bytes: int
    vectors: int
    pairing: str = ""
    rows = 6
    strip_lanes = 8  # the width of a packed strip of A: `rows`, padded so that whole vectors fill it

    @classmethod
    def for_target(cls, dtype: DType) -> Tile:
        cpu = target()
        has_dot = dtype is bfloat16 and {"avx512f", "avx512bf16"} <= cpu.features
        return cls(dtype, cpu.vector_bytes, cpu.vector_registers // 8, "native" if has_dot else "")

    @classmethod
    def from_key(cls, key: str) -> Tile:
        dtype, vector_bytes, vectors, *pairing = key.split("_")
        return cls(as_dtype(dtype), int(vector_bytes), int(vectors), *pairing)

    @property
    def key(self) -> str:
        """The tile as a string, which a kernel takes as a compile-time constant."""
        return f"{self.dtype}_{self.vector_bytes}_{self.vectors}_{self.pairing}".rstrip("_")

    @property
    def unpaired(self) -> Tile:
        return replace(self, pairing="")

    @property
    def step(self) -> int:
        """How far along K one row of a panel goes."""
        return 2 if self.pairing else 1

    @property
    def compute(self) -> DType:
        """The type of packed operands and of sums. Narrow integers wrap the same way in int32."""
        return int32 if self.dtype.kind == "int" and self.dtype.itemsize < 4 else self.dtype.compute

    @property
    def lanes(self) -> int:
        return self.vector_bytes // self.compute.itemsize

    @property
    def has_masks(self) -> bool:
        """Whether any lanes of a load or a store can be left out at no cost, as on AVX-512."""
        return self.vector_bytes == 64

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes
