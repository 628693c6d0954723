"""The built-in ops, as their specs declare them. A call runs eagerly or joins a program, by mode."""

from typing import TYPE_CHECKING

import opsmith.tensor  # noqa: F401 - results need their methods
from opsmith.generated import _C_ops as _generated
from opsmith.generated._C_ops import *  # noqa: F403

__all__ = _generated.__all__

if not TYPE_CHECKING:
    __getattr__ = _generated.__getattr__
