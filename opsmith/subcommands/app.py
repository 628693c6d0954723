"""The `opsmith` command, and the options that come before a subcommand."""

from typing import Annotated

import typer

from opsmith import __version__

app = typer.Typer(
    help="Write, check, generate and test op libraries.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"opsmith {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declares the options that come before a subcommand."""
