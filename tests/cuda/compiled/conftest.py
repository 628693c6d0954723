"""These tests plan for a GPU that is not there, and so need a process of their own."""

import pytest

import opsmith
from opsmith.runtime.cuda.selection import use_device
from opsmith.runtime.cuda.simulator import Offline


class Choosy(Offline):
    """Can leave sweeps unbuilt: one differs between dtypes only in its loads and stores, and each takes a second."""

    builds_sweeps = True

    def load(self, source):
        return super().load(source) if self.builds_sweeps or source.identity[0] != "sweep" else lambda *_: None


@pytest.fixture(scope="session")
def offline():
    use_device(device := Choosy([80, 90]))
    return device


@pytest.fixture
def built(offline):
    """A function that gives each kernel planned since the test began, with its cubins for sm_80 and sm_90."""
    offline.built.clear()
    offline.builds_sweeps = True
    opsmith.set_device("gpu")
    yield lambda: dict(offline.built)
    opsmith.set_device("cpu")  # which also drops the plans
