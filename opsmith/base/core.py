"""What Paddle programs take from its compiled core."""

from __future__ import annotations

from opsmith.runtime import dtypes

__all__ = ["VarDesc", "get_low_precision_op_list"]


class VarDesc:
    class VarType:
        """The dtypes, as Paddle's older IR names them."""

        BOOL, UINT8 = dtypes.bool_, dtypes.uint8
        INT8, INT16, INT32, INT64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
        BF16, FP16, FP32, FP64 = dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.float64
        COMPLEX64, COMPLEX128 = dtypes.complex64, dtypes.complex128


def get_low_precision_op_list() -> dict[str, str]:
    """This thread's latest operator statistics: for each op, its calls as "float16,bfloat16,float32,other"."""
    from opsmith.amp.debugging.statistics import latest

    return {name: ",".join(map(str, counts)) for name, counts in latest.counts.rows.items()}
