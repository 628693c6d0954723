import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import nn
from opsmith.nn import functional as F
from opsmith.static import InputSpec

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.1, 0.9, (2, 4, 16)).astype("float32")
LABEL = np.array([0, 7, 3, 2])
t = opsmith.to_tensor


def test_adaptive_log_softmax_agrees_with_itself_and_trains_its_clusters():
    layer = nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5, 8], div_value=2.0, head_bias=True)
    out, loss = layer(t(X), t(LABEL))
    table = layer.log_prob(t(X)).numpy()
    assert_allclose(np.exp(table).sum(1), 1, rtol=1e-5)
    assert_allclose(out.numpy(), table[np.arange(4), LABEL], rtol=1e-5)
    assert_array_equal(layer.predict(t(X)).numpy(), table.argmax(1))
    loss.backward()
    assert [bool(p.grad.any()) for p in layer.parameters()] == [True] * 6 + [False] * 2  # no label is 8


def test_the_variance_of_gaussian_nll_loss_is_learned():
    variance = t([0.0, 2.0], stop_gradient=False)
    F.gaussian_nll_loss(t([1.0, 1.0]), t([0.0, 0.0]), variance, epsilon=0.5, reduction="sum").backward()
    assert_allclose(variance.grad.numpy(), [-1, 0.125])


def test_multi_margin_loss_weighs_a_row_by_its_label():
    plain, weighted = (F.multi_margin_loss(t(X), t(LABEL), weight=w, reduction="none") for w in (None, t(Y[0])))
    assert_allclose(weighted.numpy(), plain.numpy() * Y[0, LABEL], rtol=1e-6)


def test_large_logits_give_finite_losses_and_gradients():
    x = t([200.0, -200.0], stop_gradient=False)
    loss = F.soft_margin_loss(x, t([-1, -1])) + F.sigmoid_focal_loss(x, t([1.0, 1.0]), gamma=0.5)
    loss.backward()
    assert_allclose([float(loss), *x.grad.numpy()], [150, 0.5, -0.25])


def test_losses_are_traced_with_free_sizes():
    adaptive = nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5], div_value=2.0)

    def losses(x, y, label):
        column = label.unsqueeze(1)
        return [
            adaptive(x, label)[1],
            F.dice_loss(x, column),
            F.gaussian_nll_loss(x, y, y),
            F.margin_cross_entropy(x, label, scale=2.0),
            F.multi_label_margin_loss(x, column),
            F.multi_margin_loss(x, label),
            F.npair_loss(x, y, label),
            F.triplet_margin_with_distance_loss(x, y, x * y),
        ]

    traced = opsmith.jit.to_static(losses, [InputSpec([None, 16])] * 2 + [InputSpec([None], "int64")])
    assert_allclose(*([float(loss) for loss in run(t(X), t(Y), t(LABEL))] for run in (traced, losses)), rtol=1e-5)


@pytest.mark.parametrize(
    ("error", "message", "run"),
    [
        (IndexError, "margin_cross_entropy", lambda: F.margin_cross_entropy(t(X), t(-LABEL))),
        (IndexError, "hsigmoid_loss", lambda: F.hsigmoid_loss(t(X), t(-LABEL), 9, t(np.vstack([X, Y])))),
        (IndexError, "class_center_sample", lambda: F.class_center_sample(t(-LABEL), 9, 4)),
        (IndexError, "out of range", lambda: F.multi_margin_loss(t(X), t(-LABEL))),
        (ValueError, "cannot be negative", lambda: F.gaussian_nll_loss(t(X), t(Y), t(-Y))),
        (ValueError, "one shape", lambda: F.soft_margin_loss(t(X), t(Y[:, :1]))),
        (ValueError, "reduction", lambda: F.poisson_nll_loss(t(X), t(Y), reduction="max")),
        (ValueError, "rising integers", lambda: nn.AdaptiveLogSoftmaxWithLoss(4, 9, [5, 9])),
    ],
)
def test_bad_input_is_refused(error, message, run):
    with pytest.raises(error, match=message):
        run()
