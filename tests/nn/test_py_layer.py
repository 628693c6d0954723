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
    with opsmith.static.program_guard(opsmith.static.Program()), pytest.raises(NotImplementedError, match="Exp"):
        Exp.apply(opsmith.static.data("x", [1]))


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
