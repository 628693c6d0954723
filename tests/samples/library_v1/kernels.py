from opsmith.runtime import Meta, composite, elementwise, infer_meta, view


@elementwise
def cube(x, factor):
    return factor * x**3


@composite
def cube_grad(ops, x, out_grad, factor):
    return ops.scale(x * x * out_grad * 3, factor)


@elementwise
def total(xs, extra):
    return xs if extra is None else xs + extra


@infer_meta
def TailInferMeta(x):
    return Meta([max(x.shape[0] - 1, -1)], x.dtype)


@view
def tail(ctx, x, out):
    return x[1:]
