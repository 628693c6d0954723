"""From the start of a process to the end of a small MLP's first training step."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.case import Case, Work

MLP = """
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))
x, labels = library.randn([64, 64]), library.randint(0, 10, [64])
"""
_STEP = """
import os
import {library} as library
from {library} import nn
{setup}
optimizer = library.{optimizer}
nn.functional.cross_entropy(model(x), labels).backward()
optimizer.step()
os._exit(0)
"""


def _run(script: str, **environment: str) -> None:
    environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script], cwd=root, env=environment, check=True, capture_output=True)


def _with_empty_cache(script: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _run(script, OPSMITH_CACHE_DIR=folder)


def first_step(setup: str, *, cached: bool) -> dict[str, Callable[[], Work]]:
    """The contenders for a process in which `setup` defines `model`, `x` and `labels`."""
    ours = _STEP.format(library="opsmith", setup=setup, optimizer="optimizer.Adam(parameters=model.parameters())")
    theirs = _STEP.format(library="torch", setup=setup, optimizer="optim.Adam(model.parameters())")
    return {
        "opsmith": lambda: partial(_run if cached else _with_empty_cache, ours),
        "torch": lambda: partial(_run, theirs),
    }


def cases() -> list[Case]:
    return [
        Case("first step, full cache", 2, first_step(MLP, cached=True)),
        Case("first step, empty cache", 1, first_step(MLP, cached=False)),
    ]
