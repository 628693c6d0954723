"""nn.functional and the layers."""

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, compare_function, find, observe, rounds


def reduction(d):
    return d.some(reduction=d.pick("mean", "sum", "none"))


def one_or_two(d, low, high):
    return d.pick(d.between(low, high), [d.between(low, high), d.between(low, high)])


def images(d, channels, layout="NCHW"):
    batch, plane = d.between(1, 3), [d.between(7, 12), d.between(7, 12)]
    return d.floats([batch, channels, *plane] if layout == "NCHW" else [batch, *plane, channels])


def conv_options(d):
    padding = d.pick(one_or_two(d, 0, 2), one_or_two(d, 0, 2), [1, 0, 2, 1], "SAME", "VALID")
    dilation = 1 if padding == "SAME" else one_or_two(d, 1, 2)  # with SAME, Paddle ignores a dilation
    options = d.some(stride=one_or_two(d, 1, 3), padding=padding, dilation=dilation)
    return options | {"groups": d.pick(1, 1, 2, 3), "data_format": d.pick("NCHW", "NHWC")}


def conv2d(d):
    options, ins, outs = conv_options(d), d.between(1, 4), d.between(1, 4)
    groups = options["groups"]
    weight = d.floats([outs * groups, ins, d.between(1, 3), d.between(1, 3)], -1, 1)
    bias = d.pick(None, d.floats([outs * groups]))
    return call(images(d, ins * groups, options["data_format"]), weight, bias, **options)


def pool_options(d, **more):
    padding = d.pick(0, 1, [1, 0], "SAME", "VALID")
    options = d.some(stride=one_or_two(d, 1, 2), padding=padding, **more)
    # With longer strides, ceil_mode makes Paddle add a window that lies wholly in the padding.
    if "stride" in options and padding != "VALID":
        options |= d.some(ceil_mode=True)
    return {"kernel_size": one_or_two(d, 3, 4), "data_format": d.pick("NCHW", "NHWC"), **options}


def pool(options_of):
    def draw(d):
        options = options_of(d)
        return call(images(d, d.between(1, 3), options["data_format"]), **options)

    return draw


def average_options(d):
    return pool_options(d, exclusive=d.flag())


def adaptive_options(d):
    return {"output_size": d.pick(one_or_two(d, 1, 6), [None, 2]), "data_format": d.pick("NCHW", "NHWC")}


def batch_norm(d):
    channels, layout = d.between(1, 4), d.pick("NCHW", "NHWC")
    statistics = Fixed(d.floats([channels])), Fixed(d.floats([channels], 0.5, 2))
    options = d.some(training=d.flag(), momentum=0.75, epsilon=1e-3)
    x, scale, shift = images(d, channels, layout), d.floats([channels]), d.floats([channels])
    return call(x, *statistics, scale, shift, data_format=layout, **options)


def layer_norm(d):
    shape = [size + 2 for size in d.shape(1, 2)]
    affine = d.some(weight=d.floats([np.prod(shape)]), bias=d.floats([np.prod(shape)]), epsilon=1e-3)
    return call(d.floats(d.shape(1, 2) + shape), shape, **affine)


def cross_entropy(d):
    batch, classes = d.shape(1, 2), d.between(2, 6)
    logits, labels = d.floats([*batch, classes]), d.ints(batch, 0, classes - 1)
    kind = d.pick("hard", "hard", "column", "soft", "smoothed")
    if kind == "soft":
        shares = d.rng.dirichlet(np.ones(classes), batch).astype(d.dtype)
        return call(logits, Fixed(shares), soft_label=True, **reduction(d))
    if kind == "smoothed":  # unreduced, Paddle's result has one axis more than without smoothing
        return call(logits.astype("float32"), labels, label_smoothing=0.125, reduction=d.pick("mean", "sum"))
    labels.flat[0] = 0
    options = d.some(weight=Fixed(d.floats([classes], 0.5, 2)), ignore_index=1) | reduction(d)
    return call(logits, labels[..., None] if kind == "column" else labels, **options)


