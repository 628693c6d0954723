"""The disk cache of compiled kernels: one checksummed file each, named by the hash of what made it.

A missing, damaged or unwritable cache costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

_MAGIC = b"opsmith kernel 1\n"
_DEFAULT_MEGABYTES = 1000
_TRIMS_PER_LIMIT = 32  # so the cache passes its limit by about that fraction
_HOUR = 3600


@dataclass(frozen=True)
class Artifact:
    code: bytes
    facts: dict[str, Any]


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


_held: list[dict[str, Artifact]] = []


def cache_folder() -> Path:
    if override := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(override).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("opsmith", appauthor=False)


def size_limit() -> int:
    text = os.environ.get("OPSMITH_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"OPSMITH_CACHE_MB must be a whole number of megabytes, at least 1, got {text!r}")
    return int(text) * 10**6


def read(key: str) -> Artifact | None:
    try:
        with _path(key).open("rb") as file:
            status, data = os.fstat(file.fileno()), file.read()
    except OSError:
        return None
    body = data[len(_MAGIC) + 32 :]
    if not _is_trusted(status) or data[: len(_MAGIC) + 32] != _header(key, body):
        return None
    if time.time() - status.st_mtime > _HOUR:  # which says when it was last used
        with contextlib.suppress(OSError):
            os.utime(_path(key))
    facts, _, code = body.partition(b"\n")
    return Artifact(code, json.loads(facts))


@contextlib.contextmanager
def held_back() -> Iterator[dict[str, Artifact]]:
    """Collects what is written within the block, and stores none of it."""
    _held.append({})
    try:
        yield _held[-1]
    finally:
        _held.pop()


def write(key: str, artifact: Artifact) -> None:
    if _held:
        _held[-1][key] = artifact
        return
    body = json.dumps(artifact.facts).encode() + b"\n" + artifact.code
    path, header, limit = _path(key), _header(key, body), size_limit()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=path.parent, suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(header + body)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    # Listing the folder costs as much as a small compile. So the checksum draws lots, weighted by the entry's size,
    # which needs no count that processes would have to share.
    if int.from_bytes(header[-8:]) % limit < len(body) * _TRIMS_PER_LIMIT:
        _trim(limit)


def entries() -> list[Entry]:
    """The kernels, and any files that are being written or were left half written, least recently used first."""
    found = []
    for pattern in ("*.kernel", "*.partial"):
        for path in (cache_folder() / "kernels").glob(pattern):
            with contextlib.suppress(OSError):  # another process may have removed it
                status = path.stat()
                found.append(Entry(status.st_mtime, status.st_size, path))
    return sorted(found)


def _trim(limit: int) -> None:
    with contextlib.suppress(OSError):
        found = entries()
        excess = sum(entry.size for entry in found) - limit
        for used, size, path in found:
            if excess > 0 or (path.suffix == ".partial" and time.time() - used > _HOUR):
                path.unlink(missing_ok=True)
                excess -= size


def _is_trusted(status: os.stat_result) -> bool:
    """An entry is machine code that will run, so only this user or root may have written it."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _header(key: str, body: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(key.encode() + body).digest()


def _path(key: str) -> Path:
    return cache_folder() / "kernels" / f"{key}.kernel"
