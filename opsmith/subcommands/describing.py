"""The subcommands that describe a library's ops."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.subcommands.app import app, once

_LIBRARY = "A library's folder, or its name if it is installed. The default is the built-in one."


@app.command()
def show(
    op: Annotated[str, typer.Argument(metavar="OP", help="A current or legacy name.")],
    library: Annotated[list[str] | None, typer.Option("--library", "-l", metavar="FOLDER", help=_LIBRARY)] = None,
    code: Annotated[bool, typer.Option("--code", help="Add the code generated for it.")] = False,
    asm: Annotated[bool, typer.Option("--asm", help="Add the assembly of its kernels, for this CPU.")] = False,
    dtype: Annotated[
        list[str] | None, typer.Option("--dtype", metavar="DTYPE", help="For --asm. The default is float32.")
    ] = None,
) -> None:
    """Print an op's spec, signature, dtypes and back ends."""
    from opsmith.tools.show import show

    raise typer.Exit(show(op, once(library, "--library"), code, asm, once(dtype, "--dtype")))


@app.command()
def docs(
    library: Annotated[str | None, typer.Argument(metavar="[FOLDER]", help=_LIBRARY)] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option("--out", metavar="FILE", help="The page to write, in place of printing it.", readable=False),
    ] = None,
    drift: Annotated[bool, typer.Option("--check", help="Write nothing; fail if the page is out of date.")] = False,
) -> None:
    """Write the reference of a library's ops, in Markdown."""
    from opsmith.tools.reference import docs

    raise typer.Exit(docs(library, once(out, "--out"), drift))
