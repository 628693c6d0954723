"""Slices, diagonals and other windows, and the ops that write through them."""

import numpy as np

from tests.conformance.kit import DISTINCT, N, T, case, given, index, record

MOVES = {"dtypes": ("float32", "float64", "int64"), "sizes": (0, 1, 17)}


def window(x, axes, starts, ends, steps):
    where = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        where[axis] = slice(*bounds)
    return tuple(where)


def set_value(x, values, starts, ends, steps, axes, decrease_axes, none_axes):
    out = x.copy()
    np.expand_dims(out[window(x, axes, starts, ends, steps)].squeeze(tuple(decrease_axes)), none_axes)[...] = values
    return out


def crop(x, shape, offsets):
    ends = [None if size < 0 else start + size for start, size in zip(offsets, shape, strict=True)]
    return x[tuple(map(slice, offsets, ends))]


def columns(x, start_index, length):
    return [matrix[:, start_index:][:, : None if length < 0 else length] for matrix in x]


record(
    "slice",
    lambda input, axes, starts, ends, decrease_axis: input[window(input, axes, starts, ends, [1] * len(axes))].squeeze(
        tuple(decrease_axis)
    ),
    case(T(N, 4, 3), [2, 1], [1, -3], [9, -1]),
    case(T(3, N), [0], [1], [2], [1], [0]),
    **MOVES,
)
record(
    "strided_slice",
    lambda x, axes, starts, ends, strides: x[window(x, axes, starts, ends, strides)],
    case(T(N, 5), [-1, 0], [3, 0], [-9, 99], [-2, 2]),
    **MOVES,
)
record("view_slice", lambda input, begin_idx, end_idx: input[begin_idx:end_idx], case(T(4, N), 1, 3), **MOVES)
record("index_select_strided", lambda x, index, axis: x.take(index, axis), case(T(N, 4), -1, 1), **MOVES)
record("crop", crop, case(T(N, 5), [-1, 2], [0, 1]), case(T(4, 3), [2, -1], [2, 1]), **MOVES)
record(
    "set_value_with_tensor",
    set_value,
    case(T(N, 5), T(2), [3], [0], [-2], [1], [], []),
    case(T(3, N, 2), T(N, 1, 2), [1], [2], [1], [0], [0], [1]),
    **MOVES,
)
record(
    "set_value",
    lambda x, shape, values, **rest: set_value(x, np.reshape(values, shape), **rest),
    case(T(N, 5), [0], [4], [2], [1], [], [], [2], [7, 8]),
    **MOVES,
)
PARTS = case([T(N, 4), T(N, 4)], 1, 2), case([T(2, 4), T(2, 4)], -3)
record("partial_concat", lambda **rest: np.concatenate(columns(**rest), 1), *PARTS, **MOVES)
record("partial_sum", lambda **rest: sum(columns(**rest)), *PARTS, **MOVES)


def diag(x, offset, padding_value):
    return (
        np.diag(x, offset)
        if x.ndim == 2
        else np.where(np.diag(np.ones(len(x)), offset), np.diag(x, offset), padding_value).astype(x.dtype)
    )


def fill_diagonal_tensor(x, y, offset, dim1, dim2):
    out = x.copy()
    out.reshape(-1)[np.arange(x.size).reshape(x.shape).diagonal(offset, dim1, dim2)] = y
    return out


def fill_diagonal(x, value, offset, wrap):
    out, width = x.copy(), x.shape[-1]
    for row in range(len(x)):
        column = row % (width + 1) if wrap else row
        if column < width and 0 <= column + offset < width:
            out[(row,) * (x.ndim - 1) + (column + offset,)] = value
    return out


record(
    "diagonal",
    lambda x, offset, axis1, axis2: x.diagonal(offset, axis1, axis2),
    case(T(N, 4)),
    case(T(3, 2, N), -1, -1, 0),
    case(T(2, 3), 5),
    **MOVES,
)
record("diag", diag, case(T(N), -1, 2.0), case(T(N, 4), 1), **MOVES)
record(
    "fill_diagonal_tensor",
    fill_diagonal_tensor,
    case(T(3, N, 4), T(N, 2), 2, 0, 2),
    case(T(4, 3), T(1, 3), -1),
    **MOVES,
)
record(
    "fill_diagonal",
    fill_diagonal,
    case(T(N, 3), 7, 1, True),
    case(T(4, N), 7, -1),
    case(T(9, 2), 7, -1, True),
    case(T(3, 3, 3), 7),
    **MOVES,
)


def places(dims, stride, start):
    return sum((at * step for at, step in zip(np.indices(dims), stride, strict=True)), np.full(dims, start))


