"""A sparse embedding trains on the GPU as on the CPU."""

from numpy.testing import assert_allclose

import opsmith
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
