"""A write by index has a second gradient even if only one of its two inputs has a first."""

import pytest

import opsmith
from opsmith.runtime import interpret

WRITES = {
    "index_put": lambda x, index, values: opsmith.index_put(x, [index], values),
    "scatter": opsmith.scatter,
    "put_along_axis": lambda x, index, values: opsmith.put_along_axis(x, index, values, 0),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize(("position", "wanted"), [(0, [0.0, 16.0, 0.0]), (1, [32.0, 40.0])])
def test_one_input_is_tracked(name, position, wanted):
    x, values = inputs = [opsmith.to_tensor([1.0, 2.0, 3.0]), opsmith.to_tensor([4.0, 5.0])]
    inputs[position].stop_gradient = False
    with interpret():
        out = WRITES[name](x, opsmith.to_tensor([2, 0]), values)
        (first,) = opsmith.grad([(out * out).sum()], [inputs[position]], create_graph=True)
        (second,) = opsmith.grad([(first * first).sum()], [inputs[position]])
    assert second.tolist() == wanted
