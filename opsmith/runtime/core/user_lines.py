"""Finding the user's own line among the running frames."""

from __future__ import annotations

import functools
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Location = tuple[str, int]
_PACKAGES = (Path(__file__).parents[2], Path(np.__file__).parent)
_STANDARD = Path(sysconfig.get_path("stdlib"))


@functools.cache
def is_library_file(name: str) -> bool:
    """Whether it is part of opsmith, NumPy or the standard library."""
    path = Path(name)
    standard = path.is_relative_to(_STANDARD) and not {"site-packages", "dist-packages"} & set(path.parts)
    return standard or name.startswith("<frozen") or any(map(path.is_relative_to, _PACKAGES))


def is_generated(namespace: Mapping[str, Any]) -> bool:
    """The modules that opsmith generates for an op library import its runtime under this name."""
    return "_rt" in namespace and getattr(namespace["_rt"], "__name__", "").startswith("opsmith.")


def user_lines() -> Iterator[Location]:
    """Where each of the user's running functions is, the innermost first."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        if not (is_library_file(frame.f_code.co_filename) or is_generated(frame.f_globals)):
            yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
