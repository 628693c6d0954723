"""Imports each library late, in the process that runs it, and makes its inputs."""

from __future__ import annotations

import atexit
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.case import Work

Array = np.ndarray[Any, Any]


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, dtype="float32")


def paddle_like(name: str) -> Any:
    """opsmith, "paddle" or "paddle:onednn", which run the same code."""
    library = importlib.import_module(name.partition(":")[0].partition(" ")[0])
    if name.startswith("paddle"):
        library.base.core.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    return library


def with_flags(name: str, library: Any, work: Work) -> Work:
    """Paddle's two modes share a process, so each sets the switch when its turn comes."""
    if not name.startswith("paddle"):
        return work
    wanted = name.endswith("onednn")

    def switched() -> object:
        if _paddle_flags.get("onednn") != wanted:
            _paddle_flags["onednn"] = wanted
            library.set_flags({"FLAGS_use_onednn": wanted})
        return work()

    return switched


_paddle_flags: dict[str, bool] = {}


def jitted(function: Callable[..., Any], *arrays: Array) -> Work:
    import jax

    compiled, inputs = jax.jit(function), jax.device_put(arrays)
    return lambda: jax.block_until_ready(compiled(*inputs))


def generated_library(name: str, specs: str, kernels: str) -> ModuleType:
    """Write an op library into a folder that lasts as long as the process, and import its generated package."""
    from opsmith.cli import generate

    root = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    (root / name).mkdir()
    (root / name / "ops.yaml").write_text(specs)
    (root / name / "kernels.py").write_text(kernels)
    generate.gen([root / name])
    sys.path.append(str(root))
    importlib.import_module(f"{name}.generated._C_ops")
    return importlib.import_module(f"{name}.generated")
