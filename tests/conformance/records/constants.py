"""Tensors made from a rule, and plain copies."""

import numpy as np

from tests.conformance.devices import ON_GPU
from tests.conformance.kit import DTYPE, N, T, case, given, index, record

FEW = ("float32", "float64", "int64")

for name, value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    record(name, lambda shape, value=value: np.full(shape, value), case([N, 2], DTYPE), dtypes=FEW, sizes=(0, 5))
    record(f"{name}_like", lambda x, value=value: np.full_like(x, value), case(T(N, 2)), dtypes=FEW, sizes=(0, 5))
record("full_", lambda shape, value: np.full(shape, value), case(T(3, 2), [3, 2], 3.0, DTYPE), dtypes=FEW)
record(
    "full_with_tensor",
    lambda value, shape: np.full(shape, value.item()),
    case(T(1), [N, 2], DTYPE),
    dtypes=FEW,
    sizes=(0, 5),
)
record(
    "full_batch_size_like",
    lambda input, value: np.full([4, len(input)], value),
    case(T(N, 2), [4, 1], DTYPE, 2.0, 0, 1),
    dtypes=FEW,
    sizes=(0, 5),
)
record("assign_value", lambda shape, values: np.reshape(values, shape), case([2, 1], DTYPE, [3, 1]), dtypes=FEW)
record(
    "assign_value_",
    lambda shape, values: np.reshape(values, shape),
    case(T(2, 1), [2, 1], DTYPE, [3, 1]),
    dtypes=FEW,
)
record(
    "logspace",
    lambda start, stop, num, base: np.array([base**power for power in np.linspace(start, stop, num)]),
    case(-1, 2.5, N, 3.0, DTYPE).only("float32", "float64"),
    case(0, 6, 7, 10, DTYPE),
    dtypes=FEW,
    sizes=(0, 1, 17),
)
TRIANGLES = [
    case(N, 4, 0, DTYPE),
    case(5, N, 2, DTYPE),
    case(6, 3, -2, DTYPE),
    case(2, 2, 9, DTYPE),
    case(2, 2, -9, DTYPE),
]
record("tril_indices", lambda rows, cols, offset: np.array(np.tril_indices(rows, offset, cols)), *TRIANGLES)
record("triu_indices", lambda row, col, offset: np.array(np.triu_indices(row, offset, col)), *TRIANGLES)
record(
    "sequence_mask",
    lambda x, max_len: np.arange(max_len if max_len >= 0 else np.ceil(x.max(initial=0))) < x[..., None],
    case(index(N, 2, below=6, checked=False), 4, DTYPE),
    case(index(N, below=6, checked=False), -1, DTYPE),
    case(given([1.5, 3], dtype="float32", grad=False), -1, DTYPE),
    dtypes=("float32", "int64"),
    sizes=(0, 17),
)
record("shape64", lambda input: np.array(input.shape, "int64"), case(T(N, 2)), case(T()), dtypes=FEW, sizes=(0,))
record("is_empty", lambda x: np.array(x.size == 0), case(T(N, 2)), case(T()), dtypes=FEW, sizes=(0, 1))

COPY = {"dtypes": FEW, "sizes": (0, 5)}
record("share_data", lambda x: x, case(T(N, 2)), **COPY)
record("depend", lambda x: x, case(T(N, 2), [T(3, grad=False)]), **COPY)
record("copy_to", lambda x: x, case(T(N, 2), None, True), **COPY)
OFF_DEVICE = dict.fromkeys(["gradient", "second_order"], "the suite's weights are not on the host") if ON_GPU else {}
record("memcpy_d2h", lambda x: x, case(T(N, 2), 0), skip=OFF_DEVICE, **COPY)
record("memcpy_h2d", lambda x: x, case(T(N, 2), 1), **COPY)
