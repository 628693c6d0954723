"""Fused optimizers for PyTorch: each step of all parameters is one launch."""

from opsmith.torch.optim.custom import from_op
from opsmith.torch.optim.layerwise import Lamb, Lars
from opsmith.torch.optim.standard import SGD, Adafactor, Adam, AdamW, Muon, RMSprop

__all__ = ["SGD", "Adafactor", "Adam", "AdamW", "Lamb", "Lars", "Muon", "RMSprop", "from_op"]
