"""Small tools."""

from opsmith.utils import dlpack, download, unique_name

__all__ = ["dlpack", "download", "unique_name"]
