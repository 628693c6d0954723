"""The margin and likelihood losses, those over many classes, the metrics, and the rarer activations."""

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, compare_function, find, observe, rounds
from tests.peers.test_nn import observe_layer


def reduced(d, **options):
    return d.some(reduction=d.pick("mean", "sum", "none"), **options)


def signs(d, shape):
    return Fixed((d.ints(shape, 0, 1) * 2 - 1).astype(d.dtype))


def triple(d):
    return [d.floats([4, 5]) for _ in range(3)]


def listed_classes(d):
    return np.array([[*d.rng.permutation(5)[:count], -1, *d.ints([4 - count], -1, 4)] for count in (1, 0, 3, 4)])


def hsigmoid_loss(d):
    tree = {"path_table": np.array([[0, 2, 1], [1, -1, -1], [3, 0, -1]]), "path_code": d.ints([3, 3], 0, 1)}
    weights = d.floats([4, 2]), d.floats([4, 1])
    return call(d.floats([3, 2]), d.ints([3, 1], 0, 4), 5, *weights, **(tree if d.flag() else {}))


def adaptive_log_softmax_with_loss(d):
    d.dtype = "float32"
    tails = [[d.floats([3, 2]), d.floats([2, size])] for size in (2, 3)]
    label = d.rng.permutation(np.array([0, 1, 2, 3, 4, 6]))
    return call(d.floats([6, 3]), label, d.floats([3, 4]), tails, [2, 4, 7], **d.some(head_bias=d.floats([4])))


def npair_loss(d):
    d.dtype = "float32"
    return call(d.floats([4, 3]), d.floats([4, 3]), d.ints([4], 0, 2), **d.some(l2_reg=0.5))


