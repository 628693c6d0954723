"""Exchange through DLPack capsules."""

from opsmith.tensor.interop import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
