"""The one table of what a body may call. The list in docs/arraywise.md is made from it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from opsmith.arraywise.errors import TraceError

F = TypeVar("F", bound=Callable[..., object])
# What a function does with memory. One that "creates" is traced even if none of its arguments is.
Effect = Literal["computes", "creates", "views", "writes"]


@dataclass(frozen=True)
class Section:
    """A heading of the list. Calling it gives a decorator that enters a function for NumPy's functions or methods."""

    title: str
    gives_scalars: bool = False  # whether NumPy returns a 0-d result as a scalar, which cannot be written to

    def __call__(self, *originals: object, effect: Effect = "computes") -> Callable[[F], F]:
        def enter(function: F) -> F:
            for original in originals:
                if original in TABLE:
                    raise ValueError(f"{name_of(original)} is in the table twice")
                TABLE[original] = Entry(function, self, effect)
            return function

        return enter


@dataclass(frozen=True)
class Entry:
    function: Callable[..., object]
    section: Section
    effect: Effect

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def with_keywords(
        self, original: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """Entries take `out`, and all that follows it in NumPy's signature, by keyword only."""
        kinds = [parameter.kind for parameter in self._signature.parameters.values()]
        count = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
        if len(args) <= count or inspect.Parameter.VAR_POSITIONAL in kinds:
            return args, kwargs
        try:
            named = list(inspect.signature(original).bind(*args).arguments.items())
        except (TypeError, ValueError):  # there are too many, or NumPy does not say what they are
            return args, kwargs
        return args[:count], dict(named[count:], **kwargs)

    def check_arguments(self, original: object, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            taken = ", ".join(self._signature.parameters)
            raise TraceError(f"{name_of(original)}: {error}; in an @arraywise body it takes ({taken})") from None


TABLE: dict[object, Entry] = {}


def name_of(original: object) -> str:
    """A function or a method as an author writes it."""
    name = getattr(original, "__name__", repr(original))
    if getattr(original, "__objclass__", None) is np.ndarray:
        return f"ndarray.{name}"
    if getattr(original, "__objclass__", None) is np.ufunc:
        return f"ufunc.{name}"
    if getattr(np, name, None) is original:
        return f"np.{name}"
    module = getattr(original, "__module__", None) or "opsmith"
    return name if module.startswith("opsmith") else f"{module.replace('numpy', 'np', 1)}.{name}"
