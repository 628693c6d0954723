"""Small tools."""

from opsmith.utils import unique_name

__all__ = ["unique_name"]
