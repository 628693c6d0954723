from opsmith.runtime import lowering


@lowering
def flipped(ctx, x, out):
    ctx.copy(x[::-1], out)


@lowering
def count_along(ctx, x, out):
    ctx.fill(out, x.size // out.size)
