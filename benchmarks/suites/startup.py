"""From the start of a process to the end of a small MLP's first training step."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.case import Case, Work

STEP = """
import os
import {library} as library
from {library} import nn
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = library.{optimizer}
nn.functional.cross_entropy(model(library.randn([64, 64])), library.randint(0, 10, [64])).backward()
optimizer.step()
os._exit(0)
"""
OURS = STEP.format(library="opsmith", optimizer="optimizer.Adam(parameters=model.parameters())")
THEIRS = STEP.format(library="torch", optimizer="optim.Adam(model.parameters())")


def _run(script: str, **environment: str) -> None:
    environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)


def _with_empty_cache() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _run(OURS, OPSMITH_CACHE_DIR=folder)


def _process(script: str) -> Work:
    return partial(_run, script)


def cases() -> list[Case]:
    theirs = {"torch": partial(_process, THEIRS)}
    return [
        Case("first step, full cache", 2, {"opsmith": partial(_process, OURS), **theirs}),
        # Its own limit is 10 s, so the ratio has no target.
        Case("first step, empty cache", 0, {"opsmith": lambda: _with_empty_cache, **theirs}),
    ]
