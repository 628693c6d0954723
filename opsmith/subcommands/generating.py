"""The subcommands that need only the specs."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.subcommands.app import app

# Typer is told not to test paths, so that each mistake in one is worded in the same way.
Paths = Annotated[
    list[Path],
    typer.Argument(metavar="FOLDER | FILE...", help="One op library, or spec files.", readable=False),
]


@app.command()
def check(paths: Paths) -> None:
    """Check a library's specs and kernels, or check spec files as one set."""
    from opsmith.codegen import commands

    raise typer.Exit(commands.check(paths))


@app.command()
def gen(
    paths: Paths,
    out: Annotated[
        list[Path] | None,
        typer.Option("--out", metavar="DIR", help="The package to write, for spec files.", readable=False),
    ] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Leave faulty entries of spec files out, and go on.")
    ] = False,
    drift: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if the generated code is out of date.")
    ] = False,
) -> None:
    """Check, then generate: FOLDER/generated for a library, or --out for spec files."""
    from opsmith.codegen import commands

    # Taken as a list, since of two values the parser would otherwise drop one in silence.
    if out and len(out) > 1:
        raise typer.BadParameter("it was given more than once", param_hint="--out")
    raise typer.Exit(commands.gen(paths, out[0] if out else None, keep_going, drift))
