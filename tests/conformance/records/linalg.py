"""Linear algebra. References are SciPy's functions on one matrix at a time, or the identities that define a result."""

import numpy as np
import scipy.linalg
from scipy.spatial import distance

from tests.conformance.kit import N, T, case, given, record

REALS = {"dtypes": ("float32", "float64"), "tolerance": 10, "sizes": (0, 1, 5)}
HERMITIAN = {"gradient": "it is that of a Hermitian input, which tests/linalg checks"}
PHASES = {"gradient": "it holds for a loss that ignores the vectors' phases, which tests/linalg checks"}


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def separated(rng, shape):
    """Matrices whose singular values lie apart, from 1 to 2."""
    u, s, vh = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    return u * np.linspace(2, 1, s.shape[-1]) @ vh


def positive_definite(rng, shape):
    x = separated(rng, shape)
    return x @ adjoint(x)


def dominant(rng, shape):
    """Each triangle is well-conditioned, and elimination swaps no rows."""
    return rng.uniform(-0.3, 0.3, shape) + 2 * np.eye(*shape[-2:])


def A(*shape, domain=separated):
    return T(*shape, domain=domain)


def each(function, *arrays, shape):
    """`function` on each matrix of the broadcast batch, giving results of `shape`."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
    arrays = [np.broadcast_to(x, batch + x.shape[-2:]) for x in arrays]
    results = [function(*(x[at] for x in arrays)) for at in np.ndindex(batch)]
    return np.array(results, None if results else np.result_type(*arrays)).reshape(batch + tuple(shape))


def close(a, b):
    np.testing.assert_allclose(a, b, atol=1e-4)


def solve(x, y):
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return solve(x, y[..., None])[..., 0]
    return each(scipy.linalg.solve, x, y, shape=y.shape[-2:])


def triangular_solve(x, y, upper, transpose=False, unitriangular=False):
    def one(a, b):
        return scipy.linalg.solve_triangular(a, b, int(transpose), not upper, unitriangular)

    return each(one, x, y, shape=y.shape[-2:])


def cholesky_solve(x, y, upper):
    return each(lambda b, factor: scipy.linalg.cho_solve((factor, not upper), b), x, y, shape=x.shape[-2:])


record(
    "solve",
    solve,
    case(A(N, 3, 3), T(N, 3, 2)),
    case(A(2, 1, 2, 2), T(1, 3, 2, 1)),
    case(A(3, 3), T(2, 3, N)),
    case(A(2, 3, 3), T(3)),
    case(A(2, 3, 3), T(2, 3)),
    **REALS,
)
record(
    "triangular_solve",
    triangular_solve,
    case(A(N, 3, 3, domain=dominant), T(3, 2)),
    case(A(3, 3, domain=dominant), T(2, 3, N), False, True),
    case(A(3, 3, domain=dominant), T(3, 2), True, True, True),
    case(A(3, 3, domain=dominant), T(3, 2), False, False, True),
    **REALS,
)
record(
    "cholesky_solve",
    cholesky_solve,
    case(T(N, 3, 2), A(3, 3, domain=dominant)),
    case(T(3, 1), A(2, 3, 3, domain=dominant), True),
    **REALS,
)
record("inverse", lambda x: each(scipy.linalg.inv, x, shape=x.shape[-2:]), case(A(N, 3, 3)), case(A(N, N)), **REALS)
record(
    "cholesky",
    lambda x, upper: each(lambda a: scipy.linalg.cholesky(a, not upper), x, shape=x.shape[-2:]),
    case(A(N, 3, 3, domain=positive_definite)),
    case(A(N, N, domain=positive_definite), True),
    skip=HERMITIAN,
    **REALS,
)


def lstsq(x, y, rcond, driver):
    (rows, columns), batch = x.shape[-2:], x.shape[:-2]
    solution, nothing = np.linalg.pinv(x) @ y, np.zeros(0)
    return (
        solution,
        np.square(x @ solution - y).sum(-2) if rows > columns and driver != "gelsy" else nothing,
        np.zeros(0, "int64") if driver == "gels" else np.full(batch, min(rows, columns), "int32"),
        np.linalg.svd(x, compute_uv=False) if driver in ("gelsd", "gelss") else nothing,
    )


record(
    "lstsq",
    lstsq,
    case(A(N, 4, 2), T(N, 4, 3), 1e-6, "gelsd"),
    case(A(N, 2), T(N, 1), 1e-6, "gelsy"),
    case(A(4, 2), T(4, 2), 1e-6, "gels"),
    case(A(2, 4), T(2, 2), 1e-6, "gelss"),
    **REALS,
)


def is_qr(out, x, mode):
    q, r = out
    inner = x.shape[-2] if mode == "complete" else min(x.shape[-2:])
    assert r.shape == (*x.shape[:-2], inner, x.shape[-1]) and (r == np.triu(r)).all()
    close(adjoint(r) @ r, adjoint(x) @ x)
    if mode != "r":
        close(q @ r, x)
        close(adjoint(q) @ q - np.eye(inner), 0)


record(
    "qr",
    None,
    case(A(N, 3, 2)),
    case(A(N, 3)),
    case(A(2, 4), "complete"),
    case(A(3, 2), "r"),
    case(A(3, 2), "complete").no_grad(),
    check=is_qr,
    **REALS,
)


def swapped(x, pivots, reverse=False):
    x = np.broadcast_to(x, np.broadcast_shapes(x.shape[:-2], pivots.shape[:-1]) + x.shape[-2:]).copy()
    pivots = np.broadcast_to(pivots, x.shape[:-2] + pivots.shape[-1:])
    for at in np.ndindex(x.shape[:-2]):
        for row, other in list(enumerate(pivots[at] - 1))[:: -1 if reverse else 1]:
            x[at][[row, other]] = x[at][[other, row]]
    return x


def lu_unpack(x, y, unpack_ludata=True, unpack_pivots=True):
    rows, least, nothing = x.shape[-2], min(x.shape[-2:]), np.zeros(0, x.dtype)
    factors = np.tril(x[..., :least], -1) + np.eye(rows, least), np.triu(x[..., :least, :])
    permutation = swapped(np.eye(rows, dtype=x.dtype), y).swapaxes(-1, -2)
    return permutation if unpack_pivots else nothing, *(factors if unpack_ludata else (nothing, nothing))


def is_lu(out, x):
    p, lower, upper = lu_unpack(*out[:2])
    close(p @ lower @ upper, x)
    assert (abs(lower) <= 2**0.5).all() and not out[2].any()


def lu_solve(b, lu, pivots, trans):
    p, lower, upper = lu_unpack(lu, pivots)
    x = p @ lower @ upper
    return np.linalg.solve({"N": x, "T": x.swapaxes(-1, -2), "C": adjoint(x)}[trans], b)


PIVOTS, TWO_PIVOTS = np.array([2, 3, 3], "int32"), np.array([[2, 2], [3, 3]], "int32")
record("lu", None, case(A(N, 3, 3)), case(A(N, 2)), case(A(2, 4)), check=is_lu, **REALS)
record("swap_rows", swapped, case(T(N, 3, 2), PIVOTS), case(T(3, N), TWO_PIVOTS, True), **REALS)
record(
    "lu_unpack",
    lu_unpack,
    case(T(3, 4), PIVOTS),
    case(T(2, 3, 2), TWO_PIVOTS, True, False),
    case(T(3, 3), PIVOTS, False).no_grad(),
    **REALS,
)
record("lu_solve", lu_solve, *(case(T(N, 3, 2), A(3, 3, domain=dominant), PIVOTS, trans) for trans in "NTC"), **REALS)


def expansion(x):
    """The determinant by minors, along the first row."""
    minors = (x[..., 0, j] * (-1) ** j * expansion(np.delete(x[..., 1:, :], j, -1)) for j in range(x.shape[-1]))
    return sum(minors) if x.shape[-1] else np.ones(x.shape[:-2], x.dtype)


record("det", lambda x: np.asarray(expansion(x)), case(A(N, 3, 3)), case(A(N, N)), **REALS)
record(
    "slogdet",
    lambda x: np.stack([np.sign(expansion(x)), np.log(abs(expansion(x)))]),
    case(A(N, 3, 3)),
    case(A(N, N)),
    **REALS,
)


def hermitian(x, uplo):
    x = x if uplo == "L" else adjoint(x)
    return np.tril(x, -1) + adjoint(np.tril(x, -1)) + x.real * np.eye(x.shape[-1])


def is_eigh(out, x, uplo):
    (w, v), x = out, hermitian(x, uplo)
    close(w, np.sort(np.linalg.eigvals(x).real))
    if v.ndim > 1:
        close(v * w[..., None, :] @ adjoint(v), x)
        close(adjoint(v) @ v - np.eye(x.shape[-1]), 0)


def are_eigenvalues(out, x):
    """The sums of their powers fix them."""
    assert out.shape == x.shape[:-1]
    for power in range(1, x.shape[-1] + 1):
        close((out**power).sum(-1) / 2**power, np.linalg.matrix_power(x / 2, power).trace(0, -2, -1))


def is_eig(out, x):
    w, v = out
    are_eigenvalues(w, x)
    close(x @ v, v * w[..., None, :])
    close(np.linalg.norm(v, axis=-2), 1)


def svdvals(x):
    squares = np.linalg.eigvalsh(x @ adjoint(x))
    return np.sqrt(squares[..., ::-1][..., : min(x.shape[-2:])])


def is_svd(out, x, full_matrices):
    (u, s, vh), least = out, min(x.shape[-2:])
    close(s, svdvals(x))
    close(u[..., :least] * s[..., None, :] @ vh[..., :least, :], x)
    for basis, side in zip((u, adjoint(vh)), x.shape[-2:], strict=True):
        close(adjoint(basis) @ basis - np.eye(side if full_matrices else least), 0)


record(
    "eigh",
    None,
    case(A(N, 3, 3)),
    case(A(N, N), "U"),
    check=lambda out, x, UPLO: is_eigh(out, x, UPLO),
    out_dtype="any",
    skip=HERMITIAN,
    **REALS,
)
record(
    "eigvalsh",
    None,
    case(A(N, 3, 3)),
    case(A(N, N), "U", True),
    check=is_eigh,
    out_dtype="any",
    skip=HERMITIAN,
    **REALS,
)
record("eig", None, case(A(N, 3, 3)), case(A(N, N)), check=is_eig, out_dtype="any", skip=PHASES, **REALS)
record("eigvals", None, case(A(N, 3, 3)), case(A(N, N)), check=are_eigenvalues, out_dtype="any", **REALS)
record(
    "svd",
    None,
    case(A(N, 3, 2)),
    case(A(N, 4)),
    case(A(3, 3), True),
    case(A(N, 2), True).no_grad(),
    check=is_svd,
    out_dtype="any",
    **REALS,
)
record("svdvals", svdvals, case(A(N, 3, 2)), case(A(N, 4)), **REALS)


def rank(x, hermitian, atol=0.0, rtol=0.0):
    values = abs(np.linalg.eigvalsh(x)) if hermitian else np.linalg.svd(x, compute_uv=False)
    return np.asarray((values > np.maximum(atol, rtol * values.max(-1, initial=0))[..., None]).sum(-1))


DEFICIENT = given([[1, 2, 3], [2, 4, 6], [1, 0, 1]])
record(
    "matrix_rank",
    lambda x, tol, use_default_tol, hermitian: rank(x, hermitian, 1e-5 if use_default_tol else tol),
    case(A(N, 3, 4), 1.25, False),
    case(DEFICIENT, 100.0),
    case(DEFICIENT, 1.0, False, True),
    **REALS,
)
record(
    "matrix_rank_tol",
    lambda x, atol_tensor, hermitian: rank(x, hermitian, atol_tensor),
    case(A(N, 1, 3, 4), given([0.5, 1.25, 3]), False),
    **REALS,
)
record(
    "matrix_rank_atol_rtol",
    lambda x, atol, rtol, hermitian: rank(x, hermitian, atol, 1e-6 if rtol is None else rtol),
    case(A(N, 1, 4, 3), given([0, 1.75]), given(0.6)),
    case(DEFICIENT, given([0, 2]), None),
    **REALS,
)


def series(x):
    term = total = np.zeros_like(x) + np.eye(x.shape[-1])
    for order in range(1, 40):
        term = term @ x / order
        total = total + term
    return total


record(
    "matrix_power", lambda x, n: np.linalg.matrix_power(x, n), *(case(A(N, 2, 2), n) for n in (-3, 0, 1, 6)), **REALS
)
record("matrix_exp", series, case(A(N, 3, 3)), case(A(N, N)), **REALS)
record(
    "pinv",
    lambda x, rcond, hermitian: np.linalg.pinv(x, rcond, hermitian),
    case(A(N, 3, 2)),
    case(A(N, 4), 0.6),
    case(A(3, 3, domain=positive_definite), 0.3, True).no_grad(),
    **REALS,
)

# Products

PRODUCTS = {"dtypes": ("float16", "float32", "float64"), "tolerance": 4, "sizes": (0, 1, 17)}


def epilogue(x, y, bias, trans_x, trans_y, activation):
    z = (x.T if trans_x else x) @ (y.T if trans_y else y) + bias
    gate = z > 0 if activation == "relu" else (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2
    return (z, None) if activation == "none" else (z * gate, z)


def scaled_sum(input, x, y, beta, alpha):
    return beta * input + alpha * (x @ y)


record("bmm", np.matmul, case(T(N, 2, 3), T(N, 3, 4)), **PRODUCTS)
record("mv", np.matmul, case(T(N, 3), T(3)), **PRODUCTS)
record("dot", lambda x, y: np.asarray((x * y).sum(-1)), case(T(N), T(N)), case(T(N, 3), T(N, 3)), **PRODUCTS)
record("addmm", scaled_sum, case(T(N, 4), T(N, 3), T(3, 4), 0.5, -2.0), case(T(4), T(2, 3), T(3, 4)), **PRODUCTS)
record("baddbmm", scaled_sum, case(T(N, 2, 4), T(N, 2, 3), T(N, 3, 4), 0.5, -2.0), **PRODUCTS)
record(
    "fused_gemm_epilogue",
    epilogue,
    case(T(N, 2, 3), T(3, 4), T(4), False, False, "gelu"),
    case(T(3, 2), T(4, 3), T(4), True, True, "relu"),
    case(T(2, 3), T(3, 4), T(4), False, False, "none"),
    **PRODUCTS,
)
record(
    "trace",
    lambda x, offset, axis1, axis2: np.asarray(x.diagonal(offset, axis1, axis2).sum(-1)),
    case(T(N, 3)),
    case(T(3, N, 4), -1, 2, 0),
    **PRODUCTS,
)
record(
    "einsum",
    lambda x, equation: (np.asarray(np.einsum(equation, *x)), ..., ...),
    case([T(N, 2, 3), T(3, 4), T(4)], "...ij,jk,k->...i"),
    case([T(N, N, 2), T(1, 2)], "iij,ij"),
    **PRODUCTS,
)


def cdist(x, y, p):
    return each(lambda a, b: distance.cdist(a, b, "minkowski", p=p), x, y, shape=(x.shape[-2], y.shape[-2]))


def normalised(x, axis, epsilon):
    length = np.sqrt((x * x).sum(axis, keepdims=True) + epsilon)
    return x / length, length


record(
    "cdist",
    cdist,
    case(T(N, 3), T(2, 4, 3)),
    case(T(N, 3), T(4, 3), 2.0, "use_mm_for_euclid_dist"),
    case(T(2, 3), T(4, 3), 3.0),
    **REALS,
)
record("pdist", lambda x, p: distance.pdist(x, "minkowski", p=p), case(T(N, 3), 3.0), **REALS)
record("euclidean_pdist", lambda x: distance.pdist(x), case(T(N, 3)), case(T(20, 2)), **REALS)
record("norm", normalised, case(T(N, 3), 1, 0.25, False), **REALS)
