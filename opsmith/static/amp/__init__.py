"""Mixed precision for a program that was built in float32."""

import contextlib

from opsmith.static.amp import debugging
from opsmith.static.amp.decorator import AutoMixedPrecisionLists, OptimizerWithMixedPrecision, decorate

CustomOpLists = AutoMixedPrecisionLists
# In Paddle it matters only with `use_amp_guard`, which `decorate` refuses.
fp16_guard = contextlib.nullcontext

__all__ = [
    "AutoMixedPrecisionLists",
    "CustomOpLists",
    "OptimizerWithMixedPrecision",
    "debugging",
    "decorate",
    "fp16_guard",
]
