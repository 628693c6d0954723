"""Loops, whose turns a GPU takes in order."""

import pytest

from tests.runtime.test_loops import (  # noqa: F401
    test_a_nested_loop_takes_its_range_from_the_outer_turn,
    test_an_ordered_loop_carries_outer_memory_from_turn_to_turn,
    test_flags_skip_turns,
)


@pytest.fixture
def backend():
    return "cuda"
