"""Paddle's own optimizer files, read from the installed package, over our base class."""

import builtins
import functools
import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import nn, static
from tests.optimizers.kit import make, normal
from tests.peers.harness import paddle

FILES = {
    "RMSProp": ("optimizer/rmsprop.py", {"momentum": 0.5, "centered": True}, {"rho": 0.5}),
    "Adagrad": ("optimizer/adagrad.py", {"epsilon": 0.1}, {"initial_accumulator_value": 2.0}),
    "Adamax": ("optimizer/adamax.py", {"beta2": 0.75}, {"beta1": 0.5}),
    "Lars": ("incubate/optimizer/lars_momentum.py", {"momentum": 0.9, "lars_coeff": 0.5}, {}),
}


def import_ours(name, space=None, local=None, names=(), level=0):
    if not level and name.partition(".")[0] == "paddle":
        name = "opsmith" + name.removeprefix("paddle")
    return importlib.__import__(name, space, local, names, level)


@functools.cache
def paddles_class(name):
    path = Path(FILES[name][0])
    space = {"__name__": path.stem, "__package__": ".".join(["opsmith", *path.parts[:-1]])}
    space["__builtins__"] = vars(builtins) | {"__import__": import_ours}
    exec(compile((Path(paddle.__file__).parent / path).read_text(), path, "exec"), space)
    return space["LarsMomentumOptimizer" if name == "Lars" else name]


def trained(name, theirs, mode, dtype="float32"):
    layer = nn.Linear(3, 2, nn.initializer.Assign(normal(0, (3, 2))))
    _, options, group_options = FILES[name]
    options = options | {"grad_clip": nn.ClipGradByGlobalNorm(2.0)}
    groups = [{"params": [layer.weight], **group_options}, {"params": [layer.bias], "learning_rate": 0.5}]
    if theirs:
        optimizer = paddles_class(name)(
            0.1, **options, **{"parameter_list" if name == "Lars" else "parameters": groups}
        )
    else:
        optimizer = make(name, groups, **options)
    if dtype != "float32":
        opsmith.amp.decorate(layer, optimizer, level="O2", dtype=dtype)

    def step(x):
        layer(x).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    batches = [normal(seed, (4, 3)) for seed in range(1, 6)]
    if mode == "program":
        optimizer.minimize(layer(static.data("x", [-1, 3])).square().sum())
        executor = static.Executor()
        executor.run(static.default_startup_program())
        return [executor.run(feed={"x": x}, fetch_list=layer.parameters()) for x in batches][-1]
    run = opsmith.jit.to_static(step) if mode == "to_static" else step
    for x in batches:
        run(opsmith.to_tensor(x, dtype))
        if mode == "eager":
            optimizer.set_state_dict(optimizer.state_dict())
    return [param.astype("float32").numpy() for param in layer.parameters()]


def assert_alike(found, expected):
    assert_allclose(*(np.concatenate([x.ravel() for x in side]) for side in (found, expected)), atol=1e-5)


@pytest.mark.parametrize("name", FILES)
def test_it_trains_as_ours_does(name):
    expected = trained(name, False, "eager")
    assert np.abs(expected[0] - normal(0, (3, 2))).max() > 0.05
    assert_alike(trained(name, True, "eager"), expected)
    assert_alike(trained(name, True, "to_static"), expected)
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        assert_alike(trained(name, True, "program"), expected)


@pytest.mark.parametrize("name", ["RMSProp", "Adagrad", "Adamax"])  # the eager call of LARS leaves them out
def test_with_master_weights(name):
    assert_alike(trained(name, True, "eager", "bfloat16"), trained(name, False, "eager", "bfloat16"))
