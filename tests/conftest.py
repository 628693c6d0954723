"""`--device gpu` runs the conformance suite and tests/cuda/device on a GPU, or in Numba's simulator."""

import contextlib

import pytest

import opsmith


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=("cpu", "gpu"), help="the default device of new tensors")


def pytest_configure(config):
    if config.getoption("device") == "gpu":
        opsmith.set_device("gpu")


@pytest.fixture(autouse=True)
def leave_the_gpu_clean(request):
    """A kernel's error surfaces at the next read, which must not be another test's."""
    yield
    if request.config.getoption("device") == "gpu":
        from opsmith.runtime.backend import get_backend

        opsmith.set_device("gpu")
        with contextlib.suppress(Exception):
            get_backend("cuda").synchronize()
