"""A name that only Paddle has says so."""

import functools

import pytest

import opsmith
from opsmith import gaps

MODULES = [owner for owner in gaps.lacking() if owner.rpartition(".")[2].islower()]


@pytest.mark.parametrize("owner", MODULES)
def test_a_module_explains_its_gaps_and_no_other_name(owner):
    module = functools.reduce(getattr, owner.split(".")[1:], opsmith)
    for name in gaps.lacking()[owner]:
        with pytest.raises(AttributeError, match=rf"{owner}\.{name} is in PaddlePaddle, but .* docs/paddle\.md"):
            getattr(module, name)
    with pytest.raises(AttributeError, match="has no attribute 'nonsense'"):
        module.nonsense  # noqa: B018
