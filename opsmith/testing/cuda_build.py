"""Compiles for CUDA what the simulator has passed, since that runs any Python, whether a GPU could or not.

Numba cannot compile while it simulates, so this module is also the program of a child process.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opsmith.loading import Source, load_library
from opsmith.runtime.cuda.device import is_simulated, missing_packages
from opsmith.runtime.cuda.selection import use_device
from opsmith.runtime.cuda.simulator import Offline
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.testing.search import dtypes_of
from opsmith.testing.verdicts import Check, Failure, Verdict
from opsmith.testing.warming import warm

_ARCHITECTURE = 80
Work = dict[str, list[str]]  # the names of dtypes, by op
Errors = dict[str, tuple[str, str]]  # by op, a message and the input that led to it


def check_cuda_builds(
    source: Source, ops: Sequence[OpDefinition], verdicts: Sequence[Verdict], wanted: Sequence[DType] | None
) -> None:
    """In the simulator, add to the verdict of each op that has passed so far. A GPU has compiled what it ran."""
    passed = {op.name: (op, verdict) for op, verdict in zip(ops, verdicts, strict=True) if verdict.passed}
    if not (passed and is_simulated()):
        return
    if missing_packages(to_run=False):
        for _, verdict in passed.values():
            verdict.untested = "it was simulated, but compiling it for CUDA needs numba-cuda, from the `cuda` extra"
        return
    work = {name: [x.name for x in dtypes_of(op) if wanted is None or x in wanted] for name, (op, _) in passed.items()}
    for name, (message, given) in _compile_in_child(source, work).items():
        passed[name][1].failures.append(Failure(name, Check.GPU, message, given, None))


def _compile_in_child(source: Source, work: Work) -> Errors:
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "errors.json")  # an author's code may print
        command = [sys.executable, "-m", __name__, os.fspath(source), str(answer)]
        done = subprocess.run(command, input=json.dumps(work), env=environment, capture_output=True, text=True)
        if done.returncode:
            message = f"the process that compiles for CUDA ended with status {done.returncode}\n{done.stderr}"
            return dict.fromkeys(work, (message, "any input"))
        errors: Errors = json.loads(answer.read_text())
    return errors


def _compile(source: str, work: Work) -> Errors:
    use_device(Offline([_ARCHITECTURE]))
    ops, errors = load_library(source, regenerate=False).ops, Errors()
    for name, dtypes in work.items():
        for dtype in dtypes:
            warmed = warm(ops[name], as_dtype(dtype), "cuda")
            if warmed.error is not None:
                errors[name] = warmed.error, warmed.given
                break
    return errors


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(_compile(sys.argv[1], json.load(sys.stdin))))
