"""Optimizers. Each is its state and one op call, and works in eager mode and in programs alike."""

from opsmith.optimizer.adam import Adam, AdamW
from opsmith.optimizer.descent import SGD
from opsmith.optimizer.optimizer import Optimizer
from opsmith.optimizer.squares import RMSProp

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSProp"]
