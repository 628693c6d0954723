"""Lets a table of launches call a Python function, on the thread that runs the table."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith.runtime.cpu.launcher import call_python, decref
from opsmith.runtime.cpu.primitives import words
from opsmith.runtime.cpu.runner import FRAME_STATUS, INTERRUPTED, give_gil, take_gil
from opsmith.runtime.plans.buffer import Buffer


def call_back(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """A launch whose arguments are a function from `with_arrays`, and references to its source and its target."""
    given, places = words(arguments), words(frame)
    state = take_gil()
    result = call_python(given[0], 2, places[given[1]] + given[2], places[given[3]] + given[4], 0)
    decref(result)
    give_gil(state)
    if result == 0:
        places[FRAME_STATUS] = INTERRUPTED


def with_arrays(function: Callable[..., object], buffers: Sequence[Buffer]) -> Callable[..., None]:
    """`function`, for the addresses of these contiguous buffers."""
    forms = [({"version": 3, "shape": x.shape, "typestr": f"|V{x.dtype.itemsize}"}, x.dtype.numpy) for x in buffers]

    def at(address: int, interface: dict[str, Any], dtype: Any) -> Any:
        return np.asarray(SimpleNamespace(__array_interface__=interface | {"data": (address, False)})).view(dtype)

    def called(*addresses: int) -> None:
        outer = sys.exception()  # one that the caller is handling, whose frames are not ours to clear
        try:
            function(*(at(address, *form) for address, form in zip(addresses, forms, strict=True)))
        except BaseException as error:
            _drop_locals(error, {id(outer)})
            raise

    return called


def _drop_locals(error: BaseException | None, seen: set[int]) -> None:
    """The arrays' memory goes when the launch ends, and a debugger or a report would read them from the traceback."""
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        _drop_locals(error.__cause__, seen)
        _drop_locals(error.__context__, seen)
