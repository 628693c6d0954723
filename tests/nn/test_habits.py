"""Everyday idioms of Paddle programs, which must neither fail nor silently do something else."""

import copy

import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith import to_tensor as T


def leaf(values):
    return T(values, stop_gradient=False)


def train(parameters, optimizer, steps):
    for _ in range(steps):
        sum(parameter.sum() for parameter in parameters).backward()
        optimizer.step()
        optimizer.clear_grad()


def test_requires_grad_is_the_opposite_of_stop_gradient():
    weight = nn.Linear(1, 1).weight
    assert weight.requires_grad
    weight.requires_grad = False
    assert weight.stop_gradient


@pytest.mark.parametrize(
    "write", [lambda p, v: setattr(p, "data", v), lambda p, v: p.data.copy_(v), lambda p, v: opsmith.assign(v, p)]
)
def test_a_parameter_is_overwritten_in_the_middle_of_training(write):
    weight = leaf([0.0])
    optimizer = opsmith.optimizer.SGD(1.0, [weight])
    train([weight], optimizer, 4)
    write(weight, weight * 0 + 10)
    train([weight], optimizer, 2)
    assert weight.tolist() == [8] and weight.is_leaf


def test_copied_parameters_have_their_own_names():
    first = nn.Linear(1, 1, nn.initializer.Constant(1.0))
    weights = [first.weight, copy.deepcopy(first).weight]
    name = first.weight.name
    optimizer = opsmith.optimizer.AdamW(0.5, parameters=weights, weight_decay=1.0, apply_decay_param_fun=name.__eq__)
    for parameters, each in (copy.deepcopy((weights, optimizer)), (weights, optimizer)):
        train(parameters, each, 1)
        assert [parameter.item() for parameter in parameters] == pytest.approx([0, 0.5], abs=1e-5)


def test_freezing_after_the_forward_pass_does_not_lose_its_gradient():
    x = leaf([1.0])
    y = x * 2
    x.stop_gradient = True
    y.backward()
    assert x.grad.tolist() == [2]


def test_the_second_gradient_of_a_linear_function_is_unused():
    x = leaf([1.0])
    (slope,) = opsmith.grad(x * 2, x, create_graph=True)
    assert opsmith.grad(slope, x, allow_unused=True) == [None]
    assert opsmith.grad([slope, x * 3], x, allow_unused=True)[0].tolist() == [3]


@pytest.mark.parametrize(
    "part",
    [
        lambda x: x.split(2)[0],
        lambda x: x.chunk(2)[0],
        lambda x: x.unstack()[0],
        lambda x: x.unstack(num=2)[0],
        lambda x: x.expand([3, 2, 2]),
        lambda x: x.broadcast_to([2, 2]),
        lambda x: x.expand_as(x),
        lambda x: x.diag(),
    ],
)
def test_what_paddle_copies_is_no_view(part):
    x = opsmith.ones([2, 2])
    assert not part(x).zero_().any() and x.all()


def test_lists_of_numpy_values_get_the_default_dtypes_and_lists_of_tensors_keep_theirs():
    values = [[np.float64(1)], [np.ones(2, "float16")], [np.int32(1)], [T(1, "float64")], np.ones(1), np.int32(1)]
    assert [T(value).dtype for value in values] == ["float32", "float32", "int64", "float64", "float64", "int32"]


def test_tensors_among_python_and_numpy():
    x = T([1.0, 4.0])
    assert f"{x.mean()} {T(3)}" == "2.5 3" and f"{x}" == repr(x)
    assert [float(reduce(x)) for reduce in (np.sum, np.mean, np.max, np.min)] == [5, 2.5, 4, 1]
    assert (x.topk(1).values.tolist(), x.topk(1).indices.tolist()) == ([4], [1])
    assert (opsmith.finfo("bfloat16").eps, opsmith.finfo("float16").min) == (2**-7, -65504)
    assert opsmith.iinfo(opsmith.int8).max == 127


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_clipping_gradients_in_place(dtype):
    a, b, idle = (T([0.0], dtype, stop_gradient=False) for _ in range(3))
    (a * 300 - b * 400).backward()
    assert nn.utils.clip_grad_norm_([a, b, idle], 1000).item() == 500 and a.grad.item() == 300
    nn.utils.clip_grad_norm_([a, b, idle], 5)
    nn.utils.clip_grad_value_([a, b, idle], 3.5)
    assert [a.grad.item(), b.grad.item()] == pytest.approx([3, -3.5], rel=1e-3) and idle.grad is None
    a.grad.fill_(opsmith.inf)
    with pytest.raises(RuntimeError, match="norm is inf"):
        nn.utils.clip_grad_norm_(a, 1, error_if_nonfinite=True)


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(opsmith.arange(6.0), layer.parameters())
    assert layer.weight.tolist() == [[0, 1], [2, 3]]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2, 3, 4, 5]
