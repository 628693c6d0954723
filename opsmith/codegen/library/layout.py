"""Where the files of an op library are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opsmith.codegen.errors import UsageError
from opsmith.digests import FAMILIES, SPEC_FILES, spec_names

BUILTIN_PACKAGE = "opsmith"
_INSTALLED = Path(__file__).resolve().parents[2]


@dataclass(frozen=True, slots=True)
class Layout:
    """`folder` holds the specs, and `package` the kernels and `generated/`. Often they are the same."""

    folder: Path
    package: Path
    is_builtin: bool = False

    @property
    def generated(self) -> Path:
        return self.package / "generated"

    def spec_files(self) -> list[Path]:
        return [self.folder / name for name in spec_names(self.folder) if os.path.lexists(self.folder / name)]

    def kernel_files(self) -> dict[str, Path]:
        """Each kernel file by its module's name within the package, such as `kernels.nn.pooling`."""
        single, tree = self.package / "kernels.py", self.package / "kernels"
        found = dict(_modules(tree, "kernels", frozenset())) if tree.is_dir() else {}
        if not single.is_file():
            return found
        if found:
            raise UsageError(f"{self.package} has both kernels.py and kernels/, and Python can import only one")
        return {"kernels": single}


def find_layout(folder: Path) -> Layout:
    """The layout of the library in `folder`."""
    if not (folder / "ops.yaml").is_file():
        hint = "; rename ops.yml" if (folder / "ops.yml").is_file() else ""
        raise UsageError(f"{folder} is not an op library: it has no ops.yaml{hint}")
    for name in SPEC_FILES[1:]:
        slip = (folder / name).with_suffix(".yml")
        if slip.is_file() and not (folder / name).exists():
            raise UsageError(f"{slip} would not be read; rename it to {name}")
    for slip in (folder / FAMILIES).glob("[!.]*.yml"):
        raise UsageError(f"{slip} would not be read; rename it to {slip.stem}.yaml")
    package = _configured_package(folder / "pyproject.toml")
    if package is None:
        return Layout(folder, folder)
    path = folder.joinpath(*package.split("."))
    if not path.is_dir():
        raise UsageError(f"{folder / 'pyproject.toml'} names the package {package}, but {path} is not a folder")
    return Layout(folder, path, is_builtin=package == BUILTIN_PACKAGE)


def builtin_layout() -> Layout:
    """The built-in library: its specs are inside the package in a wheel, and beside it in a checkout."""
    packaged = _INSTALLED / "specs"
    return Layout(packaged if packaged.is_dir() else _INSTALLED.parent, _INSTALLED, is_builtin=True)


def _configured_package(path: Path) -> str | None:
    if not path.is_file():
        return None
    import tomllib  # most libraries have no pyproject.toml

    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    table = tools.get("opsmith", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict) or table.keys() - {"package"}:
        raise UsageError(f"{path}: [tool.opsmith] must be a table whose only key is 'package'")
    package = table.get("package")
    if package is None:
        return None
    if not isinstance(package, str) or not all(part.replace("-", "_").isidentifier() for part in package.split(".")):
        raise UsageError(f'{path}: [tool.opsmith] package must be a name such as "myops", got {package!r}')
    return package


def _modules(folder: Path, module: str, parents: frozenset[Path]) -> Iterator[tuple[str, Path]]:
    real = folder.resolve()
    if real in parents:  # a link back up the tree
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        # A name with a dot cannot be imported, which also rules out what editors leave behind.
        if "." in path.name.removesuffix(".py") or path.name == "__pycache__":
            continue
        if path.suffix == ".py" and path.is_file():
            yield (module if path.stem == "__init__" else f"{module}.{path.stem}"), path
        elif not path.suffix and path.is_dir():
            yield from _modules(path, f"{module}.{path.name}", parents | {real})
