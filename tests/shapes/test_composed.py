"""Functions that are written in other ops, against NumPy, both eagerly and in a program."""

import numpy as np
import pytest

import opsmith
from opsmith import nn, static
from opsmith.nn import functional as F

CUBE = np.random.default_rng(0).standard_normal((2, 4, 3)).astype("float32")
A, B = CUBE
GROUPS = CUBE.reshape(2, 2, 6)
NORMED = ((GROUPS - GROUPS.mean(2, keepdims=True)) / np.sqrt(GROUPS.var(2, keepdims=True) + 1e-5)).reshape(CUBE.shape)
CASES = {
    "mm": (lambda x: x[0].mm(x[1].T), A @ B.T),
    "bmm": (lambda x: x.bmm(x.mT), CUBE @ CUBE.swapaxes(1, 2)),
    "mv": (lambda x: x[0].mv(x[1, 0]), A @ B[0]),
    "addmm": (lambda x: x[0, 0].addmm(x[0].T, x[1], 2, 3), 2 * A[0] + 3 * A.T @ B),
    "addmm ignores its input": (lambda x: (x[0, 0] * np.nan).addmm(x[0].T, x[1], 0, 3), 3 * A.T @ B),
    "dot": (lambda x: x[0].dot(x[1]), (A * B).sum(1)),
    "outer": (lambda x: x[0].outer(x[1, 0]), np.outer(A, B[0])),
    "diagonal": (lambda x: x.diagonal(-1, 1, 2), CUBE.diagonal(-1, 1, 2)),
    "no diagonal": (lambda x: x.diagonal(3, 1, 2), CUBE.diagonal(3, 1, 2)),
    "trace": (lambda x: x.trace(1, 2, 1), CUBE.trace(1, 2, 1)),
    "diag of a matrix": (lambda x: x[0].diag(1), np.diag(A, 1)),
    "diag of a vector": (lambda x: x[0, 0].diag(-1, 7), np.diag(A[0] - 7, -1) + 7),
    "repeat_interleave": (lambda x: x.repeat_interleave(2, -2), CUBE.repeat(2, 1)),
    "meshgrid": (
        lambda x: opsmith.stack(opsmith.meshgrid(x[0, 0], x[1, :, 0], indexing="xy")),
        np.stack(np.meshgrid(A[0], B[:, 0])),
    ),
    "cosine_similarity": (
        lambda x: F.cosine_similarity(x[0], x[1, :1]),
        A @ B[0] / np.linalg.norm(A, axis=1) / np.linalg.norm(B[0]),
    ),
    "group_norm": (
        lambda x: F.group_norm(x.mT, 2, weight=x[0, :, 0], bias=x[1, :, 0], data_format="NLC"),
        NORMED.swapaxes(1, 2) * A[:, 0] + B[:, 0],
    ),
    "GroupNorm": (lambda x: nn.GroupNorm(2, 4)(x), NORMED),
}


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    function, expected = CASES[name]
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup):
        out = function(static.data("x", [-1, 4, 3]))
    executor.run(startup)
    for found in (function(opsmith.to_tensor(CUBE)).numpy(), *executor.run(main, {"x": CUBE}, [out])):
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_a_count_for_each_element():
    x = opsmith.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
    y = x.repeat_interleave(opsmith.to_tensor([2, 0, 1]))
    y.backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 1, 3], [2, 0, 1])


def test_a_write_to_the_diagonal_changes_the_matrix():
    x = opsmith.zeros([2, 3])
    x.diagonal(1).fill_(1)
    assert x.tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.bmm(x[:1].mT), "batch sizes must be equal"),
        (lambda x: x[0].dot(x[0, :1]), "shapes must be equal"),
        (lambda x: x.mv(x[0, 0]), "2 and 1 axes"),
        (lambda x: x.repeat_interleave(-1), "repeats"),
        (lambda x: F.group_norm(x, 3), "3 equal groups"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call(opsmith.to_tensor(CUBE))
