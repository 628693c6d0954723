"""Linear algebra."""

from opsmith.tensor import diagonal, matmul, matrix_transpose, norm

__all__ = ["diagonal", "matmul", "matrix_transpose", "norm"]
