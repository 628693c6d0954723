"""What Paddle programs take from its compiled core."""

from __future__ import annotations

__all__ = ["get_low_precision_op_list"]


def get_low_precision_op_list() -> dict[str, str]:
    """This thread's latest operator statistics: for each op, its calls as "float16,bfloat16,float32,other"."""
    from opsmith.amp.debugging.statistics import latest

    return {name: ",".join(map(str, counts)) for name, counts in latest.counts.rows.items()}
