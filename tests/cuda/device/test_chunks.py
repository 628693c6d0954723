"""Large intermediates are cut into chunks for cuBLAS."""

import pytest

from opsmith.runtime.fusion.blocks.limits import Limits
from tests.fusion import blocked_bodies as bodies
from tests.fusion.test_blocks import built_in_loss, compare, drawn, traced, use_limits

CASES = {
    "cross entropy": (traced(bodies.cross_entropy), [(11, 2), (24, 2), (range(24), 11)], "float32"),
    "built-in loss": (built_in_loss, [(2, 5, 2), (24, 2), (range(10), 2, 5)], "float32"),
    "shared keys": (traced(bodies.window), [(2, 7, 2), (1, 24, 2), (1, 24, 2)], "float32"),
    "half precision": (lambda x, weight: (x @ weight.T).tanh().sum(-1), [(11, 2), (24, 2)], "float16"),
}


@pytest.mark.parametrize("name", CASES)
def test_chunks_give_the_values_and_gradients_of_the_whole(name, monkeypatch):
    use_limits(monkeypatch, Limits(512, 0, 0, range(128, 256), 4))
    formula, shapes, dtype = CASES[name]
    _, (note,) = compare(formula, drawn(shapes, dtype), tolerance=2e-5 if dtype == "float32" else 2e-3)
    assert note.startswith("runs in") and note.endswith("in order")
