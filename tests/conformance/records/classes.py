"""Losses over classes, metrics, and the random activations."""

import math

import numpy as np

from tests.conformance.kit import NONZERO, PROBABILITY, Domain, N, T, case, given, index, record

FEW = {"sizes": (0, 17), "dtypes": ("float16", "float32", "float64")}


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def cross_entropy_with_softmax(input, label, soft_label, use_softmax, ignore_index, axis):
    shares = softmax(input, axis) if use_softmax else input
    if not soft_label:
        classes = np.indices(input.shape)[axis]
        label = (classes == label) & (label != ignore_index)
    return shares, -(label * np.log(shares)).sum(axis, keepdims=True)


record(
    "cross_entropy_with_softmax",
    cross_entropy_with_softmax,
    case(T(N, 5), index(N, 1, below=5)),
    case(T(2, 3, 2), T(2, 3, 2, domain=PROBABILITY), True, axis=1),
    case(T(3, 2, domain=PROBABILITY), np.array([[1, 2]]), False, False, ignore_index=2, axis=0),
    **FEW,
)


def margin_cross_entropy(logits, label, margin1, margin2, margin3, scale):
    rows = np.arange(len(label)), label.ravel()
    logits[rows] = np.cos(margin1 * np.arccos(logits[rows]) + margin2) - margin3
    shares = softmax(logits * scale)
    return shares, -np.log(shares[rows])[:, None]


record(
    "margin_cross_entropy",
    margin_cross_entropy,
    case(T(N, 5, domain=Domain(-0.9, 0.9)), index(N, below=5), margin1=1.25, margin3=0.25, scale=4.0),
    case(given([[1, -1], [0.5, 1]]), np.array([[0], [1]]), margin2=0.0, margin3=0.5, scale=2.0),
    **FEW,
)


