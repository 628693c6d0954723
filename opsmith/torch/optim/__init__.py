"""Fused optimizers for PyTorch: each step of all parameters is one launch."""

from opsmith.torch.optim.custom import from_op
from opsmith.torch.optim.layerwise import Lamb, Lars
from opsmith.torch.optim.standard import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Lamb", "Lars", "RMSprop", "from_op"]
