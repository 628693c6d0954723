"""Fake quantisation."""

from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal

import numpy as np

from tests.conformance.kit import POSITIVE, Domain, N, T, case, given, record

WIDE_FLOATS = ("float32", "float64")
# Finite differences of a staircase are zero. tests/maths/test_fake_quantization.py checks the gradient.
STRAIGHT_THROUGH = {"differentiated": 1, "skip": dict.fromkeys(["gradient", "second_order"], "it is straight through")}
TIES = given([-4, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 7])
BYTES = Domain(-128, 127)


def state():
    return T(1, domain=POSITIVE, grad=False)


def quantized(x, scale, bit_length, round_type, restored=False):
    steps = 2 ** (bit_length - 1) - 1
    exact = x * steps / np.where(scale == 0, 1, scale)
    mode = ROUND_HALF_UP if round_type else ROUND_HALF_EVEN
    whole = np.reshape([float(Decimal(value).to_integral_value(mode)) for value in exact.flat], x.shape)
    out = np.clip(whole, -steps - (round_type == 0), steps)
    return out * scale / steps if restored else out


def by_largest(restored):
    def reference(x, bit_length, round_type):
        scale = max(abs(x).flat, default=0.0)
        return quantized(x, scale, bit_length, round_type, restored), np.array([scale])

    return reference


def by_channel(restored):
    def reference(x, bit_length, round_type, quant_axis):
        out, scales = x.copy(), np.zeros(x.shape[quant_axis])
        for at, channel in enumerate(np.moveaxis(x, quant_axis, 0)):
            np.moveaxis(out, quant_axis, 0)[at], (scales[at],) = by_largest(restored)(channel, bit_length, round_type)
        return out, scales

    return reference


def by_average(restored):
    def reference(x, in_scale, in_accum, in_state, moving_rate, bit_length, is_test, round_type):
        if not is_test:
            in_state, in_accum = moving_rate * in_state + 1, moving_rate * in_accum + max(abs(x).flat, default=0)
            in_scale = in_accum / in_state
        return quantized(x, in_scale[0], bit_length, round_type, restored), in_scale, in_state, in_accum

    return reference


def by_range(x, in_scale, iter, window_size, bit_length, is_test, round_type):
    window = None
    if not is_test:
        window = np.zeros(window_size)
        window[iter[0] % window_size] = max(abs(x).flat, default=0)
        in_scale = np.maximum(in_scale, window.max())
    return quantized(x, in_scale[0], bit_length, round_type), in_scale, window


def channels_restored(x, scales, quant_bits, quant_axis, x_num_col_dims):
    axis = quant_axis if len(scales) == 1 else x_num_col_dims
    out = np.moveaxis(np.moveaxis(x, axis, -1) * scales[0], -1, axis) * (scales[1][0] if scales[1:] else 1)
    return out / np.prod([2 ** (bits - 1) - 1 for bits in quant_bits])


for infix, restored, options in (("", False, {}), ("_dequantize", True, STRAIGHT_THROUGH)):
    options = {"dtypes": WIDE_FLOATS, "sizes": (0, 33), **options}
    record(
        f"fake_quantize{infix}_abs_max",
        by_largest(restored),
        case(T(N, 3)),
        case(TIES, 4, 0),
        case(given([0, 0])),
        **options,
    )
    record(
        f"fake_channel_wise_quantize{infix}_abs_max",
        by_channel(restored),
        case(T(N, 3)),
        case(T(2, 3, 4), 5, quant_axis=1),
        **options,
    )
    record(
        f"fake_quantize{infix}_moving_average_abs_max",
        by_average(restored),
        case(T(N, 3), state(), state(), state(), 0.75),
        case(TIES, given([1], grad=False), None, None, bit_length=2, is_test=True),
        **options,
    )
record(
    "fake_quantize_range_abs_max",
    by_range,
    case(T(N, 3), state(), np.array([6]), 4),
    case(TIES, given([1]), None, bit_length=2, is_test=True, round_type=0),
    dtypes=WIDE_FLOATS,
    sizes=(0, 33),
)
for name, steps in (("fake_dequantize_max_abs", T(N, 3)), ("dequantize_abs_max", T(N, 3, domain=BYTES, dtype="int8"))):
    record(name, lambda x, scale, max_range: x * scale[0] / max_range, case(steps, T(1), 127.0), sizes=(0, 33))
record(
    "fake_channel_wise_dequantize_max_abs",
    channels_restored,
    case(T(N, 3), [T(N)]),
    case(T(2, 3, 4), [T(4), T(1)], [4, 2], x_num_col_dims=2),
    sizes=(0, 33),
)
record(
    "dequantize_log",
    lambda x, dict: np.concatenate([dict, -dict])[x.astype("uint8")],
    case(T(N, 5, domain=BYTES, dtype="int8"), T(128)),
    sizes=(0, 33),
)
record("apply_per_channel_scale", lambda x, scales: x @ np.diag(scales), case(T(N, 3), T(3)), sizes=(0, 33))