def hsigmoid_loss(x, label, w, bias, path, code, num_classes):
    depth = math.ceil(math.log2(num_classes)) if path is None else path.shape[1]
    logits, chosen = np.zeros((len(x), depth)), np.zeros((len(x), depth))
    for row in range(len(x)):
        leaf = label.flat[row] + num_classes
        for step in range(depth):
            node, choice = (leaf // 2 - 1, leaf % 2) if path is None else (path[row, step], code[row, step])
            if node < 0:
                break
            logits[row, step], chosen[row, step] = w[node] @ x[row] + (0 if bias is None else bias.flat[node]), choice
            leaf //= 2
    softplus = np.log1p(np.exp(logits))
    return (softplus - chosen * logits).sum(1, keepdims=True), softplus, None


PATH, CODE = np.array([[0, 2, 1], [1, -1, 2]]), np.array([[1, 0, 1], [1, 1, 1]])
record(
    "hsigmoid_loss",
    hsigmoid_loss,
    case(T(N, 3), index(N, below=6), T(5, 3), T(5, 1), None, None, 6, False),
    case(T(2, 3), np.array([0, 1]), T(3, 3), None, PATH, CODE, 3, False),
    dtypes=("float32", "float64"),
    sizes=(0,),
)


def is_a_sample(out, label, num_classes, num_samples):
    (remapped, sampled), present = out, np.unique(label)
    assert len(set(sampled) & set(range(num_classes))) == len(sampled) == max(num_samples, len(present))
    assert (sampled[: len(present)] == present).all()
    assert (sampled[remapped] == label).all()


record(
    "class_center_sample",
    None,
    case(index(N, below=20), 20, 6),
    case(index(9, below=9, dtype="int32"), 9, 2, fix_seed=True, seed=3),
    check=is_a_sample,
    dtypes=("int64",),
    out_dtype="any",
    sizes=(0, 17),
)
record(
    "identity_loss",
    lambda x, reduction: (np.sum, np.mean, np.copy)[reduction](x),
    *(case(T(N, 2), reduction) for reduction in range(3)),
    sizes=(1, 17),
    dtypes=FEW["dtypes"],
)


def accuracy(indices, label):
    correct = sum(wanted in row for wanted, row in zip(label.ravel(), indices, strict=True))
    return np.float32(correct / max(len(label), 1)), np.int32(correct), np.int32(len(label))


record(
    "accuracy",
    accuracy,
    case(T(N, 2, dtype="float32"), index(N, 2, below=3, checked=False), index(N, 1, below=3, checked=False)),
    dtypes=("int64",),
    sizes=(0, 17),
)


def auc(x, label, stat_pos, stat_neg, ins_tag_weight, num_thresholds, slide_steps):
    samples, bins = [], num_thresholds + 1
    for state, is_counted in ((stat_pos, label > 0), (stat_neg, label == 0)):
        chances = x[is_counted.ravel(), -1] if ins_tag_weight is None or ins_tag_weight[0] else x[:0, 0]
        counts = np.bincount((chances * num_thresholds).astype(int), minlength=bins)
        rows = state[: (slide_steps + 1) * bins].reshape(-1, bins)
        if slide_steps:
            oldest = state[-1] % slide_steps
            rows[-1] -= rows[oldest]
            rows[oldest], state[-1] = counts, state[-1] + 1
        rows[-1] += counts
        samples.append(np.repeat(np.arange(bins), rows[-1]))
    pairs = np.sign(np.subtract.outer(*samples))
    return np.array((pairs.mean() + 1) / 2 if pairs.size else 0.0), stat_pos, stat_neg


CHANCES = T(N, 2, domain=PROBABILITY, dtype="float32"), index(N, 1, below=2, checked=False)
WINDOWS = np.array([0, 1, 2, 1, 0, 3, 1, 1, 5, 3]), np.array([2, 1, 0, 1, 1, 0, 3, 2, 0, 3])
record(
    "auc",
    auc,
    case(*CHANCES, np.zeros(8, int), np.zeros(8, int), None, "ROC", 7, 0),
    case(*CHANCES, *WINDOWS, None, "ROC", 2, 2),
    case(*CHANCES, *WINDOWS, given([0], "float32"), "ROC", 2, 2),
    out_dtype="float64",
    sizes=(0, 17),
)


def has_slopes_in_range(out, x, lower, upper, is_test):
    slopes = out[x < 0] / x[x < 0]
    lower, upper = [(lower + upper) / 2] * 2 if is_test else (lower, upper)
    assert (out[x >= 0] == x[x >= 0]).all()
    assert ((slopes > lower * 0.99) & (slopes < upper * 1.01)).all()
    assert len(slopes) < 100 or (np.ptp(slopes) > (upper - lower) * 0.9)


RANDOM = FEW | {"skip": {"gradient": "each call draws anew; tests/nn/test_activations.py checks it"}}
record(
    "rrelu",
    None,
    case(T(N, domain=NONZERO)).no_grad(),
    case(T(400, domain=NONZERO), 0.5, 0.75).no_grad(),
    case(T(5, domain=NONZERO), is_test=True),
    check=has_slopes_in_range,
    **FEW,
)


def follows_the_softmax(out, x, hard, axis):
    np.testing.assert_allclose(out.sum(axis), 1, 2e-3)
    if hard:
        assert set(out.flat) == {0, 1}
        np.testing.assert_allclose(out.mean(1), softmax(x[:, 0]), atol=0.04)


record(
    "gumbel_softmax",
    None,
    case(T(N, 4), 0.5).no_grad(),
    case(given(np.repeat([[0], [1], [2]], 3000, 1)), hard=True, axis=0).no_grad(),
    check=follows_the_softmax,
    **RANDOM,
)
record(
    "glu",
    lambda x, axis: np.split(x, 2, axis)[0] / (1 + np.exp(-np.split(x, 2, axis)[1])),
    case(T(N, 6)),
    case(given([[1, 2, 3], [0, 200, -200]]), 0),
    **FEW,
)
record("fused_softmax_mask", lambda x, mask: softmax(x + mask), case(T(N, 2, 3, 4), T(N, 1, 3, 4)), **FEW)
record(
    "fused_softmax_mask_upper_triangle",
    lambda X: softmax(np.where(np.tri(4), X, -np.inf)),
    case(T(N, 2, 4, 4)),
    **FEW,
)
