"""The optimizers that Paddle keeps apart from the others."""

from opsmith.optimizer.averaging import LookAhead, ModelAverage
from opsmith.optimizer.layerwise import LarsMomentumOptimizer

__all__ = ["LarsMomentumOptimizer", "LookAhead", "ModelAverage"]
