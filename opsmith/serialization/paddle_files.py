"""PaddlePaddle's files, such as `.pdparams`. They are pickles, of which only arrays and plain containers are read."""

from __future__ import annotations

import collections
import math
import pickle
import re
from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np

from opsmith.runtime.dtypes import bfloat16
from opsmith.runtime.tensor import Tensor
from opsmith.serialization.container import Array
from opsmith.serialization.structure import on_default_device

_NAMES = "StructuredToParameterName@@"  # in a state dict: each key's parameter name
_SLICES = "UnpackBigParamInfor@@"  # the arrays that were cut up to fit an old protocol
_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class _Dtype:
    """NumPy's own objects would take any state from a file, pointers included, so these stand in for them."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufc]\d+", code):
            raise pickle.UnpicklingError(f"it holds an array of the dtype {code!r}, and only numbers are read")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[int, str]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")

    def read(self, data: bytes | str) -> Array:
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, self.dtype).astype(self.dtype.newbyteorder("="))


class _Array:
    array: Array

    def __setstate__(self, state: tuple[int, tuple[int, ...], _Dtype, bool, bytes]) -> None:
        *_, shape, dtype, by_columns, data = state
        self.array = dtype.read(data).reshape(shape, order="F" if by_columns else "C").copy(order="C")


def _array_from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", data))
    return array


def _dense_tensor(text: object, names: object = None) -> _Array:
    """Paddle writes a DenseTensor as a call of `eval` that only looks up its array. Nothing is evaluated."""
    match text, names:
        case "data", {"data": _Array() as array}:
            return array
    raise pickle.UnpicklingError("it calls builtins.eval, and only arrays and plain containers are read")


_ADMITTED: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: dtype.read(data)[0],
    "numpy.core.numeric._frombuffer": _array_from_buffer,
    "collections.OrderedDict": collections.OrderedDict,
    "builtins.tuple": tuple,
    "builtins.set": set,
    "builtins.complex": complex,
    "builtins.bytes": lambda: b"",
    "builtins.eval": _dense_tensor,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        current = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        admitted = _ADMITTED.get(f"{current}.{name}")
        if admitted is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only arrays and plain containers are read")
        return lambda *arguments: admitted(*arguments)  # a new object, since a pickle can set its attributes


class _Resumed:
    """A file whose first bytes have been read already, and which may not be able to seek."""

    def __init__(self, start: bytes, file: BinaryIO) -> None:
        self._start, self._file = start, file

    def read(self, count: int) -> bytes:
        head, self._start = self._start[:count], self._start[count:]
        return head + self._file.read(count - len(head)) if head else self._file.read(count)

    def readline(self) -> bytes:
        line, end, self._start = self._start.partition(b"\n")
        return line + (end or self._file.readline())


def read(start: bytes, file: BinaryIO, source: str, return_numpy: bool) -> object:
    try:
        content = _Unpickler(_Resumed(start, file), encoding="latin1").load()
        if isinstance(content, dict):
            _join_slices(content)
            for key, name in content.pop(_NAMES, {}).items():
                content[key] = name, content[key]
        return _Builder(return_numpy).build(content)
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{source} is a pickle that cannot be loaded: {error}") from None
    except (RecursionError, MemoryError, OverflowError) as error:
        raise ValueError(f"{source} is a damaged pickle: {type(error).__name__}") from None


def _join_slices(content: dict[str, object]) -> None:
    cuts = content.pop(_SLICES, {})
    if not isinstance(cuts, dict):
        raise TypeError(f"{_SLICES} must be a dict")
    for key, cut in cuts.items():
        slices = [content.pop(name) for name in cut["slices"]]
        arrays = [piece.array for piece in slices if isinstance(piece, _Array)]
        if sum(array.size for array in arrays) != math.prod(cut["OriginShape"]):
            raise ValueError(f"the slices of {key!r} do not fill its shape")
        whole = content[key] = _Array()
        whole.array = np.concatenate(arrays).reshape(cut["OriginShape"])


class _Builder:
    def __init__(self, return_numpy: bool) -> None:
        self._return_numpy = return_numpy
        self._built: dict[int, object] = {}  # what a file holds twice is built once

    def build(self, node: object) -> object:
        if isinstance(node, (*_PLAIN, np.generic)):
            return node
        if id(node) not in self._built:
            self._built[id(node)] = self._new(node)
        return self._built[id(node)]

    def _new(self, node: object) -> object:
        match node:
            case _Array(array=array):
                array = array.view(bfloat16.numpy) if array.dtype == np.uint16 else array
                return array if self._return_numpy else on_default_device(array)
            case tuple((str(name), _Array() as array)):
                tensor = self.build(array)
                if isinstance(tensor, Tensor):
                    tensor._name = name
                return tensor
            case dict():
                return {self.build(key): self.build(value) for key, value in node.items()}
            case list() | tuple() | set():
                return type(node)(map(self.build, node))
        raise TypeError(f"it holds a {type(node).__name__}, and only arrays and plain containers are read")


def content_of(obj: object) -> object:
    """What Paddle would pickle for this object."""
    if isinstance(obj, Mapping) and all(isinstance(value, Tensor) for value in obj.values()):
        arrays = {key: _stored(tensor.numpy()) for key, tensor in obj.items()}
        return arrays | {_NAMES: {key: tensor.name for key, tensor in obj.items()}}
    return _nested(obj)


def _nested(value: object) -> object:
    match value:
        case Tensor():
            return value.name, _stored(value.numpy())
        case np.ndarray() | np.generic() if value.dtype.kind in "biufc" or value.dtype.name == "bfloat16":
            return _stored(np.asarray(value)) if isinstance(value, np.ndarray) else value.item()
        case Mapping():
            return {_nested(key): _nested(item) for key, item in value.items()}
        case list():
            return [_nested(item) for item in value]
        case tuple():
            return tuple(_nested(item) for item in value)
    if type(value) not in _PLAIN:
        hint = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise TypeError(f"save: cannot store a {type(value).__name__}{hint}")
    return value


def _stored(array: Array) -> Array:
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array
