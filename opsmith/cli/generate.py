"""What `opsmith check` and `opsmith gen` do. Each prints what it finds and gives the exit status."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from opsmith.cli.status import command
from opsmith.codegen import writer
from opsmith.codegen.errors import UsageError
from opsmith.codegen.findings import Findings, counted
from opsmith.codegen.library.layout import Layout, find_layout
from opsmith.codegen.package import Package
from opsmith.codegen.sources import read_files, read_library
from opsmith.collector import collector_paused


@command
@collector_paused()
def check(paths: Sequence[Path]) -> int:
    package, findings = _read(paths, _library(paths))
    if findings.has_errors:
        return _fail(findings)
    print(f"{_entries(len(package.specs.ops))} checked: {findings.summary()}")
    return 0


@command
@collector_paused()
def gen(paths: Sequence[Path], out: Path | None = None, keep_going: bool = False, drift: bool = False) -> int:
    """With `drift`, only report how the files on the disk differ from what would be written."""
    layout = _library(paths)
    folder = _destination(layout, out, keep_going)
    package, findings = _read(paths, layout, out)
    # If not one entry could be read, going on would only replace a working package with an empty one.
    if findings.has_errors and not (keep_going and (package.specs.ops or package.specs.left_out)):
        return _fail(findings, "" if drift else "; nothing was written")

    from opsmith.codegen.render import render  # Jinja2 is slow to import, and `check` does without it

    changes = writer.compare(folder, render(package))
    if drift:
        return _report_drift(changes)
    if changes:
        writer.apply(changes)
    written, left_out = len(changes.missing) + len(changes.outdated), package.specs.left_out
    notes = [
        f"{counted(written, 'file')} written" if written else "up to date",
        f"{len(changes.stale)} removed" if changes.stale else None,
        f"{_entries(len(left_out))} left out" if left_out else None,
    ]
    print(f"{folder}: {_entries(len(package.specs.ops))}, {', '.join(filter(None, notes))}")
    return 0


@command
def gen_on_save(paths: Sequence[Path], out: Path | None = None, keep_going: bool = False) -> int:
    """`gen`, now and after every change to what it reads, until it is interrupted."""
    from opsmith.cli.watching import watch

    _destination(_library(paths), out, keep_going)  # a wrong call is not mended by saving a file
    watch(paths, lambda: gen(paths, out, keep_going))
    return 0


def _library(paths: Sequence[Path]) -> Layout | None:
    """The library that `paths` names, or None if they are spec files."""
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
    folders = [path for path in paths if path.is_dir()]
    if folders and len(paths) > 1:
        raise UsageError(f"{folders[0]} is a folder; give either one library folder or any number of spec files")
    return find_layout(folders[0]) if folders else None


def _destination(layout: Layout | None, out: Path | None, keep_going: bool) -> Path:
    if layout is None:
        if out is None:
            raise UsageError("spec files need --out DIR; to generate a library, give its folder instead")
        return out
    if out is not None:
        raise UsageError(f"--out is only for spec files; a library is always generated into {layout.generated}")
    if keep_going:
        raise UsageError("--keep-going is only for spec files; a library is generated whole or not at all")
    return layout.generated


def _read(paths: Sequence[Path], layout: Layout | None, out: Path | None = None) -> tuple[Package, Findings]:
    package, findings = read_files(paths, out) if layout is None else read_library(layout)
    sys.stderr.write(findings.render())
    return package, findings


def _fail(findings: Findings, consequence: str = "") -> int:
    print(f"{findings.summary()}{consequence}", file=sys.stderr)
    return 1


def _report_drift(changes: writer.Changes) -> int:
    if not changes:
        print(f"{changes.folder} is up to date")
        return 0
    problems = {
        "is missing": changes.missing,
        "is out of date": changes.outdated,
        "is left over": changes.stale,
    }
    for problem, paths in problems.items():
        for path in paths:
            print(f"{path}:1:1: error: this generated file {problem}", file=sys.stderr)
    print("run the same command without --check to update the generated code", file=sys.stderr)
    return 1


def _entries(number: int) -> str:
    return "1 entry" if number == 1 else f"{number} entries"
