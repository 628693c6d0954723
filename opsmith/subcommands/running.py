"""The subcommands that run a library's kernels, or look after compiled ones."""

from typing import Annotated

import typer

from opsmith.subcommands.app import app

_LIBRARY = "An op library's folder, or the name of an installed one."
Ops = Annotated[list[str] | None, typer.Option("--op", metavar="NAME", help="Only this op. May be repeated.")]


@app.command()
def test(
    library: Annotated[str, typer.Argument(metavar="FOLDER", help=_LIBRARY)],
    ops: Ops = None,
    dtypes: Annotated[
        list[str] | None,
        typer.Option("--dtype", metavar="NAME", help="Only this dtype, not all that an op takes. May be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Picks the random inputs.")] = 0,
    device: Annotated[
        str, typer.Option(metavar="cpu|gpu", help="With gpu, also compare its results with the CPU's.")
    ] = "cpu",
) -> None:
    """Check that a library's ops do what their specs say, on inputs made from the specs."""
    from opsmith.testing import commands

    raise typer.Exit(commands.test(library, ops, dtypes, seed, device))


@app.command()
def compile(
    library: Annotated[
        str, typer.Argument(metavar="[FOLDER]", help=f"{_LIBRARY} By default, the built-in ops.", show_default=False)
    ] = "opsmith",
    ops: Ops = None,
    dtypes: Annotated[
        list[str] | None,
        typer.Option("--dtype", metavar="NAME", help="This dtype in place of float32. May be repeated."),
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many processes. By default, one for each core.")] = None,
    backend: Annotated[str, typer.Option(metavar="cpu|cuda", help="What to compile for. cuda needs no GPU.")] = "cpu",
    architectures: Annotated[
        list[str] | None, typer.Option("--arch", metavar="sm_NN", help="The GPU's architecture. May be repeated.")
    ] = None,
) -> None:
    """Fill the kernel cache, so that first calls need not wait for the compiler."""
    from opsmith.runtime.core.cores import usable_cores
    from opsmith.testing import commands

    raise typer.Exit(commands.compile(library, ops, dtypes, jobs or usable_cores(), backend, architectures or ()))


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove every compiled kernel.")] = False) -> None:
    """Show where the kernel cache is and how large, or empty it."""
    from opsmith.runtime.compiler.cache import cache_folder, entries, size_limit

    try:
        limit, found = size_limit(), entries()
        for entry in found if clear else ():
            entry.path.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    count = sum(entry.path.suffix == ".kernel" for entry in found)
    amount = f"{count:,} kernel{'s' * (count != 1)}, {sum(entry.size for entry in found) / 1e6:,.1f} MB"
    print(f"{cache_folder()}: " + (f"removed {amount}" if clear else f"{amount} of at most {limit // 10**6:,} MB"))
