"""Random bodies as real ops: fused, unfused and NumPy agree in values and gradients.

FUZZ_ROUNDS multiplies the number of bodies, and FUZZ_SEED is the first one's seed.
"""

import contextlib
import importlib
import os

import numpy as np
import pytest

import opsmith
from opsmith.loading import load_library
from opsmith.runtime import interpret
from opsmith.runtime.fusion import unfused
from tests.arraywise.random_bodies import RATE, STEP, random_body

FIRST, ROUNDS = int(os.environ.get("FUZZ_SEED", "0")), int(os.environ.get("FUZZ_ROUNDS", "1"))
INTERPRETED = range(FIRST, FIRST + 30 * ROUNDS)
COMPILED = range(INTERPRETED.stop, INTERPRETED.stop + 5 * ROUNDS)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Each seed's body, its op and its plain function."""
    bodies = {seed: random_body(seed, largest=60) for seed in INTERPRETED} | {s: random_body(s) for s in COMPILED}
    folder = tmp_path_factory.mktemp("random") / "random_ops"
    folder.mkdir()
    header = "import numpy as np\n\nfrom opsmith.runtime import arraywise, scan\n"
    (folder / "kernels.py").write_text("\n\n".join([header, *(body.source for body in bodies.values())]))
    (folder / "ops.yaml").write_text("\n".join(body.spec for body in bodies.values()))
    load_library(folder)
    ops, plain = (importlib.import_module(f"random_ops.{name}") for name in ("generated._C_ops", "kernels"))
    return {seed: (body, getattr(ops, body.name), getattr(plain, body.name)) for seed, body in bodies.items()}


def strided(array, rng):
    """A tensor of these values whose axes lie in any order, some of them reversed or with gaps."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, 2, -1], array.ndim)
    if rng.random() < 0.5 or not array.ndim:
        return opsmith.to_tensor(array, stop_gradient=False)
    index = tuple(slice(None, None, int(step)) for step in steps)
    memory = np.full(
        [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], np.nan, array.dtype
    )
    memory[index] = array.transpose(order)
    tensor = opsmith.to_tensor(memory)[index].transpose(np.argsort(order).tolist())
    tensor.stop_gradient = False
    return tensor


def values_and_gradients(op, body, dtype, seeds):
    rng = np.random.default_rng(list(body.name.encode()))
    tensors = [strided(x.astype(dtype), rng) for x in body.inputs]
    results = op(*tensors, RATE)
    grads = opsmith.grad(list(results), tensors, [opsmith.to_tensor(x.astype(dtype)) for x in seeds])
    return [x.numpy() for x in results], [x.numpy() for x in grads]


def check(body, op, plain, dtype):
    wanted = [np.asarray(x) for x in plain(*body.inputs, RATE)]
    seeds = [np.random.default_rng(0).normal(size=x.shape) for x in wanted]
    high, low = (
        plain(*(x + step * way for x, way in zip(body.inputs, body.directions, strict=True)), RATE)
        for step in (STEP, -STEP)
    )
    slope = sum(((a - b) * seed).sum() for a, b, seed in zip(high, low, seeds, strict=True)) / (2 * STEP)
    tolerance, found = 1e-9 if dtype == "float64" else 5e-4, []
    for name, fusion in (("unfused", unfused), ("fused", contextlib.nullcontext)):
        with fusion():
            values, grads = values_and_gradients(op, body, dtype, seeds)
        label = f"{name} {dtype} on shapes {[x.shape for x in body.inputs]}:\n{body.source}"
        for got, expected in zip(values, wanted, strict=True):
            np.testing.assert_allclose(got, expected.astype(dtype), tolerance, tolerance, err_msg=label, strict=True)
        terms = np.concatenate([(grad * way).ravel() for grad, way in zip(grads, body.directions, strict=True)])
        assert abs(terms.sum() - slope) <= max(tolerance, 1e-6) * (1 + np.linalg.norm(terms)), label
        found.append(grads)
    for separate, fused in zip(*found, strict=True):
        scale = 1 + abs(separate).max(initial=0)
        np.testing.assert_allclose(fused, separate, 0, tolerance * scale, err_msg=label, strict=True)


@pytest.mark.parametrize("seed", INTERPRETED)
def test_interpreted(library, seed):
    with interpret():
        check(*library[seed], "float64")


@pytest.mark.parametrize("seed", [COMPILED[0], *(pytest.param(seed, marks=pytest.mark.slow) for seed in COMPILED[1:])])
def test_compiled(library, seed):
    check(*library[seed], "float32" if seed % 4 else "float64")
