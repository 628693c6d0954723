"""Replaces a file in one step, and clears away what killed writers have left beside it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PARTIAL = re.compile(r"\..*\.opsmith-(?P<host>[0-9a-f]{8})-[0-9a-f]{12}\.tmp", re.DOTALL)
_HOUR = 3600


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    target = path.resolve()  # write through a link
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent)
    partial, file = _open_locked(target)
    try:
        with file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # makes the new name durable too
    finally:
        os.close(folder)


def _open_locked(target: Path) -> tuple[Path, BinaryIO]:
    """The lock dies with its process, and so tells a live writer's file from an abandoned one."""
    while True:
        partial = target.with_name(f".{target.name[:40]}.opsmith-{_host()}-{secrets.token_hex(6)}.tmp")
        file = partial.open("xb")
        with contextlib.suppress(OSError):  # on a file system without locks, nothing is cleared either
            fcntl.flock(file, fcntl.LOCK_EX)
        if partial.exists():
            return partial, file
        file.close()  # another writer cleared it before it was locked


def _clear_abandoned(folder: Path) -> None:
    for path in folder.glob(".*.tmp"):
        if (parts := _PARTIAL.fullmatch(path.name)) is None:
            continue
        with contextlib.suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Some shared file systems do not show one machine's locks to another.
            if parts["host"] == _host() or time.time() - path.stat().st_mtime > _HOUR:
                path.unlink()


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
