"""The optimizers that Paddle keeps apart from the others."""

from opsmith.optimizer.layerwise import LarsMomentumOptimizer

__all__ = ["LarsMomentumOptimizer"]
