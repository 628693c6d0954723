import copy

import numpy as np
import pytest

import opsmith
from opsmith import nn


@pytest.mark.parametrize("make", [nn.LayerList, lambda layers: nn.Sequential(*layers)])
def test_a_row_of_layers_edits_like_a_list(make):
    a, b, c, d = (nn.Linear(1, 1, bias_attr=False) for _ in range(4))
    row = make([a])
    row.append(b).insert(0, c).extend([d])
    del row[1]
    row[-1] = a
    assert list(row) == [c, b, a] and list(row[1:].append(d)) == [b, a, d] and row.pop(0) is c
    assert list(row.state_dict()) == ["0.weight", "1.weight"] and row.parameters()[1] is a.weight
    with pytest.raises(IndexError, match="index 2"):
        row[2]
    with pytest.raises(TypeError, match="holds Layers"):
        row.insert(0, print)
    assert list(row) == [b, a]


def test_dict_keys_may_be_the_names_of_methods():
    layers = nn.LayerDict({"train": nn.Linear(1, 1), "values": nn.Identity(3, unused=True)})
    assert list(layers.state_dict()) == ["train.weight", "train.bias"] and len(layers.values()) == 2
    assert not layers.train(False).pop("train").training and list(layers) == ["values"]


def test_a_parameter_list_is_collected_and_copied():
    model = nn.Layer()
    model.scales = nn.ParameterList([model.create_parameter([1])]).append(model.create_parameter([2]))
    twin = copy.deepcopy(model)
    assert list(twin.state_dict()) == ["scales.0", "scales.1"] and twin.scales[-1] is not model.scales[1]
    assert twin.scales[1].tolist() == model.scales[1].tolist()


def test_to_converts_in_place_and_training_goes_on():
    model = nn.Linear(2, 1)
    model.register_buffer("count", opsmith.zeros([1], "int64"))
    weight, optimizer = model.weight, opsmith.optimizer.SGD(0.5, parameters=model.parameters())
    model(opsmith.ones([1, 2])).backward()
    optimizer.step()
    before = weight.numpy()
    assert model.to("cpu", "float64").weight is weight
    assert (weight.dtype, weight.grad.dtype, model.count.dtype) == ("float64", "float64", "int64")
    model(opsmith.ones([1, 2], "float64")).backward()
    optimizer.step()
    np.testing.assert_allclose(weight.numpy(), before.astype("float64") - 1)
    assert model.astype("bfloat16").bias.dtype == "bfloat16"


def test_shared_layers_are_listed_once_unless_asked():
    shared = nn.Linear(1, 1, bias_attr=False)
    model = nn.Sequential(shared, shared)
    assert [name for name, _ in model.named_parameters()] == ["0.weight"]
    assert [name for name, _ in model.named_parameters(remove_duplicate=False)] == ["0.weight", "1.weight"]
    assert not list(model.named_sublayers(layers_set={shared}))
    shared.register_state_dict_hook(lambda state: {key.upper(): value for key, value in state.items()})
    assert list(model.state_dict({"x": 0})) == ["x", "0.WEIGHT", "1.WEIGHT"]
    assert model.state_dict(use_hook=False, keep_vars=False)["0.weight"].stop_gradient


def test_hook_options():
    layer, seen = nn.Identity(), []
    layer.register_forward_pre_hook(lambda _, args, kwargs: ((kwargs["x"],), {}), with_kwargs=True)
    layer.register_forward_post_hook(lambda _, args, out: out * 2)
    layer.register_forward_post_hook(lambda _, args, out: out + 1, prepend=True)
    layer.register_forward_post_hook(lambda _, args, kwargs, out: seen.append(out), with_kwargs=True, always_call=True)
    assert layer(x=3) == 8
    with pytest.raises(KeyError):
        layer(y=3)
    assert seen == [8, None]