def add_at_strides(x, like, dims, stride):
    out = np.zeros(like.size)
    np.add.at(out, places(dims, stride, 0), x)
    return out.reshape(like.shape)


WINDOWS = {
    "apart": ([2, 3], [1, 4]),
    "overlapping": ([3, 3], [2, 1]),
    "interleaved": ([3, 2], [2, 3]),
    "broadcast": ([2, 3], [0, 2]),
}
record(
    "as_strided",
    lambda input, dims, stride, offset: input.reshape(-1)[places(dims, stride, offset // 8)],
    *(case(T(12), *layout) for layout in WINDOWS.values()),
    case(T(6), [2, 2], [-2, 1], 24).only("float64", "int64"),
    dtypes=MOVES["dtypes"],
)
record(
    "add_at_strides", add_at_strides, *(case(T(*dims), T(3, 4), dims, stride, 0) for dims, stride in WINDOWS.values())
)
record(
    "set",
    lambda source, dims, stride: source.reshape(-1)[places(dims, stride, 0)],
    case(T(2), T(12), *WINDOWS["apart"]),
    dtypes=MOVES["dtypes"],
)
record(
    "tensor_unfold",
    lambda input, axis, size, step: np.lib.stride_tricks.sliding_window_view(input, size, axis).take(
        range(0, input.shape[axis] - size + 1, step), axis % input.ndim
    ),
    case(T(N, 6), -1, 3, 2),
    case(T(7, N), 0, 2, 3),
    **MOVES,
)
record(
    "view_shape",
    lambda input, dims: input.reshape(dims),
    case(T(6), [2, -1]),
    dtypes=MOVES["dtypes"],
)
record(
    "view_dtype",
    lambda input: input.astype("float32").view("int32"),
    case(T(N, 2), "int32"),
    dtypes=("float32",),
    sizes=(0, 5),
)
record("trans_layout", lambda x, perm: x.transpose(perm), case(T(N, 2, 3), [2, 0, 1]), **MOVES)
record("reverse", lambda x, axis: np.flip(x, axis), case(T(N, 3), [0, -1]), **MOVES)
record("unstack", lambda x, axis: list(np.moveaxis(x, axis, 0)), case(T(N, 3), 1, 3), case(T(2, N)), **MOVES)
record("broadcast_tensors", lambda input: list(np.broadcast_arrays(*input)), case([T(N, 1), T(4), T()]), **MOVES)
record("meshgrid", lambda inputs: list(np.meshgrid(*inputs, indexing="ij")), case([T(N), T(2), T()]), **MOVES)
record(
    "repeat_interleave",
    lambda x, repeats, axis: x.repeat(repeats, axis),
    case(T(N, 2), 3, 0),
    case(T(2, N), 0, -1),
    **MOVES,
)
record(
    "repeat_interleave_with_tensor_index",
    lambda x, repeats, axis: x.repeat(repeats, axis),
    case(T(N, 2), index(N, below=4, checked=False), 0),
    case(T(2, 3), given([2], dtype="int32"), -1, 6),
    **MOVES,
)
record(
    "repeated_positions",
    lambda counts: np.arange(len(counts)).repeat(counts),
    case(index(N, below=4, checked=False), T(2, N), 1),
    dtypes=("int64",),
)


def put_reduced(arr, indices, values, axis, reduce, include_self):
    combine = {"mul": np.multiply, "amax": np.maximum, "amin": np.minimum}[reduce]
    out, seen, values = arr.copy(), np.full(arr.shape, include_self), np.broadcast_to(values, indices.shape)
    for at in np.ndindex(indices.shape):
        target = (*at[:axis], indices[at], *at[axis + 1 :])
        out[target] = combine(out[target], values[at]) if seen[target] else values[at]
        seen[target] = True
    return out


record(
    "put_reduced",
    put_reduced,
    case(T(N, 2), index(N, 3, low=-2, below=2), T(N, 3), 1, "mul"),
    case(T(3, N), index(2, N, below=3), T(2, N, domain=DISTINCT), 0, "amax", False).no_grad(),
    case(given([1, -2, 5]), given([0, 0, 1], dtype="int64"), given([3, 0, 4]), 0, "amin"),
    case(given([1, -2, 5]), given([0, 0, 1], dtype="int64"), given([3, 0, -4]), 0, "amax", False),
    case(given([2, 3, 5]), given([0, 0, 1, 1, 1], dtype="int64"), given([3, 0, 0, 0, 2]), 0, "mul", False),
    dtypes=("float32", "float64", "int64"),
    sizes=(0, 1, 65, 131),
)
