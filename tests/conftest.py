"""`--device gpu` runs the conformance suite and tests/cuda/device on a GPU, and `--device emulator` without one."""

import os

import pytest

import opsmith
from tests.cuda import emulator


def pytest_addoption(parser):
    devices = ("cpu", "gpu", "emulator")
    parser.addoption("--device", default="cpu", choices=devices, help="the default device of new tensors")
    parser.addoption("--core", action="store_true", help="leave out the tests that are marked wide")


def pytest_collection_modifyitems(config, items):
    if config.getoption("core"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("wide")])
        items[:] = [item for item in items if not item.get_closest_marker("wide")]


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # each core has a test process already
        os.environ.setdefault("OPSMITH_COMPILE_JOBS", "1")
    config.addinivalue_line("markers", "slow: left out of `make test`, and run by `make test-slow`")
    config.addinivalue_line("markers", "wide: part of a sweep over the ops in ops/, which `--core` leaves out")
    config.addinivalue_line("markers", "simulator: `make test-cuda` also runs it in Numba's CUDA simulator")
    if config.getoption("device") == "emulator":
        emulator.install()
    if config.getoption("device") != "cpu":
        opsmith.set_device("gpu")


@pytest.fixture(autouse=True)
def raise_deferred_gpu_errors(request):
    """A kernel's error surfaces only at the next read, so one that a test leaves unread fails that test."""
    yield
    if request.config.getoption("device") != "cpu":
        from opsmith.runtime.backend import get_backend

        opsmith.set_device("gpu")
        get_backend("cuda").synchronize()
