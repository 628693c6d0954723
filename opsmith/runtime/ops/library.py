"""A generated package, as the runtime sees it: its ops, and the way to its authors' functions."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opsmith.collector import import_module
from opsmith.runtime.ops.freshness import gen_command

if TYPE_CHECKING:
    from opsmith.runtime.ops.definition import OpDefinition

BUILT_IN = "opsmith.generated"
libraries: dict[str, Library] = {}  # those that are imported


@dataclass(frozen=True, slots=True)
class Constant:
    """A literal in a `param` list."""

    value: Any


@dataclass(frozen=True, slots=True)
class Function:
    """Where one of the author's functions is, and which arguments it takes. Its module is imported on first use."""

    module: str | None
    name: str
    parameters: tuple[str | Constant, ...] = ()

    def select(self, values: dict[str, Any]) -> list[Any]:
        return [p.value if isinstance(p, Constant) else values[p] for p in self.parameters]


class Library:
    def __init__(self, package: str | None, families: tuple[str, ...] = ()) -> None:
        self.package, self._families = package or "", families
        self.ops: dict[str, OpDefinition] = {}  # those that are loaded: a family's join them when it is imported
        libraries[self.package] = self

    def modules(self, name: str) -> Iterator[ModuleType]:
        """The generated module of this name, and then each family's, which is imported when its turn comes."""
        for package in (self.package, *(f"{self.package}.families.{family}" for family in self._families)):
            yield importlib.import_module(f"{package}.{name}")

    def every_op(self) -> Iterator[OpDefinition]:
        """Families are imported as the iteration reaches them, so a search that ends early loads few."""
        done = 0
        for _ in self.modules("definitions"):
            fresh = list(self.ops.values())[done:]
            done += len(fresh)
            yield from fresh

    def class_in_family(self, name: str) -> object:
        for module in () if name.startswith("__") else self.modules("ir_ops"):
            if name in vars(module):
                return vars(module)[name]
        raise AttributeError(f"module '{self.package}.ir_ops' has no attribute {name!r}")

    def load(self, function: Function, op_name: str, what: str) -> Any:
        if function.module is None:
            raise NotImplementedError(
                f"{op_name}: there is no {what} {function.name!r}, because this package was generated from specs alone"
            )
        name = function.module
        if self.package != BUILT_IN and name.startswith("opsmith.kernels."):
            name = _built_in_module(function.name)
        if name.startswith("..") and "." not in self.package:  # the library's own folder is on sys.path
            name = name[2:]
        name = importlib.util.resolve_name(name, self.package)
        try:
            found = getattr(import_module(name), function.name, None)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # the module is there, and one of its imports is not
                raise
            found = None
        if found is None:
            raise ImportError(f"{op_name}: {name} has no {function.name!r}; run `{gen_command(self.package)}`")
        return found

    @functools.cached_property
    def namespace(self) -> Any:
        """What composite rules call ops through: this library's bindings, and then the built-in ones."""
        return _Namespace([importlib.import_module(f"{package}._C_ops") for package in (self.package, BUILT_IN)])

    def find(self, name: str) -> OpDefinition:
        """The op with this current or legacy name."""
        found = self.ops.get(name) or next((op for op in self.every_op() if op.name == name), None)
        found = found or next((op for op in self.ops.values() if op.legacy_name == name), None)
        if found is None:
            raise KeyError(f"{self.package} has no op called {name!r}")
        return found

    def legacy_binding(self, name: str) -> Any:
        """The binding that a legacy name stands for. A name without a final `_` never gives an in-place one."""
        bindings = importlib.import_module(f"{self.package}._C_ops")
        suffix = "_" if name.endswith("_") else ""
        for op in () if name.startswith("__") else self.every_op():
            if op.legacy_name and op.legacy_name.removesuffix("_") + suffix == name:
                current = op.name.removesuffix("_") + suffix
                if current in vars(bindings):
                    return vars(bindings)[current]
        raise AttributeError(f"module {bindings.__name__!r} has no op {name!r}")


def _built_in_module(infer_meta: str) -> str:
    """A stored package says where a built-in infer_meta function was then, so only its name counts."""
    importlib.import_module(BUILT_IN)
    for op in libraries[BUILT_IN].every_op():
        if op.infer_meta is not None and op.infer_meta.name == infer_meta and op.infer_meta.module is not None:
            return importlib.util.resolve_name(op.infer_meta.module, BUILT_IN)
    return "opsmith.kernels.meta"


def op_names(names: object, what: str) -> frozenset[str]:
    """A user's list of ops, by current or legacy names. Each must be of an imported library."""
    if names is None:
        return frozenset()
    if not isinstance(names, (list, tuple, set, frozenset)) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{what} must be a list or a set of op names, got {names!r}")
    return _known(frozenset(names), what)


@functools.lru_cache(256)
def _known(names: frozenset[str], what: str) -> frozenset[str]:
    known = {name for library in libraries.values() for op in library.ops.values() for name in op.names}
    if not names <= known:
        known = {name for library in list(libraries.values()) for op in library.every_op() for name in op.names}
    for name in sorted(names - known):
        import difflib  # which keeps it out of start-up

        hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, sorted(known), 1))
        raise ValueError(f"{what}: there is no op called {name!r}{hint}")
    return names


class _Namespace:
    def __init__(self, modules: list[Any]) -> None:
        self.__modules = modules

    def __getattr__(self, name: str) -> Any:
        own, built_in = self.__modules
        binding = getattr(own, name, None) or getattr(built_in, name)
        setattr(self, name, binding)
        return binding
