"""Starts ranks on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))


def two_ranks(*arguments, seconds=600, cwd=ROOT, **variables):
    if MPIEXEC is None:
        pytest.skip("it needs mpiexec; pip install mpi4py mpich")
    inherited = {name: value for name, value in os.environ.items() if name != "OPSMITH_NUM_THREADS"}
    # mpiexec's own limit ends the ranks too, which ending mpiexec might not.
    environment = inherited | {"MPIEXEC_TIMEOUT": str(seconds)} | variables
    command = [MPIEXEC, "-n", "2", sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=seconds + 30)
    assert "TIMED OUT" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done
