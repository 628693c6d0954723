"""PyTorch's names for dtypes."""

from opsmith.runtime import dtypes

half, float, double = dtypes.float16, dtypes.float32, dtypes.float64
cfloat, cdouble = dtypes.complex64, dtypes.complex128
