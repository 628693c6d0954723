"""opsmith.torch.optim against PyTorch's own optimizers."""

import copy
import importlib
import io
import subprocess
import sys

import numpy as np
import pytest
import torch

import opsmith
from opsmith import _C_ops
from opsmith.torch import optim

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "fused": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.0, 0.5), "amsgrad": True, "weight_decay": 0.1, "maximize": True, "eps": 0.01}),
    ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "fused": True}),
    ("AdamW", {"amsgrad": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1, "maximize": True, "eps": 0.1}),
]
every_setting = pytest.mark.parametrize(("name", "options"), SETTINGS)


def parameters(dtype=torch.float32):
    torch.manual_seed(0)
    image = torch.randn(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    tensors = torch.randn(3, 4), torch.randn(()), torch.randn(0), image, torch.randn(70_000)
    return [torch.nn.Parameter(tensor.to(dtype)) for tensor in tensors]


def train(optimizer, steps, each=lambda step: None):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for step in steps:
        torch.manual_seed(step)
        for index, param in enumerate(params):
            grad = torch.empty_like(param).copy_(torch.randn(param.shape))
            param.grad = None if step == 4 and index == 0 else grad
        optimizer.step()
        each(step)
    return params


def assert_same(ours, theirs, tolerance=1e-5):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@every_setting
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_results_and_state_match(name, options, dtype, tolerance):
    ends = []
    for library in (optim, torch.optim):
        first, *rest = parameters(dtype)
        optimizer = getattr(library, name)([{"params": [first], "lr": 0.02}, {"params": rest}], 0.01, **options)
        ends.append(
            (train(optimizer, range(9)), optimizer.state_dict()["state"], optimizer.state_dict()["param_groups"])
        )
    assert_same(ends[0][:2], ends[1][:2], tolerance)
    assert ends[0][2] == ends[1][2]


@every_setting
@pytest.mark.parametrize("order", [(optim, torch.optim), (torch.optim, optim)], ids=["to torch", "from torch"])
def test_state_dicts_cross_over(name, options, order):
    wanted = train(getattr(torch.optim, name)(parameters(), 0.01, **options), range(8))
    params = train(first := getattr(order[0], name)(parameters(), 0.01, **options), range(4))
    second = getattr(order[1], name)(other := parameters())
    train(second, range(3))
    with torch.no_grad():
        torch._foreach_copy_(other, params)
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_same(train(second, range(4, 8)), wanted)


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop"])
@pytest.mark.parametrize("schedule", ["StepLR", "OneCycleLR", "tensor"])
def test_schedulers(name, schedule):
    def run(library):
        optimizer = getattr(library, name)(parameters(), torch.tensor(0.01) if schedule == "tensor" else 0.01)
        kinds = torch.optim.lr_scheduler
        scheduler = (
            kinds.OneCycleLR(optimizer, 0.05, 12) if schedule == "OneCycleLR" else kinds.StepLR(optimizer, 2, 0.5)
        )
        return train(optimizer, range(5, 15), lambda step: scheduler.step())

    assert_same(run(optim), run(torch.optim))


@pytest.mark.parametrize("options", [{}, {"fused": True}])
def test_grad_scaler(options):
    def run(library):
        weight, scaler = torch.nn.Parameter(torch.ones(2)), torch.amp.GradScaler("cpu", 8.0)
        optimizer = library.Adam([weight], 0.1, eps=1.0, **options)
        for factor in (1.0, np.inf, 2.0, 3.0):
            scaler.scale((weight * factor).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        return weight, scaler.get_scale(), optimizer.state[weight]["step"]

    assert_same(run(optim), run(torch.optim))


def test_changes_between_steps_are_noticed():
    def run(library):
        params = parameters()
        optimizer = library.SGD(params[:2], 0.1, momentum=0.5)

        def meddle(step):
            if step == 7:
                params[0].data = params[0].data.t().contiguous().t() + 1
            elif step == 10:
                optimizer.state[params[1]]["momentum_buffer"] = torch.tensor(5.0)
            elif step == 13:
                optimizer.param_groups[0].update(weight_decay=0.5, dampening=0.5)
            elif step == 16:
                optimizer.state.clear()

        train(optimizer, range(5, 20), meddle)
        optimizer.add_param_group({"params": params[2:], "lr": 0.2})
        return train(copy.deepcopy(optimizer), range(5, 9)), train(optimizer, range(5, 9))

    assert_same(run(optim), run(torch.optim))


def test_a_steady_step_repeats_its_launch():
    optimizer, calls = optim.Adam(parameters()), []
    train(optimizer, range(5, 8))
    optimizer._update = lambda *arguments: calls.append(arguments)
    train(optimizer, range(8, 11), lambda step: optimizer.param_groups[0].update(lr=step))
    assert not calls
    assert optimizer.state_dict()["state"][0]["step"] == 6


def test_closures_hooks_and_version_counters():
    weight, seen = torch.nn.Parameter(torch.ones(1)), []
    optimizer = optim.SGD([weight], 0.25)
    optimizer.register_step_post_hook(lambda *_: seen.append(weight.item()))
    stale = weight * weight
    with torch.no_grad(), opsmith.pir_utils.IrGuard():
        assert optimizer.step(lambda: ((loss := (weight * 2).sum()).backward(), loss)[1]) == 2
    assert seen == [0.5]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision(dtype):
    ours, theirs = (train(library.SGD(parameters(dtype), 0.1, 0.9), range(3)) for library in (optim, torch.optim))
    assert_same(ours, theirs, 0.03)
    train(first := optim.Lamb(parameters(dtype)), range(2))
    (second := optim.Lamb(parameters(dtype))).load_state_dict(first.state_dict())
    assert_same(second.state_dict()["state"], first.state_dict()["state"], 0)


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (lambda p: optim.Lamb(p, 0.1), lambda p: opsmith.optimizer.Lamb(0.1, parameters=p)),
        (
            lambda p: optim.Lars(p),
            lambda p: opsmith.incubate.optimizer.LarsMomentumOptimizer(1.0, 0.9, parameter_list=p),
        ),
        (
            lambda p: optim.from_op(_C_ops.adam_, {"beta1_pow": "beta1", "beta2_pow": "beta2"}, beta1=0.5)(p, 0.1),
            lambda p: opsmith.optimizer.Adam(0.1, 0.5, parameters=p),
        ),
        (
            lambda p: optim.from_op(_C_ops.merged_momentum_, lr=0.1)(p, mu=0.5),
            lambda p: opsmith.optimizer.Momentum(0.1, 0.5, p),
        ),
        (
            lambda p: optim.from_op(_C_ops.rmsprop_, {"moment": 0})(p, 0.1, 1e-6, 0.95, momentum=0.5),
            lambda p: opsmith.optimizer.RMSProp(0.1, momentum=0.5, parameters=p),
        ),
    ],
    ids=["Lamb", "Lars", "adam_", "merged_momentum_", "rmsprop_"],
)
def test_the_others_match_the_native_optimizers(ours, reference):
    params = parameters()
    twins = [opsmith.to_tensor(param.detach().numpy(), stop_gradient=False) for param in params]
    native = reference(twins)

    def follow(step):
        for twin, param in zip(twins, params, strict=True):
            twin.grad = None if param.grad is None else opsmith.to_tensor(param.grad.numpy())
        native.step()

    assert_same(train(ours(params), range(8), follow), [torch.from_numpy(twin.numpy()) for twin in twins])


