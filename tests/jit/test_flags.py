"""Changes of `stop_gradient` inside a traced function, and gradients that it reads and applies by hand."""

import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, nn, to_tensor


def agree(scenario):
    outcomes = []
    for wrap in (lambda function: function, jit.to_static):
        opsmith.seed(1)
        outcomes.append(scenario(wrap))
    for eager, traced in zip(*outcomes, strict=True):
        assert (eager is None) == (traced is None)
        if eager is not None:
            assert_allclose(traced, eager, atol=1e-6)


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_layer_is_frozen_between_two_backward_passes(order):
    def scenario(wrap):
        maker, critic = nn.Linear(2, 2), nn.Linear(2, 1)
        optimizer = opsmith.optimizer.SGD(0.1, parameters=maker.parameters() + critic.parameters())

        @wrap
        def step(z):
            for frozen in order:
                critic.weight.stop_gradient = frozen
                critic(maker(z)).mean().backward()
                optimizer.step()
                optimizer.clear_grad()

        for _ in range(3):
            step(opsmith.randn([3, 2]))
        return maker.weight, critic.weight, critic.weight.stop_gradient

    agree(scenario)


@pytest.mark.parametrize("trainable", [True, False])
def test_a_parameter_keeps_the_flag_that_its_use_met(trainable):
    def scenario(wrap):
        layer = nn.Linear(2, 1)
        layer.weight.trainable = not trainable

        @wrap
        def forward(x):
            layer.weight.trainable = trainable
            y = layer(x)
            layer.weight.trainable = True
            return y

        forward(opsmith.ones([1, 2])).backward()
        return layer.weight.grad, layer.bias.grad

    agree(scenario)


@pytest.mark.parametrize("leaf_of", [lambda x: x, lambda x: x.detach()])
def test_a_leaf_made_inside_has_a_gradient(leaf_of):
    def slopes(x):
        x = leaf_of(x)
        x.stop_gradient = False
        (x * x).sum().backward()
        x.sum().backward()
        first = x.grad.clone()
        x.clear_grad()
        (x * 3).sum().backward()
        return first, x.grad

    def scenario(wrap):
        x = to_tensor([1.0, 2.0])
        return *wrap(slopes)(x), x.grad, x.stop_gradient

    agree(scenario)


def test_a_flag_cannot_change_under_a_pending_gradient():
    @jit.to_static
    def late(x):
        h = x * 2
        square = h * h
        h.stop_gradient = True
        return square + h

    with pytest.raises(jit.ConversionError, match=r"(?s)use detach\(\).*h.stop_gradient = True"):
        late(to_tensor([1.0], stop_gradient=False))


def test_a_hook_is_refused():
    with pytest.raises(NotImplementedError, match="register_hook"):
        jit.to_static(lambda x: x.register_hook(print))(to_tensor([1.0], stop_gradient=False))


def test_an_update_by_hand():
    def scenario(wrap):
        layer = nn.Linear(2, 1)

        @wrap
        def step(x):
            (layer(x) ** 2).sum().backward()
            for parameter in layer.parameters():
                parameter.set_value(parameter - 0.1 * parameter.grad)
                parameter.clear_gradient()

        for _ in range(3):
            step(opsmith.randn([3, 2]))
        return layer.parameters()

    agree(scenario)


def test_a_gradient_through_a_write_to_a_reshape_needs_a_contiguous_argument():
    @jit.to_static
    def poke(a):
        a.reshape([-1])[0] = 5.0
        return a * a

    x = to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    poke(x * 1).sum().backward()
    assert x.grad.tolist() == [[0, 4], [6, 8]]
    with pytest.raises(NotImplementedError, match="not contiguous"):
        poke((x * 1).T)


def test_a_frozen_argument_gets_no_gradient():
    def product(x, y):
        y.stop_gradient = True
        return x * y

    def scenario(wrap):
        x, y = (to_tensor([value], stop_gradient=False) for value in (2.0, 3.0))
        wrap(product)(x, y).backward()
        return x.grad, y.grad, y.stop_gradient

    agree(scenario)
