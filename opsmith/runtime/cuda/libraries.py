"""Runs a library call between two launches: by CuPy where the data lies, or else through the host."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.cuda.device import Device
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.plan import LibraryCall


def run_library_call(device: Device, check: Callable[[], None], launch: LibraryCall, words: Sequence[int]) -> None:
    """`words` are the addresses and numbers of its operands and skip flags. `check` raises a kernel's error."""
    found = dict(zip(launch.operands(), words, strict=True))
    if any(device.download(found[flag], 1, dtypes.bool_)[0] for flag in launch.skips):
        return
    given = (*launch.inputs, *launch.outputs)
    buffers = dict.fromkeys(x for x in given if isinstance(x, Buffer))
    values: dict[object, object] = {x: _number(x, found[x]) for x in given if isinstance(x, Number)}

    def arguments() -> list[object]:
        return [values[x] if isinstance(x, (Buffer, Number)) else x for x in given]

    if launch.on_gpu is not None and device.as_cupy is not None:
        values |= {x: device.as_cupy(found[x], x.shape, x.dtype) for x in buffers}
        try:
            launch.on_gpu(*arguments())
        except Exception:
            check()  # the inputs are junk if an earlier kernel has failed
            raise
        return
    read = [x for x in launch.inputs if isinstance(x, Buffer)]
    arrays = {
        x: device.download(found[x], x.size, x.dtype).reshape(x.shape)
        if x in read
        else np.empty(x.shape, x.dtype.numpy)
        for x in buffers
    }
    check()
    for x, array in arrays.items():
        array.flags.writeable = x in launch.outputs
        values[x] = array
    launch.function(*arguments())
    for x in launch.outputs:
        if x is not None and x.size:
            device.write(found[x], arrays[x])


def _number(number: Number, word: int) -> object:
    if number.kind == "float":
        return struct.unpack("d", struct.pack("q", word))[0]
    return bool(word) if number.kind == "bool" else word
