"""A wrong call names the op, the argument and what it got, and writes nothing."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, ones, static, to_tensor

X = ones([2, 3])
CALLS = [
    (lambda: _C_ops.add(X, 1.0), TypeError, r"add: argument 'y' \(position 1\) must be a Tensor, got float 1.0"),
    (lambda: _C_ops.add(np.ones(2), X), ValueError, r"add: argument 'x'.*ndarray of float64\[2\]"),
    (lambda: _C_ops.add(None, X), TypeError, r"add: argument 'x'.*got None"),
    (lambda: _C_ops.add(X), TypeError, r"add\(\) missing .* 'y'"),
    (lambda: _C_ops.add(X, X, X), TypeError, r"add\(\) takes 2"),
    (lambda: _C_ops.add(X, X, alpha=2), TypeError, r"add\(\) got an unexpected keyword argument 'alpha'"),
    (lambda: _C_ops.add(X, ones([4])), ValueError, r"add: .*do not broadcast.*y: float32\[4\]"),
    (lambda: _C_ops.add(X, ones([3], "int32")), TypeError, r"add: 'x' is float32 and 'y' is int32"),
    (lambda: _C_ops.relu(ones([3], "int64")), RuntimeError, r"relu: .*'x' of int64; it takes float16, "),
    (lambda: _C_ops.matmul(X, X), ValueError, r"matmul: .*float32\[2, 3\]"),
    (lambda: _C_ops.matmul(X, X, 1), TypeError, r"matmul: argument 'transpose_x'.*a bool, got int 1"),
    (lambda: _C_ops.stack(X), TypeError, r"stack: argument 'x'.*list of Tensors, got a Tensor"),
    (lambda: _C_ops.stack([]), ValueError, r"stack: argument 'x'.*non-empty"),
    (lambda: _C_ops.stack([X, 3]), TypeError, r"stack: argument 'x'.*got int 3"),
    (lambda: _C_ops.stack([X], 0.0), TypeError, r"stack: argument 'axis'.*an int, got float 0.0"),
    (lambda: _C_ops.stack([X], 2**70), TypeError, r"stack: argument 'axis'.*64 bits"),
    (lambda: _C_ops.sum(X, [0.5]), TypeError, r"sum: argument 'axis'.*list of ints"),
    (lambda: _C_ops.sum(X, 2), ValueError, r"sum: axis 2 is out of range"),
    (lambda: _C_ops.cast(X, "float8"), TypeError, r"cast: argument 'dtype'.*got str 'float8'"),
    (lambda: _C_ops.scale(X, X), TypeError, r"scale: argument 'scale'.*one-element tensor, got a Tensor of"),
    (lambda: _C_ops.scale(X, "2"), TypeError, r"scale: argument 'scale'.*got str '2'"),
    (lambda: _C_ops.full([-2], 0), ValueError, r"full: .*negative"),
    (lambda: _C_ops.full([2**40, 2**40], 0), MemoryError, r"full: .*too large"),
    (lambda: _C_ops.full([2**52], 0), MemoryError, r"cannot allocate"),
    (lambda: _C_ops.full([1] * 40, 0), ValueError, r"full: .*at most 32 axes"),
    (lambda: _C_ops.full([1], 0, "float32", "tpu"), TypeError, r"full: argument 'place'.*'tpu'"),
    (lambda: _C_ops.add_(X, ones([4, 2, 3])), ValueError, r"add: .*cannot be written into 'x'"),
    (lambda: _C_ops.sgd_(X, ones([2]), X), ValueError, r"sgd_: argument 'learning_rate' must have one element"),
    (lambda: _C_ops.sgd_(X, ones([1]), ones([3])), ValueError, r"sgd_: argument 'grad' must have param's shape"),
    (lambda: _C_ops.sgd_(X, ones([1]), ones([2, 3], "float64")), TypeError, r"sgd_: argument 'grad' must be float32"),
    (lambda: _C_ops.rmsprop_(X, X, X, ones([2, 3]), ones([1])), ValueError, r"rmsprop_: .*share memory"),
]


@pytest.mark.parametrize(("call", "kind", "message"), CALLS, ids=[message[:24] for _, _, message in CALLS])
def test_a_wrong_call(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
    assert X.tolist() == [[1, 1, 1], [1, 1, 1]]
    assert X.inplace_version == 0


def test_a_cached_plan_does_not_let_an_equal_value_of_another_type_through():
    _C_ops.stack([X], 1)
    for axis in (1.0, True):
        with pytest.raises(TypeError, match="'axis'"):
            _C_ops.stack([X], axis)


def test_a_program_value_is_refused_in_eager_mode():
    with static.program_guard(static.Program()):
        value = static.data("x", [3])
    with pytest.raises(TypeError, match=r"add: argument 'y'.*eager mode, got a Value"):
        _C_ops.add(X, value)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [("ab", TypeError, "numbers or bools"), ([[1], [1, 2]], ValueError, "rectangular")],
)
def test_to_tensor_refuses_what_it_cannot_hold(data, kind, message):
    with pytest.raises(kind, match=message):
        to_tensor(data)


def test_the_constructor_of_tensors_points_to_to_tensor():
    with pytest.raises(TypeError, match="got float; see to_tensor"):
        opsmith.Tensor(1.0)
    with opsmith.static.program_guard(opsmith.static.Program()), pytest.raises(TypeError, match="use to_tensor"):
        opsmith.Tensor([1.0])
