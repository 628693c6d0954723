"""The entry point of the `opsmith` command. The subcommands are declared in subcommands/."""

import io
import sys
from pathlib import Path


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    match sys.argv[1:]:
        # The call that follows every edit has no options to parse, and Typer would be a third of its time.
        case ["check" | "gen" as name, path] if not path.startswith("-"):
            from opsmith.codegen import commands

            sys.exit((commands.gen if name == "gen" else commands.check)([Path(path)]))
        case _:
            from opsmith.subcommands import app

            app(prog_name="opsmith")
