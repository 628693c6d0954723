"""From a folder or a package name to an imported op library, for the command and for `opsmith.testing`."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from opsmith.codegen import writer
from opsmith.codegen.errors import FindingsError, LibraryError, OutputError, UsageError
from opsmith.codegen.library.layout import BUILTIN_PACKAGE, Layout, builtin_layout, find_layout
from opsmith.codegen.sources import read_library
from opsmith.collector import collector_paused
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import Library, libraries

Source = str | os.PathLike[str]


def load_library(source: Source, *, regenerate: bool = True) -> Library:
    """Import a library. With `regenerate`, a folder's stale code is written afresh first; a package's never is."""
    if _is_package_name(source):
        name = os.fspath(source)
    else:
        layout = _folder_layout(Path(source))
        if regenerate:
            _generate(layout)
        name = _make_importable(layout)
    with author_errors_reported(f"{source} cannot be imported"):
        is_library = _import_bindings(name)
    if not is_library:
        raise UsageError(f"{source} is neither a folder with an ops.yaml nor a generated op library")
    return libraries[f"{name}.generated"]


def layout_of(source: str) -> Layout:
    """Where the specs of the library that `load_library` would import are."""
    if source == BUILTIN_PACKAGE:
        return builtin_layout()
    if Path(source).is_dir() and not _is_package_name(source):
        return find_layout(Path(source))
    if folder := _package_folder(source):
        return find_layout(folder)
    if Path(source).is_dir():
        return find_layout(Path(source))  # says what the folder lacks
    raise UsageError(f"{source} is neither a folder nor an installed package")


@contextlib.contextmanager
def author_errors_reported(problem: str) -> Iterator[None]:
    """An author's code may raise anything. Say what, and where if that is outside opsmith and Python."""
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = frame.filename.startswith(("<", str(builtin_layout().package)))
        origin = "" if is_ours else f"{frame.filename}:{frame.lineno}: {type(error).__name__}: "
        raise LibraryError(f"{problem}: {origin}{error}") from error


def forward_ops(library: Library, names: Sequence[str] | None = None) -> list[OpDefinition]:
    """The ops that users call, or those of them in `names`. Gradient entries are reached through these."""
    bindings = importlib.import_module(f"{library.package}._C_ops")
    ops = {op.name: op for op in library.every_op() if op.name in bindings.__all__ and not op.is_backward}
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


def _is_package_name(source: Source) -> bool:
    if source == BUILTIN_PACKAGE:  # even beside a clone of that name
        return True
    if not isinstance(source, str) or (Path(source) / "ops.yaml").is_file():
        return False
    return all(part.isidentifier() for part in source.split("."))


def _folder_layout(folder: Path) -> Layout:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist")
    return find_layout(folder)


@collector_paused()
def _generate(layout: Layout) -> None:
    from opsmith.codegen.render import render  # Jinja2 is slow to import

    try:
        package, findings = read_library(layout)
        if findings.has_errors:
            raise FindingsError(f"{findings.render()}{findings.summary()}; nothing was written")
        if changes := writer.compare(layout.generated, render(package)):
            writer.apply(changes)
    except (UsageError, OutputError) as error:
        raise LibraryError(str(error)) from None
    sys.stderr.write(findings.render())


def _import_bindings(name: str) -> bool:
    """False if there is no such package, or it has no generated code."""
    try:
        importlib.import_module(f"{name}.generated._C_ops")
    except ModuleNotFoundError as error:
        if f"{name}.generated.".startswith(f"{error.name}."):
            return False
        raise
    return True


def _make_importable(layout: Layout) -> str:
    """Returns the name under which the library's package can be imported."""
    importlib.invalidate_caches()
    package = layout.package.resolve()
    if _package_folder(package.name) == package:  # as `src.myops` is, once it is installed
        return package.name
    root = package.parent if layout.package == layout.folder else layout.folder.resolve()
    name = ".".join(package.relative_to(root).parts)
    if str(root) not in sys.path:
        sys.path.append(str(root))
    while _package_folder(name) != package:  # another package has the name, as one called `math` would
        name = f"{name.replace('.', '_')}_"
        if name not in sys.modules:
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(package)]
            sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def _package_folder(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    places = list(spec.submodule_search_locations or ()) if spec else []
    return Path(places[0]).resolve() if places else None
