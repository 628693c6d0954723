"""What `opsmith test` and `opsmith compile` share, since both run a library's ops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from opsmith.codegen.errors import LibraryError, OutputError
from opsmith.loading import forward_ops, load_library
from opsmith.runtime.cuda.device import NoGpuError
from opsmith.runtime.ops.definition import OpDefinition


def chosen_ops(source: str, names: Sequence[str] | None) -> list[OpDefinition]:
    if not (ops := forward_ops(load_library(source), names)):
        raise LibraryError(f"there are no ops in {source}")
    return ops


def progress_bar() -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


@contextlib.contextmanager
def gpu_errors_reported() -> Iterator[None]:
    try:
        yield
    except NoGpuError as error:
        raise OutputError(str(error)) from None
