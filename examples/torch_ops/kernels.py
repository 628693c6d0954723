import math

from opsmith.runtime import elementwise


@elementwise
def snake(x: float, a: float) -> float:
    return x + math.sin(a * x) ** 2 / a


@elementwise
def lion(
    param: float, grad: float, learning_rate: float, moment: float, beta1: float, beta2: float, weight_decay: float
) -> tuple[float, float]:
    mixed = beta1 * moment + (1 - beta1) * grad
    sign = 1.0 if mixed > 0 else -1.0 if mixed < 0 else 0.0
    return param - learning_rate * (sign + weight_decay * param), beta2 * moment + (1 - beta2) * grad
