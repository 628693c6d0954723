"""The processor that kernels are compiled for. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override it."""

from __future__ import annotations

import functools
import os
import platform
from dataclasses import dataclass

from opsmith.runtime.compiler import cache
from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.core.errors import KernelCompileError

# The features that LLVM uses unasked. Others, which a virtual machine often hides, only come with an intrinsic.
_USED_UNASKED = ("avx", "sse", "ssse", "fma", "f16c", "bmi", "lzcnt", "popcnt", "movbe", "gfni", "xop", "tbm", "sve")


@dataclass(frozen=True)
class Target:
    machine: str
    name: str
    features: frozenset[str]
    flags: str = ""  # what LLVM is told beside the name
    missing: tuple[str, ...] = ()  # the features that this machine lacks

    @property
    def is_x86(self) -> bool:
        return self.machine in ("x86_64", "amd64")

    @property
    def is_arm(self) -> bool:
        return self.machine in ("aarch64", "arm64")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.is_arm or "avx512f" in self.features else 16


@functools.cache
def target() -> Target:
    import llvmlite.binding as llvm

    machine, host = platform.machine().lower(), llvm.get_host_cpu_features()
    name, flags = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    without_avx = os.environ.get("NUMBA_ENABLE_AVX") == "0" and "avx" in host
    if not name and flags is None and not without_avx:
        return Target(machine, llvm.get_host_cpu_name(), frozenset(f for f in host if host[f]), host.flatten())
    if flags is None:
        flags = "" if name else host.flatten()
        if without_avx:
            flags = f"{flags},-avx" if flags else "-avx"
    name = name or llvm.get_host_cpu_name()
    features = _features(name, flags, sorted(host))
    missing = tuple(feature for feature in features if feature.startswith(_USED_UNASKED) and not host[feature])
    return Target(machine, name, frozenset(features), flags, missing)


def _features(name: str, flags: str, candidates: list[str]) -> list[str]:
    import llvmlite

    from opsmith.runtime.cpu.trial import RefusedError, try_target

    key = fingerprint("features", llvmlite.__version__, name, flags, candidates)
    if (answer := cache.read(key)) is None:
        try:
            answer = cache.Artifact(b"", {"features": try_target(name, flags, candidates)})
        except RefusedError as error:
            chosen = [f"{v}={os.environ[v]!r}" for v in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES") if v in os.environ]
            raise KernelCompileError(f"kernels cannot be compiled for {' and '.join(chosen)}: {error}") from None
        cache.write(key, answer)
    return list(answer.facts["features"])
