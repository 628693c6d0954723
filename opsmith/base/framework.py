"""Programs and modes, as Paddle's own modules name them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from opsmith.base import core
from opsmith.base.flags import get_flags, set_flags
from opsmith.nn.parameter import Parameter as EagerParamBase
from opsmith.runtime.backend import Place, as_place
from opsmith.runtime.core.mode import in_dynamic_mode as in_dygraph_mode
from opsmith.runtime.dtypes import as_dtype as convert_np_dtype_to_dtype_
from opsmith.runtime.ir.builder import default_main_program, default_startup_program, program_guard
from opsmith.runtime.ir.core import Block, Program
from opsmith.runtime.ir.core import Operation as Operator
from opsmith.runtime.tensor import TensorBase as Variable
from opsmith.static.hints import cpu_places, cuda_places, name_scope
from opsmith.utils import unique_name

__all__ = [
    "Block",
    "EagerParamBase",
    "Operator",
    "Parameter",
    "Program",
    "Variable",
    "_current_expected_place",
    "convert_np_dtype_to_dtype_",
    "core",
    "cpu_places",
    "cuda_places",
    "default_main_program",
    "default_startup_program",
    "dygraph_only",
    "get_flags",
    "in_dygraph_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "name_scope",
    "program_guard",
    "set_flags",
    "unique_name",
    "use_pir_api",
]

P = ParamSpec("P")
T = TypeVar("T")


def in_pir_mode() -> bool:
    """Whether a program is being built."""
    return not in_dygraph_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Always true: the third mode is Paddle's older IR."""
    return True


Parameter = EagerParamBase
use_pir_api = in_dynamic_or_pir_mode


def _current_expected_place() -> Place:
    return as_place(None)


def dygraph_only(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator that refuses calls while a program is being built."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if not in_dygraph_mode():
            raise RuntimeError(f"{function.__name__} works only in eager mode")
        return function(*args, **kwargs)

    return checked
