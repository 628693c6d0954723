"""`auto_cast`, and reading its settings."""

from __future__ import annotations

import inspect
import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

import opsmith.tensor  # noqa: F401 - the built-in ops must be known by name
from opsmith.runtime.backend import as_place
from opsmith.runtime.core.mode import at_each_resumption, casting, mode
from opsmith.runtime.dtypes import DType, as_dtype, float16
from opsmith.runtime.ops import autocast
from opsmith.runtime.ops.argument_types import DTypeLike, PlaceLike
from opsmith.runtime.ops.library import libraries, op_names

Names = Collection[str] | None
P = ParamSpec("P")
T = TypeVar("T")


def auto_cast(
    enable: bool = True,
    custom_white_list: Names = None,
    custom_black_list: Names = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    use_promote: bool = True,
) -> _Block:
    """A context manager or decorator inside which ops cast their float inputs, by the class in their spec.

    White ops, such as matmul, run in `dtype`. At "O1" black ones, such as exp and sums, run in float32, and the
    rest follow their inputs, taking float32 if those are mixed. At "O2" black ops follow their inputs too, and
    without `use_promote` they all run in `dtype`. At "OD" all but the white run in float32, and "O0" casts nothing.

    The custom lists name ops that run in `dtype`, or in float32, at any level. An inner block replaces an outer one.
    """
    if callable(enable):
        raise TypeError("auto_cast: as a decorator it needs parentheses: write @auto_cast()")
    policy = make_policy("auto_cast", level, dtype, use_promote, custom_white_list, custom_black_list)
    if enable and not use_promote and policy.level in ("O1", "OD"):
        warnings.warn(f"auto_cast: use_promote=False is for level O2, and has no effect at {level}", stacklevel=2)
    return _Block(policy if enable and policy.is_on else autocast.OFF)


class _Block:
    """It can be kept and entered again, also inside itself or by several threads."""

    def __init__(self, policy: autocast.Policy) -> None:
        self._policy = policy
        self._entered = threading.local()

    def __enter__(self) -> None:
        block = casting(self._policy)
        block.__enter__()
        vars(self._entered).setdefault("blocks", []).append(block)

    def __exit__(self, *_: object) -> None:
        self._entered.blocks.pop().__exit__(None, None, None)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        if inspect.isgeneratorfunction(function):
            return at_each_resumption(self, function)
        return casting(self._policy)(function)


def make_policy(
    caller: str, level: str, dtype: DTypeLike, use_promote: bool, white: Names, black: Names
) -> autocast.Policy:
    level, dtype = require_level(caller, level), require_half(caller, dtype)
    lists = op_names(white, f"{caller}: custom_white_list"), op_names(black, f"{caller}: custom_black_list")
    policy = autocast.policy(level, dtype, bool(use_promote) or level != "O2", *lists)
    if (lists[0] or lists[1]) and policy not in _checked:
        _check_lists(caller, policy)
        _checked.add(policy)
    return policy


_checked: set[autocast.Policy] = set()


def _check_lists(caller: str, policy: autocast.Policy) -> None:
    for op in (op for library in libraries.values() for op in library.ops.values()):
        white, black = op.names & policy.white, op.names & policy.black
        if white and black:
            raise ValueError(f"{caller}: {op.name} is in both custom lists, as {min(white)!r} and {min(black)!r}")
        if (white or black) and (op.has_views or op.name.endswith("_")):
            warnings.warn(f"{caller}: {op.name} is a view or works in place, so it is never cast", stacklevel=4)


def require_level(caller: str, level: object, levels: tuple[str, ...] = autocast.LEVELS) -> str:
    if not isinstance(level, str) or level.upper() not in levels:
        raise ValueError(f"{caller}: level must be one of {', '.join(levels)}, got {level!r}")
    return level.upper()


def require_half(caller: str, dtype: Any) -> DType:
    try:
        found = as_dtype(dtype.lower() if dtype.__class__ is str else dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not found.is_half:
        raise ValueError(f"{caller}: dtype must be float16 or bfloat16, got {dtype!r}")
    return found


def is_autocast_enabled(device_type: PlaceLike | None = None) -> bool:
    """Whether this thread is inside an enabled `auto_cast` block, which holds for every device."""
    as_place(device_type)
    return mode.amp is not None and mode.amp.is_on


def get_autocast_dtype(device_type: PlaceLike | None = None) -> DType:
    """The half-precision dtype of the present block; float16 outside any."""
    as_place(device_type)
    return float16 if mode.amp is None else mode.amp.dtype


def is_float16_supported(device: PlaceLike | None = None) -> bool:
    """True for every device that opsmith runs on."""
    return bool(as_place(device))


def is_bfloat16_supported(device: PlaceLike | None = None) -> bool:
    """True for every device that opsmith runs on."""
    return bool(as_place(device))
