"""What `opsmith show` does."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from opsmith.cli import excerpts
from opsmith.cli.described_library import DescribedLibrary, describe_library
from opsmith.cli.facts import facts, signatures
from opsmith.cli.status import command
from opsmith.codegen.errors import UsageError
from opsmith.codegen.views.entries import Entry
from opsmith.collector import collector_paused
from opsmith.runtime.plans.marks import Arraywise


@command
@collector_paused()
def show(
    name: str,
    where: str | None = None,
    code: bool = False,
    asm: bool = False,
    dtype: str | None = None,
    shapes: Sequence[str] = (),
) -> int:
    library = describe_library(where)
    entry = library.find(name)
    has_body = any(isinstance(kernel, Arraywise) for kernel in library.kernels(entry))
    if dtype is not None and not (asm or has_body):
        raise UsageError("--dtype is only for --asm, and for an @arraywise op")
    if shapes and not has_body:
        raise UsageError("--shape is only for an @arraywise op")
    listings, report = [], []
    if asm or has_body:
        from opsmith.cli.assembly import assembly, sample_dtype
        from opsmith.cli.launches import launch_report, parse_shapes

        op = library.op(entry)
        chosen = sample_dtype(op, dtype)
        if has_body:
            report = launch_report(op, chosen, parse_shapes(shapes), is_derived=entry.spec.auto_backward)
        if asm:
            listings = assembly(op, chosen)
    rows = [*facts(library, entry), *_functions(library, entry)]

    at = entry.spec.location
    _print(f"# {_near(at.path)}:{at.line}\n{excerpts.spec_text(entry.spec)}\n", "yaml")
    _print("\n".join(signatures(entry)) + "\n", "python")
    for label, text in rows:
        print(f"{label + ':':13}{text.replace('`', '')}")
    if report:
        print("", *report, sep="\n")
    for path, text in excerpts.generated_code(library.layout.generated, entry) if code else ():
        _print(f"\n# {_near(path)}\n{text}", "python")
    for label, text in listings:
        _print(f"\n# {label}\n{text}", "gas")
    if asm and not listings:
        print(f"\n{entry.spec.name} launches no kernel of its own: it only views, fills or copies memory.")
    return 0


def _functions(library: DescribedLibrary, entry: Entry) -> Iterator[tuple[str, str]]:
    found = [("Kernel", type(kernel).__name__.lower(), kernel.function) for kernel in library.kernels(entry)]
    if rule := library.rule(entry):
        found.append(("Rule", "composite", rule))
    for label, mark, function in found:
        code = function.__code__
        yield label, f"@{mark} {function.__name__}, at {_near(code.co_filename)}:{code.co_firstlineno}"


def _near(path: Path | str) -> Path:
    with contextlib.suppress(ValueError):
        return Path(path).relative_to(Path.cwd())
    return Path(path)


def _print(text: str, language: str) -> None:
    """In colour on a terminal, and untouched in a pipe."""
    if not sys.stdout.isatty():
        print(text)
        return
    from rich.console import Console
    from rich.syntax import Syntax

    coloured = Syntax(text, language, theme="ansi_dark", background_color="default").highlight(text)
    coloured.rstrip()
    Console().print(coloured, soft_wrap=True, end="\n\n" if text.endswith("\n") else "\n")
