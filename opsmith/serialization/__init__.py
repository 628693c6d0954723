"""Checkpoints. Each is one safetensors file, whose metadata says how its tensors nest; see docs/data.md."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from opsmith.serialization import container, paddle_files
from opsmith.serialization.replacing import replacing
from opsmith.serialization.structure import Builder, Flattener

_Write = Callable[[BinaryIO], None]


def save(
    obj: object,
    path: str | os.PathLike[str] | BinaryIO,
    protocol: int = 4,
    *,
    format: str = "safetensors",
    **configs: object,
) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays, numbers, strings and None.

    A file at `path` is replaced in one step, so that a crash leaves either the old one or the new one. With
    `format="paddle"` it is a pickle of that `protocol`, which PaddlePaddle loads.
    """
    _refuse_options("save", configs)
    if not isinstance(path, (str, os.PathLike)):
        _require_binary_file("save", path, "write")
    write_stream, write_file = _writers(obj, format, protocol)
    if not isinstance(path, (str, os.PathLike)):
        write_stream(path)
        return
    name, target = os.fspath(path), Path(path)
    if not name or name.endswith(("/", os.sep)) or target.is_dir():
        raise IsADirectoryError(f"save: {name!r} names a folder, not a file")
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as stream:
            write_stream(stream)
    else:
        with replacing(target) as file:
            write_file(file)


def _writers(obj: object, format: str, protocol: int) -> tuple[_Write, _Write]:
    """How to write to a stream, and to a file that can seek."""
    if format == "paddle":
        if protocol not in (2, 3, 4):
            raise ValueError(f"save: protocol must be 2, 3 or 4, got {protocol!r}")
        dump = partial(pickle.dump, paddle_files.content_of(obj), protocol=protocol)
        return dump, dump
    if format != "safetensors":
        raise ValueError(f'save: format must be "safetensors" or "paddle", got {format!r}')
    if protocol != 4:
        raise NotImplementedError('save: protocol is not supported, unless format is "paddle"')
    flattener = Flattener()
    writer = container.Writer(json.dumps(flattener.describe(obj, ()), separators=(",", ":")), flattener.stored)
    return writer.write_stream, writer.write_file


def load(path: str | os.PathLike[str] | BinaryIO, *, return_numpy: bool = False, **configs: object) -> Any:
    """Read what `save` or PaddlePaddle's `save` wrote, or any safetensors file. No code in a file is ever run."""
    _refuse_options("load", configs)
    if isinstance(path, (str, os.PathLike)):
        with Path(path).open("rb") as file:
            return load(file, return_numpy=return_numpy)
    _require_binary_file("load", path, "read")
    source = f"load: {getattr(path, 'name', 'the file')}"
    start = container.read_start(path, source)
    if container.is_pickle(start):
        return paddle_files.read(start, path, source, return_numpy)
    structure, arrays = container.read(start, path, source)
    try:
        flat = {"dict": [[name, {"tensor": name}] for name in sorted(arrays)]}
        return Builder(arrays, return_numpy).build(flat if structure is None else json.loads(structure))
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{source} holds something that cannot be rebuilt: {error!r}") from None


def _refuse_options(caller: str, options: Mapping[str, object]) -> None:
    if options:
        raise NotImplementedError(f"{caller}: {', '.join(options)} is not supported; checkpoints are safetensors files")


def _require_binary_file(caller: str, file: object, action: str) -> None:
    if not hasattr(file, action) or hasattr(file, "encoding"):
        raise TypeError(f"{caller}: path must be a path or a file in binary mode, got {type(file).__name__}")
