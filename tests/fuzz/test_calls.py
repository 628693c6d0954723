"""Any `_C_ops` call gives a result or a clear error. The conformance suite damages one or two arguments; this, any."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conformance import mutations
from tests.conformance.catalog import SUBJECTS
from tests.fuzz.kit import ROUNDS, examples

JUNK = st.recursive(
    st.none() | st.booleans() | st.sampled_from(mutations.INTEGERS) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@examples(400)
@given(st.sampled_from(SUBJECTS), st.booleans(), st.data())
def call_with_anything(subject, at_start, data):
    name, arguments = next(mutations.sound_calls(subject))
    for at in data.draw(st.lists(st.integers(0, len(arguments) - 1), min_size=1, max_size=4)) if arguments else ():
        arguments[at] = data.draw(st.sampled_from(mutations.damaged(arguments[at])) | JUNK)
    print(f"{name}({mutations.shown(arguments)[1:-1]!a})", flush=True)
    assert mutations.fault_in_call(name, arguments, at_start) is None


@pytest.mark.slow
def test_calls():
    """In a process of its own, with little memory, and with its inputs against pages that cannot be read."""
    script = "from tests.fuzz.test_calls import *; mutations.limit_memory(); call_with_anything()"
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", script],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600 * ROUNDS,
    )
    assert done.returncode == 0, f"the last call was {done.stdout.splitlines()[-1:]}\n{done.stderr}"
