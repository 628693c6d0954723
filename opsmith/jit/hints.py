"""Paddle's hints to its converter. Converting a function cannot change its result, so none of them has an effect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R")


@overload
def not_to_static(func: Callable[P, R]) -> Callable[P, R]: ...
@overload
def not_to_static(func: None = None) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def not_to_static(func: Callable[..., object] | None = None) -> Callable[..., object]:
    """In Paddle too, a function with this mark still becomes a part of its caller's program."""
    return not_to_static if func is None else func


def ignore_module(modules: Sequence[ModuleType]) -> None:
    if not all(isinstance(module, ModuleType) for module in modules):
        raise TypeError("ignore_module: modules must be a list of modules")


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """The converter keeps no log. Print a function's `main_program` to see what it has become."""
    if not isinstance(level, int):
        raise TypeError(f"level must be an int, got {type(level).__name__}")


set_code_level = set_verbosity
