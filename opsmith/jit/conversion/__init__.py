"""Runs Python code on a program's values: its control flow becomes region ops, and what it reads is guarded.

`functions` finds a function's source and has `statements` and `expressions` rewrite it into calls of `support`.
Those are plain Python until they meet a tensor.
"""

from opsmith.jit.conversion.errors import ConversionError
from opsmith.jit.conversion.recording import Recording

__all__ = ["ConversionError", "Recording"]
