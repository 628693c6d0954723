"""Users' kernels with their indices checked, against the same with `check_bounds=False`. Checks may cost 5%."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.case import Case, Work
from opsmith.runtime import Context, kernel, prange
from opsmith.runtime.backend import get_backend

Floats, Integers = NDArray[np.float32], NDArray[np.int64]


def gather(table: Floats, ids: Integers, out: Floats) -> None:
    for i in prange(len(ids)):
        out[i] = table[ids[i]]


def gather_rows(table: Floats, ids: Integers, out: Floats) -> None:
    for i in prange(len(ids)):
        for j in range(table.shape[1]):
            out[i, j] = table[ids[i], j]


def _work(function: Callable[..., None], shape: tuple[int, ...], count: int, check_bounds: bool) -> Work:
    ids = np.random.default_rng(0).integers(shape[0], size=count)
    backend, context = get_backend("cpu"), Context()
    arrays = np.ones(shape, "float32"), ids, np.empty((count, *shape[1:]), "float32")
    tensors = [backend.from_host(array) for array in arrays]
    *inputs, out = map(context.parameter, tensors)
    context.launch(kernel(check_bounds=check_bounds)(function), *inputs, out=out)
    return partial(backend.prepare(context.finish([])), *tensors)


def cases() -> list[Case]:
    runs = [(gather, (1000,), 1 << 20), (gather, (1 << 22,), 1 << 20), (gather_rows, (10_000, 64), 1 << 14)]
    return [
        Case(
            f"{function.__name__}, {count:,} of {list(shape)}",
            1 / 1.05,
            {
                "opsmith": partial(_work, function, shape, count, True),
                "opsmith:waived": partial(_work, function, shape, count, False),
            },
        )
        for function, shape, count in runs
    ]
