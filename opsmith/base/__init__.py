"""Paddle's legacy spellings."""

from opsmith.base import core
from opsmith.base.flags import get_flags, set_flags

__all__ = ["core", "get_flags", "set_flags"]
