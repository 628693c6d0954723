"""Moves between the channels of images, their pixels, and their neighbours in time."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import (
    FLOATS,
    arraywise,
)


def _channels_first(x: Array, data_format: str) -> Array:
    check_shape("x", x, *data_format)
    return x if data_format == "NCHW" else x.transpose(0, 3, 1, 2)


def _in_format(x: Array, data_format: str) -> Array:
    return x if data_format == "NCHW" else x.transpose(0, 2, 3, 1)


def _divided(size: int, parts: int, what: str) -> int:
    if size % parts:
        raise ValueError(f"{what}, which is {size}, must be a multiple of {parts}")
    return size // parts


@arraywise
def pixel_shuffle(x: Array, factor: int, data_format: str) -> Array:
    x = _channels_first(x, data_format)
    batch, channels, height, width = x.shape
    channels = _divided(channels, factor * factor, "the number of channels")
    blocks = x.reshape(batch, channels, factor, factor, height, width).transpose(0, 1, 4, 2, 5, 3)
    return _in_format(blocks.reshape(batch, channels, height * factor, width * factor), data_format)


@arraywise
def pixel_unshuffle(x: Array, factor: int, data_format: str) -> Array:
    x = _channels_first(x, data_format)
    batch, channels = x.shape[:2]
    height, width = _divided(x.shape[2], factor, "the height"), _divided(x.shape[3], factor, "the width")
    blocks = x.reshape(batch, channels, height, factor, width, factor).transpose(0, 1, 3, 5, 2, 4)
    return _in_format(blocks.reshape(batch, channels * factor * factor, height, width), data_format)


@arraywise
def channel_shuffle(x: Array, groups: int, data_format: str) -> Array:
    check_shape("x", x, *data_format)
    axis = data_format.index("C")
    members = _divided(x.shape[axis], groups, "the number of channels")
    return x.reshape(*x.shape[:axis], groups, members, *x.shape[axis + 1 :]).swapaxes(axis, axis + 1).reshape(x.shape)


@arraywise(dtypes=FLOATS)
def temporal_shift(x: Array, seg_num: int, shift_ratio: float, data_format: str) -> Array:
    x = _channels_first(x, data_format)
    clips = x.reshape(_divided(x.shape[0], seg_num, "the number of frames"), seg_num, *x.shape[1:])
    first, second = int(x.shape[1] * shift_ratio), int(x.shape[1] * 2 * shift_ratio)
    out = np.zeros_like(clips)
    out[:, 1:, :first] = clips[:, :-1, :first]
    out[:, :-1, first:second] = clips[:, 1:, first:second]
    out[:, :, second:] = clips[:, :, second:]
    return _in_format(out.reshape(x.shape), data_format)
