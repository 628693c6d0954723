"""Plain gradient descent."""

from __future__ import annotations

from opsmith.kernels.optimizers.checks import check_update
from opsmith.runtime import Meta, elementwise, infer_meta


@infer_meta
def SgdInferMeta(param: Meta, grad: Meta, master_param: Meta | None, multi_precision: bool) -> None:
    check_update(param, master_param, multi_precision, grad=grad)


@elementwise
def sgd(param: float, learning_rate: float, grad: float, master_param: float | None) -> tuple[float, float]:
    value = (param if master_param is None else master_param) - learning_rate * grad
    return value, value
