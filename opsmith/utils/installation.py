"""What a program asks about the installation that it runs on."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import ParamSpec, TypeVar

import opsmith
from opsmith.version import full_version

P = ParamSpec("P")
T = TypeVar("T")


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"this needs the module {module_name}; install its package") from error


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the version of Paddle that opsmith follows lies between these two."""
    if not _numbers(min_version) <= _numbers(full_version) <= _numbers(max_version or full_version):
        wanted = f"{min_version} or later" if max_version is None else f"{min_version} to {max_version}"
        raise RuntimeError(f"this program needs PaddlePaddle {wanted}, and opsmith follows {full_version}")


def _numbers(version: str) -> list[int]:
    if not isinstance(version, str):
        raise TypeError(f"require_version: a version must be a str, got {type(version).__name__}")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"require_version: a version must be like '2.5.0', got {version!r}")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A decorator that says so in the docstring. At level 1 each call also warns, and at level 2 it raises."""
    if level not in (0, 1, 2):
        raise ValueError(f"deprecated: level must be 0, 1 or 2, got {level!r}")

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        parts = [f"{function.__name__} is deprecated", since and f" since {since}", reason and f" ({reason})"]
        message = "".join([*parts, update_to and f"; use {update_to}"])
        function.__doc__ = f"{message}.\n\n{function.__doc__ or ''}"

        @functools.wraps(function)
        def announced(*args: P.args, **kwargs: P.kwargs) -> T:
            if level == 2:
                raise RuntimeError(message)
            warnings.warn(message, FutureWarning, stacklevel=2)
            return function(*args, **kwargs)

        return announced if level else function

    return decorate


def run_check() -> None:
    """Compute a product and its gradient on the default device, and raise unless they are right."""
    with opsmith.base.dygraph.guard(), opsmith.enable_grad():
        x = opsmith.to_tensor([[1.0, 2.0], [3.0, 4.0]], "float32", stop_gradient=False)
        total = (x @ x).sum()
        found = total.item(), opsmith.grad(total, x)[0].tolist()
    if found != (54, [[7, 11], [9, 13]]):
        raise RuntimeError(f"run_check: a product and its gradient came out wrong, as {found}")
    print(f"opsmith works on {opsmith.get_device()}.")


def disable_signal_handler() -> None:
    """opsmith installs no signal handlers, so there is none to remove."""
