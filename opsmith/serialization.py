"""Checkpoints. Each is one safetensors file, whose metadata says how its tensors nest; see docs/data.md."""

from __future__ import annotations

import json
import math
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from opsmith.runtime.backend import default_place
from opsmith.runtime.dtypes import bfloat16
from opsmith.runtime.tensor import Tensor, tensor_from_array

FORMAT = 1
_VERSION, _STRUCTURE = "opsmith.format", "opsmith.structure"
_MAX_HEADER = 100_000_000  # the limit that safetensors sets
_MAX_DEPTH = 100
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
Array = np.ndarray[Any, Any]


def save(obj: Any, path: str | os.PathLike[str] | BinaryIO, protocol: int = 4, **configs: Any) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays, numbers, strings and None.

    A file at `path` is replaced in one step, so that a crash leaves either the old one or the new one.
    """
    import safetensors.numpy

    _refuse_options("save", configs if protocol == 4 else {"protocol": protocol})
    if not isinstance(path, (str, os.PathLike)):
        _require_binary_file("save", path, "write")
    flattener = _Flattener()
    structure = json.dumps(flattener.describe(obj, ()), separators=(",", ":"))
    if len(json.dumps(structure)) > _MAX_HEADER * 0.9:
        raise ValueError("save: there is too much outside tensors; store long lists of numbers as arrays")
    data = safetensors.numpy.save(flattener.arrays, {_VERSION: str(FORMAT), _STRUCTURE: structure})
    if isinstance(path, (str, os.PathLike)):
        _replace(os.fspath(path), data)
    else:
        left = memoryview(data)
        while left:  # an unbuffered file may take only a part
            left = left[path.write(left) or len(left) :]


def load(path: str | os.PathLike[str] | BinaryIO, *, return_numpy: bool = False, **configs: Any) -> Any:
    """Read what `save` wrote, or any safetensors file as a flat dict. No code in a file is ever run."""
    _refuse_options("load", configs)
    if isinstance(path, (str, os.PathLike)):
        with Path(path).open("rb") as file:
            return load(file, return_numpy=return_numpy)
    _require_binary_file("load", path, "read")
    source = f"load: {getattr(path, 'name', 'the file')}"
    metadata, arrays = _read(path, source)
    try:
        plain = {"dict": [[name, {"tensor": name}] for name in sorted(arrays)]}
        structure = json.loads(metadata[_STRUCTURE]) if _VERSION in metadata else plain
        return _Builder(arrays, return_numpy).build(structure)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{source} holds something that cannot be rebuilt: {error!r}") from None


def _refuse_options(caller: str, options: Mapping[str, Any]) -> None:
    if options:
        raise NotImplementedError(f"{caller}: {', '.join(options)} is not supported; checkpoints are safetensors files")


def _require_binary_file(caller: str, file: Any, action: str) -> None:
    if not hasattr(file, action) or hasattr(file, "encoding"):
        raise TypeError(f"{caller}: path must be a path or a file in binary mode, got {type(file).__name__}")


class _Flattener:
    """Splits an object into JSON and named arrays. A place is the keys and indices that lead to a value."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.names: dict[int, tuple[str, object]] = {}  # the object is kept so that its id stays its own

    def describe(self, value: Any, place: tuple[Any, ...]) -> Any:
        if len(place) > _MAX_DEPTH:
            raise ValueError(f"save: {_spell(place[:4])}... contains itself, or nests over {_MAX_DEPTH} deep")
        if isinstance(value, Tensor):
            return {"tensor": self.store(value, place)} | ({"name": value._name} if value._name else {})
        if isinstance(value, (np.ndarray, np.generic)) and not isinstance(value, (str, np.ma.MaskedArray)):
            return {"array" if isinstance(value, np.ndarray) else "scalar": self.store(value, place)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, Mapping):
            return {"dict": [[self.describe(part, (*place, pair[0])) for part in pair] for pair in value.items()]}
        if isinstance(value, (list, tuple)):
            items = [self.describe(item, (*place, index)) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        hint = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise TypeError(f"save: cannot store the {type(value).__name__} at {_spell(place)}{hint}")

    def store(self, value: Any, place: tuple[Any, ...]) -> str:
        if id(value) not in self.names:
            array = np.asarray(value)
            dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
            if dtype.name not in _DTYPES.values():
                raise TypeError(f"save: cannot store the array of {array.dtype} at {_spell(place)}")
            name = "/".join(map(str, place)).encode(errors="replace").decode() or "value"
            while name in self.arrays or name == "__metadata__":
                name += "'"
            # safetensors takes the bytes as they lie, whatever the strides.
            self.arrays[name] = np.asarray(array, dtype, order="C")
            self.names[id(value)] = name, value
        return self.names[id(value)][0]


def _spell(place: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in place)


class _Builder:
    def __init__(self, arrays: dict[str, Array], return_numpy: bool) -> None:
        self.arrays, self.return_numpy = arrays, return_numpy
        self.tensors: dict[str, Tensor] = {}

    def build(self, node: Any) -> Any:
        match node:
            case list():
                return [self.build(item) for item in node]
            case {"dict": pairs}:
                return {self.build(key): self.build(value) for key, value in pairs}
            case {"tuple": items}:
                return tuple(map(self.build, items))
            case {"float": text}:
                return float(text)
            case {"scalar": name}:
                return self.arrays[name][()]
            case {"tensor": name} if not self.return_numpy:
                if name not in self.tensors:
                    self.tensors[name] = tensor_from_array(self.arrays.pop(name), str(default_place[0]))
                    self.tensors[name]._name = node.get("name")
                return self.tensors[name]
            case {"tensor": name} | {"array": name}:
                return self.arrays[name]
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node


def _replace(path: str, data: bytes) -> None:
    target = Path(path)
    if not path or path.endswith(("/", os.sep)) or target.is_dir():
        raise IsADirectoryError(f"save: {path!r} names a folder, not a file")
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        target.write_bytes(data)
        return
    target = target.resolve()  # write through a link
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":  # make the new name durable too
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _read(file: BinaryIO, source: str) -> tuple[dict[str, str], dict[str, Array]]:
    """Read one checkpoint and no more, so that a stream can hold several."""
    import safetensors

    def take(count: int) -> list[bytes]:
        pieces = []
        while count > 0:  # in pieces, since a damaged header can claim any size
            pieces.append(file.read(min(count, 1 << 26)))
            if not pieces[-1]:
                raise ValueError(f"{source} is cut short: {count:,} more bytes were expected")
            count -= len(pieces[-1])
        return pieces

    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if start[8:] != b"{" or length > _MAX_HEADER:
        if start[:1] == b"\x80" or start[:4] == b"PK\x03\x04":
            raise ValueError(
                f"{source} looks like a pickle, which opsmith never reads because one can run code; "
                "load it with the library that wrote it, and save its arrays as safetensors"
            )
        raise ValueError(f"{source} is {'not a safetensors file' if len(start) == 9 else 'empty or cut short'}")
    text = b"".join([start[8:], *take(length - 1)])
    try:
        header = json.loads(text)
        metadata = dict(header.pop("__metadata__", None) or {})
        version = int(metadata.get(_VERSION, FORMAT))
        size = max((int(entry["data_offsets"][1]) for entry in header.values()), default=0)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{source} has a damaged header: {error!r}") from None
    if version > FORMAT:
        raise ValueError(f"{source} is in format {version}, but this opsmith reads up to {FORMAT}; upgrade opsmith")
    try:
        entries = safetensors.deserialize(b"".join([start[:8], text, *take(size)]))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{source} is damaged: {error}") from None
    arrays = {}
    for name, entry in entries:
        if entry["dtype"] not in _DTYPES:
            raise ValueError(f"{source} holds {name!r} as {entry['dtype']}, a dtype that opsmith lacks")
        dtype = bfloat16.numpy if entry["dtype"] == "BF16" else _DTYPES[entry["dtype"]]
        arrays[name] = np.frombuffer(entry["data"], dtype).reshape(entry["shape"])
    return metadata, arrays
