"""Interpolation, grid_sample, and convolution, pooling and padding in one to three dimensions, against Paddle."""

import numpy as np
import pytest

from tests.peers.harness import call, compare, compare_function, find, observe, rounds

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
MODES = {1: ["linear"], 2: ["nearest", "bilinear", "bicubic"], 3: ["nearest", "trilinear"]}


def ints(d, axes, low, high):
    return [d.between(low, high) for _ in range(axes)]


def batch(d, sizes, layout="NC", channels=None, **bounds):
    channels = channels or d.between(1, 3)
    return d.floats(
        [2, *sizes, channels] if layout.endswith("C") and layout != "NC" else [2, channels, *sizes], **bounds
    )


def interpolation(d):
    axes = d.pick(1, 2, 2, 2, 3)
    mode, layout = d.pick(*MODES[axes]), d.pick(*FORMATS[axes]).replace("L", "W")
    options = {} if mode == "nearest" else d.some(align_corners=True, align_mode=1)
    if mode.startswith("bi") and not options and d.flag():
        options["antialias"] = True
    if d.flag():
        size = ints(d, axes, 1, 11)
        options["size"] = d.pick(size, np.array(size, "int32"), [np.array(size[0]), *size[1:]])
    else:
        options["scale_factor"] = d.pick(2, 0.5, 1.1, [2, 1.1, 1.1][:axes], [d.real(0.5, 2.5) for _ in range(axes)])
        if layout[1] == "C":  # Paddle takes the sizes to follow the channels
            options |= d.some(recompute_scale_factor=True)
    return call(batch(d, ints(d, axes, 2, 7), layout), mode=mode, data_format=layout, **options)


def area(d):
    axes = d.between(1, 3)
    return call(batch(d, ints(d, axes, 2, 7)), ints(d, axes, 1, 5), mode="area")


def grid_sample(d):
    axes = 2 if d.dtype == "float32" else 3  # each pair of a rank and a dtype costs a compile
    grid = d.floats([2, *ints(d, axes, 1, 4), axes], *d.pick((-1.3, 1.3), (-5, 5)))
    options = d.some(mode="nearest", align_corners=False)
    return call(
        batch(d, ints(d, axes, 1, 5), channels=3),
        grid,
        padding_mode=d.pick("zeros", "border", "reflection"),
        **options,
    )


def padding(d, axes):
    return d.pick(0, 1, ints(d, axes, 0, 1), ints(d, 2 * axes, 0, 1), "VALID")


def convolution(axes, is_transposed):
    def draw(d):
        layout, groups, channels, filters = d.pick(*FORMATS[axes]), d.pick(1, 2), d.between(1, 3), d.between(1, 3)
        x = batch(d, ints(d, axes, 5, 6), layout, groups * channels)
        shape = [groups * channels, filters] if is_transposed else [groups * filters, channels]
        options = {"padding": padding(d, axes), "groups": groups, "data_format": layout}
        options |= d.some(bias=d.floats([groups * filters]), stride=ints(d, axes, 2, 3), dilation=ints(d, axes, 1, 2))
        if is_transposed and "stride" in options:
            options |= d.some(output_padding=1)
        return call(x, d.floats(shape + ints(d, axes, 1, 3)), **options)

    return draw


def pooling(axes, *leading, has_format=True, **choices):
    def draw(d):
        layout = d.pick(*FORMATS[axes]) if has_format else "NC"
        options = d.some(stride=ints(d, axes, 1, 2), padding=ints(d, axes, 0, 1), **choices)
        if "stride" in options and "padding" not in options:  # so that no window is all padding
            options |= d.some(ceil_mode=True)
        if layout.endswith(("LC", "WC")):
            options = {name: value for name, value in options.items() if name != "return_mask"} | {
                "data_format": layout
            }
        x = batch(d, ints(d, axes, 3, 7), layout, low=0.1)
        return call(x, *(d.pick(*values) for values in leading), ints(d, axes, 2, 3), **options)

    return draw


def adaptive(axes, **choices):
    return lambda d: call(batch(d, ints(d, axes, 2, 7)), d.pick(2, ints(d, axes, 1, 5)), **d.some(**choices))


