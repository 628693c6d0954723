"""The norms, and the hooks that normalise a weight."""

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, compare_function, find, observe, rounds
from tests.peers.test_nn import observe_layer

FORMATS = {3: ("NCL", "NLC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}


def batch(d, channels, rank=None, last=None):
    rank, last = rank or d.between(3, 5), d.flag() if last is None else last
    sizes = [d.between(2, 4) for _ in range(rank - 2)]
    return d.floats([2, *sizes, channels] if last else [2, channels, *sizes]), FORMATS[rank][last]


def group_norm(d):
    x, data_format = batch(d, 6)
    weights = {"weight": d.floats([6]), "bias": d.floats([6])} if d.flag() else {}
    x = x if weights else Fixed(x)  # without a weight, Paddle's gradient is wrong
    return call(x, d.pick(1, 2, 6), data_format=data_format, **weights, **d.some(epsilon=0.125))


def instance_norm(d):
    weights = {"weight": d.floats([3]), "bias": d.floats([3])} if d.flag() else {}
    return call(batch(d, 3, last=False)[0], **weights, **d.some(eps=0.125))  # Paddle ignores data_format


def local_response_norm(d):
    x, data_format = batch(d, 5)
    return call(x, d.between(1, 4), data_format=data_format, **d.some(alpha=0.5, beta=0.625, k=2.0))


@pytest.mark.parametrize("draw", [group_norm, instance_norm, local_response_norm])
def test_function(draw):
    compare_function(f"nn.functional.{draw.__name__}", draw, 8)


def test_spectral_norm():
    def draw(d):  # Paddle's gradient is wrong
        return call(Fixed(d.floats([3, 2, 3])), Fixed(d.floats([3])), Fixed(d.floats([6])), 0, 2, 1e-12)

    compare_function("_C_ops.spectral_norm", draw, 4)


def older_batch_norm(d):
    x, data_layout = batch(d, 3, 4)
    act = d.pick(None, "relu", "swish", "hard_swish", "hard_sigmoid", "relu6")
    options = d.some(is_test=True, momentum=0.75, use_global_stats=True)
    return call(3, act, data_layout=data_layout, **options), [x]


LAYERS = {
    "BatchNorm": older_batch_norm,
    "GroupNorm": lambda d: (call(2, 4, **d.some(epsilon=0.125)), [batch(d, 4, 4, False)[0]]),
    "InstanceNorm1D": lambda d: (call(3, **d.some(epsilon=0.125)), [batch(d, 3, 3, False)[0]]),
    "InstanceNorm2D": lambda d: (call(3, weight_attr=False, bias_attr=False), [batch(d, 3, 4, False)[0]]),
    "InstanceNorm3D": lambda d: (call(3), [batch(d, 3, 5, False)[0]]),
    "LocalResponseNorm": lambda d: (call(3, 0.5), [batch(d, 4, 4, False)[0]]),
    "SpectralNorm": lambda d: (call([3, 4], d.pick(0, 1), 2), [Fixed(d.floats([3, 4]))]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    for d in rounds(name, 16 if name == "BatchNorm" else 2):
        d.dtype = "float32"
        (args, options), inputs = LAYERS[name](d)

        def run(library, args=args, options=options, inputs=inputs):
            return observe_layer(library, find(library.nn, name)(*args, **options), inputs)

        compare(name, [args, options, inputs], run)


@pytest.mark.parametrize(
    ("name", "dim"), [*(("weight_norm", dim) for dim in (0, 1, None, -1, -2)), ("spectral_norm", None)]
)
def test_a_normalised_weight(name, dim):
    x = np.random.default_rng(0).normal(size=(2, 2, 4, 4)).astype("float32")

    def run(library):
        layer = find(library.nn.utils, name)(library.nn.Conv2D(2, 3, 2), dim=dim)
        seen = observe_layer(library, layer, [x])
        if name == "weight_norm":
            library.nn.utils.remove_weight_norm(layer)
            seen |= {f"plain {key}": value.numpy() for key, value in layer.state_dict().items()}
            seen |= {f"plain {key}": value for key, value in observe(library, layer, call(x)).items()}
        return seen

    compare(name, [dim], run)