def test_a_rate_that_is_not_among_scalars(tmp_path, monkeypatch):
    (folder := tmp_path / "broadcast_rate").mkdir()
    (folder / "ops.yaml").write_text(
        "- {op: descend_, args: '(Tensor param, Tensor grad, Tensor learning_rate)', output: Tensor(param_out),"
        " kernel: {func: descend, data_type: param}, inplace: (param -> param_out)}"
    )
    (folder / "kernels.py").write_text(
        "from opsmith.runtime import elementwise\n"
        "@elementwise\ndef descend(param, grad, learning_rate):\n    return param - learning_rate * grad\n"
    )
    subprocess.run([sys.executable, "-m", "opsmith", "gen", folder], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    ours = optim.from_op(importlib.import_module("broadcast_rate.generated._C_ops").descend_)

    def run(kind):
        optimizer = kind(parameters(), 0.1)
        return train(optimizer, range(9), lambda step: optimizer.param_groups[0].update(lr=step / 10))

    assert_same(run(ours), run(torch.optim.SGD))


def test_bad_input():
    weight = torch.nn.Parameter(torch.ones(2))
    for make, error, words in [
        (lambda: optim.Adam([weight], differentiable=True), NotImplementedError, "differentiable"),
        (lambda: optim.Adam([weight], betas=(1.0, 0.5)), ValueError, "beta"),
        (lambda: optim.Lamb([{"params": [weight], "eps": -1}]), ValueError, "eps"),
        (lambda: optim.from_op(_C_ops.add), TypeError, "in-place binding"),
        (lambda: optim.from_op(_C_ops.add_), ValueError, "called 'param'"),
        (lambda: optim.from_op(_C_ops.sgd_, rate=1), TypeError, "no option 'rate'"),
        (lambda: optim.from_op(_C_ops.sgd_, {"moment": 1}), ValueError, "no state"),
        (lambda: optim.from_op(_C_ops.sgd_)([weight]), TypeError, "needs a value for 'lr'"),
        (lambda: optim.from_op(_C_ops.sgd_)([weight], 0.1, mu=1), TypeError, "takes params"),
    ]:
        with pytest.raises(error, match=words):
            make()
    other = torch.nn.Parameter(torch.ones(2, dtype=torch.complex64))
    weight.grad, other.grad = torch.ones(2), torch.ones_like(other)
    with pytest.raises(TypeError, match="complex64"):
        (optimizer := optim.Adam([weight, other])).step()
    assert weight.tolist() == [1, 1]
    assert not optimizer.state
