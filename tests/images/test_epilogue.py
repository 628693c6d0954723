"""A program applies a bias and a rectifier inside the convolution before them."""

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.runtime.cpu.backend import CpuBackend

F = opsmith.nn.functional


@pytest.mark.parametrize(
    ("channels", "bias_shape", "options", "sweeps"),
    [
        (3, (20, 1, 1), {"stride": 2}, 0),
        (16, (1, 20, 1, 1), {"padding": 1}, 0),
        (3, (20,), {"data_format": "NHWC"}, 0),
        (20, (), {"groups": 20}, 0),
        (3, (4, 1, 1, 10), {}, 1),
    ],
)
def test_fused_equals_eager(channels, bias_shape, options, sweeps, monkeypatch):
    random = np.random.default_rng(0)
    shape = (4, 12, 12, channels) if "data_format" in options else (4, channels, 12, 12)
    shapes = shape, (20, channels // options.get("groups", 1), 3, 3), bias_shape
    arrays = {name: random.standard_normal(size, "float32") for name, size in zip("xwb", shapes, strict=True)}

    def model(x, w, b):
        return F.relu(F.conv2d(x, w, **options) + b)

    want = model(*map(opsmith.to_tensor, arrays.values())).numpy()
    with static.program_guard(main := static.Program()):
        out = model(*(static.data(name, array.shape) for name, array in arrays.items()))
    plans, prepare = [], CpuBackend.prepare
    monkeypatch.setattr(CpuBackend, "prepare", lambda self, plan, **k: plans.append(plan) or prepare(self, plan, **k))
    np.testing.assert_allclose(static.Executor().run(main, arrays, [out])[0], want, atol=1e-5)
    launches = [launch for step in plans[0].steps for launch in step]
    assert sum(getattr(launch, "shape", None) == want.shape for launch in launches) == sweeps
