"""`x[...]`: views, errors, gradients of writes, and programs."""

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.generated.definitions import subscript

GRID = np.arange(12.0).reshape(3, 4)


def grid(stop_gradient=True):
    return opsmith.to_tensor(GRID, stop_gradient=stop_gradient)


def test_basic_indices_give_views_and_others_copies():
    x = grid()
    x[0][1] = 5
    x[opsmith.to_tensor(1)][np.int32(2)] += 10
    x.T[::-1][0, 2:] = [-1]
    x[[0]][0, 0] = 99
    assert x.tolist() == [[0, 5, 2, 3], [4, 5, 16, 7], [8, 9, 10, -1]]
    for number, row in enumerate(x):
        row[...] = number
    assert x.tolist() == [[0] * 4, [1] * 4, [2] * 4]


def test_integers_are_applied_before_tensors():
    assert opsmith.zeros([2, 3, 4])[0, :, [1, 2]].shape == [3, 2]


def test_bools_empty_lists_and_lists_of_tensors():
    x = grid()
    assert (x[True].shape, x[False].shape, x[[]].shape) == ([1, 3, 4], [0, 3, 4], [0, 4])
    assert x[[opsmith.to_tensor(2), opsmith.to_tensor(0)], 0].tolist() == [8, 0]
    assert x[opsmith.to_tensor([1]) : 10**30, -(10**30) : 1].tolist() == [[4], [8]]


def test_walking_through_data_needs_no_new_plans():
    data, before = opsmith.to_tensor(np.arange(900).reshape(300, 3))[:, ::2], len(subscript.plans)
    assert [data[i : i + 2][1].tolist() for i in range(299)] == [[3 * i, 3 * i + 2] for i in range(1, 300)]
    assert len(subscript.plans) <= before + 1


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (3, "subscript: index 3 is out of range for axis 0 of size 3"),
        (np.s_[:, -5], "subscript: index -5 is out of range for axis 1 of size 4"),
        (10**30, "subscript: index 1000+ is out of range"),
        ([0, 3], "index_(get|put): index 3 is out of range for axis 0 of size 3"),
        (([0, 1], [0, -5]), "index_(get|put): index -5 is out of range for axis 1 of size 4"),
        ((0, 0, 0), "3 indices are too many"),
        (([0], [0], [0]), "does not have 3 to index"),
        ((..., ...), "one ellipsis"),
        ([True, False], r"mask of shape \[2\] does not match axes of sizes \[3\]"),
        (1.0, "an index takes integers"),
        ("a", "an index takes integers"),
        (opsmith.to_tensor([0.0]), "integers or bools"),
    ],
)
@pytest.mark.parametrize("tracked", [False, True])
def test_a_bad_index_raises_and_changes_nothing(index, message, tracked):
    x = grid(not tracked).clone()
    with pytest.raises(IndexError, match=message):
        x[index]
    with pytest.raises(IndexError, match=message):
        x[index] = -1.0
    assert x.tolist() == GRID.tolist()


def test_bad_slices_and_values():
    x, small = grid(), opsmith.zeros([2], "int8")
    with pytest.raises(ValueError, match="step cannot be zero"):
        x[::0]
    with pytest.raises(TypeError, match="a slice takes integers"):
        x[0.5:]
    for index in (0, [0]):
        with pytest.raises(ValueError, match=r"broadcast|cannot be written"):
            x[index] = opsmith.ones([2, 4])
    with pytest.raises(OverflowError, match="300 does not fit in int8"):
        small[0] = 300
    with pytest.raises(ValueError, match="broadcast view"):
        opsmith._C_ops.expand(x[0], [2, 4])[:, 0] = 1
    assert x.tolist() == GRID.tolist()


def test_values_take_the_dtype_of_the_target():
    x, flags = opsmith.zeros([4], "int64"), opsmith.zeros([2], "bool")
    x[0], x[1], x[2:] = 2**62 + 1, -2.9, opsmith.to_tensor([[[1.5, 7.0]]])
    flags[1] = 0.5
    assert (x.tolist(), flags.tolist()) == ([2**62 + 1, -2, 1, 7], [False, True])


