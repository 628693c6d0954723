"""An `@arraywise` function as an op: its body is traced into a program, which gives its metas and its launches."""

from opsmith.runtime.ir.arraywise.inference import infer_outputs
from opsmith.runtime.ir.arraywise.lowering import lower_body, lower_op

__all__ = ["infer_outputs", "lower_body", "lower_op"]
