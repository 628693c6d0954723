"""What the conformance suite cannot state: errors, degenerate matrices, gauges, free sizes and threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import linalg, to_tensor
from opsmith.static import InputSpec


def drawn(*shape, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if dtype.startswith("complex") else x).astype(dtype)


def adjoint(x):
    return x.conj().mT


def loss(result):
    return sum((r * to_tensor(drawn(*r.shape, dtype=r.dtype, seed=at))).real().sum() for at, r in enumerate(result))


def assert_derivatives(function, array, orders=2):
    """Along one direction, against central differences."""
    direction = to_tensor(drawn(*array.shape, dtype=array.dtype.name, seed=9))

    def derivative(order, shift):
        x = (to_tensor(array) + shift * direction).detach()
        x.stop_gradient = False
        value = loss(function(x))
        for left in reversed(range(order)):
            value = (opsmith.grad(value, x, create_graph=left > 0)[0].conj() * direction).real().sum()
        return value.item()

    for order in range(1, orders + 1):
        difference = (derivative(order - 1, 1e-6) - derivative(order - 1, -1e-6)) / 2e-6
        assert derivative(order, 0.0) == pytest.approx(difference, rel=1e-5, abs=1e-6)


def projectors(values, vectors):
    return values, vectors[..., None, :] * vectors.conj()[..., None, :, :]


def svd_invariants(x, full_matrices=False):
    u, s, vh = linalg.svd(x, full_matrices)
    outer = u[..., :, None, :2] * vh.mT[..., None, :, :2]
    return s, outer, u[..., 2:] @ adjoint(u[..., 2:]), adjoint(vh[..., 2:, :]) @ vh[..., 2:, :]


def qr_invariants(x):
    q, r = linalg.qr(x, "complete")
    return r, q[..., :2], q[..., 2:] @ adjoint(q[..., 2:])


GAUGED = {
    "cholesky": ((2, 3, 4), lambda x: [linalg.cholesky(x @ adjoint(x), upper) for upper in (False, True)]),
    "eigh": ((2, 3, 3), lambda x: projectors(*linalg.eigh(x + adjoint(x)))),
    "eigvalsh": ((3, 3), lambda x: [opsmith._C_ops.eigvalsh(x + adjoint(x), "U", flag)[0] for flag in (False, True)]),
    "eig": ((2, 3, 3), lambda x: projectors(*linalg.eig(x))),
    "eigvals": ((3, 3), lambda x: [linalg.eigvals(x)]),
    "svd": ((2, 4, 3), svd_invariants),
    "full svd, tall": ((4, 2), lambda x: svd_invariants(x, True)),
    "full svd, wide": ((2, 4), lambda x: svd_invariants(x, True)),
    "complete qr": ((4, 2), qr_invariants),
    "wide qr": ((2, 3), linalg.qr),
    "lu": ((3, 4), lambda x: [linalg.lu(x)[0], linalg.lu(x.mT)[0], linalg.lu_solve(x, *linalg.lu(x[:, :3]), "C")]),
    "solvers": ((3, 3), lambda x: [x.inverse(), x.solve(x * x), linalg.triangular_solve(x, x.mT, False, True)]),
    "determinants": ((2, 3, 3), lambda x: [linalg.det(x), x.slogdet()]),
    "pinv": ((3, 4), lambda x: [x.pinv(), x.mT.pinv(0.4), (x @ adjoint(x) - 2 * opsmith.eye(3)).pinv(0.3, True)]),
    "reflections": ((4, 3), lambda x: [linalg.householder_product(x, x[0, :2])]),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", GAUGED)
def test_two_orders_of_derivatives(name, dtype):
    shape, function = GAUGED[name]
    assert_derivatives(function, drawn(*shape, dtype=dtype))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_matrices(dtype):
    a, b = drawn(2, 4, 4, dtype=dtype), drawn(2, 4, 3, dtype=dtype, seed=1)
    h = a @ a.conj().mT
    x, y, z = map(to_tensor, (a, b, h))
    (u, s, vh), (q, r), (w, v), (p, lower, upper) = linalg.svd(y), y.qr(), linalg.eigh(z), linalg.lu_unpack(*y.lu())
    pairs = [
        (u * s[..., None, :] @ vh, b),
        (q @ r, b),
        (v * w[..., None, :] @ adjoint(v), h),
        (p @ lower @ upper, b),
        (z.cholesky(), np.linalg.cholesky(h)),
        (z @ y.cholesky_solve(z.cholesky(True), True), b),
        (x @ x.solve(y), b),
        (linalg.det(x), np.linalg.det(a)),
        (x.slogdet(), np.linalg.slogdet(a)),
        (y.pinv(), np.linalg.pinv(b)),
        (linalg.matrix_norm(y, "nuc"), np.linalg.matrix_norm(b, ord="nuc")),
        (linalg.vector_norm(y, 3), np.linalg.vector_norm(b, ord=3)),
        (linalg.matrix_rank(y), [3, 3]),
        (y[0].corrcoef(), np.corrcoef(b[0])),
        (opsmith.einsum("bij,bjk", x, y), np.einsum("bij,bjk", a, b)),
    ]
    for actual, expected in pairs:
        assert_allclose(actual.numpy(), expected, atol=1e-3 if dtype == "complex64" else 1e-11)


@pytest.mark.parametrize("matrix", [[[1, 2], [2, 4]], [[0, 1, 0], [0, 0, 1], [0, 0, 0]], [[0, 0], [0, 0]], [[0]]])
def test_a_singular_matrix_has_the_gradient_of_its_determinant(matrix):
    array = np.array([matrix, np.eye(len(matrix))], float)
    assert linalg.det(to_tensor(array)).tolist() == [0, 1]
    assert_derivatives(lambda x: [linalg.det(x)], array, orders=1)


def test_a_determinant_survives_partial_products_out_of_range():
    assert linalg.det(to_tensor(np.diag([1e200, 1e200, -1e-200, 1e-200]))).item() == pytest.approx(-1)


def test_equal_singular_values_leave_these_gradients_finite():
    for function in (linalg.pinv, lambda x: x.norm("nuc"), lambda x: (x + x.mT).eigvalsh().sum()):
        assert_derivatives(lambda x, function=function: [function(x)], np.eye(3), orders=1)


BATCH = np.array([np.eye(2), np.ones((2, 2))])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (linalg.inv, "inverse: matrix 1 of the batch is singular"),
        (lambda x: linalg.solve(x[1], x[0]), "solve: the matrix is singular"),
        (linalg.cholesky, "cholesky: matrix 1 of the batch is not positive definite.* order 2"),
        (lambda x: linalg.lstsq(x - x[0], x, driver="gels"), "lstsq: matrix 1 .*full rank"),
        (lambda x: linalg.svd(x / 0.0), "svd: the input holds a NaN or an infinity"),
        (lambda x: linalg.eigh(x / 0.0), "eigh: the input holds a NaN"),
        (lambda x: linalg.eig(x / 0.0), "eig: the input holds a NaN"),
    ],
)
def test_a_failure_is_an_error_eagerly_and_in_a_program(function, message):
    x = to_tensor(BATCH if "lstsq" not in message else np.array([np.zeros((2, 2)), np.diag([1.0, 0])]))
    for form in (function, opsmith.jit.to_static(function)):
        with pytest.raises(np.linalg.LinAlgError, match=message):
            form(x)


def test_a_pivot_out_of_range_is_an_error():
    with pytest.raises(IndexError, match="pivot 3 is not a row from 1 to 2"):
        linalg.lu_unpack(to_tensor(BATCH[0]), to_tensor([3, 2], "int32"))


def test_the_other_triangle_is_never_read():
    x = to_tensor(np.array([[4, np.nan], [2, 5]]))
    assert x.cholesky().tolist() == [[2, 0], [1, 2]]
    assert_allclose(x.eigvalsh().numpy(), np.linalg.eigvalsh([[4, 2], [2, 5]]))


def test_least_squares_of_deficient_rank():
    a, b = np.ones((4, 2)), drawn(4, 1)
    solution, residuals, rank, _ = linalg.lstsq(to_tensor(a), to_tensor(b), driver="gelsd")
    assert_allclose(solution.numpy(), np.linalg.pinv(a) @ b)
    assert (rank.item(), residuals.item()) == (1, pytest.approx(4 * b.var()))


def test_one_program_serves_tall_and_wide_matrices():
    def function(x):
        u, s, vh = linalg.svd(x)
        return [*x.qr(), x.lu()[0], u @ vh, s, x.pinv(), x.cov(), linalg.matrix_exp(x @ x.mT / 9)]

    static = opsmith.jit.to_static(function, input_spec=[InputSpec([None, None], "float64")])
    for shape in ((4, 2), (2, 3)):
        x = to_tensor(drawn(*shape), stop_gradient=False)
        eager, traced = ([*results, *opsmith.grad(loss(results), x)] for results in (function(x), static(x)))
        for actual, expected in zip(traced, eager, strict=True):
            assert_allclose(actual.numpy(), expected.numpy(), atol=1e-10)


@pytest.mark.parametrize("shape", [(40, 24, 24), (261, 261)])
def test_large_work_is_right_and_the_same_on_any_number_of_threads(shape):
    array, before, runs = (
        drawn(*shape, dtype="float32") + 30 * np.eye(shape[-1], dtype="float32"),
        opsmith.get_num_threads(),
        [],
    )
    x = to_tensor(array)
    try:
        for threads in (1, 3):
            opsmith.set_num_threads(threads)
            runs.append([x.inverse(), linalg.triangular_solve(x, x), *linalg.svd(x), *x.qr(), *linalg.eigh(x)])
    finally:
        opsmith.set_num_threads(before)
    for alone, shared in zip(*runs, strict=True):
        assert_array_equal(alone.numpy(), shared.numpy())
    assert_allclose(runs[0][0].numpy(), np.linalg.inv(array), atol=1e-6)
    assert_allclose(np.triu(array) @ runs[0][1].numpy(), array, atol=1e-4)


def test_mixed_precision_leaves_factorisations_in_float32():
    x = to_tensor(drawn(3, 3, dtype="float32"))

    def results():
        return [x.inverse(), x.pinv(), x.matrix_power(-2), x.cholesky_inverse(), x.householder_product(x[0])]

    with opsmith.amp.auto_cast(level="O2", dtype="bfloat16"):
        mixed = results()
    for actual, expected in zip(mixed, results(), strict=True):
        assert_array_equal(actual.numpy(), expected.numpy(), strict=True)


def test_low_rank_factors_recover_a_matrix_of_that_rank():
    array = drawn(2, 30, 3) @ drawn(2, 3, 12, seed=1)
    for x, (u, s, v) in (
        (array - 1, linalg.svd_lowrank(to_tensor(array), 4, M=to_tensor(np.ones(12)))),
        (array.mT - array.mT.mean(-2, keepdims=True), linalg.pca_lowrank(to_tensor(array.mT), 4)),
    ):
        assert s.shape == [2, 4]
        assert_allclose((u * s[..., None, :] @ v.mT).numpy(), x, atol=1e-10)
