"""Paddle's legacy spellings."""

from opsmith.base import core, dygraph, framework
from opsmith.base.flags import get_flags, set_flags

__all__ = ["core", "dygraph", "framework", "get_flags", "set_flags"]
