"""With free sizes, a function gives what eager mode does or raises."""

import numpy as np
import pytest

import opsmith
from opsmith.static import InputSpec


@pytest.mark.parametrize(
    ("function", "fine", "refused", "message"),
    [
        (lambda x: opsmith.inner(x[0], opsmith.ones([4])), [2, 4], [2, 1], "one element"),
        (lambda x: opsmith.inner(x, opsmith.ones([4])), [2, 4], [2, 1], "equally long"),
        (lambda x: opsmith.linalg.cov(x, False), [2, 4], [1, 4], "one row"),
        (lambda x: opsmith.quantile(opsmith.arange(4.0), x[0]), [2, 4], [2, 1], "one element"),
        (lambda x: x.narrow(1, 2, 2), [2, 4], [2, 3], "do not lie within"),
        (lambda x: x.narrow(1, -4, 2), [2, 4], [2, 3], "do not lie within"),
        (lambda x: x.narrow(1, opsmith.shape(x)[0], 2), [2, 4], [3, 4], "do not lie within"),
    ],
)
def test_a_size_that_a_program_cannot_follow_is_refused(function, fine, refused, message):
    traced = opsmith.jit.to_static(function, input_spec=[InputSpec([None, None])])
    x = opsmith.to_tensor(np.random.default_rng(0).random(fine, "float32"))
    np.testing.assert_allclose(traced(x).numpy(), function(x).numpy(), rtol=1e-5, atol=1e-6, strict=True)
    with pytest.raises(ValueError, match=message):
        traced(opsmith.zeros(refused))


def test_a_gradient_passes_the_check():
    x = opsmith.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
    opsmith.jit.to_static(lambda x: x.narrow(0, 1, 2), input_spec=[InputSpec([None])])(x).sum().backward()
    assert x.grad.tolist() == [0, 1, 1]
