"""Mixed precision for a program that was built in float32."""

from opsmith.static.amp import debugging
from opsmith.static.amp.decorator import AutoMixedPrecisionLists, OptimizerWithMixedPrecision, decorate

CustomOpLists = AutoMixedPrecisionLists

__all__ = ["AutoMixedPrecisionLists", "CustomOpLists", "OptimizerWithMixedPrecision", "debugging", "decorate"]