def nll_loss(d):
    """Without ignore_index: on an ignored label, Paddle corrupts its heap."""
    batch, classes, rest = d.between(1, 5), d.between(2, 6), d.shape(0, 2)
    options = d.some(weight=Fixed(d.floats([classes], 0.5, 2))) | reduction(d)
    return call(d.floats([batch, classes, *rest]), d.ints([batch, *rest], 0, classes - 1), **options)


def binary_loss(low, high, *weights):
    def draw(d):
        shape = d.shape(1, 3)
        options = d.some(**{name: Fixed(d.floats(shape[-1:], 0.5, 2)) for name in weights}) | reduction(d)
        return call(d.floats(shape, low, high), Fixed(d.floats(shape, 0, 1)), **options)

    return draw


def kl_div(d):
    shape, options = d.shape(1, 3), d.some(reduction=d.pick("mean", "sum", "none", "batchmean"), log_target=d.flag())
    return call(d.floats(shape), Fixed(d.floats(shape, 0.05, 1)), **options)


def pad(d):
    mode, layout = d.pick("constant", "constant", "reflect", "replicate", "circular"), d.pick("NCHW", "NHWC")
    if mode == "constant" and d.flag():
        x = d.floats(d.shape(1, 3))
        return call(x, d.ints([2 * x.ndim], 0, 2).tolist(), value=d.real(-1, 1))
    return call(images(d, 2, layout), d.ints([4], 0, 3).tolist(), mode, data_format=layout)


def activation(**options):
    return lambda d: call(d.floats(None, -8, 8), **d.some(**{name: d.pick(*v) for name, v in options.items()}))


def softmax(d):
    x = d.floats(d.shape(1), -8, 8)
    return call(x, **d.some(axis=d.axis(x.ndim)))


def linear(d):
    ins, outs = d.shape(2, 2)
    return call(d.floats([*d.shape(1, 3), ins]), d.floats([ins, outs]), d.pick(None, d.floats([outs])))


