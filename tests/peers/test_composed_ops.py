"""The rarer activations, products, scans, losses and shuffles, over their documented options."""

import numpy as np
import pytest

import opsmith
from tests.peers.harness import ROUNDS, Fixed, call, compare, compare_function, find, observe, rounds
from tests.peers.test_nn import activation, observe_layer, one_or_two


def with_axis(draw, least=1):
    def drawn(d):
        x = d.floats(d.shape(least, 3))
        return draw(d, x, d.axis(x.ndim))

    return drawn


def images(d, channels, height, width, batch=2):
    """Images in either format, and the option that names it."""
    x = d.floats([batch, channels, height, width])
    return (x, {}) if d.flag() else (x.transpose(0, 2, 3, 1).copy(), {"data_format": "NHWC"})


def shuffle(channel_power, side_power):
    def draw(d):
        factor = d.between(1, 3)
        x, options = images(d, 2 * factor**channel_power, 2 * factor**side_power, 3 * factor**side_power)
        return call(x, factor, **options)

    return draw


def maxout(d):
    groups = d.between(2, 3)
    x, options = images(d, 2 * groups, 2, 3)
    return call(x, groups, **({"axis": d.pick(3, -1)} if options else {}))


def prelu(d):
    x, options = images(d, 3, 2, 4)
    return call(x, d.floats([d.pick(1, 3)]), **options)


def temporal_shift(d):
    frames = d.between(1, 3)
    x, options = images(d, d.between(4, 9), 2, 3, 2 * frames)
    return call(x, frames, **options, **d.some(shift_ratio=d.pick(0.125, 0.375)))


def window(d):
    paddings = d.pick(one_or_two(d, 0, 2), [1, 0, 2, 1])
    return {"kernel_sizes": one_or_two(d, 1, 3)} | d.some(
        strides=one_or_two(d, 1, 3), paddings=paddings, dilations=one_or_two(d, 1, 2)
    )


def fold(d):
    options, plane = window(d), [d.between(5, 8), d.between(5, 8)]
    if options.get("paddings") == [1, 0, 2, 1]:  # Paddle's fold takes the far side's padding to be the near side's
        options["paddings"] = [1, 2, 1, 2]
    shape = opsmith.nn.functional.unfold(opsmith.zeros([2, 2, *plane]), **options).shape
    return call(d.floats(shape), plane, **options)


def affine_grid(d):
    sizes = [d.between(2, 4) for _ in range(d.between(2, 3))]
    return call(d.floats([2, len(sizes), len(sizes) + 1]), [2, 3, *sizes], **d.some(align_corners=d.flag()))


def cross(d):
    shape = [*d.shape(0, 1), 3, *d.shape(0, 1)]
    return call(d.floats(shape), d.floats(shape), **d.some(axis=len(shape) - 1 - shape[::-1].index(3)))


def multi_dot(d):
    sizes = d.shape(3, 5)
    shapes = [sizes[i : i + 2] for i in range(len(sizes) - 1)]
    shapes[0], shapes[-1] = d.pick(shapes[0], shapes[0][1:]), d.pick(shapes[-1], shapes[-1][:1])
    return call([d.floats(shape, -1, 1) for shape in shapes])


def diag_embed(d):
    x = d.floats(d.shape(1, 3))
    first, second = (int(axis) for axis in d.rng.permutation(x.ndim + 1)[:2])
    return call(Fixed(x), d.between(-2, 2), **d.pick({}, {"dim1": first, "dim2": second}))


def index_add(d, x, axis):
    index = d.ints([3], 0, x.shape[axis] - 1, d.pick("int32", "int64"))
    return call(x, index, axis, d.floats(x.take(index, axis).shape), **d.some(alpha=2))


def scatter_nd_add(d):
    x = d.floats([3, 4, 5])
    index = d.ints([*d.shape(1, 2), d.between(1, 3)], 0, 2)
    return call(x, index, d.floats(index.shape[:-1] + x.shape[index.shape[-1] :]))


