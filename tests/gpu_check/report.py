"""What the check ran on, and its results as Markdown. It needs only the standard library."""

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import subprocess

NEEDED = ("numpy", "numba", "numba_cuda", "ml_dtypes", "jinja2", "yaml", "rich", "typer", "pytest")
_SHOWN = ("numpy", "numba", "numba-cuda", "llvmlite", "nvidia-nvvm", "cuda-core", "cupy-cuda13x", "torch", "pytest")
_MOST_PROBLEMS = 20  # of each stage


def missing_modules(is_rehearsal):
    return [name for name in (*NEEDED, *["cupy"] * (not is_rehearsal)) if importlib.util.find_spec(name) is None]


def heading(is_rehearsal, sample):
    device = "The emulator, and no GPU" if is_rehearsal else _gpu()
    software = ", ".join([f"Python {platform.python_version()}", *map(_version, _SHOWN)])
    share = f" About one op in {sample} was tested, and as few of the other tests." * (sample > 1)
    return f"{device}, with {len(os.sched_getaffinity(0))} CPU cores. The software is {software}.{share}"


def _gpu():
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        done = subprocess.run(query, capture_output=True, text=True)
        if done.returncode == 0 and done.stdout.strip():
            return " or ".join(line.replace(", ", " on driver ") for line in dict.fromkeys(done.stdout.splitlines()))
    return "No GPU that nvidia-smi knows"


def _version(package):
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"no {package}"


def row(name, result):
    if result is None:
        return f"| {name} | not run | | | | |"
    outcome = "**failed**" if result["problems"] else "passed"
    if not result["problems"] and not result["passed"] and not result["timings"]:
        outcome = "skipped"
    return (
        f"| {name} | {outcome} | {result['passed']} | {result['failed']} | {result['skipped']} | {result['seconds']} |"
    )


def markdown(first_line, names, results):
    lines = [first_line, "", "| Stage | Result | Passed | Failed | Skipped | Seconds |", "|---|---|--:|--:|--:|--:|"]
    lines += [row(name, results.get(name)) for name in names]
    for name in filter(results.__contains__, names):
        problems, timings = results[name]["problems"], results[name]["timings"]
        if problems:
            lines += ["", f"### What failed in `{name}`", "", *(f"- {text}" for text in problems[:_MOST_PROBLEMS])]
        if len(problems) > _MOST_PROBLEMS:
            lines.append(f"- and {len(problems) - _MOST_PROBLEMS} more")
        if timings:
            lines += ["", f"### Timings of `{name}`", "", timings.strip()]
    return "\n".join(lines) + "\n"
