"""Random indices, and random writes through views, with NumPy as the reference for values and gradients."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import opsmith

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)
shapes = hnp.array_shapes(min_dims=1, max_dims=4, max_side=4)


def basic(shape):
    return hnp.basic_indices(shape, allow_newaxis=True)


@st.composite
def advanced(draw, shape):
    """Slices, new axes, an ellipsis, and at most one mask or else arrays that broadcast together."""
    items, axis, common = [], 0, draw(hnp.array_shapes(max_dims=2, max_side=3))
    kinds = ["slice", "new", draw(st.sampled_from(["array", "array", "mask"]))]
    while axis < len(shape):
        kind, size = draw(st.sampled_from(kinds)), shape[axis]
        if kind == "mask":
            items.append(draw(hnp.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])))
            axis += items[-1].ndim
            kinds.remove("mask")
        elif kind == "new":
            items.append(None)
            kinds.remove("new")
        else:
            own = draw(st.sampled_from([common, common[-1:], (1,)]))
            arrays = hnp.arrays(np.int64, own, elements=st.integers(-size, size - 1))
            items.append(draw(arrays if kind == "array" else st.slices(size)))
            axis += 1
    start = draw(st.integers(0, len(items)))
    if start < len(items) and isinstance(items[start], slice) and draw(st.booleans()):
        items[start] = ...
    return tuple(items)


def spelled(data, index):
    """The same index with each array as a tensor, a list or itself."""
    forms = st.sampled_from([opsmith.to_tensor, np.ndarray.tolist, np.asarray])
    if not isinstance(index, tuple):
        return index
    return tuple(data.draw(forms)(item) if isinstance(item, np.ndarray) else item for item in index)


def numbered(shape, first=0):
    return np.arange(first, first + np.prod(shape), dtype="float64").reshape(shape)


def assert_moved(results, expected, leaves):
    """Each element is its own number among those of `leaves`, which also says where its gradient must go."""
    total, loss = np.zeros(sum(leaf.size for leaf in leaves)), sum((leaf * 0.0).sum() for leaf in leaves)
    for result, numbers in zip(results, map(np.asarray, expected), strict=True):
        np.testing.assert_array_equal(result.numpy(), numbers, strict=True)
        weights = numbered(numbers.shape, 1)
        np.add.at(total, numbers.astype(int), weights)
        loss = loss + (result * opsmith.to_tensor(weights)).sum()
    loss.backward()
    np.testing.assert_array_equal(np.concatenate([leaf.grad.numpy().ravel() for leaf in leaves]), total)


@seeded
@given(shapes, st.data())
def test_reading(shape, data):
    array, index = numbered(shape), data.draw(basic(shape) | advanced(shape))
    x = opsmith.to_tensor(array, stop_gradient=False)
    np.testing.assert_array_equal(x.detach()[index].numpy(), array[index], strict=True)
    assert_moved([x[spelled(data, index)]], [array[index]], [x])


@seeded
@given(shapes, st.data())
def test_assignment(shape, data):
    array, index = numbered(shape), data.draw(basic(shape) | advanced(shape))
    selected = np.shape(array[index])
    values = numbered(
        [data.draw(st.sampled_from([n, 1])) for n in selected[data.draw(st.integers(0, 1)) :]], array.size
    )
    x, value = (opsmith.to_tensor(item, stop_gradient=False) for item in (array, values))
    plain, y = x.detach().clone(), x.clone()
    plain[index] = value.detach()
    y[spelled(data, index)] = value
    array[index] = np.broadcast_to(values, selected).copy()
    np.testing.assert_array_equal(plain.numpy(), array)
    assert_moved([y], [array], [x, value])


@seeded
@given(shapes, st.booleans(), st.data())
def test_writes_through_views_reach_the_base_and_its_other_views(shape, base_needs_gradient, data):
    leaves = [opsmith.to_tensor(numbered(shape), stop_gradient=False)]
    arrays, tensors = [numbered(shape)], [leaves[0].clone() if base_needs_gradient else leaves[0].detach().clone()]
    if not base_needs_gradient:
        tensors[0][...] = leaves[0]
    for _ in range(data.draw(st.integers(2, 6))):
        at, step = data.draw(st.integers(0, len(arrays) - 1)), data.draw(st.sampled_from("vvTwwc"))
        array, tensor = arrays[at], tensors[at]
        index = data.draw(basic(array.shape))
        if step == "T":
            arrays.append(array.T), tensors.append(tensor.T)
        elif step == "v" and isinstance(array[index], np.ndarray):
            arrays.append(array[index]), tensors.append(tensor[index])
        elif step == "w":
            values = numbered(np.shape(array[index]), sum(leaf.size for leaf in leaves))
            leaves.append(opsmith.to_tensor(values, stop_gradient=False))
            array[index], tensor[index] = values, leaves[-1]
        elif step == "c" and array.ndim:
            array[1:], tensor[1:] = array[:-1].copy(), tensor[:-1]
    assert_moved(tensors, arrays, leaves)
