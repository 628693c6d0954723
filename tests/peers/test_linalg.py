"""Linear algebra and products, over their documented options."""

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, compare_function, observe, rounds

INFINITY = float("inf")
MODES = "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
EQUATIONS = {
    "ij,jk": [(2, 3), (3, 4)],
    "bij,bjk->bik": [(2, 3, 4), (2, 4, 2)],
    "...ij,...j->...i": [(2, 1, 3, 4), (3, 4)],
    "ii->i": [(3, 3)],
    "iji": [(3, 2, 3)],
    "i,j -> ji": [(2,), (3,)],
    "ab,bc,cd->da": [(2, 3), (3, 4), (4, 2)],
    "ij->": [(2, 3)],
}


def matrices(d, rows=None, columns=None, batch=None):
    """Their singular values lie apart, from 1 to 2."""
    shape = [*(d.shape(0, 1) if batch is None else batch), rows or d.between(2, 4), columns or d.between(2, 4)]
    u, s, vh = np.linalg.svd(d.floats(shape), full_matrices=False)
    return (u * np.linspace(2, 1, s.shape[-1]) @ vh).astype(d.dtype)


def square(d, batch=None):
    size = d.between(2, 4)
    return matrices(d, size, size, batch)


def positive(d, batch=None):
    x = square(d, batch)
    return x @ x.mT


def one_or_fixed(d, draw):
    """Paddle's gradients of eigenvalues and singular values are wrong, or fail, for a batch."""
    return draw(d, batch=[]) if d.flag() else Fixed(draw(d))


def sides(d, x):
    return d.floats([*x.shape[:-1], d.between(1, 3)])


def solve(d):
    x = square(d)
    return d.pick(call(x, sides(d, x)), call(x, d.floats(x.shape[-1:])), call(x, sides(d, x).mT.copy(), left=False))


def triangular_solve(d):
    x, options = positive(d), d.some(upper=d.flag(), transpose=d.flag(), unitriangular=d.flag())
    # Paddle gives a gradient to elements of a unit triangle that it never reads.
    return call(Fixed(x) if options.get("unitriangular") else x, sides(d, x), **options)


def cholesky_solve(d):
    factor, upper = np.linalg.cholesky(positive(d)), d.flag()
    return call(sides(d, factor), factor.mT.copy() if upper else factor, upper)


def lstsq(d):
    x = matrices(d, batch=d.pick([], [3]))  # Paddle drops a batch of one
    return call(Fixed(x), Fixed(sides(d, x)), **d.some(rcond=1e-5, driver=d.pick("gels", "gelsy", "gelsd", "gelss")))


def matrix_rank(d):
    x, hermitian = Fixed(positive(d, [2])), d.flag()
    bound = Fixed(d.floats([d.pick(1, 2)], 0.5, 4))
    options = d.pick({}, {"tol": 1.5}, {"tol": bound}, {"atol": bound}, {"rtol": 0.3}, {"atol": 1.2, "rtol": 0.7})
    return call(x, hermitian=hermitian, **options)


def cov(d):
    x, rowvar = d.floats([3, 5]), d.flag()
    count = x.shape[rowvar]
    weights = d.some(fweights=d.ints([count], 1, 3), aweights=Fixed(d.floats([count], 0.5, 2)))
    return call(x if d.between(0, 3) or not rowvar else x[0], rowvar, d.flag(), **weights)


def ormqr(d):
    x, tau, left = Fixed(d.floats([2, 3, 3], -1, 1)), Fixed(d.floats([2, 3], 0, 1)), d.flag()
    return call(x, tau, d.floats([2, 3, 2] if left else [2, 2, 3]), left, d.flag())


def einsum(d):
    equation = d.pick(*EQUATIONS)
    return call(equation, *map(d.floats, EQUATIONS[equation]))


def tensordot(d):
    axes = d.pick(0, 1, 2, [], [1], [[0, 2]], [[0, 1], [1]], ([2, 0], [0, 1]))
    return call(d.floats([3, 3, 3]), d.floats([3, 3, 3]), axes if axes != [[0, 1], [1]] else [[0, 2], [1]])


def matrix_norm(d):
    p = d.pick("fro", "nuc", 1, -1, 2, -2, INFINITY, -INFINITY)
    return call(d.floats([3, 4, 3]), p, d.pick([0, 1], [-2, -1], [2, 0]), d.flag())


def scaled_sum(*batch):
    return lambda d: call(
        *map(d.floats, [[*batch, d.pick(1, 2), 4], [*batch, 2, 3], [*batch, 3, 4]]), **d.some(beta=0.5, alpha=-2.0)
    )


