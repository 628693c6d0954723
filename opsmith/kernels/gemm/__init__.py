"""Matrix products. Lowerings call `gemm`; a kernel that needs the tile itself calls what is in `routines`."""

from opsmith.kernels.gemm.lowering import gemm

__all__ = ["gemm"]
