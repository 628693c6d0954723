"""What `opsmith new` does: writes the files under templates/new, and generates their code."""

from __future__ import annotations

import contextlib
import importlib.util
import keyword
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import jinja2

from opsmith import __version__
from opsmith.cli.status import command
from opsmith.codegen.errors import OutputError, UsageError
from opsmith.codegen.library.layout import find_layout
from opsmith.codegen.render import render
from opsmith.codegen.schema import schema_text
from opsmith.codegen.sources import read_library

_TEMPLATES = Path(__file__).with_name("templates") / "new"
_NAME = re.compile(r"[A-Za-z](\w*[A-Za-z0-9])?", re.ASCII)  # fit for both `import` and pip


@command
def new(folder: Path) -> int:
    if folder.is_symlink() or folder.exists():
        if not folder.is_dir():
            raise UsageError(f"{folder} exists, and is not a folder")
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty; give a new or an empty folder")
    home = folder.resolve()
    _check_name(home)
    with _undone_on_failure(home):
        _write(home, _starter_files(home.name))
        package, _ = read_library(find_layout(home))
        _write(home / "generated", render(package))
    typed = shlex.quote(str(folder))
    print(f"Created the op library {home.name}. Edit {folder / 'ops.yaml'} and {folder / 'kernels.py'}, then:")
    print(f"  opsmith gen {typed}\n  opsmith test {typed}")
    return 0


def _check_name(home: Path) -> None:
    name = home.name
    if keyword.iskeyword(name):
        raise UsageError(f"a library is imported by its folder's name, and {name!r} is a Python keyword")
    if not _NAME.fullmatch(name):
        near = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        raise UsageError(
            f"a library is imported by its folder's name, and {name!r} will not do: use ASCII letters, digits and "
            f"inner underscores, starting with a letter, as in {near if _NAME.fullmatch(near) else 'myops'!r}"
        )
    if rival := _rival(home):
        raise UsageError(f"a library called {name!r} would clash with {rival}; choose another name")


def _rival(home: Path) -> str | None:
    """Whatever else answers to `import NAME`."""
    if home.name in sys.stdlib_module_names:
        return "the module of that name in Python's standard library"
    if (sibling := home.with_suffix(".py")).exists():
        return str(sibling)
    spec = importlib.util.find_spec(home.name)
    if spec is None:
        return None
    # An empty folder on sys.path counts as a namespace package, and may be the very one to fill.
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return next((f"the module at {place}" for place in places if Path(place).resolve() != home), None)


def _starter_files(name: str) -> dict[str, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
    files = {
        template.removesuffix(".jinja"): environment.get_template(template).render(name=name, version=__version__)
        for template in environment.list_templates(["jinja"])
    }
    return files | {"spec.schema.json": schema_text()}


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@contextlib.contextmanager
def _undone_on_failure(home: Path) -> Iterator[None]:
    """Half a library would only stand in the way of a second try. `home` held nothing before."""
    existed = home.exists()
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(OSError):
            for path in list(home.iterdir()):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            if not existed:
                home.rmdir()
        if isinstance(error, OSError):
            raise OutputError(f"cannot write to {home}: {error.strerror}") from None
        raise
