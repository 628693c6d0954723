"""A saved model's file: one checkpoint, so that it is replaced in one step. It holds

- `model_format` and `checksum`;
- `program`, as text. Its feeds are the inputs, and it ends by fetching the outputs;
- `interface`, as JSON: how the inputs and outputs nest, each tensor's names and role, and which the program reads;
- `tensors`, each under its first name.
"""

from __future__ import annotations

import collections
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opsmith import serialization
from opsmith.serialization.container import Array

FORMAT = 1
SUFFIX = ".model.safetensors"


class Contents(NamedTuple):
    program: str
    interface: str
    tensors: dict[str, Array]

    def checksum(self) -> str:
        listed = [(name, array.dtype.name, array.shape) for name, array in self.tensors.items()]
        digest = hashlib.sha256(json.dumps([self.program, self.interface, listed]).encode())
        for array in self.tensors.values():
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


def file_for(path: Any, caller: str) -> Path:
    """`path` is a prefix, as in Paddle, or else the file's whole name."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"{caller}: path must be a str or a path, got {type(path).__name__}")
    name = os.fspath(path)
    if not name or name.endswith(("/", os.sep)):
        raise ValueError(f"{caller}: path must end with the start of a file's name, as 'out/model' does; got {name!r}")
    return Path(name if name.endswith(SUFFIX) else name + SUFFIX)


def write(file: Path, contents: Contents) -> None:
    serialization.save({"model_format": FORMAT, "checksum": contents.checksum(), **contents._asdict()}, file)


def read(file: Path) -> Contents:
    if not file.exists():
        raise FileNotFoundError(f"jit.load: there is no saved model at {file}")
    match found := serialization.load(file, return_numpy=True):
        case {"model_format": int(version)} if version > FORMAT:
            raise ValueError(
                f"jit.load: {file} is a model of format {version}, but this opsmith reads up to {FORMAT}; "
                "upgrade opsmith"
            )
        case {"model_format": 1, "program": str(program), "interface": str(interface), "tensors": dict(tensors)}:
            contents = Contents(program, interface, tensors)
            is_whole = all(isinstance(array, np.ndarray) for array in tensors.values())
            if not is_whole or contents.checksum() != found.get("checksum"):
                raise ValueError(f"jit.load: {file} is damaged: its contents do not match its checksum")
            return contents
    raise ValueError(f"jit.load: {file} is damaged, or jit.save did not write it: a part of a model is missing")


def encode_nest(item: Any, is_tensor: Callable[[Any], bool], what: str) -> Any:
    """As JSON, with a mark in place of each tensor."""

    def encode(item: Any) -> Any:
        if is_tensor(item):
            return {"tensor": None}
        item = item.item() if isinstance(item, np.generic) else item
        if item is None or isinstance(item, (int, float, str)):
            return item
        if isinstance(item, dict):
            return {"dict": [[encode(key), encode(value)] for key, value in item.items()]}
        if isinstance(item, list):
            return list(map(encode, item))
        if isinstance(item, tuple):
            names = {"name": type(item).__name__, "fields": item._fields} if hasattr(item, "_fields") else {}
            return {"tuple": list(map(encode, item)), **names}
        raise TypeError(f"jit.save: cannot store the {type(item).__name__} among the {what}; use a dict or a tuple")

    return encode(item)


def decode_nest(node: Any, tensors: Iterator[Any]) -> Any:
    match node:
        case list():
            return [decode_nest(item, tensors) for item in node]
        case {"tensor": _}:
            return next(tensors)
        case {"dict": pairs}:
            return {decode_nest(key, tensors): decode_nest(value, tensors) for key, value in pairs}
        case {"tuple": items, "name": name, "fields": fields}:
            return collections.namedtuple(name, fields, rename=True)(*decode_nest(items, tensors))
        case {"tuple": items}:
            return tuple(decode_nest(items, tensors))
    return node
