"""Finds an op library, and gives its ops to PyTorch under a namespace."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import threading
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch

from opsmith.runtime.ops.library import Library, libraries
from opsmith.torch import cache_key
from opsmith.torch.export import Export, op_classes

_exports: dict[tuple[str, str], Export] = {}
_lock = threading.Lock()


def register(library: str | ModuleType, namespace: str | None = None, *, ops: Iterable[str] | None = None) -> Any:
    """Define `torch.ops.NAMESPACE.NAME` for each op of a library, and return `torch.ops.NAMESPACE`.

    `library` is a package or its name, and "opsmith" for the built-in ops. The namespace is by default the last part
    of that name. `ops` picks some ops by name, each with its in-place form. Registering an op again does nothing.
    """
    found = _find(library)
    if namespace is None:
        namespace = found.package.removesuffix(".generated").rpartition(".")[2]
    if not (isinstance(namespace, str) and namespace.isidentifier() and namespace.isascii()):
        raise ValueError(f"register: namespace must be an identifier, got {namespace!r}")
    # The in-place form of a view changes a tensor's shape, which a custom operator cannot do.
    classes = {name: x for name, x in op_classes(found).items() if not (x.inplace and x.definition.has_views)}
    classes = {name: x for name, x in classes.items() if not name.startswith("_")}
    if ops is not None:
        chosen = _chosen(ops, list(classes), found)
        classes = {name: x for name, x in classes.items() if name in chosen or x.definition.name in chosen}
    cache_key.source_digest(found)  # now, since the files may be edited while this process runs
    with _lock:
        new = {
            name: x
            for name, x in classes.items()
            if getattr(_exports.get((namespace, name)), "op_class", None) is not x
        }
        for name in new:
            if torch._C._jit_get_schemas_for_operator(f"{namespace}::{name}"):
                raise ValueError(f"register: torch.ops.{namespace}.{name} is taken; pass another namespace")
        for name, op_class in new.items():
            _exports[namespace, name] = Export(op_class, namespace, name)
    return getattr(torch.ops, namespace)


def _find(library: str | ModuleType) -> Library:
    if not isinstance(library, (str, ModuleType)):
        raise TypeError(f"register: library must be a package or its name, got {type(library).__name__}")
    module = importlib.import_module(library) if isinstance(library, str) else library
    name = module.__name__.removesuffix("._C_ops")
    if name not in libraries:
        name += ".generated"
        if hasattr(module, "__path__") and importlib.util.find_spec(name):
            importlib.import_module(name)
    if name not in libraries:
        raise ValueError(f"register: {module.__name__} has no generated ops; run `opsmith gen` on its folder")
    return libraries[name]


def _chosen(ops: Iterable[str], known: list[str], library: Library) -> set[str]:
    names = list(ops) if isinstance(ops, Iterable) and not isinstance(ops, str) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"register: ops must be a list of op names, got {ops!r}")
    for name in names:
        if name not in known:
            hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
            raise ValueError(f"register: {library.package} has no op {name!r} to export{hint}")
    return set(names)
