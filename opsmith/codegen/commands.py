"""What `opsmith check` and `opsmith gen` do. Each prints what it finds and gives the exit status."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec

from opsmith.codegen import writer
from opsmith.codegen.errors import OutputError, UsageError
from opsmith.codegen.findings import Findings
from opsmith.codegen.library.layout import Layout, find_layout
from opsmith.codegen.package import Package
from opsmith.codegen.sources import read_files, read_library
from opsmith.collector import collector_paused

_P = ParamSpec("_P")


def command(function: Callable[_P, int]) -> Callable[_P, int]:
    """Turn each failure that a user can cause into a message and an exit status."""

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> int:
        try:
            with collector_paused():
                return function(*args, **kwargs)
        except UsageError as error:
            message, status = str(error), 2
        except OutputError as error:
            message, status = str(error), 1
        except BrokenPipeError:  # as after `| head`
            return 1
        except OSError as error:
            message, status = f"cannot read {error.filename}: {error.strerror}", 2
        print(f"opsmith: error: {message}", file=sys.stderr)
        return status

    return run


@command
def check(paths: Sequence[Path]) -> int:
    package, findings = _read(paths, _library(paths))
    if findings.has_errors:
        return _fail(findings)
    print(f"{_entries(len(package.specs.ops))} checked: no errors{_warnings(findings)}")
    return 0


@command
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
        f"{_count(written, 'file')} written" if written else "up to date",
        f"{len(changes.stale)} removed" if changes.stale else None,
        f"{_entries(len(left_out))} left out" if left_out else None,
    ]
    print(f"{folder}: {_entries(len(package.specs.ops))}, {', '.join(filter(None, notes))}")
    return 0


@command
def gen_on_save(paths: Sequence[Path], out: Path | None = None, keep_going: bool = False) -> int:
    """`gen`, now and after every change to what it reads, until it is interrupted."""
    from opsmith.codegen.watching import watch

    _destination(_library(paths), out, keep_going)  # a wrong call is not mended by saving a file
    gc.enable()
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
    print(f"{_count(len(findings.errors), 'error')}{_warnings(findings)}{consequence}", file=sys.stderr)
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


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _entries(number: int) -> str:
    return "1 entry" if number == 1 else f"{number} entries"


def _warnings(findings: Findings) -> str:
    number = len(findings.warnings)
    return f", {_count(number, 'warning')}" if number else ""
