"""`--device gpu` runs the conformance suite and tests/cuda/device on a GPU, or in Numba's simulator."""

import pytest

import opsmith


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=("cpu", "gpu"), help="the default device of new tensors")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test`, and run by `make test-slow`")
    if config.getoption("device") == "gpu":
        opsmith.set_device("gpu")


@pytest.fixture(autouse=True)
def raise_deferred_gpu_errors(request):
    """A kernel's error surfaces only at the next read, so one that a test leaves unread fails that test."""
    yield
    if request.config.getoption("device") == "gpu":
        from opsmith.runtime.backend import get_backend

        opsmith.set_device("gpu")
        get_backend("cuda").synchronize()
