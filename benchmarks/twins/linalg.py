"""Linear algebra on a batch of small matrices and on one large one, and products."""

import numpy as np

from benchmarks.twins import MATRIX, VECTOR, Input, floats, twin

BATCH, L = (256, 64, 64), "linalg."


def regular(shape, *, tracked=True):
    """Positive definite, with eigenvalues near 1."""

    def draw(rng):
        noise = rng.normal(size=shape) / (8 * shape[-1] ** 0.5)
        return (noise + noise.swapaxes(-1, -2) + np.eye(shape[-1])).astype("float32")

    return Input(draw, tracked)


def triangular_solve(torch, x, y):
    return torch.linalg.solve_triangular(x, y, upper=True)


def cholesky_solve(torch, x, y):
    return torch.cholesky_solve(x, y)


def factorisations(shape, label):
    x = regular(shape)
    return [
        *(twin(L + name, x, name=f"{name} {label}") for name in ("cholesky", "inv", "det")),
        *(twin(L + name, x, name=f"{name} {label}", paddle=False) for name in ("qr", "eigh")),
        twin(L + "solve", x, floats(shape), name=f"solve {label}"),
        twin(L + "triangular_solve", x, floats(shape), torch=triangular_solve, name=f"triangular_solve {label}"),
        twin(L + "lu", x, torch=L + "lu_factor", name=f"lu {label}"),
    ]


TWINS = [
    *factorisations(BATCH, "of a batch"),
    *factorisations(MATRIX, "of one"),
    twin(L + "inv", regular((1 << 16, 4, 4)), name="inv of tiny ones"),
    twin(L + "cholesky_solve", floats(BATCH), regular(BATCH), torch=cholesky_solve),
    twin(L + "slogdet", regular(BATCH), torch=lambda torch, x: torch.stack(torch.linalg.slogdet(x))),
    twin(L + "svd", floats(BATCH), paddle=False),
    twin(L + "pinv", floats(BATCH)),
    twin(L + "svdvals", floats(BATCH), paddle=False),
    twin(L + "eigvalsh", regular(BATCH)),
    twin(L + "eigvals", floats((4096, 16, 16), tracked=False)),
    twin(L + "matrix_rank", floats(BATCH, tracked=False)),
    twin(L + "matrix_power", regular(BATCH), 5),
    twin(L + "matrix_exp", regular(BATCH)),
    twin(L + "lstsq", floats((64, 256, 64), tracked=False), floats((64, 256, 4), tracked=False)),
    twin("addmm", floats(), floats(), floats()),
    twin("baddbmm", floats(BATCH), floats(BATCH), floats(BATCH)),
    twin("bmm", floats(BATCH), floats(BATCH)),
    twin("mv", floats(), floats(MATRIX[:1])),
    twin("dot", floats(VECTOR), floats(VECTOR)),
    twin("trace", floats()),
    twin("einsum", "bhqd,bhkd->bhqk", floats((16, 8, 128, 64)), floats((16, 8, 128, 64))),
    twin("cdist", floats((1024, 64)), floats((1024, 64))),
    twin("pdist", floats((1024, 16))),
]
