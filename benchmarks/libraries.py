"""Imports each library late, in the process that runs it, and makes its inputs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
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
