"""The functions that only a real GPU calls, run on NumPy's arrays with SciPy standing in for `cupyx.scipy`."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from opsmith import _C_ops, to_tensor
from opsmith.runtime import Context


def solve_triangular(a, b, **options):
    if a.ndim == 2:
        return scipy.linalg.solve_triangular(a, b, **options)
    return np.stack([solve_triangular(*pair, **options) for pair in zip(a, b, strict=True)])


@pytest.fixture
def twins(monkeypatch):
    """Plans made from now on call `on_gpu` where there is one. It gives the list of those calls."""
    calls, original = [], Context.call_library

    def call_library(ctx, function, *inputs, on_gpu=None, **options):
        calls.extend([on_gpu] if on_gpu else [])
        original(ctx, on_gpu or function, *inputs, **options)

    stand_in = SimpleNamespace(solve_triangular=solve_triangular, lu_factor=scipy.linalg.lu_factor)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.linalg", stand_in)
    monkeypatch.setattr(Context, "call_library", call_library)
    return calls


# No other test has these shapes, so each call makes a plan.
@pytest.mark.parametrize(("batch", "upper", "transpose"), [(1, True, False), (2, False, False), (3, False, True)])
def test_triangular_solve(twins, batch, upper, transpose):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, batch, 11, 11))
    out = _C_ops.triangular_solve(to_tensor(x), to_tensor(y[..., :7]), upper, transpose).numpy()
    triangle = np.triu(x) if upper else np.tril(x)
    assert_allclose((triangle.mT if transpose else triangle) @ out, y[..., :7])
    assert twins


def test_lu(twins):
    x = np.random.default_rng(0).normal(size=(2, 11, 11))
    x[1, :, 4] = 0
    factors, pivots, infos = _C_ops.lu(to_tensor(x))
    p, lower, upper = _C_ops.lu_unpack(factors, pivots)
    assert_allclose((p @ lower @ upper).numpy(), x, atol=1e-12)
    assert twins and infos.tolist() == [0, 5]
