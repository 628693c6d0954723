"""What an op's author gets from each mark."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import to_tensor
from opsmith.runtime import watch_compiles


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def blended(x, y, gate=0.0, weight=0.25):
    mixed = (weight * x * np.where(x > y, 1, 2) + (1 - weight) * y * y) * np.exp(gate)
    return mixed, np.where(x > y, np.log1p(1.5 * np.abs(x - y)), (x - y) ** 2)


@pytest.mark.parametrize(
    ("dtype", "rtol"), [("float64", 1e-14), ("float32", 1e-6), ("float16", 1e-3), (ml_dtypes.bfloat16, 8e-3)]
)
def test_one_body_serves_every_float(ops, dtype, rtol):
    x = normal(3, 700, dtype=dtype)
    out = ops.squash(to_tensor(x)).numpy()
    assert out.dtype == x.dtype
    assert_allclose(out.astype("float64"), 2 * np.tanh(x.astype("float64") / 2), rtol=rtol)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 1), (3,)),
        ((), (4,)),
        ((2, 1, 3000), (3, 1)),
        ((300, 200), (200,)),
        ((0, 3), (1, 3)),
        ((4, 1, 5, 2), (3, 1, 2)),
    ],
)
def test_broadcasting(ops, left, right):
    x, y = normal(*left), normal(*right, seed=1)
    for got, want in zip(ops.blend(to_tensor(x), to_tensor(y)), blended(x, y), strict=True):
        assert_allclose(got.numpy(), want, rtol=1e-5, atol=1e-6)


def test_strided_inputs(ops):
    x, y = normal(70, 90), normal(180, 70, seed=1)
    mixed, _ = ops.blend(to_tensor(x).transpose([1, 0]), ops.odd_rows(to_tensor(y)))
    assert_allclose(mixed.numpy(), blended(x.T, y[1::2])[0], rtol=1e-5, atol=1e-6)


def test_optional_inputs_keywords_and_strings(ops):
    x, y, gate = normal(9), normal(9, seed=1), normal(9, seed=2)
    mixed, gap = ops.blend(to_tensor(x), to_tensor(y), to_tensor(gate), edge="hard", lambda_=0.5)
    assert_allclose(mixed.numpy(), blended(x, y, gate, 0.5)[0], rtol=1e-5)
    assert_array_equal(gap.numpy(), np.maximum(x - y, 0))


def test_promotion_takes_the_wider_float(ops):
    assert ops.blend(to_tensor(normal(2)), to_tensor(normal(2, dtype="float64")))[0].dtype == "float64"
    assert ops.blend(to_tensor(normal(2)), to_tensor(np.float64(1)))[0].dtype == "float32"


def test_integers_stay_exact(ops):
    assert ops.halve_steps(to_tensor([2**62 + 12, -7]), 2).tolist() == [2**60 + 3, -2]


def test_new_shapes_and_attribute_values_compile_nothing(ops):
    def run(rows, columns, weight):
        ops.blend(to_tensor(normal(rows, columns)), to_tensor(normal(columns)), None, weight)
        ops.pick(to_tensor(normal(rows, columns)), list(range(columns)))

    run(400, 300, 0.1)
    run(1, 1, 0.1)
    compiled = []
    with watch_compiles(compiled.append):
        for rows, columns in [(1, 7), (5, 1), (33, 65), (900, 1100)]:
            run(rows, columns, rows / 7)
    assert compiled == []


def test_the_plan_cache_is_bounded(sample, ops):
    for size in range(600):
        ops.squash(opsmith.zeros([size]))
    assert len(sample.definitions.squash.plans) <= 512


def test_scalar_state_is_written_once_after_the_sweep(ops):
    param, count = opsmith.zeros([300_000]), to_tensor([1.0])
    returned = ops.drift_(param, opsmith.ones([300_000]), to_tensor([3.0]), count)
    assert returned[0] is param and returned[1] is count
    assert set(param.tolist()) == {-1.5}
    assert count.tolist() == [2.0]


def test_scalar_state_advances_for_an_empty_parameter(ops):
    count = to_tensor([1.0])
    ops.drift_(opsmith.zeros([0]), opsmith.zeros([0]), to_tensor([3.0]), count)
    assert count.tolist() == [2.0]


def test_scalar_state_may_be_shaped_like_the_parameter(ops):
    param, count = opsmith.zeros([2]), to_tensor([0.0, 1.0])
    ops.drift_(param, opsmith.ones([2]), to_tensor(1.0), count)
    assert (param.tolist(), count.tolist()) == ([-1.0, -0.5], [1.0, 2.0])


@pytest.mark.parametrize(("stop", "want"), [(True, [0.0, 0.0]), (False, [-1.0, 1.0])])
def test_a_flag_turns_every_launch_off(ops, stop, want):
    param, count = opsmith.zeros([1]), opsmith.zeros([1])
    ops.drift_(param, opsmith.ones([1]), to_tensor([1.0]), count, to_tensor([stop]))
    assert [param.item(), count.item()] == want


def test_lists_take_an_attribute_for_each_tensor(ops):
    xs = [opsmith.ones([2]), opsmith.ones([0]), opsmith.ones([1, 3])]
    outs = ops.shift_all(xs, to_tensor(3.0), [1, 2, 3])
    assert [out.tolist() for out in outs] == [[10, 10], [], [[12, 12, 12]]]
    assert ops.shift_all_(xs, to_tensor(1.0)) is xs
    assert xs[0].tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"shift_all.*'factors' has 2 items, where 3 are needed"):
        ops.shift_all(xs, to_tensor(3.0), [1, 2])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_kernel_gets_contiguous_arrays(ops, dtype):
    x = normal(5, 40_000, dtype=dtype)
    assert_array_equal(ops.pick(to_tensor(x).transpose([1, 0]), [4, 0, 4]).numpy(), x.T[:, [4, 0, 4]])


@pytest.mark.parametrize("rows", [1, 100_000])
def test_an_exception_in_a_kernel_arrives_with_its_numbers(ops, rows):
    with pytest.raises(IndexError, match=r"^pick: column 3 is out of range for 3 columns$"):
        ops.pick(opsmith.zeros([rows, 3]), [0, 3])


def test_the_in_place_form_of_a_kernel_does_not_read_its_own_output(ops):
    assert ops.mirror_(to_tensor([1.0, 2.0, 3.0])).tolist() == [3, 2, 1]


def test_a_view_shares_memory_and_its_version(ops):
    x = to_tensor([[1.0], [2.0], [3.0], [4.0]])
    ops.double_(ops.odd_rows(x))
    assert x.tolist() == [[1], [4], [3], [8]]
    assert x.inplace_version == 1


def test_a_shape_may_depend_on_data(ops):
    assert ops.positives(to_tensor([1.0, -2.0, 3.0])).tolist() == [1, 3]
    assert ops.positives(to_tensor([-1.0, -2.0, 5.0])).tolist() == [5]


def test_legacy_names_resolve(sample, ops):
    assert ops.squash_v0 is ops.squash and ops.squash_v0_ is ops.squash_
    assert opsmith._C_ops.elementwise_add is opsmith._C_ops.add
    assert not hasattr(opsmith._C_ops, "sgd")


def test_an_input_that_overlaps_the_target_is_read_first():
    values = normal(50, 50)
    x = to_tensor(values)
    assert_array_equal(x.add_(x.transpose([1, 0])).numpy(), values + values.T)


def test_a_broadcast_view_cannot_be_written():
    with pytest.raises(ValueError, match=r"add.*broadcast view"):
        opsmith._C_ops.expand_as(opsmith.zeros([1]), opsmith.zeros([3])).add_(opsmith.ones([3]))
