"""A sparse embedding trains on the GPU as on the CPU."""

import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.tensor import new_tensor
from tests.optimizers.test_selected_rows import BATCHES, lazy_adam, loss_of, table


def test_lazy_adam():
    layer = table().to("gpu")
    optimizer = opsmith.optimizer.Adam(0.1, parameters=layer.parameters(), lazy_mode=True)
    for ids in BATCHES:
        loss_of(layer, opsmith.to_tensor(ids, place="gpu")).backward()
        assert layer.weight.grad.place == layer.weight.place
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(layer.weight.numpy(), lazy_adam(BATCHES), atol=1e-4)


@pytest.mark.parametrize("share", [opsmith.to_dlpack, lambda grad: grad.__cuda_array_interface__])
def test_a_write_by_another_library_makes_it_dense(share):
    layer = table().to("gpu")
    loss_of(layer, opsmith.to_tensor(BATCHES[0], place="gpu")).backward()
    grad = layer.weight.grad
    share(grad)
    assert grad.is_selected_rows()
    theirs = new_tensor(grad._layout, Storage(None, grad.data_ptr()), grad.data_ptr())  # its writes are not counted
    theirs.fill_(7)
    assert grad.is_dense() and (grad.to_dense().numpy() == 7).all()
