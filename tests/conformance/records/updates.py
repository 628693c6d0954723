"""The optimizer ops of ops/optimizers.yaml."""

import numpy as np

from tests.conformance.kit import DTYPE, NONZERO, POSITIVE, N, T, case, given, record
from tests.conformance.records.optimizers import HALVES, RATE, current, one, state

SOME = {"dtypes": ("float32", "float64", "float16"), "sizes": (0, 1, 17)}


def ftrl(param, squared_accumulator, linear_accumulator, grad, learning_rate, l1, l2, lr_power):
    squares = squared_accumulator + grad**2
    linear = linear_accumulator + grad - (squares**-lr_power - squared_accumulator**-lr_power) / learning_rate * param
    shrunk = np.sign(linear) * np.maximum(np.abs(linear) - l1, 0)
    return -shrunk / (squares**-lr_power / learning_rate + 2 * l2), squares, linear


def decayed_adagrad(param, grad, moment, learning_rate, decay, epsilon):
    moment = decay * moment + (1 - decay) * grad**2
    return param - learning_rate * grad / (np.sqrt(moment) + epsilon), moment


def clipped(x, max_norm):
    return x / max(1, np.linalg.norm(x) / max_norm)


def is_noisy_descent(out, param, grad, learning_rate, clip, batch_size, sigma):
    noise = (param - out) / learning_rate - clipped(grad, clip)
    return abs(noise.std() - sigma / batch_size) < 0.1 * sigma + 1e-4 and abs(noise.mean()) < 0.1 * sigma + 1e-4


def dgc_clip(x, current_step, max_norm, rampup_begin_step):
    return clipped(x, max_norm) if 0 <= rampup_begin_step <= current_step else x


def dgc_momentum(param, grad, velocity, learning_rate, master_param, current_step_tensor, nranks_tensor, mu, **rest):
    param = param if master_param is None else current(param, master_param)
    if rest["rampup_begin_step"] >= 0:
        direction = grad = grad / nranks_tensor
        if current_step_tensor < rest["rampup_begin_step"]:
            velocity = mu * velocity + grad
            direction = grad + mu * velocity if rest["use_nesterov"] else velocity
        param = param - learning_rate * direction
    return param, velocity, None if master_param is None else param, grad


def dgc(step, begin, master=None, **options):
    tensors = T(N), T(N), state([N]), RATE, master, one(step), one(2.0)
    return case(*tensors, 0.5, rampup_begin_step=begin, multi_precision=master is not None, **options)


def fused_adam(params, grads, learning_rate, moments1, moments2, beta1_pows, beta2_pows, skip_update, **rule):
    beta1, beta2, rate = rule["beta1"], rule["beta2"], learning_rate.item()
    for at, grad in enumerate([] if skip_update else grads):
        moments1[at] = beta1 * moments1[at] + (1 - beta1) * grad
        moments2[at] = beta2 * moments2[at] + (1 - beta2) * grad**2
        root = np.sqrt(moments2[at] / (1 - beta2_pows[at].item())) + rule["epsilon"]
        decay = rule["weight_decay"] * rule["use_adamw"] * params[at]
        params[at] = params[at] - rate * (moments1[at] / (1 - beta1_pows[at].item()) / root + decay)
        beta1_pows[at], beta2_pows[at] = beta1_pows[at] * beta1, beta2_pows[at] * beta2
    return params, moments1, moments2, None, beta1_pows, beta2_pows, None


def fused(use_adamw, skip=None):
    shapes = [(N,), (2, 3)]
    params, grads = ([T(*shape) for shape in shapes] for _ in range(2))
    moments = ([state(shape, domain) for shape in shapes] for domain in (NONZERO, POSITIVE))
    powers = ([one(value), one(value)] for value in (0.5, 0.75))
    return case(
        params, grads, RATE, *moments, None, *powers, None, skip, 0.5, 0.75, 0.01, 64, 0.25, use_adamw, False, False
    )


def accumulate(param, in_sum_1, in_sum_2, in_sum_3, in_num_accumulates, in_old_num_accumulates, in_num_updates, **rule):
    first, second, third = in_sum_1 + param, in_sum_2, in_sum_3
    count, old, updates = in_num_accumulates + 1, in_old_num_accumulates, in_num_updates + 1
    if updates % 16384 == 0:
        first, second = 0 * first, first + second
    window = min(rule["max_average_window"], int(updates.item() * rule["average_window"]))
    if count >= max(window, rule["min_average_window"]):
        first, second, third, count, old = 0 * first, 0 * first, first + second, 0 * count, count
    return first, second, third, count, old, updates


def sums(count, updates, *window):
    return case(T(N), state([N]), state([N]), state([N]), *(np.array([n]) for n in (count, 7, updates)), *window)


def lookahead(param, slow, phase, alpha, k):
    slow, phase = slow if phase else param, phase % k + 1
    return (slow + alpha * (param - slow),) * 2 + (phase,) if phase == k else (param, slow, phase)


def coalesce(input, copy_data, constant, use_align, align_size, size_of_dtype):
    step = align_size // size_of_dtype if use_align else 1
    parts = [x if copy_data else np.full_like(x, constant) for x in input]
    return parts, np.concatenate([np.pad(x.ravel(), (0, -x.size % step), constant_values=constant) for x in parts])


record(
    "ftrl",
    ftrl,
    case(T(N), state([N], POSITIVE), state([N]), T(N), one(0.5), 0.5, 0.25),
    case(T(2, 3), state([2, 3], POSITIVE), state([2, 3]), T(2, 3), one(0.5), lr_power=-0.25),
    tolerance=10,
    **SOME,
)
record("decayed_adagrad", decayed_adagrad, case(T(N), T(N), state([N], POSITIVE), RATE, 0.75, 0.01), **SOME)
record(
    "dpsgd",
    None,
    case(T(500), T(500), given([0.5]), 2.0, 2.0, 1.0, 7),
    case(T(2, 3), T(2, 3), given([0.5]), 0.5, sigma=0.0),
    check=is_noisy_descent,
    dtypes=("float32",),
)
record(
    "dgc_clip_by_norm",
    dgc_clip,
    *(case(T(N, 2), one(4.0), 0.5, begin) for begin in (4.0, 5.0, -1.0)),
    dtypes=("float32",),
    sizes=(0, 17),
)
record(
    "dgc_momentum",
    dgc_momentum,
    dgc(3.0, 4.0, use_nesterov=True),
    dgc(4.0, 4.0),
    dgc(4.0, -1.0),
    dgc(3.0, 4.0, state([N])).only(*HALVES),
    **SOME,
)
record("fused_adam_", fused_adam, fused(True), fused(False), fused(True, np.array([True])), **SOME)
record(
    "average_accumulates_",
    accumulate,
    sums(2, 20, 0.25, 9, 2),
    sums(4, 20, 0.25, 9, 2),
    sums(2, 16383, 0.25, 9, 2),
    sums(8, 16383, 0.25, 9, 2),
    dtypes=("float32",),
    sizes=(0, 17),
)
record("lookahead_", lookahead, *(case(T(N), state([N]), one(phase), 0.25, 3) for phase in (2.0, 0.0, 3.0)), **SOME)
record(
    "coalesce_tensor",
    coalesce,
    case([T(2, 3), T(5), T()], DTYPE, True, align_size=16, size_of_dtype=4),
    case([T(2, 3), T(5)], DTYPE, set_constant=True, constant=1.5, use_align=False),
    dtypes=("float32",),
    skip={"aliasing": "its outputs are views of each other", "program": "it needs known shapes"},
)
