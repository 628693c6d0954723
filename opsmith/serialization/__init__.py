"""Checkpoints. Each is one safetensors file, whose metadata says how its tensors nest; see docs/data.md."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from opsmith.serialization import container
from opsmith.serialization.replacing import replacing
from opsmith.serialization.structure import Builder, Flattener


def save(obj: object, path: str | os.PathLike[str] | BinaryIO, protocol: int = 4, **configs: object) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays, numbers, strings and None.

    A file at `path` is replaced in one step, so that a crash leaves either the old one or the new one.
    """
    _refuse_options("save", configs if protocol == 4 else {"protocol": protocol})
    if not isinstance(path, (str, os.PathLike)):
        _require_binary_file("save", path, "write")
    flattener = Flattener()
    structure = json.dumps(flattener.describe(obj, ()), separators=(",", ":"))
    writer = container.Writer(structure, flattener.stored)
    if not isinstance(path, (str, os.PathLike)):
        writer.write_stream(path)
        return
    name, target = os.fspath(path), Path(path)
    if not name or name.endswith(("/", os.sep)) or target.is_dir():
        raise IsADirectoryError(f"save: {name!r} names a folder, not a file")
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as stream:
            writer.write_stream(stream)
    else:
        with replacing(target) as file:
            writer.write_file(file)


def load(path: str | os.PathLike[str] | BinaryIO, *, return_numpy: bool = False, **configs: object) -> Any:
    """Read what `save` wrote, or any safetensors file as a flat dict. No code in a file is ever run."""
    _refuse_options("load", configs)
    if isinstance(path, (str, os.PathLike)):
        with Path(path).open("rb") as file:
            return load(file, return_numpy=return_numpy)
    _require_binary_file("load", path, "read")
    source = f"load: {getattr(path, 'name', 'the file')}"
    structure, arrays = container.read(path, source)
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
