"""What Paddle keeps under this name."""

from opsmith.incubate import optimizer

__all__ = ["optimizer"]
