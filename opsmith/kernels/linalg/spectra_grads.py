# mypy: no-warn-return-any
"""The gradients of eigenvalues and singular values (Giles, 2008; Townsend, 2016).

Those of the vectors divide by the gaps between the values, so they are not finite where two are equal.
"""

from __future__ import annotations

from opsmith.kernels.linalg.algebra import adjoint, conj, eye_like, is_square, real, size
from opsmith.kernels.linalg.factors import leading_columns
from opsmith.kernels.meta import Ops
from opsmith.runtime import composite
from opsmith.runtime.tensor import Tensor


def _over_gaps(ops: Ops, x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, and zero on the diagonal."""
    gaps = values[..., None, :] - values[..., None]
    identity = eye_like(ops, gaps)
    return x * (1 - identity) / (gaps + identity)


def _on_diagonal(ops: Ops, values: Tensor, like: Tensor) -> Tensor:
    return eye_like(ops, like) * values[..., None, :]


def _skew(ops: Ops, basis: Tensor, grad: Tensor) -> Tensor:
    product = ops.matmul(adjoint(ops, basis), grad)
    return product - adjoint(ops, product)


@composite
def eigh_grad(ops: Ops, w: Tensor, v: Tensor, w_grad: Tensor, v_grad: Tensor | None) -> Tensor:
    """It is Hermitian, as the input is taken to be."""
    scaled = v * w_grad[..., None, :]
    if v_grad is not None:
        scaled = scaled + ops.matmul(v, _over_gaps(ops, _skew(ops, v, v_grad), 2 * w))
    return ops.matmul(scaled, adjoint(ops, v))


@composite
def eigvalsh_grad(
    ops: Ops, x: Tensor, w: Tensor, v: Tensor, w_grad: Tensor, v_grad: Tensor | None, uplo: str, is_test: bool
) -> Tensor:
    if is_test:
        v, v_grad = ops.eigh(x, uplo)[1], None
    return eigh_grad(ops, w, v, w_grad, v_grad)


@composite
def eig_grad(ops: Ops, x: Tensor, w: Tensor, v: Tensor, w_grad: Tensor, v_grad: Tensor | None) -> Tensor:
    """For a loss that does not depend on the phases of the vectors."""
    vh, inner = adjoint(ops, v), _on_diagonal(ops, w_grad, v)
    if v_grad is not None:
        along = real(ops, ops.sum(conj(ops, v) * v_grad, -2, None, True))  # the vectors keep their length
        inner = inner + _over_gaps(ops, ops.matmul(vh, v_grad - v * along), conj(ops, w))
    grad = ops.solve(vh, ops.matmul(inner, vh))
    return grad if x.dtype.is_complex else real(ops, grad)


@composite
def svdvals_grad(ops: Ops, x: Tensor, s_grad: Tensor) -> Tensor:
    u, _, vh = ops.svd(x)
    return ops.matmul(u * s_grad[..., None, :], vh)


@composite
def svd_grad(
    ops: Ops,
    u: Tensor,
    s: Tensor,
    vh: Tensor,
    u_grad: Tensor | None,
    s_grad: Tensor,
    vh_grad: Tensor | None,
    full_matrices: bool,
) -> Tensor:
    k, v = size(ops, s, -1), adjoint(ops, vh)
    if u_grad is None and vh_grad is None:
        return ops.matmul(u[..., :k] * s_grad[..., None, :], vh[..., :k, :])
    u_grad = ops.full_like(u, 0) if u_grad is None else u_grad
    v_grad = ops.full_like(v, 0) if vh_grad is None else adjoint(ops, vh_grad)
    if full_matrices:
        (u, u_grad), (v, v_grad) = leading_columns(ops, u, u_grad, k), leading_columns(ops, v, v_grad, k)
    across, down = s[..., None, :], s[..., None]
    left, right, sums = _skew(ops, u, u_grad), _skew(ops, v, v_grad), across + down
    inner = _over_gaps(ops, (left * across + down * right) / (sums + eye_like(ops, sums)), s)
    inner = inner + _on_diagonal(ops, s_grad, sums)
    if u.dtype.is_complex:  # a pair of vectors turns in opposite ways with the phase of its value
        inner = inner + eye_like(ops, sums) * (left - right) / (4 * across)
    scaled = ops.matmul(u, inner)
    if not is_square(u):
        scaled = scaled + outside_span(ops, u, u_grad) / across
    grad = ops.matmul(scaled, adjoint(ops, v))
    return grad if is_square(v) else grad + ops.matmul(u / across, adjoint(ops, outside_span(ops, v, v_grad)))


def outside_span(ops: Ops, basis: Tensor, x: Tensor) -> Tensor:
    """The part of each column of x that is orthogonal to these orthonormal columns."""
    return x - ops.matmul(basis, ops.matmul(adjoint(ops, basis), x))
