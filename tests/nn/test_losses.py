import itertools

import numpy as np
import pytest

import opsmith
from opsmith import nn, static, to_tensor
from opsmith.nn import functional as F

RNG = np.random.default_rng(0)
LOGITS, LABELS, WEIGHT = RNG.normal(size=(2, 4, 3)), np.array([[0, 3, 1], [1, 2, 3]]), RNG.uniform(0.5, 2, 4)
LOG_SHARES = LOGITS - np.log(np.exp(LOGITS).sum(1, keepdims=True))
ONE_HOT = np.eye(4)[LABELS].transpose(0, 2, 1)


@pytest.mark.parametrize(
    ("soft", "use_softmax", "smoothing", "weighted"), list(itertools.product((0, 1), (1, 0), (0, 0.2), (0, 1)))
)
def test_cross_entropy_options_combine(soft, use_softmax, smoothing, weighted):
    kept, targets = np.ones(LABELS.shape) if soft else LABELS != 3, ONE_HOT * (1 - smoothing) + smoothing / 4
    shares = kept * ((targets * WEIGHT[:, None]).sum(1) if weighted else 1)
    losses = -(targets * LOG_SHARES).sum(1) * shares
    expected = {"none": losses[:, None] if soft else losses, "sum": losses.sum(), "mean": losses.sum() / shares.sum()}
    for reduction, wanted in expected.items():
        weight, ignored = to_tensor(WEIGHT) if weighted else None, -100 if soft else 3
        layer = nn.CrossEntropyLoss(weight, ignored, reduction, bool(soft), 1, bool(use_softmax), smoothing)
        loss = layer(to_tensor(LOGITS if use_softmax else np.exp(LOG_SHARES)), to_tensor(ONE_HOT if soft else LABELS))
        np.testing.assert_allclose(loss.numpy(), wanted, strict=True)


@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.2}, {"use_softmax": False}, {"weight": WEIGHT}])
def test_padding_changes_neither_the_mean_nor_its_gradient(options):
    options = {key: to_tensor(value) if key == "weight" else value for key, value in options.items()}

    def loss_and_gradient(labels):
        x = to_tensor(np.abs(LOGITS[0].T[: len(labels)]), stop_gradient=False)
        loss = F.cross_entropy(x, to_tensor(labels), **options)
        return loss.item(), opsmith.grad(loss, x, create_graph=True)[0].numpy()

    (padded, padded_grad), (plain, plain_grad) = loss_and_gradient([2, -100, -100]), loss_and_gradient([2])
    assert padded == pytest.approx(plain)
    np.testing.assert_allclose(padded_grad, np.pad(plain_grad, [(0, 2), (0, 0)]))
    nothing, no_grad = loss_and_gradient([-100, -100])
    assert nothing == 0 and not no_grad.any()


@pytest.mark.parametrize("bad", [4, -1])
@pytest.mark.parametrize(
    "loss",
    [
        F.cross_entropy,
        F.nll_loss,
        F.softmax_with_cross_entropy,
        lambda x, y: F.cross_entropy(x, y.astype("float32")),
        lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
        lambda x, y: F.cross_entropy(x, y, use_softmax=False),
    ],
)
def test_a_label_out_of_range(loss, bad):
    op = "nll_loss" if loss is F.nll_loss else "cross_entropy"
    with pytest.raises(IndexError, match=f"{op}.*label {bad} is out of range for 4 classes"):
        loss(opsmith.ones([2, 4], "float64"), to_tensor([0, bad]))


@pytest.mark.parametrize("loss", [F.nll_loss, lambda *args, **options: F.cross_entropy(*args, **options, axis=1)])
def test_class_weights_can_be_learned(loss):
    weight = to_tensor(WEIGHT, stop_gradient=False)
    loss(to_tensor(LOG_SHARES), to_tensor(LABELS), weight, reduction="sum").backward()
    np.testing.assert_allclose(weight.grad.numpy(), -(ONE_HOT * LOG_SHARES).sum((0, 2)))


