"""Views, basic indexing, joining and rearranging."""

import numpy as np

from tests.conformance.kit import N, T, case, record

END = 2**63 - 1


def squeeze(x, axis):
    named = [a % x.ndim for a in axis if x.ndim] if axis else range(x.ndim)
    return x.squeeze(tuple(a for a in named if x.shape[a] == 1))


def flatten(x, start_axis, stop_axis):
    shape = x.shape or (1,)
    start, stop = start_axis % len(shape), stop_axis % len(shape) + 1
    return x.reshape((*shape[:start], np.prod(shape[start:stop]), *shape[stop:]))


def expand(x, shape):
    return np.broadcast_to(x, [x.shape[i - len(shape)] if size == -1 else size for i, size in enumerate(shape)])


def subscript(x, pattern, numbers):
    take, plain = iter(numbers).__next__, {":": slice(None), "n": None, ".": ...}
    return x[tuple(take() if c == "i" else slice(take(), take(), take()) if c == "s" else plain[c] for c in pattern)]


def subscript_put(x, value, pattern, numbers):
    result = x.copy()
    result.reshape(-1)[subscript(np.arange(x.size).reshape(x.shape), pattern, numbers)] = value
    return result


def split(x, sections, axis):
    sizes = [x.shape[axis] - sum(sections) - 1 if size == -1 else size for size in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def pad(x, paddings, pad_value, mode):
    widths = np.reshape(paddings, (-1, 2))
    options = {"constant_values": np.array(pad_value).astype(x.dtype)} if mode == "constant" else {}
    padded = np.pad(x, widths.clip(0), {"replicate": "edge", "circular": "wrap"}.get(mode, mode), **options)
    return padded[tuple(slice(a, size - b) for size, (a, b) in zip(padded.shape, (-widths).clip(0), strict=True))]


record("squeeze", squeeze, case(T(N, 1, 2), [1]), case(T(1, 2, 1), [0, -1]), case(T(), [0]))
record("flatten", flatten, case(T(2, N, 3), 1), case(T(N, 2, 3), 0, -2), case(T()))
record("expand", expand, case(T(N, 1), [2, -1, 3]), case(T(3), [N, 3]), case(T(), []))
record(
    "subscript",
    subscript,
    case(T(N, 4, 3), ":si", [1, END, 2, -1]),
    case(T(2, N), "n.s", [-1, -END, -1]),
    case(T(5, 2), "s", [3, 1, 1]),
    case(T(2, 3), "ii", [1, -2]),
    case(T(), "n.", []),
)
record(
    "subscript_put",
    subscript_put,
    case(T(N, 4, 3), T(N, 2), ":si", [1, END, 2, -1]),
    case(T(2, N), T(1, 2, N), "n.s", [-1, -END, -1]),
    case(T(2, 3), T(), "ii", [1, -2]),
)
record("overwrite", lambda x, value: np.broadcast_to(value, x.shape), case(T(N, 3), T(N, 3)), case(T(2, N), T()))
record(
    "masked_fill",
    lambda x, mask, value: np.where(mask, value, x),
    case(T(N, 3), T(N, 3, dtype="bool"), T()),
    case(T(2, N), T(N, dtype="bool"), T(2, 1)),
)

record(
    "concat",
    lambda x, axis: np.concatenate(x, axis),
    case([T(N, 2), T(N, 3)], -1),
    case([T(N, 2), T(0, 2), T(1, 2)]),
    case([T(4)]),
)
record("split", split, case(T(N, 6), [1, -1, 2], -1), case(T(4, N), [4, 0]))
record("split_with_num", lambda x, num, axis: np.split(x, num, axis), case(T(N, 6), 3, 1), case(T(2), 1))
record(
    "split_as",
    lambda x, like, axis: split(x, [item.shape[axis] for item in like], axis),
    case(T(N, 5), [T(N, 2), T(N, 3)], 1),
)

record("flip", lambda x, axis: np.flip(x, axis), case(T(N, 4), [0]), case(T(2, N, 3), [-1, 0]), case(T(), []))
record(
    "roll",
    lambda x, shifts, axis: np.roll(x, shifts, axis or None),
    case(T(N, 4), [1, -6], [0, -1]),
    case(T(2, N), [3]),
    case(T(5), [1, 2], [0, 0]),
    case(T(), [1]),
)
record(
    "tile",
    lambda x, repeat_times: np.tile(x, repeat_times),
    case(T(N, 2), [2, 3]),
    case(T(2, N), [2]),
    case(T(3), [2, 1, 2]),
    case(T(2), [0]),
    case(T(), [3]),
)
record(
    "pad",
    pad,
    case(T(N, 3), [1, 0, 2, 1], 1.0),
    *(case(T(N, 3, 4), [0, 0, 2, 1, 1, 3], mode=mode) for mode in ("reflect", "replicate", "circular")),
    case(T(4, 3), [-1, 2, 1, -2]),
    case(T(4), [-1, 2], mode="reflect"),
    case(T(2), [5, 3], mode="circular"),
    case(T(2), [0, 0], mode="replicate"),
)
