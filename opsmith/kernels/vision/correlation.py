"""The cost volume of FlowNet (Dosovitskiy et al., 2015).

The *products* are [images, displacements, rows, columns], for single pixels. Their first row and column are at the
pixel `origin` of input1, and outside the images they are zero. The result sums patches of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from opsmith.kernels.grid.strips import strip_of, strip_width
from opsmith.kernels.meta import Array, require_shape
from opsmith.runtime import Buffer, Context, Meta, elementwise, infer_meta, kernel, lowering, prange


@infer_meta
def CorrelationInferMeta(a: Meta, b: Meta, pad_size: int, patch: int, reach: int, stride1: int, stride2: int) -> Meta:
    require_shape("input1", a, -1, -1, -1, -1)
    require_shape("input2", b, *a.shape)
    if a.dtype != b.dtype:
        raise TypeError("input1 and input2 must have one dtype")
    if min(pad_size, reach) < 0 or min(patch, stride1, stride2) < 1 or patch % 2 == 0:
        raise ValueError("kernel_size must be odd, the strides positive, and no other attribute negative")
    margin = 2 * (reach - pad_size) + patch
    if any(0 <= size < margin for size in a.shape[2:]):
        raise ValueError("the patch and the displacements must fit in the padded image")
    sizes = (-1 if size < 0 else (size - margin) // stride1 + 1 for size in a.shape[2:])
    return Meta((a.shape[0], (2 * (reach // stride2) + 1) ** 2, *sizes), a.dtype)


def _products_for(ctx: Context, out: Buffer, patch: int, stride: int) -> Buffer:
    sizes = ((size - 1) * stride + patch for size in out.shape[2:])
    return out if patch == stride == 1 else ctx.scratch((*out.shape[:2], *sizes), out.dtype.compute)


def _taps(products: Buffer, out: Buffer, patch: int, stride: int) -> Iterator[Buffer]:
    for i, j in itertools.product(range(patch), repeat=2):
        yield products[..., i::stride, j::stride][..., : out.shape[2], : out.shape[3]]


@elementwise
def _plus(total: float, term: float) -> float:
    return total + term


@lowering
def correlation(
    ctx: Context, a: Buffer, b: Buffer, pad_size: int, patch: int, reach: int, stride1: int, stride2: int, out: Buffer
) -> None:
    products = _products_for(ctx, out, patch, stride1)
    geometry = reach - pad_size - patch // 2, reach // stride2, stride2, a.shape[1] * patch**2
    width, work = strip_width(ctx, products.shape[3]), products.size * a.shape[1]
    ctx.launch(_multiply_displaced, a, b, *geometry, width, out=products, work=work)
    if products is not out:
        total = ctx.scratch(out.shape, products.dtype)
        ctx.fill(total, 0.0)
        for tap in _taps(products, out, patch, stride1):
            ctx.map(_plus, total, tap, out=total)
        ctx.copy(total, out)


def _add_products(total: Array, left: int, a: Array, a_shift: int, b: Array, b_shift: int) -> None:
    """`total` is a strip from column `left` on. The rows `a` and `b` are shifted, and are zero beyond their ends."""
    start, stop = max(left, -a_shift, -b_shift), min(left + len(total), len(a) - a_shift, len(b) - b_shift)
    if start < stop:
        sums, first, second = total[start - left : stop - left], a[start + a_shift :], b[start + b_shift :]
        for i in range(len(sums)):
            sums[i] += first[i] * second[i]


@kernel(backend="any", check_bounds=False, check_races=False)
def _multiply_displaced(
    a: Array, b: Array, origin: int, radius: int, step: int, terms: int, width: int, out: Array
) -> None:
    (images, count, rows, columns), side = out.shape, 2 * radius + 1
    for task in prange(images * rows * count * -(-columns // width)):
        line, left, right = strip_of(task, columns, width)
        n, row, d = line // (rows * count), line // count % rows, line % count
        y, down, across = row + origin, (d // side - radius) * step, (d % side - radius) * step
        total = out[n, d, row, left:right]
        for i in range(len(total)):
            total[i] = 0
        if 0 <= y < a.shape[2] and 0 <= y + down < a.shape[2]:
            for c in range(a.shape[1]):
                _add_products(total, left, a[n, c, y], origin, b[n, c, y + down], origin + across)
        for i in range(len(total)):
            total[i] /= out.dtype.type(terms)


@infer_meta
def CorrelationGradInferMeta(a: Meta, b: Meta, out_grad: Meta, *options: int) -> tuple[Meta, Meta]:
    require_shape("out_grad", out_grad, *CorrelationInferMeta(a, b, *options).shape)
    return a, b


@lowering
def correlation_grad(
    ctx: Context,
    a: Buffer,
    b: Buffer,
    out_grad: Buffer,
    pad_size: int,
    patch: int,
    reach: int,
    stride1: int,
    stride2: int,
    a_grad: Buffer | None,
    b_grad: Buffer | None,
) -> None:
    grad = _products_for(ctx, out_grad, patch, stride1)
    if grad is not out_grad:
        ctx.fill(grad, 0.0)
        for tap in _taps(grad, out_grad, patch, stride1):
            ctx.map(_plus, tap, out_grad, out=tap)
    geometry = reach - pad_size - patch // 2, reach // stride2, stride2, a.shape[1] * patch**2
    width, work = strip_width(ctx, a.shape[3]), a.size * grad.shape[1]
    for is_second, other, result in ctx.each([(False, b, a_grad), (True, a, b_grad)]):
        if result:
            ctx.launch(_sum_displaced, grad, other, is_second, *geometry, width, out=result, work=work)


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_displaced(
    grad: Array, other: Array, is_second: bool, origin: int, radius: int, step: int, terms: int, width: int, out: Array
) -> None:
    (images, channels, rows, columns), side = out.shape, 2 * radius + 1
    for task in prange(images * rows * channels * -(-columns // width)):
        line, left, right = strip_of(task, columns, width)
        n, y, c = line // (rows * channels), line // channels % rows, line % channels
        total, sign = out[n, c, y, left:right], -step if is_second else step
        for i in range(len(total)):
            total[i] = 0
        for i in range(side):
            down = (i - radius) * sign
            row = (y + down if is_second else y) - origin
            if 0 <= y + down < rows and 0 <= row < grad.shape[2]:
                for j in range(side):
                    across = (j - radius) * sign
                    shift = (across if is_second else 0) - origin
                    _add_products(total, left, grad[n, i * side + j, row], shift, other[n, c, y + down], across)
        for i in range(len(total)):
            total[i] /= out.dtype.type(terms)
