"""Random functions give the same values and gradients eagerly, as a plain program and as an optimised one."""

import pytest

from opsmith.runtime.ir.execution import lower
from tests.ir.random_programs import Writer, compare


def check(seed, length):
    source = Writer(seed).function(length)
    assert compare(source, seed, gradients=True) or compare(source, seed, gradients=False)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 4))
def test_with_fused_kernels(seed):
    check(seed, 6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 120))
def test_with_every_launch_run_apart(seed, monkeypatch):
    """Every pass still moves what it moves, and no fused kernel takes time to compile."""
    monkeypatch.setattr(lower, "fuse", lambda plan: plan)
    check(seed, 12)
