"""Paddle's name for `contextlib.contextmanager`."""

from contextlib import contextmanager as signature_safe_contextmanager

__all__ = ["signature_safe_contextmanager"]
