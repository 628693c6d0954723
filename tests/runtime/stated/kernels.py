from opsmith.runtime import composite, elementwise


@elementwise
def times(x, w, gain):
    return x * w * gain


@composite
def snap(ops, x):
    return ops.round(x)


@composite
def snap_grad(ops, out, out_grad, slope):
    return out_grad * (out + slope)


@composite
def flip_sign(ops, xs, shift):
    return list(xs), ops.add_n(xs) if shift is None else ops.add_n(xs) + shift


@composite
def flip_sign_grad(ops, outs_grad, total_grad):
    return [-(grad + total_grad) for grad in outs_grad]


@elementwise
def fused_snap(x):
    return round(x)


@composite
def step(ops, param, grad):
    return param - grad, param


@elementwise
def gather_into(total, x):
    return total + x
