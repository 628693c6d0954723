"""The gradient that a spec states holds in PyTorch too."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import opsmith.torch
from opsmith.cli import generate
from opsmith.torch import optim


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")
    shutil.copytree(Path(__file__).parents[1] / "runtime" / "stated", root / "torch_stated_ops")
    assert generate.gen([root / "torch_stated_ops"]) == 0
    sys.path.append(str(root))
    return opsmith.torch.register("torch_stated_ops")


def gradient(function):
    x = torch.tensor([0.25, 1.75], requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


def test_an_input_that_the_entry_leaves_out(ops):
    assert gradient(lambda x: ops.times(x, torch.ones(2), x)) == [0.25, 1.75]
    with pytest.raises(RuntimeError, match="times has no gradient for its input 'w'"):
        gradient(lambda x: ops.times(x, x, x))


def test_an_op_made_of_others_has_its_own_gradient(ops):
    def in_place(x):
        ops.snap_(y := x * 1)
        return y

    assert gradient(ops.snap) == [1, 3]
    assert gradient(in_place) == [1, 3]
    assert gradient(lambda x: ops.flip_sign([x, x], None)[1]) == [-2, -2]
    assert gradient(lambda x: ops.frozen(x) * x) == [-0.25, -1.75]
    assert gradient(torch.compile(lambda x: ops.snap(x), backend="aot_eager", fullgraph=True)) == [1, 3]
    with torch.autocast("cpu"):
        assert gradient(ops.fused_snap) == [1, 1]


def test_an_in_place_op_made_of_others(ops):
    param, previous = torch.full([2], 3.0), torch.zeros(2)
    ops.step_(param, torch.ones(2), previous, None)
    ops.step_(param, torch.ones(2), previous, torch.tensor([True]))
    assert [param.tolist(), previous.tolist()] == [[2, 2], [3, 3]]


def test_an_optimizer_from_such_an_op(ops):
    weights = [torch.full([2], 8.0, requires_grad=True) for _ in range(2)]
    optimizer = optim.from_op(importlib.import_module("torch_stated_ops.generated._C_ops").step_)(weights)
    for _ in range(3):
        optimizer.zero_grad()
        sum((weight * weight / 4).sum() for weight in weights).backward()
        optimizer.step()
    assert [weight.tolist() for weight in weights] == [[1, 1], [1, 1]]
    assert optimizer.state[weights[1]]["previous"].tolist() == [2, 2]
