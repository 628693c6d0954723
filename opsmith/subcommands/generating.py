"""The subcommands that need only the specs."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.subcommands.app import app, once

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
    watch: Annotated[bool, typer.Option("--watch", help="Generate again on every save, until Ctrl-C.")] = False,
) -> None:
    """Check, then generate: FOLDER/generated for a library, or --out for spec files."""
    from opsmith.codegen import commands

    if watch and drift:
        raise typer.BadParameter("it writes files, and --check writes none", param_hint="--watch")
    if watch:
        raise typer.Exit(commands.gen_on_save(paths, once(out, "--out"), keep_going))
    raise typer.Exit(commands.gen(paths, once(out, "--out"), keep_going, drift))


@app.command()
def new(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A new or empty folder, named as the package.", readable=False)
    ],
) -> None:
    """Start an op library, with an example op and its test."""
    from opsmith.codegen import scaffold

    raise typer.Exit(scaffold.new(folder))


@app.command()
def schema() -> None:
    """Print the JSON Schema of spec files, for editors."""
    from opsmith.codegen.schema import schema_text

    print(schema_text(), end="")
