import numpy as np
import pytest

import opsmith
from opsmith.autograd import PyLayer


def leaf(value):
    return opsmith.to_tensor([value], stop_gradient=False)


def py_layer(forward, backward):
    return type("Mine", (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


class Exp(PyLayer):
    @staticmethod
    def forward(ctx, x, factor=1):
        out = (x * factor).exp()
        ctx.factor = factor
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensor()[0] * ctx.factor


def test_a_saved_output_gives_higher_orders():
    x = leaf(0.0)
    (slope,) = opsmith.grad(Exp.apply(x, factor=3), x, create_graph=True)
    assert (slope.item(), opsmith.grad(slope, x)[0].item()) == (3, 9)


def test_an_input_may_be_returned_and_a_gradient_written_to():
    x, other = leaf(1.0), leaf(1.0)
    y = py_layer(lambda ctx, x: x, lambda ctx, grad: grad.scale_(-2))(x)
    (y.scale_(3) + other).backward()
    assert (x.item(), x.is_leaf, x.grad.item(), other.grad.item()) == (1, True, -6, 1)


@pytest.mark.parametrize("zeros", [True, False])
def test_lists_and_outputs_without_a_gradient(zeros):
    def forward(ctx, pair, constant):
        first, second = pair[0] + constant, pair[1] * 2
        ctx.mark_non_differentiable(second)
        ctx.set_materialize_grads(zeros)
        return first, "note", second

    def backward(ctx, first, second):
        assert second.tolist() == [0] if zeros else second is None
        return [first, first * 5], None

    a, b = leaf(1.0), leaf(1.0)
    first, note, second = py_layer(forward, backward)([a, b], constant=opsmith.ones([1]))
    first.backward()
    assert (note, second.stop_gradient, a.grad.item(), b.grad.item()) == ("note", True, 1, 5)


def test_mistakes_name_the_layer():
    with pytest.raises(RuntimeError, match="Exp needs has been changed in place"):
        Exp.apply(leaf(1.0)).scale_(2).backward()
    with pytest.raises(ValueError, match=r"Mine\.backward must return .* each of the 2 tensors"):
        py_layer(lambda ctx, x, y: x + y, lambda ctx, grad: grad)(leaf(1.0), leaf(1.0)).backward()
    with pytest.raises(ValueError, match=r"Mine\.backward must return .* each of the 2 tensors"):
        wrong = py_layer(lambda ctx, x, y: x + y, lambda ctx, grad: grad)
        opsmith.jit.to_static(lambda x: wrong(x, x))(leaf(1.0))


def test_a_gradient_on_borrowed_memory_is_copied():
    reused = np.zeros(1, "float32")

    def backward(ctx, grad):
        reused[:] = 2 * grad.numpy()
        return opsmith.from_dlpack(reused)

    double, x = py_layer(lambda ctx, x: 2 * x, backward), leaf(1.0)
    (returned,) = opsmith.grad(double(x), x)
    (3 * double(x)).backward()
    reused[:] = -1
    assert (returned.item(), x.grad.item()) == (2, 6)


def test_a_tracked_tensor_from_a_hook_becomes_a_plain_gradient():
    x = leaf(1.0)
    x.register_hook(lambda grad: leaf(5.0))
    (returned,) = opsmith.grad(x * x, x)
    (x * x).backward()
    assert (returned.item(), returned.stop_gradient, x.grad.stop_gradient) == (5, True, True)


class Odd(PyLayer):
    """Its backward is not the derivative of its forward, so a test sees which of them has run."""

    @staticmethod
    def forward(ctx, x, weight, rows):
        ctx.rows, ctx.doubled = rows, x * 2
        ctx.save_for_backward(weight)
        order = x.argmax(-1)
        return x.round() * weight, x, order

    @staticmethod
    def backward(ctx, first, second, _):
        (weight,) = ctx.saved_tensor()
        if first.sum() > 0:
            first = first * 3
        return first * weight + second.scale_(5.0) * ctx.doubled, (first * ctx.rows).sum(0)


def once(x, weight):
    first, second, _ = Odd.apply(x + 1, weight, x.shape[0])
    return (first + second * second).sum()


def overwriting(x, weight):
    y = Exp.apply(x * weight, 2)
    return y.clone().scale_(3.0).sum() + Odd.apply(x, weight, 1)[0].scale_(-1.0).sum()


def in_a_loop(x, weight):
    turn = opsmith.zeros([])
    while turn < 2:
        x, turn = Odd.apply(x, weight, 2)[0], turn + 1
    return x.sum()


@pytest.mark.parametrize("function", [once, overwriting, in_a_loop])
def test_to_static_runs_the_layers_own_backward(function):
    spec = [opsmith.static.InputSpec([None, 2]), opsmith.static.InputSpec([2])]
    seen = []
    for run in (function, opsmith.jit.to_static(function, input_spec=spec)):
        x, weight = (opsmith.to_tensor(v, stop_gradient=False) for v in ([[0.3, 1.2], [0.7, -0.4]], [0.5, 1.5]))
        (loss := run(x, weight)).backward()
        seen.append(np.concatenate([t.numpy().ravel() for t in (loss, x.grad, weight.grad)]))
    np.testing.assert_allclose(*seen, rtol=1e-5)


def test_what_backward_reads_is_guarded_under_to_static():
    settings = {"factor": 2.0}
    scaled = py_layer(lambda ctx, x: x + 0, lambda ctx, grad: grad * settings["factor"])
    traced = opsmith.jit.to_static(lambda x: scaled(x))
    for settings["factor"] in (2.0, 7.0):
        traced(x := leaf(1.0)).backward()
        assert x.grad.item() == settings["factor"]


def test_a_program_has_the_stated_gradient_to_the_second_order():
    static = opsmith.static
    with static.program_guard(program := static.Program()):
        x = static.data("x", [1], "float32")
        x.stop_gradient = False
        (slope,) = static.gradients(Exp.apply(x, factor=3), x)
        (bend,) = static.gradients(slope, x)
        (stated,) = static.gradients(static.nn.static_pylayer(opsmith.exp, [x], lambda grad: grad * 4), x)
        with pytest.raises(ValueError, match="backward_fn must be given"):
            static.nn.static_pylayer(opsmith.exp, [x])
    found = static.Executor().run(program, {"x": np.zeros(1, "float32")}, [slope, bend, stated])
    assert [array.item() for array in found] == [3, 9, 4]


def test_a_saved_model_runs_a_py_layer_forward(tmp_path):
    class Model(opsmith.nn.Layer):
        def __init__(self):
            super().__init__()
            self.weight = opsmith.nn.Parameter(opsmith.ones([1]))

        def forward(self, x):
            return Exp.apply(x * self.weight)

    opsmith.jit.save(Model(), str(tmp_path / "model"), [opsmith.static.InputSpec([1])])
    result = opsmith.jit.load(str(tmp_path / "model"))(leaf(0.0))
    assert result.item() == 1
    with pytest.raises(RuntimeError, match="pylayer has no gradient"):
        result.backward()
