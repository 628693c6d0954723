"""Eager mode, under Paddle's former name for it."""

from opsmith.runtime.core.mode import no_grad

__all__ = ["no_grad"]
