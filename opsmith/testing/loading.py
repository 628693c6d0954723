"""From a folder or a package name to the library's ops."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.machinery
import importlib.util
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from opsmith.codegen import commands
from opsmith.codegen.errors import UsageError
from opsmith.codegen.library.layout import Layout, find_layout
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.ops.definition import Op
from opsmith.runtime.ops.library import Library, libraries

Source = str | os.PathLike[str]


class LibraryError(Exception):
    """A library has mistakes that keep it from being generated or imported."""


def load_library(source: Source) -> Library:
    """A folder is generated afresh if its code is stale. A package is imported as it is."""
    folder, name = Path(source), os.fspath(source)
    is_name = isinstance(source, str) and all(part.isidentifier() for part in name.split("."))
    if (folder / "ops.yaml").is_file() or not is_name:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist")
        name = _prepare(find_layout(folder))
    try:
        importlib.import_module(f"{name}.generated._C_ops")
    except Exception as error:  # importing a package runs the author's code
        if isinstance(error, ModuleNotFoundError) and f"{name}.generated.".startswith(f"{error.name}."):
            raise UsageError(f"{source} is neither a folder with an ops.yaml nor a generated op library") from None
        raise LibraryError(f"{source} cannot be imported: {type(error).__name__}: {error}") from error
    return libraries[f"{name}.generated"]


def forward_ops(library: Library, names: Sequence[str] | None = None) -> list[Op]:
    """The ops that users call, or those of them in `names`. Gradient entries are reached through these."""
    bindings = importlib.import_module(f"{library.package}._C_ops")
    ops = {name: op for name, op in library.ops.items() if name in bindings.__all__ and not op.is_backward}
    if isinstance(names, str):
        raise UsageError(f"ops must be a list of names, such as [{names!r}]")
    for name in names or ():
        if name in library.ops and name not in ops:
            raise UsageError(f"{name} is a gradient entry; name its forward op, which covers it")
        if name not in ops:
            hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, list(ops), 1))
            raise UsageError(f"{library.package.removesuffix('.generated')} has no op called {name!r}{hint}")
    return list(ops.values()) if names is None else [ops[name] for name in dict.fromkeys(names)]


def dtype_list(names: Sequence[object] | None) -> list[DType] | None:
    if isinstance(names, str):
        raise UsageError(f"dtypes must be a list, such as [{names!r}]")
    try:
        return None if names is None else list(dict.fromkeys(map(as_dtype, names)))
    except TypeError as error:
        raise UsageError(str(error)) from None


def _prepare(layout: Layout) -> str:
    """Generate the library and make it importable. Returns the name of its package."""
    findings = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(findings):
        status = commands.gen([layout.folder])
    if status:
        raise LibraryError(findings.getvalue().rstrip())
    sys.stderr.write(findings.getvalue())
    importlib.invalidate_caches()
    package = layout.package.resolve()
    root = package.parent if layout.package == layout.folder else layout.folder.resolve()
    name = ".".join(package.relative_to(root).parts)
    if str(root) not in sys.path:
        sys.path.append(str(root))
    while not _leads_to(name, package):  # another package has the name, as one called `math` would
        name = f"{name.replace('.', '_')}_"
        if name not in sys.modules:
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(package)]
            sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def _leads_to(name: str, folder: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    places = list(spec.submodule_search_locations or ()) if spec else []
    return bool(places) and Path(places[0]).resolve() == folder
