import numpy as np
import pytest

import opsmith
from opsmith import nn


def layers(*values):
    return nn.Sequential(*(nn.Linear(1, 1, nn.initializer.Constant(value), False) for value in values))


@pytest.mark.parametrize(
    "alias", [lambda t: t, lambda t: t.detach(), np.asarray, lambda t: opsmith.from_numpy(np.asarray(t))]
)
def test_values_may_share_memory_with_the_layer(alias):
    model = layers(1.0, 2.0, 3.0)
    keys, values = list(model.state_dict()), [alias(t) for t in model.state_dict().values()]
    model.set_state_dict(dict(zip(keys, values[-1:] + values[:-1], strict=True)))
    assert [layer.weight.item() for layer in model] == [3, 1, 2]


@pytest.mark.parametrize("state", [{}, {"model": {"0.weight": np.ones((1, 1))}}, {"net.0.weight": np.ones((1, 1))}])
def test_it_is_an_error_if_no_key_fits(state):
    with pytest.raises(ValueError, match=r"no key fits.*'0\.weight'"):
        layers(1.0).set_state_dict(state)


def test_a_layer_without_state_takes_an_empty_dict():
    assert nn.ReLU().set_state_dict({}) == ([], [])


def test_a_tied_parameter_cannot_take_two_values():
    model = layers(1.0, 2.0)
    model[1].weight = model[0].weight
    with pytest.raises(ValueError, match=r"'0\.weight' and '1\.weight' are one tensor"):
        model.set_state_dict(layers(3.0, 4.0).state_dict())
    assert model[0].weight.item() == 1
    model.set_state_dict(layers(5.0, 5.0).state_dict())
    assert model[0].weight.item() == 5
