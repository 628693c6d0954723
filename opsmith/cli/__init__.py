"""The `opsmith` command.

app.py declares the subcommands. The module of the same name does each one's work, and generate.py that of `check` and
`gen`.
"""

import io
import sys
from pathlib import Path


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    match sys.argv[1:]:
        # The call that follows every edit has no options to parse, and Typer would be a third of its time.
        case ["check" | "gen" as name, path] if not path.startswith("-"):
            from opsmith.cli import generate

            sys.exit((generate.gen if name == "gen" else generate.check)([Path(path)]))
        # What follows is the program's own, options included.
        case ["run", *arguments] if arguments[:1] not in (["-h"], ["--help"]):
            from opsmith.cli.run import run

            sys.exit(run(arguments))
        case _:
            from opsmith.cli.app import app

            app(prog_name="opsmith")
