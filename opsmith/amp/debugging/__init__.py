"""Which precision each op ran in, and which op first made a NaN or an infinity."""

from opsmith.amp.debugging.checker import TensorCheckerConfig, disable_tensor_checker, enable_tensor_checker
from opsmith.amp.debugging.numerics import DebugMode, NonFiniteError, check_numerics
from opsmith.amp.debugging.statistics import (
    collect_operator_stats,
    disable_operator_stats_collection,
    enable_operator_stats_collection,
)

__all__ = [
    "DebugMode",
    "NonFiniteError",
    "TensorCheckerConfig",
    "check_numerics",
    "collect_operator_stats",
    "disable_operator_stats_collection",
    "disable_tensor_checker",
    "enable_operator_stats_collection",
    "enable_tensor_checker",
]
