"""A kernel's source, and its NVVM IR, PTX and cubins in the disk cache."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from opsmith.collector import collector_paused
from opsmith.runtime.compiler import cache
from opsmith.runtime.compiler.diagnose import explain
from opsmith.runtime.compiler.fingerprint import file_digest, fingerprint
from opsmith.runtime.compiler.progress import compiling
from opsmith.runtime.compiler.translate import Flavour, bind
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.core.frames import with_room_for_frames
from opsmith.runtime.cuda import failure

_PORTABLE = 80  # PTX for this architecture assembles for every later one, and nothing here uses their instructions
_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Source:
    """`build(flavour)` gives a function of one argument, the address of the launch's table."""

    label: str
    identity: tuple[object, ...]
    build: Callable[[Flavour], FunctionType]
    author: FunctionType  # what an error points at
    threads: int
    fits_any_grid: bool = True


@dataclass(frozen=True)
class Intermediate:
    """What Numba makes of a source, and NVVM turns into PTX."""

    name: str
    modules: list[str]
    messages: list[str]  # of the errors that it may record


@dataclass(frozen=True)
class Binary:
    name: str
    ptx: str
    cubin: bytes
    report: str  # the assembler's: registers, spills and shared memory


def define(name: str, lines: list[str], names: dict[str, Any], ready: dict[str, Any], flavour: Flavour) -> FunctionType:
    """The function `name(table)` with this body. It may use `names`, and the translated functions in `ready`."""
    namespace: dict[str, Any] = (
        {key: bind(value, flavour, None) for key, value in names.items()} | ready | {"__name__": "opsmith"}
    )
    exec(compile("\n    ".join([f"def {name}(table):", *lines]), f"<{name}>", "exec"), namespace)
    function: FunctionType = namespace[name]
    return function


def source_key(source: Source, arch: int = _PORTABLE) -> str:
    return fingerprint(_toolchain(), source.identity, source.threads, min(arch, _PORTABLE))


def intermediate(source: Source, arch: int = _PORTABLE) -> Intermediate:
    with _lock:
        key = fingerprint(source_key(source, arch), "ir")
        found = cache.read(key) or _stored(key, lambda: _lower(source, min(arch, _PORTABLE)), f"{source.label} to IR")
    return Intermediate(found.facts["name"], zlib.decompress(found.code).decode().split("\0"), found.facts["messages"])


def binary(source: Source, arch: int) -> Binary:
    with _lock:
        key = source_key(source, arch)
        if (ptx := cache.read(key)) is None:
            lowered = intermediate(source, arch)
            ptx = _stored(key, lambda: _compile(source, lowered, min(arch, _PORTABLE)), f"{source.label} to PTX")
        key = fingerprint(key, arch)
        cubin = cache.read(key) or _stored(key, lambda: _assemble(ptx, arch), f"{source.label} for sm_{arch}")
    for text in ptx.facts["messages"]:
        failure.message_number(text)
    return Binary(ptx.facts["name"], ptx.code.decode(), cubin.code, cubin.facts["report"])


def _stored(key: str, make: Callable[[], cache.Artifact], label: str) -> cache.Artifact:
    with compiling(label), collector_paused():
        artifact = with_room_for_frames(make)
    cache.write(key, artifact)
    return artifact


@contextlib.contextmanager
def _explaining_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except KernelCompileError:
        raise
    except Exception as error:  # Numba lets errors of any type out
        raise explain(error, source.author, f"{source.label} for CUDA") from error


def _lower(source: Source, arch: int) -> cache.Artifact:
    from opsmith.runtime.cuda import toolkit

    with _explaining_errors(source):
        modules, name = toolkit.compile_ir(source.build(toolkit.COMPILED), arch, source.threads)
    messages = list(failure.messages.values())  # those of helpers that were compiled earlier are among them
    return cache.Artifact(zlib.compress("\0".join(modules).encode(), 1), {"name": name, "messages": messages})


def _compile(source: Source, lowered: Intermediate, arch: int) -> cache.Artifact:
    from opsmith.runtime.cuda import toolkit

    with _explaining_errors(source):
        ptx, name = toolkit.compile_ptx(lowered.modules, arch)
    return cache.Artifact(ptx.encode(), {"name": name, "messages": lowered.messages})


def _assemble(ptx: cache.Artifact, arch: int) -> cache.Artifact:
    from opsmith.runtime.cuda import toolkit

    cubin, report = toolkit.assemble(ptx.code.decode(), arch)
    return cache.Artifact(cubin, {"report": report})


@functools.cache
def _toolchain() -> str:
    runtime = Path(__file__).parent.parent
    users = ("backend", "device", "hardware", "selection", "simulator", "table")  # of compiled code
    sources = [
        *runtime.glob("compiler/**/*.py"),
        *runtime.glob("cuda/*.py"),
        runtime / "cpu/convert.py",
        runtime / "cpu/halves.py",
    ]
    digests = [file_digest(path) for path in sorted(sources) if path.stem not in users]
    packages = ("numba", "numba-cuda", "llvmlite", "nvidia-nvvm", "nvidia-nvjitlink")
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_CUDA_"))
    return fingerprint("cuda", digests, sys.implementation.cache_tag, list(map(_version, packages)), settings)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # the toolkit may be the system's
        return ""
