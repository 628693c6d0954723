"""What `opsmith test` and `opsmith compile` do. Each prints what it finds and gives the exit status."""

from __future__ import annotations

import functools
import multiprocessing
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import ParamSpec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from opsmith.codegen.errors import UsageError
from opsmith.runtime.backend import as_place
from opsmith.runtime.cuda.device import NoGpuError, use_device
from opsmith.runtime.cuda.simulator import Offline
from opsmith.runtime.dtypes import DType, float32
from opsmith.runtime.ops.definition import Op
from opsmith.testing.checks import examine
from opsmith.testing.loading import LibraryError, dtype_list, forward_ops, load_library
from opsmith.testing.search import dtypes_of
from opsmith.testing.verdicts import Check, Verdict
from opsmith.testing.warming import Warmed, warm

_P = ParamSpec("_P")
_STYLES = {"passed": "green", "failed": "bold red", "untested": "yellow"}
_library = functools.cache(load_library)  # for worker processes, which take many ops each


def _command(function: Callable[_P, int]) -> Callable[_P, int]:
    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> int:
        try:
            return function(*args, **kwargs)
        except (UsageError, LibraryError, NoGpuError) as error:
            print(error if "error: " in str(error) else f"opsmith: error: {error}", file=sys.stderr)
            return 2 if isinstance(error, UsageError) else 1

    return run


@_command
def test(source: str, names: Sequence[str] | None, dtypes: Sequence[str] | None, seed: int, device: str = "cpu") -> int:
    wanted, started = dtype_list(dtypes), time.perf_counter()
    try:
        on_gpu = as_place(device).is_gpu_place()
    except ValueError as error:
        raise UsageError(f"--device: {error}") from None
    ops, verdicts = _ops(source, names), list[Verdict]()
    with _progress() as progress:
        task = progress.add_task("", total=len(ops))
        for op in ops:
            progress.update(task, description=op.name, refresh=True)
            verdicts.append(examine(op, wanted, seed, on_gpu=on_gpu))
            progress.advance(task)
    console = Console(highlight=False)
    console.print(_table(verdicts))
    for verdict in verdicts:
        for message in (*(f"warning: {verdict.op}: {note}" for note in sorted(verdict.notes)), *verdict.problems()):
            print(f"\n{message}", file=sys.stderr)
    counts = Counter(map(_outcome, verdicts))
    summary = Text(", ").join(Text(f"{counts[name]} {name}", style) for name, style in _STYLES.items() if counts[name])
    console.print(Text.assemble("\n", summary, f" in {time.perf_counter() - started:.1f} s (seed {seed})"))
    return 0 if all(verdict.passed for verdict in verdicts) else 1


@_command
def compile(
    source: str,
    names: Sequence[str] | None,
    dtypes: Sequence[str] | None,
    jobs: int,
    backend: str = "cpu",
    architectures: Sequence[str] = (),
) -> int:
    wanted, started = dtype_list(dtypes), time.perf_counter()
    targets = _targets(backend, architectures)
    ops = _ops(source, names)
    work = [(op.name, dtype) for op in ops for dtype in _dtypes_to_compile(op, wanted)]
    if not work:
        raise UsageError(f"none of these ops takes {' or '.join(wanted or ())}")
    results = []
    with _progress() as progress:
        task = progress.add_task("starting", total=len(work))
        for result in _warm_all(source, work, min(jobs, len(work)), targets):
            results.append(result)
            progress.update(task, description=result.op, advance=1)
    fed, tried = {result.op for result in results if result.calls}, dict.fromkeys(name for name, _ in work)
    if other := [op.name for op in ops if op.name not in tried]:
        print(f"warning: these ops take none of the dtypes asked for: {', '.join(other)}", file=sys.stderr)
    if unfed := [name for name in tried if name not in fed]:
        advice = "they compile on first use; `opsmith test` says why, and `samples` in a spec gives an input"
        print(f"warning: no valid input was found for {', '.join(unfed)}: {advice}", file=sys.stderr)
    errors = [error for result in results for error in result.errors]
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    count, seconds = sum(result.compiled for result in results), time.perf_counter() - started
    what = ("cubin" if targets else "kernel") + "s" * (count != 1)
    print(f"{count} {what} compiled for {len(fed)} of {len(ops)} ops in {seconds:.1f} s")
    return 1 if errors else 0


def _ops(source: str, names: Sequence[str] | None) -> list[Op]:
    if not (ops := forward_ops(load_library(source), names)):
        raise LibraryError(f"there are no ops in {source}")
    return ops


def _dtypes_to_compile(op: Op, wanted: Sequence[DType] | None) -> list[DType]:
    try:
        taken = dtypes_of(op)
    except Exception as error:  # importing the kernels runs the author's code
        raise LibraryError(f"the kernel of {op.name} cannot be loaded: {type(error).__name__}: {error}") from None
    if wanted is None:
        return [float32] if float32 in taken else [max(taken, key=lambda dtype: dtype.itemsize)]
    return [dtype for dtype in wanted if dtype in taken]


def _targets(backend: str, architectures: Sequence[str]) -> tuple[int, ...]:
    """The CUDA architectures to build for; none for the CPU."""
    if backend not in ("cpu", "cuda"):
        raise UsageError(f"--backend must be cpu or cuda, got {backend!r}")
    if (backend == "cuda") != bool(architectures):
        raise UsageError("--backend cuda and --arch go together, as in `--backend cuda --arch sm_90`")
    if odd := [name for name in architectures if not re.fullmatch(r"sm_[0-9]{2,3}", name)]:
        raise UsageError(f"--arch must be like sm_90, got {odd[0]!r}")
    targets = tuple(sorted({int(name[3:]) for name in architectures}))
    if targets:
        Offline(targets)  # says what is missing before any process is started
    return targets


@functools.cache
def _compile_only(targets: tuple[int, ...]) -> None:
    use_device(Offline(targets))


def _warm(source: str, name: str, dtype: DType, targets: tuple[int, ...]) -> Warmed:
    if targets:
        _compile_only(targets)
    return warm(_library(source).ops[name], dtype, "cuda" if targets else "cpu")


def _warm_all(source: str, work: Sequence[tuple[str, DType]], jobs: int, targets: tuple[int, ...]) -> Iterator[Warmed]:
    """Numba compiles under one lock, so it takes processes to use the cores."""
    if jobs == 1:
        yield from (_warm(source, name, dtype, targets) for name, dtype in work)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        for future in as_completed([pool.submit(_warm, source, name, dtype, targets) for name, dtype in work]):
            yield future.result()
    except BrokenProcessPool:
        raise LibraryError("a compiling process died; --jobs 1 needs less memory, and shows at which op") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _progress() -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def _outcome(verdict: Verdict) -> str:
    return "passed" if verdict.passed else "failed" if verdict.failures else "untested"


def _table(verdicts: Sequence[Verdict]) -> Table:
    table = Table("op", "result", "calls", "checks", box=None, pad_edge=False)
    for verdict in verdicts:
        outcome = _outcome(verdict)
        checks = {failure.check for failure in verdict.failures} or verdict.checks
        shown = Text(" ".join(check for check in Check if check in checks), "red" if verdict.failures else "dim")
        table.add_row(verdict.op, Text(outcome, _STYLES[outcome]), str(verdict.calls), shown)
    return table
