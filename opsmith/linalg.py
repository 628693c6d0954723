"""Linear algebra."""

from opsmith.tensor import matmul, norm

__all__ = ["matmul", "norm"]
