"""What the optimizer tests share."""

import numpy as np
import pytest

import opsmith as paddle

OPTIONS = {
    "SGD": {},
    "Momentum": {},
    "Adafactor": {},
    "Adagrad": {},
    "Adadelta": {"epsilon": 0.01},
    "Adam": {},
    "AdamW": {},
    "Adamax": {},
    "ASGD": {"batch_num": 2},
    "Lamb": {},
    "NAdam": {},
    "RAdam": {"beta2": 0.8},
    "RMSProp": {},
    "Rprop": {},
    "Lars": {"momentum": 0.9, "lars_coeff": 0.5},
}
every_optimizer = pytest.mark.parametrize("name", OPTIONS)


def make(name, parameters, learning_rate=0.1, **options):
    options = OPTIONS[name] | options
    if name == "Lars":
        return paddle.incubate.optimizer.LarsMomentumOptimizer(learning_rate, parameter_list=parameters, **options)
    return getattr(paddle.optimizer, name)(learning_rate, parameters=parameters, **options)


def normal(seed, shape):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def parameter(values, dtype="float32"):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def parameters(shapes=((3, 4), (5,)), dtype="float32"):
    return [parameter(normal(index, shape), dtype) for index, shape in enumerate(shapes)]


def train(optimizer, params, steps):
    """A step for each number in `steps`, with gradients that depend on that number alone."""
    for step in steps:
        for index, param in enumerate(params):
            param.grad = paddle.to_tensor(normal([step, index, 1], param.shape), param.dtype)
        optimizer.step()


def values(tensors):
    return np.concatenate([tensor.numpy().astype("float64").ravel() for tensor in tensors])


def count_hook_calls(optimizer):
    """A list that grows whenever a step is worked out, and not when one is replayed."""
    calls, hook = [], optimizer._append_optimize_op
    optimizer._append_optimize_op = lambda block, pair: (calls.append(pair[0]), hook(block, pair))
    return calls
