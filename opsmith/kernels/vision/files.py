"""Reading a file's bytes, and decoding those of a JPEG."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from opsmith.kernels.meta import require_shape
from opsmith.runtime import Buffer, Context, DType, Meta, infer_meta, lowering

_CHANNELS = {"unchanged": -1, "gray": 1, "rgb": 3}


@infer_meta
def ReadFileInferMeta(dtype: DType | None) -> Meta:
    if dtype not in (None, "uint8"):
        raise TypeError(f"dtype must be uint8, not {dtype}")
    return Meta([-1], "uint8")


@lowering(dtypes="uint8")
def read_file(ctx: Context, filename: str, out: Meta) -> Buffer:
    ctx.read(ctx.constant(0))  # so that no plan keeps the contents
    try:
        return ctx.constant(np.frombuffer(Path(filename).read_bytes(), np.uint8))
    except OSError as error:
        raise ValueError(f"cannot read {filename!r}: {error.strerror}") from None


@infer_meta
def DecodeJpegInferMeta(x: Meta, mode: str) -> Meta:
    require_shape("x", x, -1)
    return Meta([_CHANNELS[mode], -1, -1], "uint8")


@lowering(dtypes="uint8")
def decode_jpeg(ctx: Context, x: Buffer, mode: str, out: Meta) -> Buffer:
    data = io.BytesIO(ctx.read(x).tobytes())
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("decode_jpeg needs Pillow: pip install 'opsmith[vision]'") from error
    try:
        with Image.open(data, formats=["JPEG"]) as image:
            is_gray = mode == "gray" or (mode == "unchanged" and image.mode == "L")
            pixels = np.atleast_3d(np.asarray(image.convert("L" if is_gray else "RGB")))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"x is not a JPEG that can be decoded: {error}") from None
    return ctx.constant(pixels).transpose(2, 0, 1)
