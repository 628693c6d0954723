"""Factorisations and solvers that do more than call their op."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.core.mode import casting, mode
from opsmith.runtime.eager.methods import as_operand, method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.autocast import OFF
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import to_tensor
from opsmith.tensor.manipulation import rank_of
from opsmith.tensor.reduction import norm, singular_values

__all__ = ["eigvalsh"]

_INFINITY = float("inf")


def _size(x: Tensor, axis: int) -> int | Tensor:
    return x.shape[axis] if x.shape[axis] >= 0 else _C_ops.shape(x)[axis]


def _adjoint(x: Tensor) -> Tensor:
    return (_C_ops.conj(x) if x.dtype.is_complex else x).mT


def _needs_gradient(x: Tensor) -> bool:
    return isinstance(x, TensorBase) and mode.grad_enabled and not x.stop_gradient


@method
def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None) -> Tensor:
    """The solution of `x @ out = y`, or of `out @ x = y` unless `left`. A singular x is an error."""
    if left:
        return named(_C_ops.solve(x, y), name)
    if min(rank_of("solve", x), rank_of("solve", y)) < 2:
        raise ValueError(f"solve: with left=False, x and y must be matrices, got shapes {x.shape} and {y.shape}")
    sides = _C_ops.unsqueeze(y.mT, [0]) if y.ndim == x.ndim - 1 else y.mT  # or it might be taken for vectors
    return named(_C_ops.solve(x.mT, sides).mT, name)


@method
def lstsq(
    x: Tensor, y: Tensor, rcond: float | None = None, driver: str | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The least-squares solution of `x @ out = y`, its squared residuals, and the rank and singular values of x.

    `driver` is LAPACK's "gelsy" (the default), "gels", "gelsd" or "gelss". What it does not give is empty.
    """
    if rcond is None:
        rcond = (1e-15 if x.dtype == "float64" else 1e-7) * max([1, *x.shape[-2:]])
    return named(_C_ops.lstsq(x, y, rcond, driver or "gelsy"), name)


@method
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> tuple[Tensor, Tensor] | Tensor:
    """q with orthonormal columns and an upper triangle r. "complete" makes q square, and "r" gives r alone."""
    q, r = _C_ops.qr(x, mode)
    return named(r, name) if mode == "r" else named((q, r), name)


@method
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """The LU factors in one matrix and the pivots, from 1. `get_infos` adds the first pivot that is zero, or else 0."""
    return named(_C_ops.lu(x, pivot)[: 3 if get_infos else 2], name)


@method
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is x."""
    inverse = _C_ops.inverse(x)
    with casting(OFF):
        return named(inverse @ _adjoint(inverse) if upper else _adjoint(inverse) @ inverse, name)


@method
def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The complex eigenvalues of any square matrix, in no set order."""
    return named(_C_ops.eig(x)[0] if _needs_gradient(x) else _C_ops.eigvals(x), name)


