"""Axes, counts and sizes that a program computes."""

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.runtime.core.meta import shapes_agree

X = np.arange(24, dtype="float32").reshape(2, 3, 4) / 9
ONE = np.array([1], "int32")
MAY_BE_FED = {
    "sum": lambda x, one: x.sum(one),
    "mean": lambda x, one: x.mean([one, 0], True),
    "max": lambda x, one: x.max(one),
    "prod": lambda x, one: x.prod(one),
    "nansum": lambda x, one: x.nansum(one - 1),
    "squeeze": lambda x, one: x[:, :1].squeeze(one),
    "unsqueeze": lambda x, one: x.unsqueeze([one, 0]),
    "tile": lambda x, one: x.tile([one + 1, 2, 1]),
    "roll": lambda x, one: x.roll([one], [one]),
    "sections": lambda x, one: x.split([one, -1], 1)[1],
    "topk": lambda x, one: x.topk(one + 1)[0],
    "slice": lambda x, one: x.slice([1], one, [one + 2]),
    "crop": lambda x, one: opsmith.crop(x, [1, one, -1], [one, 0, one]),
    "range": lambda x, one: x * opsmith.range(one, 4),
}
MUST_BE_CONSTANT = {
    "concat": lambda x, one: opsmith.concat([x, x], one),
    "split": lambda x, one: x.split(3, one)[2],
    "gather": lambda x, one: x.gather(opsmith.to_tensor([2, 0]), one),
    "argmax": lambda x, one: x[:, :, 0] * x[:, 0].argmax(one, True).astype("float32"),
    "cumsum": lambda x, one: x.cumsum(one + one),
}


@pytest.mark.parametrize("name", MAY_BE_FED | MUST_BE_CONSTANT)
def test_a_program_gives_what_an_eager_call_does(name):
    function, is_fed = (MAY_BE_FED | MUST_BE_CONSTANT)[name], name in MAY_BE_FED
    expected = function(leaf := opsmith.to_tensor(X, stop_gradient=False), opsmith.to_tensor(ONE))
    expected.backward()
    with static.program_guard(program := static.Program()):
        x = static.data("x", X.shape)
        x.stop_gradient = False
        out = function(x, static.data("one", [1], "int32") if is_fed else opsmith.assign(ONE))
        fetched = [out, *static.gradients([out.sum()], [x])]
    assert shapes_agree(tuple(out.shape), tuple(expected.shape))
    found = static.Executor().run(program, {"x": X, "one": ONE} if is_fed else {"x": X}, fetched)
    for array, tensor in zip(found, (expected, leaf.grad), strict=True):
        np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-6, strict=True)


def test_an_axis_that_is_fed_or_written_is_no_constant():
    with static.program_guard(static.Program()):
        x, counter = static.data("x", X.shape), opsmith.full([1], 0, "int32")
        opsmith.increment(counter[:1])
        for axis in (static.data("one", [1], "int32"), counter):
            with pytest.raises(TypeError, match="must be known"):
                x.cumsum(axis)