def fractional(axes):
    def draw(d):
        options = d.some(kernel_size=ints(d, axes, 1, 3), return_mask=True)
        return call(batch(d, ints(d, axes, 7, 12)), ints(d, axes, 2, 5), random_u=d.real(0.01, 0.99), **options)

    return draw


def unpooling(axes):
    def draw(d):
        x = batch(d, ints(d, axes, 2, 3))
        indices = d.ints(x.shape, 0, np.prod(x.shape[2:]), "int32")
        larger = [*x.shape[:2], *(2 * size + 1 for size in x.shape[2:])]
        return call(x, indices, 2, **d.some(output_size=larger))

    return draw


FUNCTIONS = {"interpolate": interpolation, "upsample": area, "grid_sample": grid_sample}
for n in (1, 3):
    FUNCTIONS[f"conv{n}d_transpose"] = convolution(n, True)
    FUNCTIONS[f"max_pool{n}d"] = pooling(n, has_format=n > 1, return_mask=True)
    FUNCTIONS[f"avg_pool{n}d"] = pooling(n, has_format=n > 1, exclusive=False)
    FUNCTIONS[f"adaptive_avg_pool{n}d"] = adaptive(n)
    FUNCTIONS[f"adaptive_max_pool{n}d"] = adaptive(n, return_mask=True)
FUNCTIONS["conv3d"] = convolution(3, False)
FUNCTIONS |= {f"lp_pool{n}d": pooling(n, (1, 2, 3.5)) for n in (1, 2)}
FUNCTIONS |= {f"fractional_max_pool{n}d": fractional(n) for n in (2, 3)}
FUNCTIONS |= {f"max_unpool{n}d": unpooling(n) for n in (1, 2, 3)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    compare_function(f"nn.functional.{name}", FUNCTIONS[name])


LAYERS = {
    "Upsample": (3, call(None, 1.5, "trilinear", False, 1)),
    "UpsamplingNearest2D": (2, call(7)),
    "UpsamplingBilinear2D": (2, call(scale_factor=[2, 1.5], data_format="NHWC")),
    "Conv3D": (3, call(2, 4, [2, 3, 1], 2, 1, padding_mode="circular")),
    "Conv1DTranspose": (1, call(2, 4, 3, 2, 1, 1, 2, 3)),
    "Conv3DTranspose": (3, call(2, 4, 2, 2, 1, 1, 3, 2)),
    "MaxPool1D": (1, call(3, 2, 1, True, True)),
    "MaxPool3D": (3, call(2, 1, 1, True)),
    "AvgPool1D": (1, call(3, 2, 1, False)),
    "AvgPool3D": (3, call(2, 1, divisor_override=3)),
    "LPPool1D": (1, call(2, 3, 1)),
    "LPPool2D": (2, call(float("inf"), 2, 1)),
    "AdaptiveAvgPool1D": (1, call(3)),
    "AdaptiveAvgPool3D": (3, call([3, None, 1], "NDHWC")),
    "AdaptiveMaxPool1D": (1, call(3, True)),
    "AdaptiveMaxPool3D": (3, call([None, 2, 3])),
    "FractionalMaxPool2D": (2, call([2, 3], 2, 0.4, True)),
    "FractionalMaxPool3D": (3, call([2, None, 3], random_u=0.8)),
}
for n in (1, 2, 3):
    LAYERS[f"ConstantPad{n}D"] = n, call(1, 2.5)
    LAYERS |= {
        f"{kind}Pad{n}D": (n, call([1, 2, 0, 1, 2, 0][: 2 * n]))
        for kind in ("Zero", "Reflection", "Replication", "Circular")
    }


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    axes, (args, kwargs) = LAYERS[name]
    (dice,) = rounds(name, 1)
    x = dice.floats([2, 2, *[5, 4, 6][:axes]]).astype("float32")

    def run(library):
        layer, rng = find(library, f"nn.{name}")(*args, **kwargs), np.random.default_rng(0)
        for parameter in layer.parameters():
            parameter.set_value(rng.uniform(-1, 1, parameter.shape).astype("float32"))
        return observe(library, layer, call(x), layer.parameters())

    compare(name, (args, kwargs), run)
