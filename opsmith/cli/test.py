"""What `opsmith test` does."""

from __future__ import annotations

import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from opsmith.cli.running import chosen_ops, gpu_errors_reported, progress_bar
from opsmith.cli.status import command
from opsmith.codegen.errors import UsageError
from opsmith.loading import dtype_list
from opsmith.runtime.backend import as_place
from opsmith.testing.checks import examine
from opsmith.testing.cuda_build import check_cuda_builds
from opsmith.testing.references import Reference, validate_references
from opsmith.testing.verdicts import Check, Verdict

_STYLES = {"passed": "green", "failed": "bold red", "untested": "yellow"}


@command
@gpu_errors_reported()
def test(
    source: str,
    names: Sequence[str] | None,
    dtypes: Sequence[str] | None,
    seed: int,
    device: str = "cpu",
    reference_options: Sequence[str] = (),
) -> int:
    wanted, started = dtype_list(dtypes), time.perf_counter()
    try:
        on_gpu = as_place(device).is_gpu_place()
    except ValueError as error:
        raise UsageError(f"--device: {error}") from None
    ops, verdicts = chosen_ops(source, names), list[Verdict]()
    references = _load_references(reference_options)  # after the library, whose modules it may name
    validate_references(references, ops)
    with progress_bar() as progress:
        task = progress.add_task("", total=len(ops))
        for op in ops:
            progress.update(task, description=op.name, refresh=True)
            verdicts.append(examine(op, wanted, seed, on_gpu=on_gpu, reference=references.get(op.name)))
            progress.advance(task)
        if on_gpu:
            progress.update(task, description="compiling for CUDA", refresh=True)
            check_cuda_builds(source, ops, verdicts, wanted)
    console = Console(highlight=False)
    console.print(_table(verdicts))
    for verdict in verdicts:
        for message in (*(f"warning: {verdict.op}: {note}" for note in sorted(verdict.notes)), *verdict.problems()):
            print(f"\n{message}", file=sys.stderr)
    counts = Counter(map(_outcome, verdicts))
    summary = Text(", ").join(Text(f"{counts[name]} {name}", style) for name, style in _STYLES.items() if counts[name])
    console.print(Text.assemble("\n", summary, f" in {time.perf_counter() - started:.1f} s (seed {seed})"))
    return 0 if all(verdict.passed for verdict in verdicts) else 1


def _load_references(options: Sequence[str]) -> dict[str, Reference]:
    references = {}
    for option in options:
        name, _, path = option.partition("=")
        if not path:
            raise UsageError(f"--reference must be like OP=MODULE:FUNCTION, got {option!r}")
        if name in references:
            raise UsageError(f"--reference is given twice for {name}")
        try:
            references[name] = pkgutil.resolve_name(path)
        except Exception as error:  # importing a module runs the author's code
            raise UsageError(f"--reference: {path} cannot be loaded: {type(error).__name__}: {error}") from None
    return references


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
