import numpy as np

from tests.conformance.kit import N, T, case, given, record


def unscale(x, scale):
    out = [item / scale.item() for item in x]
    return out, np.array([not all(np.isfinite(item).all() for item in out)])


def update(x, found_infinite, prev_loss_scaling, in_good_steps, in_bad_steps, stop_update, **rule):
    found, scale = found_infinite.item(), prev_loss_scaling
    good, bad = (in_good_steps + 1) * (not found), (in_bad_steps + 1) * found
    if stop_update:
        good, bad = in_good_steps, in_bad_steps
    elif good >= rule["incr_every_n_steps"]:
        scale, good = scale * rule["incr_ratio"], good * 0
    elif bad >= rule["decr_every_n_nan_or_inf"]:
        scale, bad = np.maximum(scale * rule["decr_ratio"], 1), bad * 0
    return x and [np.zeros_like(item) if found else item for item in x], scale, good, bad


def counts(found, scale, good, bad):
    return np.array([found]), given([scale]), np.array([good], "int32"), np.array([bad], "int32"), 3, 2, 4.0, 0.25


record(
    "check_finite_and_unscale_",
    unscale,
    case([T(N), T(2, 3), T()], given([4.0], dtype="float32")),
    case([T(3), given([1.0, np.inf])], given(0.5, dtype="float32")),
    case([given([[np.nan, 2.0]])], given([8.0], dtype="float64")),
)
record(
    "update_loss_scaling_",
    update,
    case([T(N), T(2, 2)], *counts(False, 8.0, 2, 0)),
    case([T(N), given([np.inf, 1.0])], *counts(True, 8.0, 2, 0)),
    case([T(2)], *counts(True, 8.0, 0, 1)),
    case(None, *counts(True, 2.0, 0, 1)),
    case(None, *counts(False, 8.0, 0, 1)),
    case([T(2)], *counts(True, 8.0, 1, 1), True),
)
