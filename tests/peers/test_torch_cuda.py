"""Exported ops and optimizers on CUDA tensors. Without a GPU, only the tests on fake tensors run."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import opsmith
import opsmith.torch
from opsmith.torch import optim

ops = opsmith.torch.register("opsmith", "on_cuda", ops=["add", "full", "gather", "linear", "matmul", "tanh", "scale"])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and PyTorch's CUDA build")


def test_fake_results_are_on_the_device_of_the_call():
    with FakeTensorMode():
        x = torch.empty(2, 3, device="cuda")
        results = ops.add(x, x), ops.full([2], 1.0, torch.float32, torch.device("cuda"))
        assert [result.device.type for result in results] == ["cuda", "cuda"]


def test_fake_tensors_on_two_devices_or_another_gpu_are_refused():
    with FakeTensorMode():
        with pytest.raises(ValueError, match="argument 'y' is on the device cpu, but 'x' is on cuda:0"):
            ops.add(torch.empty(2, device="cuda"), torch.empty(2))
        with pytest.raises(TypeError, match="argument 'x' is on the device cuda:1"):
            ops.tanh(torch.empty(2, device="cuda:1"))


@needs_gpu
def test_values_and_gradients_are_pytorchs():
    x, w = (torch.randn(shape, device="cuda", requires_grad=True) for shape in ((5, 3), (3, 4)))
    ours, theirs = ops.tanh(ops.add(ops.matmul(x, w), w[0])), torch.tanh(x @ w + w[0])
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (x, w)) for y in (ours, theirs)), atol=1e-4, rtol=1e-4)
    assert ops.full([2], 3.0, torch.float32, x.device).tolist() == [3, 3]
    with pytest.raises(ValueError, match="argument 'y' is on the device cpu"):
        ops.add(x, x.cpu())


@needs_gpu
def test_a_call_takes_its_turn_on_the_current_stream():
    x = torch.zeros(1 << 20, device="cuda")
    ops.scale(x, 2.0)  # compiling would hide a race
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert ops.scale(x.fill_(1), 2.0).min().item() == 2


@needs_gpu
def test_cuda_autocast_applies():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        assert (ops.matmul(x, x).dtype, ops.matmul(x.cpu(), x.cpu()).dtype) == (torch.bfloat16, torch.float32)


@needs_gpu
def test_a_kernels_error_is_raised_by_synchronize():
    ops.gather(torch.ones(2, device="cuda"), torch.tensor([5], device="cuda"))
    with pytest.raises(IndexError, match="5"):
        opsmith.device.cuda.synchronize()


@needs_gpu
def test_dlpack_shares_memory_both_ways():
    theirs = torch.ones(3, device="cuda")
    ours = opsmith.from_dlpack(theirs).scale_(2.0)
    assert theirs.tolist() == [2, 2, 2] and torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()


@needs_gpu
@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop"])
def test_an_optimizer_follows_pytorchs(name):
    found = []
    for kind in (getattr(optim, name), getattr(torch.optim, name)):
        params = [torch.linspace(-1, 1, size, device="cuda").requires_grad_() for size in (3, 1000)]
        optimizer = kind(params, lr=0.1)
        for _ in range(4):
            for param in params:
                param.grad = param.detach().cos()
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.5
        found.append(params)
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)
