"""Mixed precision: float16 and bfloat16 where they are safe, on every device."""

from typing import TYPE_CHECKING

from opsmith.amp import debugging
from opsmith.amp.casting import (
    auto_cast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from opsmith.amp.decoration import decorate
from opsmith.amp.scaler import GradScaler
from opsmith.gaps import late_names

__all__ = [
    "GradScaler",
    "auto_cast",
    "debugging",
    "decorate",
    "get_autocast_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
]


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
