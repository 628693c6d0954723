"""Muon and Adafactor, for opsmith and for PyTorch, against PyTorch's own; and `from_op` with state of other shapes."""

import copy
import importlib
import subprocess
import sys

import pytest
import torch

import opsmith
from opsmith.torch import optim
from tests.peers.test_torch_optim import assert_same, train

SHAPES = {"Muon": [(6, 20), (40, 9)], "Adafactor": [(6, 20), (2, 5, 3), (7,), ()]}
# PyTorch's options, and opsmith's names for those that differ.
SETTINGS = [
    ("Muon", {}, {}),
    (
        "Muon",
        {"nesterov": False, "momentum": 0.5, "weight_decay": 0.0, "ns_steps": 2, "adjust_lr_fn": "match_rms_adamw"},
        {},
    ),
    ("Adafactor", {}, {}),
    (
        "Adafactor",
        {"beta2_decay": -0.5, "eps": (0.5, 2.0), "d": 1.01, "weight_decay": 0.1},
        {"epsilon1": 0.5, "epsilon2": 2.0, "clip_threshold": 1.01},
    ),
]
every_setting = pytest.mark.parametrize(("name", "options", "renamed"), SETTINGS)


def parameters(shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.nn.Parameter(torch.randn(shape).to(dtype)) for shape in shapes]


def assert_close(name, ours, theirs, rate):
    """A sum in another order may round an element of Muon's update to the next bfloat16, which later steps spread."""
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=0.05 * rate if name == "Muon" else 1e-5)


@every_setting
def test_results_and_state_match_and_state_dicts_cross_over(name, options, renamed):
    ours, theirs = (getattr(x, name)(parameters(SHAPES[name]), 0.6, **options) for x in (optim, torch.optim))
    for steps in (range(3), range(3, 6)):
        assert_close(name, train(ours, steps), train(theirs, steps), 0.6)
        states = copy.deepcopy(ours.state_dict()), copy.deepcopy(theirs.state_dict())
        assert_same(states[0]["state"], states[1]["state"])
        assert states[0]["param_groups"][0].items() >= states[1]["param_groups"][0].items()
        ours.load_state_dict(states[1])
        theirs.load_state_dict(states[0])
    train(ours, range(6, 9))
    assert ours._launches.bound is not None


@every_setting
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_native_optimizers_match_with_master_weights_and_loss_scaling(name, options, renamed, dtype):
    params = [torch.nn.Parameter(x.detach().float()) for x in parameters(SHAPES[name], torch.bfloat16)]
    twins = [opsmith.to_tensor(x.detach().numpy(), dtype, stop_gradient=False) for x in params]
    own = {key: value for key, value in options.items() if key not in ("eps", "d")} | renamed
    ours = getattr(opsmith.optimizer, name)(0.01, twins, multi_precision=True, **own)
    theirs, scaler = getattr(torch.optim, name)(params, 0.01, **options), opsmith.amp.GradScaler(init_loss_scaling=4.0)
    for step in range(5):
        loss = 0
        for param, twin in zip(params, twins, strict=True):
            param.grad = torch.randn(param.shape).bfloat16().float()
            loss += (twin.astype("float32") * opsmith.to_tensor(param.grad.numpy())).sum()
        scaler.scale(loss * (float("inf") if step == 2 else 1.0)).backward()
        scaler.step(ours)
        scaler.update()
        ours.clear_grad()
        if step != 2:
            theirs.step()
    found = [torch.from_numpy(ours._master_weights.get(twin, twin).numpy()) for twin in twins]
    assert_close(name, found, params, 0.01)


def test_adafactor_in_float64_and_maximizing():
    ends = [x.Adafactor(parameters(SHAPES["Adafactor"], torch.float64), maximize=True) for x in (optim, torch.optim)]
    assert_same(*(train(optimizer, range(5)) for optimizer in ends), 1e-12)


SPECS = """
- op : factored_
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor rows, Tensor gram, Tensor count, int passes = 1)
  output : Tensor(param_out), Tensor(rows_out), Tensor(gram_out), Tensor(count_out)
  kernel : {func : factored, data_type : param}
  scalars : learning_rate
  inplace : (param -> param_out), (rows -> rows_out), (gram -> gram_out), (count -> count_out)
- op : whitened_
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor left, float rate = 0.25)
  output : Tensor(param_out), Tensor(left_out)
  kernel : {func : whitened, data_type : param}
  scalars : learning_rate
  inplace : (param -> param_out), (left -> left_out)
"""
KERNELS = """
from opsmith.runtime import arraywise

@arraywise
def factored(param, grad, learning_rate, rows, gram, count, passes):
    rows, gram = 0.5 * rows + (grad * grad).sum(-1), gram + grad.T @ grad
    for _ in range(passes):
        grad = grad @ gram / rows[:, None]
    return param - learning_rate * grad / (count + 1), rows, gram, count + 1

@arraywise
def whitened(param, grad, learning_rate, left, rate):
    if rate > 0:
        return param - learning_rate * (left @ grad), left - rate * left @ left
    return param, left
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("state") / "own_state").mkdir()
    (folder / "ops.yaml").write_text(SPECS)
    (folder / "kernels.py").write_text(KERNELS)
    subprocess.run([sys.executable, "-m", "opsmith", "gen", folder], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        yield importlib.import_module("own_state.generated._C_ops"), importlib.import_module("own_state.kernels")


def follow(optimizer, body, state, attribute):
    """Train, and check each step against the body in NumPy."""
    (param,) = optimizer.param_groups[0]["params"]
    values = [param.detach().numpy().copy(), *(x.numpy() for x in state.values())]

    def check(step):
        values[:] = body(values[0], param.grad.numpy(), 0.1, *values[1:], attribute)
        found = [param.detach(), *(optimizer.state[param][name] for name in state)]
        assert_same(found, [torch.as_tensor(x) for x in values], 1e-4)
        if step == 1:
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))

    train(optimizer, range(4), check)


def test_from_op_finds_the_shapes_of_state(library):
    optimizer = optim.from_op(library[0].factored_, {"rows": 1.0})(parameters([(5, 3)]), 0.1, passes=2)
    follow(
        optimizer, library[1].factored, {"rows": torch.ones(5), "gram": torch.zeros(3, 3), "count": torch.zeros(())}, 2
    )


def test_from_op_takes_a_function_for_state_whose_shape_does_not_follow(library):
    kind = optim.from_op(library[0].whitened_, {"left": lambda param: torch.eye(len(param))})
    follow(kind(parameters([(5, 3)]), 0.1), library[1].whitened, {"left": torch.eye(5)}, 0.25)
    with pytest.raises(ValueError, match=r"(?s)whitened_.*left has a shape of its own"):
        train(optim.from_op(library[0].whitened_)(parameters([(5, 3)]), 0.1), range(1))
