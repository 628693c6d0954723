"""The `opsmith` command, and the options that come before a subcommand."""

from typing import Annotated, TypeVar

import typer

from opsmith import __version__

_T = TypeVar("_T")

app = typer.Typer(
    help="Write, check, generate and test op libraries.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def once(values: list[_T] | None, option: str) -> _T | None:
    """The value of an option. It is declared as a list, since the parser would drop one of two in silence."""
    if values and len(values) > 1:
        raise typer.BadParameter("it was given more than once", param_hint=option)
    return values[0] if values else None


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
