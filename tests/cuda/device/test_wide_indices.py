"""The kernels that tensors of 2**30 elements and more get, on small ones."""

import numpy as np
import pytest

import opsmith
from opsmith.kernels.indexing.take_put import select_along
from opsmith.nn import functional as F
from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend
from opsmith.runtime.compiler import narrow_indices
from opsmith.runtime.core.caching import forget_plans

CALLS = {
    "sweep": lambda x: x[:, ::-1].transpose([0, 1, 3, 2]) * x[:1, :, :1],
    "convolution": lambda x: F.conv2d(x, x[:, :, :3, :3].detach(), stride=2, padding=1),
    "pooling": lambda x: F.max_pool2d(x, 3, 2, 1),
    "teams": lambda x: F.softmax(x, 1) * x.sum(2, keepdim=True),
    "gather": lambda x: opsmith.gather(x, opsmith.to_tensor([4, 0, 2], place=x.place), axis=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_they_give_the_cpus_values_and_gradients(name, monkeypatch):
    monkeypatch.setattr(narrow_indices, "LIMIT", 0)
    forget_plans()
    found = []
    for place in ("gpu", "cpu"):
        array = np.random.default_rng(0).normal(size=(2, 3, 5, 5)).astype("float32")
        x = opsmith.to_tensor(array, place=place, stop_gradient=False)
        y = CALLS[name](x)
        y.backward(y.detach())
        found.append(np.concatenate([y.numpy().ravel(), x.grad.numpy().ravel()]))
    forget_plans()
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-4)


def test_a_few_indices_reach_far_into_a_huge_tensor():
    context, index = Context("cuda"), opsmith.full([5, 1], -1, "int64")
    rows = select_along(context, (5, 10**9), context.parameter(index), 1).rows
    (found,) = get_backend("cuda").prepare(context.finish([rows]))(index)
    assert found.tolist() == [row * 10**9 - 1 for row in range(1, 6)]
