"""Special functions."""

import pytest

from tests.peers.harness import Fixed, call, compare_function


def incomplete(d):
    shape = d.shape(1, 2)
    return call(Fixed(d.floats(shape, 0.5, 5)), d.floats(shape, 0.1, 6))


CALLS = {
    **dict.fromkeys(["lgamma", "gammaln", "digamma"], lambda d: call(d.floats(None, 0.2, 9))),
    **dict.fromkeys(["i0", "i0e", "i1", "i1e", "sinc"], lambda d: call(d.floats(None, -9, 9))),
    **dict.fromkeys(["gammainc", "gammaincc"], incomplete),
    "erfinv": lambda d: call(d.floats(None, -0.95, 0.95)),
    "polygamma": lambda d: call(d.floats(None, 0.5, 9), d.between(0, 3)),
    "multigammaln": lambda d: call(d.floats(None, 2, 9), d.between(1, 4)),
}


@pytest.mark.parametrize("name", CALLS)
def test_special_function(name):
    compare_function(name, CALLS[name], 6)
