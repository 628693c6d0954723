"""Fake quantisation, and its straight-through gradient."""

from functools import partial

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, flattened, observe, rounds


def rounding(d):
    return d.pick(4, 8), d.between(0, 1)


def scale(d, size=1):
    return Fixed(d.floats([size], 0.5, 4))


def values(d, tracked=False):
    x = d.floats([3, 4, 5])
    return x if tracked else Fixed(x)


def moving_average(tracked):
    return lambda d: call(values(d, tracked), scale(d), scale(d), scale(d), 0.75, d.pick(4, 8), False, d.between(0, 1))


def by_channel(d):
    if d.flag():
        return call(values(d), [scale(d, 4), scale(d)], [8, 4], 0, 1)
    axis = d.between(0, 1)
    return call(values(d), [scale(d, 3 + axis)], [6], axis, 1)


OPS = {
    "fake_quantize_abs_max": lambda d: call(values(d), *rounding(d)),
    "fake_quantize_dequantize_abs_max": lambda d: call(values(d, True), *rounding(d)),
    "fake_channel_wise_quantize_abs_max": lambda d: call(values(d), *rounding(d), d.between(0, 1), False),
    "fake_channel_wise_quantize_dequantize_abs_max": lambda d: call(values(d, True), *rounding(d), d.between(0, 1)),
    "fake_quantize_moving_average_abs_max": moving_average(False),
    "fake_quantize_dequantize_moving_average_abs_max": moving_average(True),
    "fake_quantize_range_abs_max": lambda d: call(values(d), scale(d), np.array([0]), 1, 8, False, d.between(0, 1)),
    "fake_dequantize_max_abs": lambda d: call(values(d), scale(d), 127.0),
    "fake_channel_wise_dequantize_max_abs": by_channel,
    "dequantize_abs_max": lambda d: call(d.ints([4, 5], -128, 127, "int8"), scale(d), 127.0),
    "dequantize_log": lambda d: call(d.ints([4, 5], -128, 127, "int8"), scale(d, 128)),
}


def results(library, name, *arguments):
    """The scales have no gradient."""
    out, *scales = flattened(getattr(library._C_ops, name)(*arguments))
    return out, *(scale.detach() for scale in scales)


@pytest.mark.parametrize("name", OPS)
def test_ops(name):
    for d in rounds(name):
        d.dtype = "float32"  # which is all that Paddle takes
        given = OPS[name](d)
        compare(name, given, lambda library, given=given: observe(library, partial(results, library, name), given))
