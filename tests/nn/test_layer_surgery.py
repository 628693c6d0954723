"""Model code edits layers through their private tables and options, and overrides `train`."""

import copy
import pickle
import weakref

import pytest

import opsmith
from opsmith import nn
from opsmith.spellings.table import PRIVATE_OPTIONS


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.act, self.linear = nn.ReLU(), nn.Linear(1, 1)
        self.register_buffer("gain", opsmith.ones([1]))

    def forward(self, x):
        return self.act(x) * self.gain


@pytest.mark.parametrize("clone", [lambda x: x, copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_attributes_follow_the_tables(clone):
    original, x = Block(), opsmith.to_tensor([-1.0])
    block = clone(original)
    traced = opsmith.jit.to_static(lambda x: block(x))
    assert traced(x).item() == 0
    block._sub_layers["act"] = nn.Identity()
    block._buffers.update(gain=opsmith.to_tensor([3.0]))
    assert block(x).item() == traced(x).item() == -3
    assert original is block or original(x).item() == 0
    assert block.linear._parameters.pop("bias").shape == [1]
    assert not hasattr(block.linear, "bias")


def test_a_dropped_layer_is_freed_at_once():
    reference = weakref.ref(Block())
    assert reference() is None


def test_eval_does_not_go_through_an_overridden_train():
    class Frozen(nn.Layer):
        def train(self, mode=True):
            return super().train()

    assert not Frozen().eval().training


def test_a_shared_child_is_visited_once_and_saved_under_each_name():
    shared, visited = nn.Linear(1, 1, bias_attr=False), []
    model = nn.Sequential(shared, shared).apply(visited.append)
    assert visited == [shared, model]
    assert list(model.state_dict()) == ["0.weight", "1.weight"]


def test_private_options_are_the_ones_that_count():
    leaky, conv = nn.LeakyReLU(0.1), nn.Conv2D(1, 1, 3)
    leaky._negative_slope, conv._updated_padding = 0.5, [1, 1]
    assert leaky(opsmith.to_tensor([-2.0])).item() == -1
    assert conv(opsmith.ones([1, 1, 4, 4])).shape == [1, 1, 4, 4]
    assert nn.ReflectionPad2D(1)._mode == "reflect"


def test_each_private_option_exists():
    sizes = {"Pad": [1], "Pool": [2], "huffle": [2], "Maxout": [2]}
    for names, options in PRIVATE_OPTIONS.items():
        for name in names.split():
            layer = getattr(nn, name)(*next((size for part, size in sizes.items() if part in name), []))
            assert all(getattr(layer, f"_{option}") is getattr(layer, option) for option in options.split())


def test_a_layer_list_goes_by_the_numbers_that_its_layers_were_given():
    layers = nn.LayerList()
    second, first = layers.add_sublayer("1", nn.Tanh()), layers.add_sublayer("0", nn.ReLU())
    assert (layers[0], layers[-1]) == (first, second)


def test_a_tensor_attribute_can_become_a_buffer_and_a_tensor_a_parameter():
    layer = nn.Layer()
    layer.mask = opsmith.full([1], "-inf")
    layer.register_buffer("mask", layer.mask)
    layer.gain = nn.Parameter.from_tensor(opsmith.tensor.fill_constant([1], "float32", 2))
    assert {name: x.item() for name, x in layer.state_dict().items()} == {"mask": -float("inf"), "gain": 2}
    layer.gain.sum().backward()
    assert (layer.gain._grad_ivar().item(), layer.gain._numel(), layer.gain._is_initialized()) == (1, 1, True)