FUNCTIONS = {
    **dict.fromkeys(["relu", "relu6", "sigmoid", "silu", "hardswish"], activation()),
    "elu": activation(alpha=(0.5, 2.0)),
    "gelu": activation(approximate=(False, True)),
    "leaky_relu": activation(negative_slope=(0.25, 2.0)),
    "softplus": activation(beta=(0.5, 2), threshold=(3, 15)),
    "softmax": softmax,
    "log_softmax": softmax,
    "linear": linear,
    "conv2d": conv2d,
    "max_pool2d": pool(pool_options),
    "avg_pool2d": pool(average_options),
    "adaptive_avg_pool2d": pool(adaptive_options),
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "embedding": lambda d: call(d.ints(d.shape(1, 3), 0, 5), d.floats([6, 3]), **d.some(padding_idx=d.between(-6, 5))),
    "one_hot": lambda d: call(d.ints(d.shape(1, 3), 0, 4), d.between(5, 7)),
    "pad": pad,
    "cross_entropy": cross_entropy,
    "nll_loss": nll_loss,
    "binary_cross_entropy": binary_loss(0.05, 0.95, "weight"),
    "binary_cross_entropy_with_logits": binary_loss(-6, 6, "weight", "pos_weight"),
    "kl_div": kl_div,
    "l1_loss": lambda d: call(x := d.floats(), d.floats(x.shape), **reduction(d)),
    "mse_loss": lambda d: call(x := d.floats(), d.floats(x.shape), **reduction(d)),
    "smooth_l1_loss": lambda d: call(
        x := d.floats(), d.floats(x.shape), **reduction(d), **d.some(delta=d.real(0.5, 2))
    ),
    "square_error_cost": lambda d: call(x := d.floats(), d.floats(x.shape)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functional(name):
    compare_function(f"nn.functional.{name}", FUNCTIONS[name])


def from_function(name, inputs=1):
    """A layer without parameters takes the function's options, and is then called on its tensors."""

    def draw(d):
        args, options = FUNCTIONS[name](d)
        return call(*args[inputs:], **options), args[:inputs]

    return draw


def conv_layer(d):
    options, ins = conv_options(d), d.between(1, 3)
    options |= d.some(bias_attr=False)
    channels = ins * options["groups"]
    made = call(channels, 2 * options["groups"], one_or_two(d, 1, 3), **options)
    return made, [images(d, channels, options["data_format"])]


def batch_norm_layer(d):
    layout = d.pick("NCHW", "NHWC")
    # With use_global_stats=False, Paddle's gradient in evaluation is not that of its result.
    options = d.some(momentum=0.75, epsilon=1e-3, use_global_stats=True)
    return call(3, data_format=layout, **options), [images(d, 3, layout)]


def layer_norm_layer(d):
    shape = [size + 2 for size in d.shape(1, 2)]
    return call(shape, **d.some(epsilon=1e-3, weight_attr=False, bias_attr=False)), [d.floats(d.shape(1, 2) + shape)]


# Each entry draws the arguments of the constructor, and the inputs.
LAYERS = {
    "Identity": lambda d: (call(), [d.floats()]),
    "Tanh": lambda d: (call(), [d.floats()]),
    "ReLU": from_function("relu"),
    "GELU": from_function("gelu"),
    "LeakyReLU": from_function("leaky_relu"),
    "MaxPool2D": from_function("max_pool2d"),
    "AvgPool2D": from_function("avg_pool2d"),
    "AdaptiveAvgPool2D": from_function("adaptive_avg_pool2d"),
    "CrossEntropyLoss": from_function("cross_entropy", inputs=2),
    "Flatten": lambda d: (
        call(**d.some(start_axis=d.between(0, 1), stop_axis=d.between(1, 2))),
        [d.floats(d.shape(3))],
    ),
    "Linear": lambda d: (call(5, d.between(1, 9), **d.some(bias_attr=False)), [d.floats([*d.shape(1, 2), 5])]),
    "Embedding": lambda d: (call(6, 3, **d.some(padding_idx=d.between(-6, 5))), [d.ints(d.shape(1, 2), 0, 5)]),
    "Conv2D": conv_layer,
    "BatchNorm2D": batch_norm_layer,
    "LayerNorm": layer_norm_layer,
    "MultiHeadAttention": lambda d: (call(12, d.pick(1, 2, 3)), [d.floats([2, d.between(1, 5), 12], -1, 1)]),
    # Only the rates that leave nothing to chance.
    "Dropout": lambda d: (
        call(d.pick(0.0, 1.0), mode=d.pick("upscale_in_train", "downscale_in_infer")),
        [d.floats([3, 4])],
    ),
}


def observe_layer(library, layer, inputs):
    """A training call and then an evaluating one, from the same state in both libraries."""
    for at, (_, tensor) in enumerate(sorted(layer.state_dict().items())):
        tensor.set_value(np.random.default_rng(at).uniform(0.1, 0.6, tensor.shape).astype(tensor.numpy().dtype))
    trained = [parameter for _, parameter in sorted(layer.named_parameters()) if not parameter.stop_gradient]
    seen = observe(library, layer, call(*inputs), trained)
    layer.eval()
    seen |= {f"evaluated {key}": value for key, value in observe(library, layer, call(*inputs)).items()}
    return seen | {name: tensor.numpy() for name, tensor in layer.state_dict().items()}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    for d in rounds(name):
        d.dtype = "float32"
        (args, options), inputs = LAYERS[name](d)

        def run(library, args=args, options=options, inputs=inputs):
            given = {key: library.to_tensor(v.array) if isinstance(v, Fixed) else v for key, v in options.items()}
            return observe_layer(library, find(library.nn, name)(*args, **given), inputs)

        compare(name, [args, options, inputs], run)


def test_containers():
    for d in rounds("containers", 3):
        x = d.floats([2, 4]).astype("float32")

        def run(library, x=x):
            nn = library.nn

            class Residual(nn.Layer):
                def __init__(self):
                    super().__init__()
                    self.blocks = nn.LayerList([nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(2)])
                    self.gain = self.create_parameter([4], library.ParamAttr(trainable=False))

                def forward(self, x):
                    for block in self.blocks:
                        x = x + block(x)
                    return x * self.gain

            return observe_layer(library, Residual(), [x])

        compare("Residual", [x], run)
