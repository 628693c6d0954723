"""Views whose strides or dtype the caller chooses, and tensors that are pointed at other memory."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, static


def matrix(**options):
    return opsmith.to_tensor(np.arange(12, dtype="float32").reshape(3, 4), **options)


def test_as_strided_counts_from_the_start_of_the_storage():
    x = matrix(stop_gradient=False)
    window = x[1, :2].as_strided([2, 2], [5, 1], 4)
    window.backward()
    assert window.tolist() == [[1, 2], [6, 7]]
    assert np.flatnonzero(x.grad.numpy()).tolist() == [1, 2, 6, 7]


@pytest.mark.parametrize(
    ("shape", "stride", "offset"),
    [([13], [1], 0), ([12], [1], 4), ([2], [-1], 0), ([2], [1], -4), ([2], [1], 3), ([3, 3], [1 << 62, 1 << 62], 0)],
)
def test_a_view_stays_inside_its_storage(shape, stride, offset):
    for x in (matrix(), matrix()[1], opsmith.from_numpy(np.zeros(12, "float32")[::-1])):
        with pytest.raises(ValueError, match="as_strided"):
            x.as_strided(shape, stride, offset)
        with pytest.raises(ValueError, match="as_strided"):
            opsmith.zeros([1]).set_(x, shape, stride, offset)


def test_a_program_checks_a_view_once_the_size_is_known():
    with static.program_guard(program := static.Program()), opsmith.pir_utils.IrGuard():
        x = static.data("x", [None])
        out = x.as_strided([4], [1])
        with pytest.raises(ValueError, match="not known in a program"):
            x[1:].as_strided([1], [1])
    with pytest.raises(ValueError, match="outside"):
        static.Executor().run(program, {"x": np.zeros(3, "float32")}, [out])


def test_overlapping_windows_cannot_be_written():
    with pytest.raises(ValueError, match="share memory"):
        matrix().unfold(1, 2, 1).add_(opsmith.ones([1]))
    x = opsmith.zeros([8])
    x.as_strided([3, 2], [2, 3]).fill_(1)
    assert x.tolist() == [1, 0, 1, 1, 1, 1, 0, 1]


def test_gradients_of_overlapping_windows_add_up_after_a_write_to_their_base():
    x = opsmith.ones([4])
    x.stop_gradient = False
    base = x * 1
    windows = base.unfold(0, 2, 1)
    base.scale_(3)
    windows.backward()
    assert x.grad.tolist() == [3, 6, 6, 3]


def test_a_view_of_another_dtype_shares_memory_and_no_history():
    x = matrix(stop_gradient=False) * 1
    octets = _C_ops.view_dtype(x, "uint8")
    x.scale_(0)
    assert (octets.shape, octets.stop_gradient, octets.any().item()) == ([3, 16], True, False)
    for unfit in (x.T, x[0, 1:3], x[:, :3]):
        with pytest.raises(ValueError, match="view"):
            unfit.view("float64")


def test_view_refuses_to_copy():
    with pytest.raises(ValueError, match="needs a copy"):
        matrix().T.view([-1])


def test_set_and_resize():
    source, x = matrix(), opsmith.zeros([2])
    x.set_(source[1]).fill_(0)
    assert source.sum(1).tolist() == [6, 0, 38]
    assert x.set_(source, [2], [2], 4).tolist() == [1, 3]
    assert x.resize_([2, 2]).tolist() == [[1, 3], [0, 0]]
    assert x.resize_([1]).tolist() == [1]
    assert x.set_().shape == [0]


def test_cast_in_place_keeps_the_history():
    x = matrix(stop_gradient=False)
    y = x * 2
    assert y.cast_("float64") is y
    y.backward()
    assert (y.dtype, x.grad.unique().tolist()) == ("float64", [2])
