"""Losses, and the softmax of attention."""

import numpy as np

from tests.conformance.kit import POSITIVE, PROBABILITY, Domain, N, T, case, given, index, record


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def nll_loss(input, label, weight, ignore_index, reduction, axis):
    table = np.moveaxis(input, axis, -1).reshape(-1, input.shape[axis])
    kept = label.ravel() != ignore_index
    targets = np.where(kept, label.ravel(), 0)
    shares = kept * (1.0 if weight is None else weight[targets])
    losses = -table[np.arange(label.size), targets] * shares
    if reduction == "mean":
        return losses.sum() / (shares.sum() or 1) if label.size else np.array(np.nan)
    return losses.sum() if reduction == "sum" else losses.reshape(label.shape)


def cross_entropy(logits, label, weight, ignore_index, reduction):
    return nll_loss(log_softmax(logits), label, weight, ignore_index, reduction, -1)


WEIGHT = T(5, domain=POSITIVE, grad=False)
CLASS_CASES = (
    case(T(N, 5), index(N, below=5), None),
    case(T(N, 5), index(N, 1, below=5, dtype="int32"), WEIGHT, 2, "none"),
    case(T(4, 5), np.array([1, -100, 4, 0]), None),
    case(T(4, 5), np.array([1, 2, 4, 2]), None, 2),
    case(T(4, 5), np.array([1, -100, 4, 0]), WEIGHT),
    case(T(2, 5), np.array([3, 3]), None, 3),
    case(T(2, 37), index(2, below=37), None, reduction="sum"),
)
record("cross_entropy", cross_entropy, *CLASS_CASES, case(T(2, 3, 4), index(2, 3, below=4), None))
record(
    "nll_loss",
    nll_loss,
    *CLASS_CASES,
    case(T(2, 5, 3), index(2, 3, below=5), WEIGHT, reduction="none"),
    case(T(5, 2), index(1, 2, below=5), None, axis=0),
)
record(
    "cross_entropy_terms",
    lambda input, label, log_input: np.where(label == 0, 0, -label * (input if log_input else np.log(input))),
    case(T(N, 3), T(N, 1)),
    case(T(N, domain=PROBABILITY), T(N), False),
    case(given([-np.inf, -1]), given([0, 1])).no_grad(),
)
record(
    "kl_terms",
    lambda input, label, log_target: (
        np.exp(label) * (label - input) if log_target else np.where(label > 0, label * (np.log(label) - input), 0)
    ),
    case(T(N), T(N, domain=POSITIVE)),
    case(T(N, 2), T(N, 2), True),
    case(given([-np.inf, 1]), given([0, -1])).no_grad(),
)
record("squared_error", lambda input, label: (input - label) ** 2, case(T(N), T(N)), case(T(2, 3), T(3)))
record(
    "huber_loss",
    lambda input, label, delta: np.where(
        abs(input - label) <= delta, (input - label) ** 2 / 2, delta * (abs(input - label) - delta / 2)
    ),
    case(T(N, domain=Domain(-3, -1)), T(N, domain=Domain(1, 2))),
    case(given([0.25, -0.25, 2, -3, 1]), given([0, 0, 0.5, 1, 1]), 0.5),
)
record(
    "bce_loss",
    lambda input, label: -label * np.log(input).clip(-100) - (1 - label) * np.log1p(-input).clip(-100),
    case(T(N, domain=PROBABILITY), T(N, domain=PROBABILITY)),
    case(given([0, 0, 1, 1]), given([0, 1, 0, 1])).no_grad(),
)
record(
    "bce_with_logits",
    lambda logit, label, pos_weight: (
        (1 - label) * np.logaddexp(0, logit)
        + label * np.logaddexp(0, -logit) * (1 if pos_weight is None else pos_weight)
    ),
    case(T(N), T(N, domain=PROBABILITY), None),
    case(T(N, 2), T(N, 2, domain=PROBABILITY), T(2, domain=POSITIVE)),
    case(given([0, 200, -200]), given([0.25, 0.5, 1]), None),
)


def masked_softmax(x, mask, is_causal):
    seen = (np.tri(*x.shape[-2:], dtype=bool) | (not is_causal)) & (True if mask is None else mask)
    shares = np.exp(x) * seen
    total = shares.sum(-1, keepdims=True)
    return shares / np.where(total == 0, 1, total)


record(
    "masked_softmax",
    masked_softmax,
    case(T(N, 3, 4), None, True),
    case(T(3, N), None),
    case(T(2, 3, 2), np.array([[True, False], [False, False], [True, True]])),
    case(T(19, 18), np.arange(18) % 3 > 0, True),
    case(given([[-np.inf, -np.inf], [-np.inf, 0]]), None).no_grad(),
)
