"""Linear algebra."""

from opsmith.tensor import cross, diagonal, matmul, matrix_transpose, multi_dot, norm

__all__ = ["cross", "diagonal", "matmul", "matrix_transpose", "multi_dot", "norm"]