# Those with a layer, which takes the keywords.
LOSSES = {
    "cosine_embedding_loss": lambda d: call(*triple(d)[:2], signs(d, [4]), **reduced(d, margin=-0.25)),
    # Paddle gives the variance no gradient.
    "gaussian_nll_loss": lambda d: call(
        *triple(d)[:2], Fixed(d.floats(d.pick([4, 5], [4, 1], [4]), 0.1, 2)), **reduced(d, full=True, epsilon=0.5)
    ),
    "hinge_embedding_loss": lambda d: call(d.floats([4, 5]), signs(d, [4, 5]), **reduced(d, margin=0.5)),
    "margin_ranking_loss": lambda d: call(*triple(d)[:2], signs(d, [4, 5]), **reduced(d, margin=0.5)),
    "multi_label_margin_loss": lambda d: call(d.floats([4, 5]), listed_classes(d), **reduced(d)),
    "multi_label_soft_margin_loss": lambda d: call(
        d.floats([4, 5]), d.floats([4, 5], 0, 1), **reduced(d, weight=Fixed(d.floats([5])))
    ),
    "multi_margin_loss": lambda d: call(
        d.floats([4, 4]), d.ints([4], 0, 3, "int32"), **reduced(d, p=2, margin=0.5, weight=Fixed(d.floats([4])))
    ),
    "poisson_nll_loss": lambda d: call(
        d.floats([4, 5], 0.1, 2), d.floats([4, 5], 0.1, 4), **reduced(d, log_input=False, full=True, epsilon=0.25)
    ),
    "soft_margin_loss": lambda d: call(d.floats([4, 5]), signs(d, [4, 5]), **reduced(d)),
    "triplet_margin_loss": lambda d: call(*triple(d), **reduced(d, margin=2.0, p=3.0, epsilon=0.125, swap=True)),
    "triplet_margin_with_distance_loss": lambda d: call(
        *triple(d), **reduced(d, distance_function=lambda a, b: (a - b).abs().sum(1), margin=2.0, swap=True)
    ),
    "pairwise_distance": lambda d: call(*triple(d)[:2], **d.some(p=d.pick(1.0, np.inf), epsilon=0.25, keepdim=True)),
    "cosine_similarity": lambda d: call(*triple(d)[:2], **d.some(axis=0)),
    "glu": lambda d: call(d.floats([2, 6]), **d.some(axis=0)),
}
FUNCTIONS = {f"nn.functional.{name}": draw for name, draw in LOSSES.items()} | {
    "nn.functional.adaptive_log_softmax_with_loss": adaptive_log_softmax_with_loss,
    "nn.functional.dice_loss": lambda d: call(d.floats([2, 3, 4], 0, 1).astype("float32"), d.ints([2, 3, 1], 0, 3)),
    "nn.functional.hsigmoid_loss": hsigmoid_loss,
    "nn.functional.npair_loss": npair_loss,
    "nn.functional.rrelu": lambda d: call(Fixed(d.floats([9])), **d.some(lower=0.25, upper=0.5), training=False),
    "nn.functional.sigmoid_focal_loss": lambda d: call(
        d.floats([4, 5]),
        Fixed(d.floats([4, 5], 0, 1)),
        **reduced(d, normalizer=d.floats([1], 1, 2), alpha=0.75, gamma=0.5),
    ),
    "nn.functional.softmax_": lambda d: call(Fixed(d.floats([2, 3])), **d.some(axis=0)),
    "nn.functional.class_center_sample": lambda d: call(d.rng.permutation(9)[:6].repeat(2), 9, 4),
    "incubate.identity_loss": lambda d: call(d.floats([2, 3]), d.pick(0, 1, 2, "sum", "Mean", "none")),
    "incubate.softmax_mask_fuse": lambda d: call(d.floats([2, 2, 4, 32]), Fixed(d.floats([2, 1, 4, 32]))),
    "_C_ops.cross_entropy_with_softmax": lambda d: call(
        Fixed(d.floats([2, 3, 2], 0.1, 1)),
        *d.pick((d.ints([2, 1, 2], 0, 2), False), (Fixed(d.floats([2, 3, 2], 0, 1)), True)),
        *(d.flag(), True, 1, 1),
    ),
    "_C_ops.accuracy": lambda d: call(Fixed(d.floats([9, 2])), d.ints([9, 2], 0, 3), d.ints([9, 1], 0, 3)),
    "_C_ops.auc": lambda d: call(
        Fixed(d.floats([9, 2], 0, 1).astype("float32")),
        d.ints([9, 1], 0, 1),
        *d.pick(
            (d.ints([1, 8], 0, 2), d.ints([1, 8], 0, 2), None, "ROC", 7, 0),
            (np.zeros(25, int), np.zeros(25, int), None, "ROC", 7, 2),
        ),
    ),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_function(path):
    compare_function(path, FUNCTIONS[path], 8)


@pytest.mark.parametrize("function", LOSSES)
def test_layer(function):
    name = function.title().replace("_", "").replace("Nll", "NLL").replace("Glu", "GLU")
    for d in rounds(name, 4):
        inputs, options = LOSSES[function](d)
        options.pop("distance_function", None)  # Paddle's layer does not pass it on

        def run(library, inputs=inputs, options=options):
            given = {key: library.to_tensor(v.array) if isinstance(v, Fixed) else v for key, v in options.items()}
            return observe(library, find(library.nn, name)(**given), call(*inputs))

        compare(name, [options, inputs], run)


def test_layers_with_a_shape_or_a_state():
    x = np.random.default_rng(0).normal(size=(4, 6, 2)).astype("float32")
    for name, arguments, inputs in [
        ("Softmax2D", [], [x]),
        ("Unflatten", [1, [3, -1]], [x]),
        ("HSigmoidLoss", [2, 6], [x[:, 0], np.array([[0], [5], [2], [3]])]),
    ]:

        def run(library, name=name, arguments=arguments, inputs=inputs):
            return observe_layer(library, find(library.nn, name)(*arguments), inputs)

        compare(name, arguments, run)