FUNCTIONS = {
    "linalg.solve": solve,
    "linalg.triangular_solve": triangular_solve,
    "linalg.cholesky_solve": cholesky_solve,
    "linalg.cholesky": lambda d: call(positive(d), d.flag()),
    "linalg.cholesky_inverse": lambda d: call(np.linalg.cholesky(positive(d, [])), d.flag()),
    "linalg.lstsq": lstsq,
    **{f"linalg.{name}": lambda d: call(square(d)) for name in ("inv", "det", "slogdet", "matrix_exp")},
    "linalg.matrix_power": lambda d: call(square(d), d.between(-3, 4)),
    "linalg.qr": lambda d: d.pick(call(matrices(d)), call(Fixed(matrices(d)), d.pick("r", "complete"))),
    "linalg.lu": lambda d: call(matrices(d), get_infos=d.flag()),
    "linalg.eigvalsh": lambda d: call(one_or_fixed(d, positive), d.pick("L", "U")),
    "linalg.svdvals": lambda d: call(one_or_fixed(d, matrices)),
    "linalg.pinv": lambda d: d.pick(
        call(matrices(d)), call(matrices(d), 0.6), call(one_or_fixed(d, positive), hermitian=True)
    ),
    "linalg.matrix_rank": matrix_rank,
    "linalg.cond": lambda d: call(square(d), d.pick(None, "fro", "nuc", 1, -1, 2, -2, INFINITY, -INFINITY)),
    "linalg.matrix_norm": matrix_norm,
    "linalg.vector_norm": lambda d: call(
        d.floats([2, 3, 4]), d.pick(1, 2, 3.5, INFINITY), d.pick(None, 1, [0, 2], [0, 1, 2]), d.flag()
    ),
    "linalg.cov": cov,
    "linalg.corrcoef": lambda d: call(Fixed(d.floats([3, 5])), d.flag()),
    "linalg.householder_product": lambda d: call(
        Fixed(d.floats([2, 4, 3], -1, 1)), Fixed(d.floats([2, d.between(1, 3)], 0, 1))
    ),
    "linalg.ormqr": ormqr,
    "vecdot": lambda d: call(d.floats([2, 3]), d.floats([d.pick(1, 2), 3]), d.axis(2)),
    "einsum": einsum,
    "tensordot": tensordot,
    "inner": lambda d: call(d.floats([*d.shape(0, 2), 3]), d.floats(d.pick([3], [2, 3], [], [1]))),
    "addmm": scaled_sum(),
    "baddbmm": scaled_sum(2),
    "cdist": lambda d: call(
        d.floats([2, d.pick(3, 30), 4]), d.floats([5, 4]), d.pick(1.0, 2.0, 2.0, 3.0, INFINITY), d.pick(*MODES)
    ),
    "pdist": lambda d: call(d.floats([4, 3]), d.pick(1.0, 2.0, INFINITY)),
    "_C_ops.norm": lambda d: call(Fixed(d.floats([3, 4])), d.axis(2), 0.25, False),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_function(path):
    compare_function(path, FUNCTIONS[path])


def squared_svd(linalg, x):
    u, s, vh = linalg.svd(x)
    return u * u, s, vh * vh


def squared_eigh(linalg, x, triangle):
    w, v = linalg.eigh(x, triangle)
    return w, v * v


def eig_sizes(linalg, x):
    w, v = linalg.eig(x)
    return w.abs().sum(-1), (v.abs() * w.real().unsqueeze(-2)).sum(-1), linalg.eigvals(x.detach()).abs().sum(-1)


def lu_unpack(linalg, x):
    p, lower, upper = linalg.lu_unpack(*linalg.lu(x))
    return p.detach(), lower, upper


def lu_solve(linalg, x, b, trans):
    return linalg.lu_solve(b, *linalg.lu(x), trans)


def epilogue(library, x, y, bias):
    """Paddle has the fused op only on GPUs."""
    if library.__name__ == "paddle":
        return library.nn.functional.gelu(library.matmul(x, y, False, True) + bias, True)
    return library.incubate.nn.functional.fused_linear_activation(x, y, bias, False, True, "gelu")


# Vectors have no set sign or order, so these compare what does not depend on either.
COMBINED = {
    "svd": (squared_svd, lambda d: call(matrices(d))),
    "eigh": (squared_eigh, lambda d: call(one_or_fixed(d, positive), d.pick("L", "U"))),
    "eig": (eig_sizes, lambda d: call(one_or_fixed(d, square))),
    "lu_unpack": (lu_unpack, lambda d: call(matrices(d))),
    "lu_solve": (lu_solve, lambda d: call(Fixed(matrices(d, 3, 3, [2])), d.floats([2, 3, 2]), d.pick("N", "T"))),
}


@pytest.mark.parametrize("name", COMBINED)
def test_factors(name):
    function, draw = COMBINED[name]
    for dice in rounds(name):
        given = draw(dice)
        compare(
            name, given, lambda library, given=given: observe(library, lambda *x: function(library.linalg, *x), given)
        )


def test_fused_linear_activation():
    for dice in rounds("epilogue", 2):
        given = call(dice.floats([2, 3, 4]), dice.floats([5, 4]), dice.floats([5]))
        compare(
            "epilogue", given, lambda library, given=given: observe(library, lambda *x: epilogue(library, *x), given)
        )
