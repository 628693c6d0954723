"""`opsmith run`: runs a program as Python would, with `paddle` meaning opsmith."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from opsmith.aliasing import install_as_paddle


def run(arguments: Sequence[str]) -> int:
    """`arguments` are a file or `-m` and a module, and then the program's own."""
    match arguments:
        case ["-m", module, *rest]:
            _prepare(Path.cwd(), [module, *rest])
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [file, *_] if not file.startswith("-"):
            if not Path(file).exists():
                print(f"opsmith run: there is no file {file}", file=sys.stderr)
                return 2
            _prepare(Path(file).resolve().parent, arguments)
            runpy.run_path(file, run_name="__main__")
        case _:
            print("opsmith run: give a file, or -m and a module", file=sys.stderr)
            return 2
    return 0


def _prepare(folder: Path, arguments: Sequence[str]) -> None:
    sys.argv[:] = arguments
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(folder)]  # in place of the command's own folder
    install_as_paddle()
