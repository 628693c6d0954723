"""The built-in ops as PyTorch operators, on the cases of the conformance records."""

import os

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import opsmith
import opsmith.torch
from opsmith.runtime import DType
from opsmith.torch import bridge
from tests.conformance.catalog import SUBJECTS
from tests.conformance.samples import leaves, samples

OPS = opsmith.torch.register("opsmith")
BY_NAME = {subject.name: subject for subject in SUBJECTS}
SAMPLE = """add divide scale gelu where cast sum mean max var matmul linear conv2d pool2d layer_norm batch_norm softmax
cross_entropy bce_with_logits gather embedding scatter topk reshape transpose expand concat split add_n masked_select
nonzero full sgd_ adam_ merged_momentum_ check_finite_and_unscale_"""
# Every op takes some minutes.
NAMES = list(BY_NAME) if os.environ.get("EXPORT_ALL") else SAMPLE.split()


def call_of(sample, requires_grad=False):
    """The sample's tensors, and its arguments, for PyTorch."""
    tensors = [torch.from_numpy(array.copy()) for array in sample.arrays]
    for tensor, operand in zip(tensors, sample.operands, strict=True):
        is_free = tensor.is_floating_point() and operand.spec.grad and sample.case.grad
        tensor.requires_grad_(requires_grad and is_free and sample.subject.has_gradient)
    op, arguments = sample.subject.op, list(sample.arguments(tensors).values())
    for at, spec in enumerate(op.inputs):
        arguments[at] = list(arguments[at] or ()) if spec.is_list else arguments[at]
    for index in range(len(op.attributes)):
        value = arguments[len(op.inputs) + index]
        value = op.attribute(index, value.numpy() if isinstance(value, torch.Tensor) else value)
        is_place = op.attributes[index].type == "Place"
        value = bridge.TO_TORCH[value] if isinstance(value, DType) else None if is_place else value
        arguments[len(op.inputs) + index] = list(value) if isinstance(value, tuple) else value
    return tensors, arguments


def assert_equal(ours, theirs):
    assert len(ours) == len(theirs)
    for a, b in zip(ours, theirs, strict=True):
        a = a.detach().float() if a.dtype is torch.bfloat16 else a.detach()
        np.testing.assert_allclose(a.numpy(), b.numpy().astype(a.numpy().dtype), rtol=1e-5, atol=1e-6, strict=True)


def usual(name):
    return [sample for sample in samples(BY_NAME[name]) if sample.dtype != "bfloat16"]


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_are_opsmith_s_own(name, monkeypatch):
    monkeypatch.setattr("opsmith.torch.random._generator", lambda _: torch.tensor([7, 0]))  # as the sample is seeded
    for sample in usual(name):
        with sample.blamed():
            (tensors, arguments), own = call_of(sample, requires_grad=True), sample.tensors()
            for tensor, twin in zip(tensors, own, strict=True):
                twin.stop_gradient = not tensor.requires_grad
            expected = leaves(sample.call(own))
            results = leaves(getattr(OPS, name)(*arguments))
            assert_equal(tensors, own)
            if sample.subject.written:
                continue
            assert_equal(results, expected)
            if results and results[0].requires_grad:
                results[0].backward(results[0].detach())
                expected[0].backward(expected[0].detach())
                pairs = [(a.grad, b.grad) for a, b in zip(tensors, own, strict=True) if b.grad is not None]
                assert_equal([a for a, _ in pairs], [b for _, b in pairs])


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor")  # opcheck's own, from PyTorch 2.14
@pytest.mark.parametrize("name", [name for name in NAMES if not BY_NAME[name].is_random])
def test_opcheck(name):
    sample = usual(name)[0]
    _, arguments = call_of(sample, requires_grad=True)
    if not all(np.isfinite(array).all() for array in sample.arrays):
        arguments = torch.utils._pytree.tree_map_only(torch.Tensor, finite, arguments)
    assert set(torch.library.opcheck(getattr(OPS, name), tuple(arguments)).values()) == {"SUCCESS"}


def finite(tensor):
    return tensor.detach().nan_to_num(1, 1, 1).requires_grad_(tensor.requires_grad)


@pytest.mark.parametrize("name", [name for name in NAMES if not BY_NAME[name].is_random])
def test_compiled_whole(name):
    def outcome(function):
        tensors, arguments = call_of(usual(name)[0], requires_grad=True)
        results = leaves(function(*arguments))
        if results and results[0].requires_grad:
            results[0].sum().backward()
        return results, tensors, [tensor.grad for tensor in tensors]

    op = getattr(OPS, name)
    torch.compiler.reset()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = outcome(torch.compile(lambda *arguments: op(*arguments), fullgraph=True, backend="aot_eager"))
    torch.testing.assert_close(compiled, outcome(op), equal_nan=True)


@pytest.mark.parametrize("name", NAMES)
def test_symbolic_sizes_give_the_real_shapes(name):
    for sample in usual(name):
        with sample.blamed():
            _, arguments = call_of(sample)
            with FakeTensorMode(shape_env=ShapeEnv()) as mode:
                fakes = torch.utils._pytree.tree_map_only(torch.Tensor, mode.from_tensor, arguments)
                inferred = leaves(getattr(OPS, name)(*fakes))
            for fake, real in zip(inferred, leaves(getattr(OPS, name)(*arguments)), strict=True):
                hints = [size.node.hint if isinstance(size, torch.SymInt) else size for size in fake.shape]
                assert fake.dtype is real.dtype
                assert all(hint in (None, size) for hint, size in zip(hints, real.shape, strict=True))
