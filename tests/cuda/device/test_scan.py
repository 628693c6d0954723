"""Scans and their gradients, whose turns are launched from the host."""

import pytest

from tests.arraywise.test_scan import BODIES, check


@pytest.mark.parametrize("name", ["gated_cell", "nested", "no_turns"])
def test_values_and_gradients(name):
    check(*BODIES[name], 1)
