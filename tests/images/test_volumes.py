"""What the conformance records of volumes and of the rarer poolings do not reach."""

import numpy as np
import pytest

import opsmith
from opsmith.kernels.conv import volumes
from opsmith.nn import functional as F
from tests.images.references import convolution


def test_a_batch_of_volumes_in_pieces(monkeypatch):
    monkeypatch.setitem(volumes.STACK_BYTES, "cpu", 15_000)  # two volumes, and then one
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, "float32") for shape in [(3, 4, 5, 6, 5), (6, 4, 3, 3, 3), (3, 6, 5, 6, 5)]]
    x, weight, grad = (opsmith.to_tensor(array, stop_gradient=False) for array in arrays)
    out = F.conv3d(x, weight, padding=1)
    window = {"strides": [1] * 3, "paddings": [1] * 3, "dilations": [1] * 3}
    expected = convolution(*arrays[:2], **window), *convolution(*arrays, **window)
    for ours, theirs in zip([out, *opsmith.grad(out, [x, weight], grad.detach())], expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-3)


@pytest.mark.parametrize("traced", [False, True])
def test_fractional_windows_are_drawn_on_each_call_and_follow_the_seed(traced):
    def pool(x):
        return F.fractional_max_pool2d(x, [1, 10])

    x, runs = opsmith.arange(17.0).reshape([1, 1, 1, 17]), []
    function = opsmith.jit.to_static(pool) if traced else pool
    for _ in range(2):
        opsmith.seed(3)
        runs.append([tuple(function(x).flatten().tolist()) for _ in range(8)])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) > 1
    assert set(np.diff(runs[0], prepend=-1).ravel()) == {1, 2}


def test_a_window_of_zeros_has_a_norm_with_no_slope():
    x = opsmith.to_tensor([[[0.0, 0.0, 3.0, -4.0]]], stop_gradient=False)
    out = F.lp_pool1d(x, 2, 2)
    out.backward()
    np.testing.assert_allclose(out.flatten(), [0, 5], rtol=1e-6)
    np.testing.assert_allclose(x.grad.flatten(), [0, 0, 0.6, -0.8], rtol=1e-6)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("volumes has five axes", lambda x: F.conv3d(x, x)),
        ("volumes has five axes", lambda x: F.max_pool3d(x, 2)),
        ("x must have 3 axes", lambda x: F.avg_pool1d(x, 2)),
        ("4 different windows of 3 do not fit", lambda x: F.fractional_max_pool2d(x, 4, 3)),
        ("between 0 and 1", lambda x: F.fractional_max_pool2d(x, 2, random_u=1.0)),
        ("must differ from 10 by less than 2", lambda x: F.max_unpool2d(x, x.astype("int32"), 2, output_size=[12, 10])),
        ("norm_type", lambda x: F.lp_pool2d(x, 0, 2)),
    ],
)
def test_mistakes(message, call):
    with pytest.raises(ValueError, match=message):
        call(opsmith.ones([1, 2, 5, 5]))
