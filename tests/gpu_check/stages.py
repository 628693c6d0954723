"""The stages, and how one is run. It needs only the standard library."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
MOST_WORKERS = 16  # each has a CUDA context of its own


class Stage(NamedTuple):
    """`tests` are pytest's arguments, and `timings` those of benchmarks/gpu.py."""

    tests: tuple[str, ...] | None
    timings: tuple[str, ...] | None = None
    seconds: float = 470


_VALUES, _GRADIENTS = "tests/conformance/test_values.py", "tests/conformance/test_gradients.py"
STAGES = {
    "smoke": Stage(("tests/cuda/device/test_smoke.py",), ("--headline",), 170),
    "values": Stage((_VALUES, "-m", "not slow")),
    "gradients": Stage((_GRADIENTS, "-m", "not slow")),
    "device": Stage(("tests/cuda/device",)),
    "pytorch": Stage(("tests/peers/test_torch_cuda.py",)),
    "timings": Stage(None, ()),
    "programs": Stage(("tests/conformance", "--ignore", _VALUES, "--ignore", _GRADIENTS)),
    "more-values": Stage((_VALUES, "-m", "slow")),
    "more-gradients": Stage((_GRADIENTS, "-m", "slow")),
}


def why_no_gpu():
    """The error with which opsmith refuses this machine's GPU, if it does."""
    command = [sys.executable, "-c", "import opsmith; opsmith.set_device('gpu')"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else None


def run_stage(stage, log, *, sample=1):
    """Its result, ready for JSON. `log` is an open file for all that it prints."""
    started, problems, tests, table = time.monotonic(), [], {}, ""
    deadline = started + stage.seconds
    with tempfile.TemporaryDirectory() as folder:
        events, timings = Path(folder, "events"), Path(folder, "timings")
        if stage.tests is not None:
            status = _run([*_pytest(events, sample), *stage.tests], log, log, deadline)
            tests = _outcomes(events)
            if not (status == 1 and any(outcome == "failed" for outcome, _ in tests.values())):
                problems += _problems("pytest", status, stage)
        if stage.timings is not None and time.monotonic() < deadline:
            with timings.open("w") as output:
                status = _run(["-m", "benchmarks.gpu", *stage.timings], output, log, deadline)
            problems += _problems("benchmarks.gpu", status, stage)
            table = timings.read_text()
    counts = {name: sum(outcome == name for outcome, _ in tests.values()) for name in ("passed", "failed", "skipped")}
    problems += [f"`{name}`: {message}" for name, (outcome, message) in tests.items() if outcome == "failed"]
    return counts | {"seconds": round(time.monotonic() - started), "problems": problems, "timings": table}


def _pytest(events, sample):
    arguments = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    arguments += ["-p", "tests.gpu_check.plugin", f"--events={events}", f"--sample={sample}", "--device=gpu"]
    if importlib.util.find_spec("xdist"):  # a worker that crashes is replaced
        workers = min(len(os.sched_getaffinity(0)), MOST_WORKERS)
        arguments += ["-p", "xdist.plugin", f"-n{workers}", "--dist=worksteal", "--max-worker-restart=1000"]
    return arguments


def _run(arguments, output, errors, deadline):
    """Python's exit status, or None if it had to be stopped."""
    settings = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUNBUFFERED": "1"}  # other plugins warn, which fails
    settings["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=errors,
        start_new_session=True,
    )
    try:
        return process.wait(None if deadline == float("inf") else max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a worker that is left would hold the GPU
        process.wait()


def _problems(program, status, stage):
    if status is None:
        return [f"{program} was stopped at the limit of {stage.seconds:g} s. A second run finds its kernels compiled."]
    return [f"{program} ended with status {status}."] if status else []


def _outcomes(events):
    """By test, its outcome and a message. A failure in any phase stands."""
    found = {}
    for line in events.read_text().splitlines() if events.exists() else ():
        name, outcome, message = json.loads(line)
        if found.get(name, ("",))[0] != "failed":
            found[name] = outcome, message
    return found
