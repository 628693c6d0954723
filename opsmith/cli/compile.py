"""What `opsmith compile` does."""

from __future__ import annotations

import functools
import multiprocessing
import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from opsmith.cli.running import chosen_ops, gpu_errors_reported, progress_bar
from opsmith.cli.status import command
from opsmith.codegen.errors import LibraryError, UsageError
from opsmith.loading import dtype_list, load_library
from opsmith.runtime.cuda.selection import use_device
from opsmith.runtime.cuda.simulator import Offline
from opsmith.runtime.dtypes import DType, float32
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import BUILT_IN
from opsmith.testing.search import dtypes_of
from opsmith.testing.warming import Warmed, warm

_library = functools.cache(load_library)  # for worker processes, which take many ops each


@command
@gpu_errors_reported()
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
    ops = [op for op in chosen_ops(source, names) if names or "NoKernelsTrait" not in op.traits]
    work = [(op.name, dtype) for op in ops for dtype in _dtypes_to_compile(op, wanted)]
    if not work:
        raise UsageError(f"none of these ops takes {' or '.join(wanted or ())}")
    results = []
    with progress_bar() as progress:
        task = progress.add_task("starting", total=len(work))
        for result in _warm_all(source, work, min(jobs, len(work)), targets):
            results.append(result)
            progress.update(task, description=result.op, advance=1)
    fed, tried = {result.op for result in results if result.calls}, dict.fromkeys(name for name, _ in work)
    if other := [op.name for op in ops if op.name not in tried]:
        print(f"warning: these ops take none of the dtypes asked for: {', '.join(other)}", file=sys.stderr)
    failed = {result.op for result in results if result.error is not None}
    errors = [f"{result.op} ({result.given}): {result.error}" for result in results if result.error is not None]
    unfed = [name for name in tried if name not in fed and name not in failed]
    if unfed and ops[0].library.package == BUILT_IN:
        errors.append(f"no valid input was found for the built-in {', '.join(unfed)}")
    elif unfed:
        advice = "they compile on first use; `opsmith test` says why, and `samples` in a spec gives an input"
        print(f"warning: no valid input was found for {', '.join(unfed)}: {advice}", file=sys.stderr)
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    count, seconds = sum(result.compiled for result in results), time.perf_counter() - started
    what = ("cubin" if targets else "kernel") + "s" * (count != 1)
    print(f"{count} {what} compiled for {len(fed - failed)} of {len(ops)} ops in {seconds:.1f} s")
    return 1 if errors else 0


def _dtypes_to_compile(op: OpDefinition, wanted: Sequence[DType] | None) -> list[DType]:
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
    return warm(_library(source).find(name), dtype, "cuda" if targets else "cpu")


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
