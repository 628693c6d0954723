import math

from opsmith.runtime import NUMBERS, Meta, elementwise, infer_meta, kernel, lowering, prange, view

SHARPNESS = 1.5


@elementwise
def squash(x, limit):
    return limit * math.tanh(x / limit)


@elementwise
def squash_grad(out, out_grad, limit):
    return out_grad * (1 - (out / limit) ** 2)


def bend(value):
    if value > 0:
        return math.log1p(value * SHARPNESS), 1
    return value * value, 2


@elementwise
def blend(x, y, gate, lambda_, edge):
    bent, weight = bend(x - y)
    mixed = lambda_ * x * weight + (1 - lambda_) * y * y
    if gate is not None:
        mixed *= math.exp(gate)
    return mixed, bent if edge == "soft" else max(x - y, 0)


@elementwise(dtypes=NUMBERS)
def halve_steps(x, steps):
    for _ in range(steps):
        x //= 2
    return x


@elementwise
def drift(param, grad, rate, count, pull):
    return param - rate * grad / (count + 1) - pull * param, count + 1


@elementwise
def shift(xs, by, factors):
    return xs * factors + by * by


@elementwise
def power_of(x, exponent):
    return x**exponent


@infer_meta
def PickInferMeta(x, columns):
    if x.ndim != 2:
        raise ValueError("x must be a matrix")
    return Meta((x.shape[0], len(columns)), x.dtype)


@kernel(backend="cpu")
def pick(x, columns, out):
    width = x.shape[1]
    for row in prange(len(x)):
        for i, column in enumerate(columns):
            if not 0 <= column < width:
                raise IndexError(f"column {column} is out of range for {width} columns")
            out[row, i] = x[row, column]


@kernel
def mirror(x, out):
    for i in range(len(x)):
        out[i] = x[len(x) - 1 - i]


@infer_meta
def OddRowsInferMeta(x):
    return Meta((max(x.shape[0] // 2, -1), *x.shape[1:]), x.dtype)


@view
def odd_rows(ctx, x, out):
    return x[1::2]


@infer_meta
def PositivesInferMeta(x):
    return Meta([-1], x.dtype)


@kernel
def compact(x, kept, count):
    count[0] = 0
    for value in x:
        if value > 0:
            kept[count[0]] = value
            count[0] += 1


@lowering
def positives(ctx, x, out):
    kept, count = ctx.scratch([x.size], x.dtype), ctx.scratch([1], "int64")
    ctx.launch(compact, ctx.reshape(x, [x.size]), out=(kept, count))
    return kept[: ctx.read(count)[0]]
