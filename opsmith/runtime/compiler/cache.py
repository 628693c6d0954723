"""The disk cache of compiled kernels: one checksummed file each, named by the hash of what made it.

A missing, damaged or unwritable cache costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MAGIC = b"opsmith kernel 1\n"


@dataclass(frozen=True)
class Artifact:
    code: bytes
    facts: dict[str, Any]


def cache_folder() -> Path:
    if override := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(override).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("opsmith", appauthor=False)


def read(key: str) -> Artifact | None:
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    body = data[len(_MAGIC) + 32 :]
    if data[: len(_MAGIC) + 32] != _header(key, body):
        return None
    facts, _, code = body.partition(b"\n")
    return Artifact(code, json.loads(facts))


def write(key: str, artifact: Artifact) -> None:
    body = json.dumps(artifact.facts).encode() + b"\n" + artifact.code
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=path.parent, suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_header(key, body) + body)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def _header(key: str, body: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(key.encode() + body).digest()


def _path(key: str) -> Path:
    return cache_folder() / "kernels" / f"{key}.kernel"