@method
def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix, of which it reads one triangle."""
    return named(_C_ops.eigvalsh(x, UPLO, not _needs_gradient(x))[0], name)


def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    return named(singular_values(x), name)


def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """The matrix exponential. For a 0-d tensor it is `exp`."""
    x = x if isinstance(x, TensorBase) else to_tensor(x)
    return named(_C_ops.matrix_exp(x) if x.ndim else _C_ops.exp(x), name)


def matrix_rank(
    x: Tensor,
    tol: float | Tensor | None = None,
    hermitian: bool = False,
    atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """How many singular values exceed `tol`, or both `atol` and `rtol` times the largest.

    Unless a positive absolute tolerance is given, `rtol` is by default the longer side times the dtype's epsilon.
    """

    def bound(value: float | Tensor) -> Tensor:
        return value if isinstance(value, TensorBase) else as_operand(float(value), x.dtype.real, x)

    rank_of("matrix_rank", x)
    if tol is None:
        absolute, relative = bound(0 if atol is None else atol), None if rtol is None else bound(rtol)
        return named(_C_ops.matrix_rank_atol_rtol(x, absolute, relative, hermitian), name)
    if atol is not None or rtol is not None:
        raise ValueError("matrix_rank: give `tol`, or `atol` and `rtol`, but not both")
    return named(_C_ops.matrix_rank_tol(x, bound(tol), False, hermitian), name)


@method
def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """The condition number: the matrix norm p of x, times that of its inverse. For 2 and -2, x need not be square."""
    if p not in (None, 2, -2, "fro", "nuc", 1, -1, _INFINITY, -_INFINITY):
        raise ValueError(f"cond: p must be 'fro', 'nuc', 1, -1, 2, -2, inf, -inf or None, got {p!r}")
    if rank_of("cond", x) < 2:
        raise ValueError(f"cond: x must have at least 2 axes, got shape {x.shape}")
    if p in (None, 2, -2):
        values = singular_values(x)
        if not values.shape[-1]:
            return named(_C_ops.sum(values, -1), name)
        return named(values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1], name)
    inverse = _C_ops.inverse(x)
    order = p if x.shape[-1] else "fro"
    return named(norm(x, order, [-2, -1]) * norm(inverse, order, [-2, -1]), name)


@method
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The leading columns of the product of the reflections `1 - tau[i] * v @ v.mT.conj()`.

    Each v is column i of x below the diagonal, under a one.
    """
    shapes = f"got shapes {x.shape} and {tau.shape}"
    if rank_of("householder_product", x) < 2 or rank_of("householder_product", tau) != x.ndim - 1:
        raise ValueError(f"householder_product: x needs at least 2 axes, and tau one fewer, {shapes}")
    if 0 <= x.shape[-2] < x.shape[-1] or 0 <= x.shape[-1] < tau.shape[-1]:
        raise ValueError(f"householder_product: x must not be wider than tall, nor narrower than tau is long, {shapes}")
    if x.dtype is not tau.dtype or any(
        a != b and min(a, b) >= 0 for a, b in zip(x.shape, tau.shape[:-1], strict=False)
    ):
        raise ValueError(f"householder_product: x and tau must have one dtype and batch, got {x.meta} and {tau.meta}")
    # All the reflections at once are 1 - v t v^H, with a triangle t (Schreiber and Van Loan, 1989).
    count, identity = _size(tau, -1), _C_ops.eye(_size(x, -2), _size(x, -1), x.dtype, place_of(x))
    with casting(OFF):
        v = (_C_ops.tril(x, -1) + identity)[..., :count]
        scaled = tau[..., None] * _adjoint(v)
        return named(
            identity - v @ _C_ops.triangular_solve(scaled @ v, scaled[..., : _size(x, -1)], True, False, True), name
        )


@method
def ormqr(
    x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False, name: str | None = None
) -> Tensor:
    """`householder_product(x, tau)`, or its transpose, times y. Unless `left`, y comes first."""
    q = householder_product(x, tau)
    return named(_C_ops.matmul(q, y, transpose) if left else _C_ops.matmul(y, q, False, transpose), name)


@method
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """u, s and v for about the q largest singular values of `x - M`, from a random sketch (Halko et al., 2011).

    Each of the `niter` rounds of subspace iteration makes them more exact. q is at most 6 by default.
    """
    if not isinstance(x, TensorBase) or x.ndim < 2:
        raise ValueError("svd_lowrank: x must be a tensor with at least 2 axes")
    least = min((size for size in x.shape[-2:] if size >= 0), default=1 << 31)
    q = min(6, least) if q is None else q
    if q < 0 or q > least > 0 or niter < 0:
        raise ValueError(f"svd_lowrank: q must be from 0 to {least} and niter at least 0, got {q} and {niter}")
    a = x if M is None else x - _C_ops.expand_as(M, x)
    with casting(OFF):
        sketch = _C_ops.gaussian([_size(a, -1), q], 0.0, 1.0, 0, a.dtype.real, place_of(a))
        basis = _C_ops.qr(a @ _C_ops.cast(sketch, a.dtype))[0]
        for _ in range(niter):
            basis = _C_ops.qr(a @ _C_ops.qr(_adjoint(a) @ basis)[0])[0]
        u, s, vh = _C_ops.svd(_adjoint(basis) @ a)
        return named((basis @ u, s, _adjoint(vh)), name)


@method
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. The columns of v are the principal directions."""
    mean = _C_ops.mean(x, -2, True) if center and isinstance(x, TensorBase) and x.ndim > 1 else None
    return svd_lowrank(x, q, niter, mean, name)
