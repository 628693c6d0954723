"""Computer vision. Of Paddle's package it has the ops, and no models, transforms or data sets."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.vision import ops

__all__ = ["ops"]


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
