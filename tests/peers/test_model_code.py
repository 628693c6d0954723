"""Initializers, metrics, model summaries, LBFGS, Jacobians and Hessians."""

import numpy as np
import pytest

from tests.peers.harness import LIBRARIES, Dice, flattened, paddle

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct")  # from inside Paddle's LBFGS


def assert_same(run, tolerance=1e-6):
    ours, theirs = (flattened(run(library)) for library in LIBRARIES)
    for a, b in zip(ours, theirs, strict=True):
        a, b = (x.numpy() if hasattr(x, "numpy") else np.asarray(x) for x in (a, b))
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Bilinear", (), [2, 1, 4, 4]),
        ("Bilinear", (), [1, 2, 5, 5]),
        ("Dirac", (2,), [6, 2, 3, 4]),
        ("Dirac", (), [2, 3, 3]),
        ("Assign", ([1.0, 2.0],), [1, 2]),
        ("NumpyArrayInitializer", (np.ones(3, "float32"),), [2, 2]),
    ],
)
def test_initializers(name, arguments, shape):
    def run(library):
        initializer = getattr(library.nn.initializer, name)(*arguments)
        return library.create_parameter(shape, "float32", default_initializer=initializer)

    assert_same(run)


def test_metrics():
    def run(library):
        dice, metric, seen = Dice("metrics", 1), library.metric, []
        top, binary, auc = metric.Accuracy((1, 3)), [metric.Precision(), metric.Recall()], metric.Auc("ROC", 7)
        for form in (lambda ids: ids, lambda ids: ids[:, None], lambda ids: np.eye(5)[ids]):
            scores, ids = library.to_tensor(dice.floats([20, 5])), dice.ints([20], 0, 4)
            seen.append(top.update(top.compute(scores, library.to_tensor(form(ids)))))
            seen.append(metric.accuracy(scores, library.to_tensor(ids[:, None]), 2))
            chances, labels = dice.ints([20, 1], 0, 10) / 10, dice.ints([20, 1], 0, 1)
            auc.update(np.hstack([1 - chances, chances]), labels)
            for each in binary:
                each.update(chances, labels)
        assert top.name() == ["acc_top1", "acc_top3"]
        return [seen, [each.accumulate() for each in (top, auc, *binary)]]

    assert_same(run)


def test_summary_and_flops(monkeypatch):
    monkeypatch.setattr(paddle.Tensor, "__int__", lambda x: int(x.item()))  # Paddle's own fails with a recent NumPy

    def run(library):
        nn = library.nn

        def count(layer, inputs, output):
            layer.total_ops += 11

        stem = [nn.Conv2D(4, 6, 3, groups=2), nn.BatchNorm2D(6), nn.LeakyReLU(), nn.AvgPool2D(2), nn.Tanh()]
        head = [nn.Conv2DTranspose(6, 2, 2, bias_attr=False), nn.AdaptiveAvgPool2D(2), nn.Flatten(), nn.Linear(8, 3)]
        model = nn.Sequential(*stem, *head)
        counts = library.summary(model, (None, 4, 8, 8))
        return [*counts.values(), library.flops(model, [2, 4, 8, 8], {nn.Tanh: count}, print_detail=True)]

    assert_same(run, 0)


@pytest.mark.parametrize(("search", "rate"), [(None, 0.25), ("strong_wolfe", 1.0), ("strong_wolfe", 1 / 64)])
def test_lbfgs_evaluates_the_same_points(search, rate):
    def run(library):
        starts = [library.nn.initializer.Assign(np.array(values)) for values in ([-1.2, 0.3], [1.0, 0.5])]
        x, y = (library.create_parameter([2], "float64", default_initializer=start) for start in starts)
        optimizer = library.optimizer.LBFGS(rate, 5, history_size=3, line_search_fn=search, parameters=[x, y])
        points = []

        def closure():
            optimizer.clear_grad()
            points.append(x.numpy())
            (loss := (16 * (y - x * x) ** 2 + (1 - x) ** 2).sum()).backward()
            return loss

        return [[optimizer.step(closure) for _ in range(2)], points, x, y]

    assert_same(run, 1e-4)  # Paddle rounds some steps to float32


@pytest.mark.parametrize("batch", [[], [2]])
def test_jacobian_and_hessian(batch):
    def run(library):
        dice, axis = Dice("jacobian", 0), 0 if batch else None
        x, y = (library.to_tensor(dice.floats([*batch, size]), stop_gradient=False) for size in (3, 2))
        vector = x.tanh() * (y * y).sum(-1, keepdim=True)
        by_x, by_y = library.autograd.jacobian(vector, [x, y], axis)
        slope = library.autograd.jacobian(vector.sum(-1), x, axis)
        blocks = flattened(library.autograd.hessian(vector.sum(-1), [x, y], axis))
        parts = [by_x[:], by_y[:, 1], by_y[1:, -1], by_y.shape, by_x + by_x, [block[:] for block in blocks]]
        parts.append(slope[:].reshape(slope.shape))  # in a batch, Paddle's has an axis more than its shape says
        return [parts, library.grad(by_y[:].sum(), x)]

    assert_same(run)


def test_kl_div_gives_its_label_the_gradient_that_paddle_leaves_out():
    for library in LIBRARIES:
        x, label = (library.to_tensor([value], stop_gradient=False) for value in (-1.0, 0.5))
        library.nn.functional.kl_div(x, label, "sum").backward()
        assert label.grad is None if library is paddle else label.grad.item() == pytest.approx(np.log(0.5) + 2)
