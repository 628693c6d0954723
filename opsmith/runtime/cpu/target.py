"""The processor that kernels are compiled for. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override it."""

from __future__ import annotations

import functools
import os
import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    machine: str
    name: str
    features: frozenset[str]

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

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name.lower() == "generic" else llvm.get_host_cpu_features().flatten()
    enabled = frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))
    return Target(platform.machine().lower(), name, enabled)