def running_extreme(d, x, axis):
    return call(d.pick(x, Fixed(x.round())), **d.some(axis=axis, dtype="int32"))


def sigmoid_cross_entropy(d):
    """With pos_weight, Paddle's op gives another loss than its own public function, and may give a negative one."""
    shape = d.shape(2, 2)
    label = np.where(d.bools(shape), d.floats(shape, 0, 1), 7).astype(d.dtype)
    label.flat[0] = 1
    return call(d.floats(shape), Fixed(label), None, d.flag(), 7)


def log_loss(d):
    d.dtype = "float32"
    return call(d.floats([4, 1], 0.1, 0.9), Fixed(d.floats([4, 1], 0, 1)), **d.some(epsilon=0.125))


def kldiv_loss(d):
    shape = d.shape(1, 3)
    return call(d.floats(shape), Fixed(d.floats(shape, 0.1, 1)), d.pick("mean", "sum", "batchmean", "none"), d.flag())


def affine_channel(d):
    x, options = images(d, 3, 2, 4)
    return call(x, d.floats([3]), d.floats([3]), options.get("data_format", "NCHW"))


FUNCTIONALS = {
    "celu": activation(alpha=(0.5, 2.0)),
    "hardshrink": activation(threshold=(0.0, 2.0)),
    "softshrink": activation(threshold=(0.0, 2.0)),
    "softsign": activation(),
    "tanhshrink": activation(),
    "thresholded_relu": activation(threshold=(-1.0, 2.0), value=(0.5, -3.0)),
    "maxout": maxout,
    "prelu": prelu,
    "swiglu": lambda d: call(x := d.floats([*d.shape(1, 2), 6]), d.pick(None, d.floats(x.shape))),
    "bilinear": lambda d: call(*map(d.floats, ([4, 2], [4, 3], [5, 2, 3])), d.pick(None, d.floats([1, 5]))),
    "log_loss": log_loss,
    "label_smooth": lambda d: call(d.floats([3, 4]), **d.some(prior_dist=Fixed(d.floats([1, 4])), epsilon=0.25)),
    "pixel_shuffle": shuffle(2, 0),
    "pixel_unshuffle": shuffle(0, 1),
    "channel_shuffle": shuffle(1, 0),
    "temporal_shift": temporal_shift,
    "unfold": lambda d: call(d.floats([2, 2, d.between(5, 8), d.between(5, 8)]), **window(d)),
    "fold": fold,
    "affine_grid": affine_grid,
}
FUNCTIONS = {
    **{f"nn.functional.{name}": draw for name, draw in FUNCTIONALS.items()},
    "stanh": activation(scale_a=(0.25, 2.0), scale_b=(-1.0, 3.0)),
    "logit": lambda d: call(d.floats(None, 0.02, 0.98), **d.some(eps=d.pick(None, 0.25))),
    "heaviside": lambda d: call(x := d.floats().round(), d.floats(d.narrowed(x.shape))),
    "nextafter": lambda d: call(Fixed(x := d.floats()), Fixed(d.floats(x.shape))),
    "kron": lambda d: call(d.floats(d.shape(1, 3)), d.floats(d.shape(1, 2))),
    "cross": cross,
    "linalg.multi_dot": multi_dot,
    "diag_embed": diag_embed,
    "cumprod": with_axis(lambda d, x, axis: call(x / 2, **d.some(dim=axis))),
    "logcumsumexp": with_axis(lambda d, x, axis: call(x, **d.some(axis=axis, dtype="float64"))),
    "cummax": with_axis(running_extreme),
    "cummin": with_axis(running_extreme),
    "kthvalue": with_axis(lambda d, x, axis: call(x, d.between(1, x.shape[axis]), axis, **d.some(keepdim=True))),
    "dist": lambda d: call(x := d.floats(), d.floats(d.narrowed(x.shape)), **d.some(p=d.pick(0, 1, 3, np.inf))),
    "renorm": with_axis(lambda d, x, axis: call(x, d.pick(1.0, 2.0, 3.0), axis, d.real(1, 6)), least=2),
    "index_add": with_axis(index_add),
    "index_sample": lambda d: call(d.floats([3, 4]), d.ints([3, d.between(1, 6)], 0, 3, d.pick("int32", "int64"))),
    "multiplex": lambda d: call([d.floats([4, 2]) for _ in range(3)], d.ints([4, 1], 0, 2, "int32")),
    "scatter_nd_add": scatter_nd_add,
    # These have no public function of their own.
    **dict.fromkeys(["_C_ops.swish", "_C_ops.mean_all", "_C_ops.squared_l2_norm"], activation()),
    **dict.fromkeys(["_C_ops.amax", "_C_ops.amin"], with_axis(lambda d, x, axis: call(x.round(), [axis], d.flag()))),
    "_C_ops.l1_norm": lambda d: call(d.floats(d.shape(1)).astype("float32")),
    "_C_ops.cumprod": with_axis(lambda d, x, axis: call(x, axis, d.flag(), d.flag())),
    "_C_ops.logcumsumexp": with_axis(lambda d, x, axis: call(x, axis, False, False, d.flag())),
    "_C_ops.frobenius_norm": with_axis(lambda d, x, axis: call(x, [-2, -1], d.flag(), False), least=2),
    "_C_ops.clip_by_norm": lambda d: call(Fixed(d.floats(d.shape(1)).astype("float32")), d.real(1, 9)),
    "_C_ops.hinge_loss": lambda d: call(d.floats([5, 1]).astype("float32"), Fixed(d.ints([5, 1], 0, 1, "float32"))),
    "_C_ops.sigmoid_cross_entropy_with_logits": sigmoid_cross_entropy,
    "_C_ops.kldiv_loss": kldiv_loss,
    # Paddle's gradient is not that of its result.
    "_C_ops.shuffle_channel": lambda d: call(Fixed(d.floats([2, 6, 2, 3]).astype("float32")), d.between(1, 3)),
    "_C_ops.affine_channel": affine_channel,
}
LAYERS = {
    "CELU": "celu",
    "Hardshrink": "hardshrink",
    "Softshrink": "softshrink",
    "Softsign": "softsign",
    "Tanhshrink": "tanhshrink",
    "ThresholdedReLU": "thresholded_relu",
    "Maxout": "maxout",
    "PixelShuffle": "pixel_shuffle",
    "PixelUnshuffle": "pixel_unshuffle",
    "ChannelShuffle": "channel_shuffle",
    "Unfold": "unfold",
    "Fold": "fold",
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_function(path):
    compare_function(path, FUNCTIONS[path], ROUNDS // 2)


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    for d in rounds(name, 4):
        (x, *args), options = FUNCTIONALS[LAYERS[name]](d)

        def run(library, x=x, args=args, options=options):
            return observe(library, find(library.nn, name)(*args, **options), call(x))

        compare(name, [x, args, options], run)


@pytest.mark.parametrize(
    ("name", "args", "shapes"),
    [("PReLU", (), [[2, 3]]), ("PReLU", (3, 0.5, None, "NLC"), [[2, 4, 3]]), ("Bilinear", (2, 3, 4), [[5, 2], [5, 3]])],
)
def test_layer_with_parameters(name, args, shapes):
    inputs = [np.random.default_rng(0).normal(size=shape).astype("float32") for shape in shapes]
    compare(name, args, lambda library: observe_layer(library, find(library.nn, name)(*args), inputs))


@pytest.mark.parametrize("path", ["nn.functional.thresholded_relu", "logit", "cumprod", "renorm", "index_add"])
def test_in_place_twin(path):
    for d in rounds(path, 4):
        (x, *args), options = FUNCTIONS[path](d)

        def run(library, given=(x, *args), options=options):
            def written(x, *rest):
                x = x.detach().clone()
                find(library, f"{path}_")(x, *rest, **options)
                return x.detach().flatten()

            return observe(library, written, call(*given))

        compare(path, [x, args, options], run)
