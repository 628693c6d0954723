"""The norms other than layer_norm, rms_norm and batch_norm."""

import numpy as np

from tests.conformance.kit import POSITIVE, WIDE, Domain, N, T, case, given, record


def group_norm(x, scale, bias, epsilon, groups=-1, data_format="NCHW"):
    axis = 1 if data_format[1] == "C" else -1
    x = np.moveaxis(x, axis, 1)
    out, members = np.empty_like(x), 1 if groups == -1 else x.shape[1] // groups
    for sample, c in np.ndindex(x.shape[:2] if x.size else (0, 0)):
        group = x[sample, c - c % members :][:members]
        standard = (x[sample, c] - group.mean()) / np.sqrt(group.var() + epsilon)
        out[sample, c] = standard * (1 if scale is None else scale[c]) + (0 if bias is None else bias[c])
    return np.moveaxis(out, 1, axis)


record(
    "group_norm",
    lambda x, scale, bias, epsilon, groups, data_format: group_norm(x, scale, bias, epsilon, groups, data_format),
    case(T(2, 4, N, 3), T(4, dtype=WIDE), T(4, dtype=WIDE), 0.1, 2),
    case(T(2, N, 6), T(6), T(6), 0.1, 3, "NLC"),
    case(T(1, 2, 37), None, None, groups=1),
    case(T(2, 9, 34), T(34), None, data_format="NLC"),
    case(T(3, 531, 18), T(18), T(18), groups=3, data_format="NLC"),
    sizes=(0, 1, 17, 700),
)
record(
    "instance_norm",
    lambda x, scale, bias, epsilon: group_norm(x, scale, bias, epsilon),
    case(T(N, 2, 3, 3), T(2), T(2)),
    sizes=(0, 1, 17),
)


def local_response_norm(x, size, alpha, beta, k, data_format):
    axis = 1 if data_format[1] == "C" else -1
    x = np.moveaxis(x, axis, 0)
    out = np.empty_like(x)
    for c in range(len(x)):
        out[c] = x[c] / (k + alpha * (x[max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(0) / size) ** beta
    return np.moveaxis(out, 0, axis)


record(
    "local_response_norm",
    local_response_norm,
    case(T(N, 5, 3), 3, 0.5),
    case(T(1, 2, 2, 3), 4, 0.3, 0.6, 2.0, "NHWC"),
    dtypes=("float32", "float64"),
    sizes=(0, 17),
)


def spectral_norm(weight, u, v, dim, power_iters):
    matrix = np.moveaxis(weight, dim, 0).reshape(u.size, v.size)
    return weight / (np.linalg.norm(matrix, 2) if power_iters else u @ matrix @ v)


record(
    "spectral_norm",
    spectral_norm,
    case(T(2, 3, 2, domain=POSITIVE), given([1, 0.5, 0.2], grad=False), given([0.1, 0.3, 1, 2], grad=False), 1, 0),
    case(given([[9, 9.5], [9.1, 9.3]]), given([1, 1], grad=False), given([1, 1], grad=False), 0, 3).no_grad(),
)
record("sum_over_ranks", lambda x: x, case(T(N)), dtypes=("float32", "float64"))


def moved(x, mean, variance, scale, bias, momentum, epsilon, is_test=False):
    """Of a batch with the channels last."""
    rows = x.reshape(-1, x.shape[-1])
    center, spread = (mean, variance) if is_test or not x.size else (rows.mean(0), rows.var(0))
    inverse = 1 / np.sqrt(spread + epsilon)
    running = momentum * mean + (1 - momentum) * center, momentum * variance + (1 - momentum) * spread
    return (x - center) * inverse * scale + bias, *running, center, inverse, mean[:0]


def sync_batch_norm(x, mean, variance, scale, bias, momentum, epsilon, is_test, trainable_statistics):
    return moved(x, mean, variance, scale, bias, momentum, epsilon, is_test and not trainable_statistics)


def batch_norm_relu(x, mean, variance, scale, bias, momentum, epsilon, **rest):
    out, *statistics = moved(x, mean, variance, scale, bias, momentum, epsilon)
    return np.maximum(out + rest.get("z", 0), 0), *statistics


RUNNING = T(2, dtype=WIDE, grad=False), T(2, dtype=WIDE, domain=POSITIVE, grad=False)
WEIGHTS = T(2, dtype=WIDE, domain=Domain(0.1, 0.3)), given([2.5, -2.5], WIDE)  # clear of the kink
FEW = {"differentiated": 1, "sizes": (0, 17), "dtypes": ("float16", "float32", "float64")}
record(
    "sync_batch_norm_",
    sync_batch_norm,
    case(T(N, 3, 2), *RUNNING, *WEIGHTS, False, 0.75, 0.1, "NLC", False, False),
    case(T(3, 3, 2), *RUNNING, *WEIGHTS, True, 0.75, 0.1, "NLC", False, False),
    case(T(3, 3, 2), *RUNNING, *WEIGHTS, True, 0.75, 0.1, "NLC", False, True),
    **FEW,
)
record("fused_batch_norm_act", batch_norm_relu, case(T(N, 3, 2), *WEIGHTS, *RUNNING, 0.75, 0.1, "relu"), **FEW)
record(
    "fused_bn_add_activation",
    batch_norm_relu,
    case(T(N, 3, 2), T(N, 3, 2, domain=Domain(-1, 1)), *WEIGHTS, *RUNNING, 0.75, 0.1, "relu"),
    **FEW,
)
