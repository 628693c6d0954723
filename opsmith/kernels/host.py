"""For ops that select a few of many items, in NumPy on the host, since the results' sizes depend on the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context, Meta
from opsmith.runtime.plans.marks import Kernel


def fetched(ctx: Context, x: Buffer) -> Array:
    """Half precision comes as float32."""
    return ctx.read(ctx.contiguous(x, x.dtype.compute if x.dtype.is_half else x.dtype))


def stored(ctx: Context, array: Array, like: Meta | Buffer) -> Buffer:
    return ctx.constant(array, like.dtype)


def from_host(
    ctx: Context, function: Callable[..., Sequence[Array]], *arguments: object, out: Sequence[Meta | Buffer]
) -> list[Buffer]:
    """The results of `function`, in the dtypes of `out`. It gets an array for each buffer."""
    arrays = [fetched(ctx, x) if isinstance(x, Buffer) else x for x in arguments]
    with np.errstate(all="ignore"):
        return [stored(ctx, result, like) for result, like in zip(function(*arrays), out, strict=True)]


def run_on_cpu(kernel: Kernel, *inputs: object, out: Meta, work: int) -> Array:
    """The output of a kernel that is run now, on arrays and numbers."""
    ctx = Context("cpu", live=True)
    result = ctx.scratch(out.shape, out.dtype)
    ctx.launch(kernel, *(ctx.constant(x) if isinstance(x, np.ndarray) else x for x in inputs), out=result, work=work)
    return ctx.read(result)


def owners(name: str, counts: Array, total: int) -> Array:
    """The group of each of `total` items, where the groups follow each other and have these counts."""
    if ((counts < 0) | (counts > total)).any() or counts.sum() != total:
        raise ValueError(f"{name} must hold counts that add up to {total}")
    return np.repeat(np.arange(counts.size), counts.ravel())