def test_smoothing_in_a_program_with_unknown_sizes():
    def loss(x, y):
        return F.cross_entropy(x, y, to_tensor(WEIGHT), 3, axis=1, label_smoothing=0.2)

    program = static.Program()
    with static.program_guard(program, static.Program()):
        out = loss(static.data("x", [-1, 4, -1], "float64"), static.data("y", [-1, -1], "int64"))
    (result,) = static.Executor().run(program, {"x": LOGITS, "y": LABELS}, [out])
    np.testing.assert_allclose(result, loss(to_tensor(LOGITS), to_tensor(LABELS)).numpy())


def test_impossible_classes_with_no_share_give_no_nan():
    for data, use_softmax in (([[0, -np.inf]], True), ([[1.0, 0]], False)):
        x = to_tensor(np.array(data), stop_gradient=False)
        loss = F.cross_entropy(x, to_tensor([[1.0, 0]], "float64"), soft_label=True, use_softmax=use_softmax)
        loss.backward()
        assert loss.item() == 0 and np.isfinite(x.grad.numpy()).all()


def test_many_classes_keep_their_precision():
    loss = F.cross_entropy(opsmith.full([2, 50_000], 300.0), to_tensor([0, 49_999]))
    assert loss.item() == pytest.approx(np.log(50_000), rel=2e-7)


def test_softmax_with_cross_entropy_keeps_the_axis():
    loss, softmax = F.softmax_with_cross_entropy(to_tensor(LOGITS), to_tensor(LABELS), return_softmax=True, axis=1)
    np.testing.assert_allclose(loss.numpy(), -(ONE_HOT * LOG_SHARES).sum(1, keepdims=True), strict=True)
    np.testing.assert_allclose(softmax.numpy(), np.exp(LOG_SHARES))


def test_pointwise_layers():
    x, y, w = np.array([[0.25, 0.5]]), np.array([[1.0, 0.25]]), np.array([2.0, 3.0])
    p = 1 / (1 + np.exp(-x))
    for layer, expected in [
        (nn.MSELoss("sum"), 0.625),
        (nn.L1Loss(), 0.5),
        (nn.SmoothL1Loss("none", 0.5), [[0.25, 0.03125]]),
        (nn.SmoothL1Loss("none", 0.5, is_huber=False), [[0.5, 0.0625]]),
        (nn.BCELoss(to_tensor(w)), -(w * (y * np.log(x) + (1 - y) * np.log(1 - x))).mean()),
        (nn.BCEWithLogitsLoss(pos_weight=to_tensor(w)), -(w * y * np.log(p) + (1 - y) * np.log(1 - p)).mean()),
        (nn.KLDivLoss("batchmean", log_target=True), (np.exp(y) * (y - x)).sum()),
    ]:
        np.testing.assert_allclose(layer(to_tensor(x), to_tensor(y)).numpy(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.binary_cross_entropy(x * 2, x), r"bce_loss.*outside \[0, 1\]"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x[:, :1]), "same shape"),
        (lambda x: F.cross_entropy(x, x), "label must be integers"),
        (lambda x: F.cross_entropy(x, x[:, :1], soft_label=True), "soft labels must have the shape"),
        (lambda x: F.cross_entropy(x, x, label_smoothing=2), "label_smoothing"),
        (lambda x: F.cross_entropy(x, x, axis=2), "axis 2"),
        (lambda x: nn.MSELoss("batchmean"), "MSELoss: reduction"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call(opsmith.ones([2, 3], "float64"))


@pytest.mark.parametrize("rows", [5, 700])  # a kernel takes a small batch, and a fused body a large one
def test_cross_entropy_is_the_same_in_small_and_large_batches(rows):
    rng = np.random.default_rng(0)
    scores, label = 30 * rng.standard_normal((rows, 67)), rng.integers(0, 67, rows)
    scores[:, 3], label[label == 3], label[1] = -np.inf, 4, -100
    logits = opsmith.to_tensor(scores, "float32", stop_gradient=False)
    loss = opsmith.nn.functional.cross_entropy(logits, opsmith.to_tensor(label))
    loss.backward()
    logs, is_target = scores - np.logaddexp.reduce(scores, 1, keepdims=True), np.arange(67) == label[:, None]
    np.testing.assert_allclose(loss.item(), -logs[is_target].mean(), rtol=1e-6)
    expected = (np.exp(logs) - is_target) * (label >= 0)[:, None]
    np.testing.assert_allclose(logits.grad.numpy() * (rows - 1), expected, atol=1e-5)