def test_an_assignment_reads_its_value_and_index_before_it_writes():
    x = opsmith.to_tensor([1, 2, 3, 0])
    x[x] = x
    assert x.tolist() == [0, 1, 2, 3]
    x[[1, 2, 3]] = x[:3]
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("index", [0, [0], GRID > 5])
def test_a_leaf_that_needs_a_gradient_is_assigned_only_under_no_grad(index):
    x, expected = grid(False), GRID.copy()
    with pytest.raises(ValueError, match="leaf that needs a gradient"):
        x[index] = -1.0
    assert x.tolist() == GRID.tolist()
    with opsmith.no_grad():
        x[index] = expected[index] = -1.0
    assert x.tolist() == expected.tolist()
    assert x.is_leaf
    assert not x.stop_gradient


def test_an_assignment_spoils_a_saved_tensor_loudly():
    x, weight = grid(), grid(False)
    product = x * weight
    x[1][[0]] = 0.0
    with pytest.raises(RuntimeError, match="multiply needs has been changed in place"):
        product.sum().backward()


def test_filling_a_buffer_row_by_row_has_a_second_order():
    x, out = opsmith.to_tensor([1.0, 2.0], stop_gradient=False), opsmith.zeros([2, 2])
    early = out[1]
    out[0] = x * x
    out[1] = out[0].clone() * x
    (first,) = opsmith.grad(out.sum() + early.sum(), x, create_graph=True)
    assert first.tolist() == [2 + 6, 4 + 24]
    assert opsmith.grad(first.sum(), x)[0].tolist() == [2 + 12, 2 + 24]


def test_writes_reach_the_parts_of_a_split_and_a_broadcast_view():
    x, value = grid(False), opsmith.to_tensor(np.float64(2), stop_gradient=False)
    y = x.clone()
    (left, right), wide = opsmith._C_ops.split_with_num(y, 2, 1), opsmith._C_ops.expand(y[0], [5, 4])
    left[0, 0] = value
    (right.sum() + wide.sum()).backward()
    assert (value.grad.item(), x.grad.tolist()) == (5, [[0, 5, 6, 6], [0, 0, 1, 1], [0, 0, 1, 1]])


def test_in_place_view_forms_keep_memory_and_gradients():
    x = grid(False)
    y = x.clone()
    row = y[1]
    assert y.unsqueeze_(0).squeeze_().flatten_().reshape_([2, 6]) is y
    y[0, 4] = -1.0
    assert row.tolist() == [-1, 5, 6, 7]
    (y[1].sum() + 10 * row.sum()).backward()
    assert x.grad.tolist() == [[0] * 4, [0, 10, 11, 11], [1] * 4]


def test_a_leaf_reshaped_in_place_under_no_grad_stays_a_leaf():
    x = grid(False)
    with opsmith.no_grad():
        x.flatten_()
    (x * x).sum().backward()
    assert x.grad.tolist() == (2 * GRID).ravel().tolist()


def run(build, **feeds):
    program = static.Program()
    with static.program_guard(program):
        values = {k: static.data(k, [-1, *v.shape[1:]] if v.ndim else [], v.dtype) for k, v in feeds.items()}
        fetches = build(**values)
    return [result.tolist() for result in static.Executor().run(program, feed=feeds, fetch_list=fetches)]


def test_indexing_in_a_program():
    def build(x, i, rows):
        x.stop_gradient = False
        picks = [x[-1], x[::-2, None, 1:3], x[rows, 1:], x[x > 8], x[i], x[i : i + 1, ::3]]
        assert [pick.shape for pick in picks[:5]] == [[4], [-1, 1, 2], [-1, 3], [-1], [4]]
        return [*picks, *static.gradients([sum(pick.sum() for pick in picks)], [x])]

    feeds = {"x": GRID, "i": np.array(1), "rows": np.array([2, 2])}
    *picks, gradient = run(build, **feeds)
    x = GRID
    assert picks == [a.tolist() for a in (x[-1], x[::-2, None, 1:3], x[[2, 2], 1:], x[x > 8], x[1], x[1:2, ::3])]
    assert gradient == [[0, 1, 1, 0], [2, 1, 1, 2], [1, 5, 5, 4]]


def test_assignment_in_a_program():
    def build(x):
        y = x.clone()
        y[1:] = y[:-1]
        y[[1, 2]] = y[:2]
        y[:, 0] = -1
        y[y == 3] = 9
        return [y]

    assert run(build, x=GRID) == [[[-1, 1, 2, 9]] * 3]
