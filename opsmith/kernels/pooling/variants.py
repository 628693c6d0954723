# The ops that a rule calls have no types.
# mypy: no-warn-return-any
"""Power pooling and unpooling, which stand on the other ops."""

from __future__ import annotations

import math

from opsmith.kernels.indexing.take_put import put, select_along
from opsmith.kernels.meta import Ops
from opsmith.kernels.pooling import by_mask
from opsmith.kernels.windows.geometry import require_batch, require_per_axis, slides
from opsmith.runtime import FLOATS, UNKNOWN, Buffer, Context, Meta, composite, infer_meta, lowering, shapes_agree
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import int64
from opsmith.runtime.tensor import Tensor


@composite
def lp_pool2d(
    ops: Ops,
    x: Tensor,
    kernel_size: Shape,
    strides: Shape,
    paddings: Shape,
    ceil_mode: bool,
    data_format: str,
    global_pooling: bool,
    adaptive: bool,
    algorithm: str,
    power: float,
) -> Tensor:
    def pooled(x: Tensor, how: str) -> Tensor:
        window = kernel_size, strides, paddings, ceil_mode, True, data_format
        return ops.pool2d(x, *window, how, global_pooling, adaptive, algorithm, float(how == "avg"))

    if math.isinf(power):
        return pooled(x, "max") if power > 0 else -pooled(-x, "max")
    if power == 1:
        return pooled(x, "avg")
    sums = pooled(ops.pow(ops.cast(x, "float32") if x.dtype.is_half else x, power), "avg")
    if power > 1:  # the root's slope is infinite at 0, which would make NaN of the gradient of a window of zeros
        is_zero = ops.cast(sums == 0, sums.dtype)
        out = ops.pow(sums + is_zero, 1 / power) - is_zero
    else:
        out = ops.pow(sums, 1 / power)
    return ops.cast(out, x.dtype) if x.dtype.is_half else out


@infer_meta
def UnpoolInferMeta(x: Meta, indices: Meta, ksize: Shape, strides: Shape, padding: Shape, output_size: Shape) -> Meta:
    require_batch(x, ksize, "NCHW")
    require_per_axis("ksize", ksize, x.ndim - 2)
    if indices.dtype.kind != "int" or not shapes_agree(indices.shape, x.shape):
        raise ValueError("indices must be integers, in the shape of x")
    sizes = [
        -1 if axis.size == -1 else max((axis.size - 1) * axis.stride + axis.taps - axis.before - axis.after, 0)
        for axis in slides(x.shape[2:], ksize, strides, padding, "EXPLICIT")
    ]
    if any(output_size):
        given = output_size[2:] if len(output_size) == x.ndim else output_size
        require_per_axis("output_size", [1 if size is UNKNOWN else size for size in given], x.ndim - 2)
        for size, usual, stride in zip(given, sizes, strides, strict=True):
            if -1 not in (size, usual) and abs(size - usual) >= stride:
                raise ValueError(f"output_size asks for {size}, but it must differ from {usual} by less than {stride}")
        sizes = list(map(int, given))
    return Meta((*x.shape[:2], *sizes), x.dtype)


@lowering(dtypes=(*FLOATS, int64))
def unpool(ctx: Context, x: Buffer, indices: Buffer, out: Buffer) -> None:
    x, indices, out = (ctx.reshape(y, (math.prod(y.shape[:2]), math.prod(y.shape[2:]))) for y in (x, indices, out))
    if ctx.backend == "cpu" and out.size:
        ctx.launch(by_mask.put, x.bits(), indices, out=out.bits())
        return
    ctx.fill(out, 0)
    put(ctx, out, select_along(ctx, out.shape, indices, 1), x, "assign", out)


@composite
def unpool_grad(ops: Ops, indices: Tensor, out_grad: Tensor) -> Tensor:
    picked = ops.take_along_axis(ops.flatten(out_grad, 2, -1), ops.flatten(indices, 2, -1), 2)
    return ops.reshape(picked, ops.shape(indices) if -1 in indices.shape else indices.shape)
