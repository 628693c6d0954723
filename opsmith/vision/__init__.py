"""Computer vision. Of Paddle's package it has the ops, and no models, transforms or data sets."""

from opsmith.vision import ops

__all__ = ["ops"]
