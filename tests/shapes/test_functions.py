"""What the public functions and layers add to their ops, and indices out of range."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, nn
from opsmith.nn import functional as F

CUBE = np.arange(24.0).reshape(2, 3, 4)
T = opsmith.to_tensor


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_axes_move_as_in_numpy():
    x = T(CUBE)
    same(x.T, CUBE.T)
    same(x[0].t(), CUBE[0].T)
    same(x.moveaxis([0, 1], [-1, 0]), np.moveaxis(CUBE, [0, 1], [-1, 0]))
    same(x.moveaxis(-1, 1), np.moveaxis(CUBE, -1, 1))
    same(x.swapaxes(-1, 0), CUBE.swapaxes(-1, 0))
    one = opsmith.zeros([1, 2, 1])
    assert (one.squeeze().shape, one.squeeze([0, 1]).shape, nn.Flatten()(x).shape) == ([2], [2, 1], [2, 12])


def test_slices_and_parts():
    x = T(CUBE)
    same(opsmith.slice(x, [-1, 0], T([1, 1]), [T(3), 99]), CUBE[1:, :, 1:3])
    same(x.strided_slice([2], [3], [0], [-2]), CUBE[..., 3:0:-2])
    same(x.chunk(2, T(-1))[1], CUBE[..., 2:])
    same(x.split([T(1), -1], 1)[1], CUBE[:, 1:])
    same(x.unstack(1)[2], CUBE[:, 2])
    same(x.unstack(-2, num=3)[2], CUBE[:, 2])


def test_ranking_options():
    x = T([[3, 1, 3], [0, 7, 2]])
    assert (x.argmax().item(), x.argmin(keepdim=True).tolist(), x.argmax(T(1)).tolist()) == (4, [[3]], [0, 1])
    assert (x.sort(0).tolist(), x.argsort(descending=True).tolist()) == ([[0, 1, 2], [3, 7, 3]], [[0, 2, 1], [1, 2, 0]])
    assert [part.tolist() for part in x.topk(T(1))] == [[[3], [7]], [[0], [1]]]
    assert [part.tolist() for part in (x > 2).nonzero(as_tuple=True)] == [[0, 0, 1], [0, 2, 1]]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_long_sorts_cover_the_whole_range_of_integers(dtype):
    info = np.iinfo(dtype)
    values = np.append(np.random.default_rng(0).integers(info.min, info.max, 99), [info.max, info.min]).astype(dtype)
    same(T(values).sort(), np.sort(values))
    same(T(values).sort(descending=True), np.sort(values)[::-1])


def test_along_axis_without_broadcasting_covers_a_corner():
    x, index = T(CUBE[0]), T([[3, 0]])
    assert x.take_along_axis(index, 1, broadcast=False).tolist() == [[3, 0]]
    assert x.put_along_axis(index, x + 100, 1, broadcast=False)[:2].tolist() == [[101, 1, 2, 100], [4, 5, 6, 7]]
    assert x.put_along_axis_(index, 10, 1, "add") is x
    assert x[:2].tolist() == [[10, 1, 2, 13], [14, 5, 6, 17]]


def test_writes_by_mask_and_index():
    x = T([1.0, 2.0, 3.0])
    assert x.masked_fill(x > 1, -np.inf).tolist() == [1, -np.inf, -np.inf]
    assert x.index_put((T([0, 0]),), 5, accumulate=True).tolist() == [11, 2, 3]
    assert x.masked_fill_(x < 2, T(0)).scatter_(T([2]), T([9.0])).index_put_((x == 2,), 4).tolist() == [0, 4, 9]


@pytest.mark.parametrize(
    ("options", "widths"),
    [
        ({"pad": [1, 2]}, [0, 0, 0, 0, 1, 2]),
        ({"pad": T([1, 2, 0, 1])}, [0, 0, 0, 1, 1, 2]),
        ({"pad": [1, 2], "data_format": "NLC"}, [0, 0, 1, 2, 0, 0]),
        ({"pad": [1, 0, 0, 0, 0, 2]}, [1, 0, 0, 0, 0, 2]),
        ({"pad": [1, 0, 0, 0, 0, 2], "pad_from_left_axis": False}, [0, 2, 0, 0, 1, 0]),
    ],
)
def test_which_axes_pad_widens(options, widths):
    same(F.pad(T(CUBE), value=7, **options), np.pad(CUBE, np.reshape(widths, (3, 2)), constant_values=7))


def test_pad_layers():
    image = CUBE[None]
    same(nn.Pad2D([1, 0, 2, 1], "reflect")(T(image)), np.pad(image, [(0, 0), (0, 0), (2, 1), (1, 0)], "reflect"))
    same(
        nn.Pad2D(1, "replicate", data_format="NHWC")(T(image)), np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    )
    same(nn.Pad1D(2, "circular")(T(CUBE)), np.pad(CUBE, [(0, 0), (0, 0), (2, 2)], "wrap"))
    assert nn.Pad3D(1)(T(image[None])).shape == [1, 1, 4, 5, 6]


def test_the_padding_row_of_an_embedding_is_zero_and_gets_no_gradient():
    layer = nn.Embedding(3, 2, padding_idx=-1)
    out = layer(T([[0, 2], [0, 1]]))
    out.sum().backward()
    assert layer.weight[2].tolist() == out[0, 1].tolist() == [0, 0]
    assert layer.weight.grad.tolist() == [[2, 2], [1, 1], [0, 0]]


def test_max_norm_shrinks_only_long_rows_that_are_looked_up():
    weight = T([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], stop_gradient=False)
    (F.embedding(T([0, 0]), weight, max_norm=1.0).sum() + F.embedding(T([1]), weight, max_norm=1.0).sum()).backward()
    np.testing.assert_allclose(weight.numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert weight.grad.tolist() == [[2, 2], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.t(), ValueError, "t: input must have at most 2 axes"),
        (lambda x: x.moveaxis([0, 1], [2]), ValueError, "must name as many axes"),
        (lambda x: x.slice([0, 1], [0], [1]), ValueError, "slice: starts, ends and strides"),
        (lambda x: x.split(2, 1), ValueError, "size 3, does not split into 2"),
        (lambda x: x.split([1, 1], 1), ValueError, "do not add up to 3"),
        (lambda x: x.expand([-1, 2, 3, 4]), ValueError, "x has no such axis"),
        (lambda x: x.topk(5), ValueError, "k 5 is out of range for axis 2 of size 4"),
        (lambda x: x[:0].argmax(0), ValueError, "size 0"),
        (lambda x: x.gather(T([0.0])), TypeError, "index must hold integers"),
        (lambda x: x.put_along_axis(T([[[0]]]), 1, 0, "max"), ValueError, "got 'max'"),
        (lambda x: F.pad(x, [1, 1, 1]), ValueError, "do not pair up"),
        (lambda x: F.pad(x, [4, 0], "reflect"), ValueError, "too short to 'reflect'-pad by 4"),
        (lambda x: nn.Pad2D(1)(x), ValueError, "data_format"),
        (lambda x: F.embedding(T([0]), x[0], padding_idx=3), ValueError, "padding_idx 3 is out of range for 3 rows"),
        (lambda x: F.embedding(T([-1]), x[0]), IndexError, "embedding: index -1 is out of range for 3 rows"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(T(CUBE))


# For each op: its inputs, given a matrix of two rows, one index and a row; then its attributes.
INDEXED = {
    "gather": (lambda x, i, row: (x, i), (0,)),
    "index_select": (lambda x, i, row: (x, i), (0,)),
    "index_get": (lambda x, i, row: (x, [i]), (0,)),
    "gather_nd": (lambda x, i, row: (x, i[None]), ()),
    "take_along_axis": (lambda x, i, row: (x, i[None]), (0,)),
    "embedding": (lambda x, i, row: (i, x), (-1,)),
    "index_put": (lambda x, i, row: (x, [i], row), (False, 0)),
    "scatter": (lambda x, i, row: (x, i, row), (True,)),
    "put_along_axis": (lambda x, i, row: (x, i[None], row), (0, "assign", True)),
}


@pytest.mark.parametrize("index", [2, -3, 2**62, -(2**63)])
@pytest.mark.parametrize("name", INDEXED)
def test_an_index_out_of_range_names_the_op_the_index_and_the_bound(name, index):
    x, row, (arrange, attributes) = opsmith.zeros([2, 3]), opsmith.ones([1, 3]), INDEXED[name]
    inputs, writes = arrange(x, T([index]), row), hasattr(_C_ops, f"{name}_")
    calls = {name: inputs, f"{name}_grad": (*inputs, x if writes else row)} | ({f"{name}_": inputs} if writes else {})
    for binding, arguments in calls.items():
        with pytest.raises(IndexError, match=rf"^{name}\w*: index {index} is out of range for .*\b2\b"):
            getattr(_C_ops, binding)(*arguments, *attributes)
    assert not x.numpy().any()


@pytest.mark.parametrize("name", ["argsort_grad", "topk_grad"])
def test_the_gradients_of_ranking_check_their_indices(name):
    with pytest.raises(IndexError, match="index 2 is out of range for axis 0 of size 2"):
        getattr(_C_ops, name)(opsmith.ones([2]), T([0, 2]), opsmith.ones([2]), 0)


def test_the_gradient_of_a_roll_by_a_size_that_is_free():
    halfway = opsmith.jit.to_static(lambda x: x.roll(x.shape[0] // 2, 0), input_spec=[opsmith.static.InputSpec([None])])
    x = opsmith.to_tensor([0.0, 1, 2, 3, 4], stop_gradient=False)
    halfway(x).backward(x.detach())
    assert x.grad.tolist() == [2, 3, 4, 0, 1]
