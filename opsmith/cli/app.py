"""The arguments and options of every subcommand. Each imports its work late, so that none pays for another."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from opsmith import __version__

_T = TypeVar("_T")

# Typer is told not to test paths, so that each mistake in one is worded in the same way.
Paths = Annotated[
    list[Path],
    typer.Argument(metavar="FOLDER | FILE...", help="One op library, or spec files.", readable=False),
]
Ops = Annotated[list[str] | None, typer.Option("--op", metavar="NAME", help="Only this op. May be repeated.")]
_LIBRARY = "An op library's folder, or the name of an installed one."
_LIBRARY_OR_BUILTIN = "A library's folder, or its name if it is installed. The default is the built-in one."

app = typer.Typer(
    help="Write, check, generate and test op libraries.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _once(values: list[_T] | None, option: str) -> _T | None:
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


@app.command()
def show(
    op: Annotated[str, typer.Argument(metavar="OP", help="A current or legacy name.")],
    library: Annotated[
        list[str] | None, typer.Option("--library", "-l", metavar="FOLDER", help=_LIBRARY_OR_BUILTIN)
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Add the code generated for it.")] = False,
    asm: Annotated[bool, typer.Option("--asm", help="Add the assembly of its kernels, for this CPU.")] = False,
    dtype: Annotated[
        list[str] | None, typer.Option("--dtype", metavar="DTYPE", help="Of the sample call. The default is float32.")
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="INPUT=A,B", help="Plan an @arraywise op for an input of this shape."),
    ] = None,
) -> None:
    """Print an op's spec, signature, dtypes and back ends, and what its body is fused into."""
    from opsmith.cli.show import show

    raise typer.Exit(show(op, _once(library, "--library"), code, asm, _once(dtype, "--dtype"), shape or ()))


@app.command()
def docs(
    library: Annotated[str | None, typer.Argument(metavar="[FOLDER]", help=_LIBRARY_OR_BUILTIN)] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option("--out", metavar="FILE", help="The page to write, in place of printing it.", readable=False),
    ] = None,
    drift: Annotated[bool, typer.Option("--check", help="Write nothing; fail if the page is out of date.")] = False,
) -> None:
    """Write the reference of a library's ops, in Markdown."""
    from opsmith.cli.docs import docs

    raise typer.Exit(docs(library, _once(out, "--out"), drift))


@app.command()
def check(paths: Paths) -> None:
    """Check a library's specs and kernels, or check spec files as one set."""
    from opsmith.cli import generate

    raise typer.Exit(generate.check(paths))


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
    from opsmith.cli import generate

    if watch and drift:
        raise typer.BadParameter("it writes files, and --check writes none", param_hint="--watch")
    if watch:
        raise typer.Exit(generate.gen_on_save(paths, _once(out, "--out"), keep_going))
    raise typer.Exit(generate.gen(paths, _once(out, "--out"), keep_going, drift))


@app.command()
def new(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A new or empty folder, named as the package.", readable=False)
    ],
) -> None:
    """Start an op library, with an example op and its test."""
    from opsmith.cli.new import new

    raise typer.Exit(new(folder))


@app.command()
def schema() -> None:
    """Print the JSON Schema of spec files, for editors."""
    from opsmith.codegen.schema import schema_text

    print(schema_text(), end="")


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
    references: Annotated[
        list[str] | None,
        typer.Option(
            "--reference",
            metavar="OP=MODULE:FUNCTION",
            help="A NumPy function that the op must match. May be repeated.",
        ),
    ] = None,
) -> None:
    """Check that a library's ops do what their specs say, on inputs made from the specs."""
    from opsmith.cli.test import test

    raise typer.Exit(test(library, ops, dtypes, seed, device, references or ()))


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
    from opsmith.cli.compile import compile
    from opsmith.runtime.core.cores import usable_cores

    raise typer.Exit(compile(library, ops, dtypes, jobs or usable_cores(), backend, architectures or ()))


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove every compiled kernel.")] = False) -> None:
    """Show where the kernel cache is and how large, or empty it."""
    from opsmith.cli.cache import cache

    raise typer.Exit(cache(clear))


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def run(
    arguments: Annotated[
        list[str], typer.Argument(metavar="FILE | -m MODULE [ARGUMENT]...", help="The program, and its arguments.")
    ],
) -> None:
    """Run a PaddlePaddle program as it is, with `paddle` meaning opsmith."""
    from opsmith.cli.run import run

    raise typer.Exit(run(arguments))
