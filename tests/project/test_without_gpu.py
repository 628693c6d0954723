"""CPU users never load CUDA's packages, and asking for a GPU that is not there says what is missing."""

import importlib.util
import os
import subprocess
import sys

import pytest

TRAINING = """
import sys, opsmith
opsmith.seed(0)
layer, scaler = opsmith.nn.Linear(2, 2).to("cpu"), opsmith.amp.GradScaler()
optimizer = opsmith.optimizer.SGD(parameters=layer.parameters())
scaler.scale(opsmith.jit.to_static(layer)(opsmith.ones([1, 2]).cpu()).sum()).backward()
scaler.step(optimizer)
opsmith.is_compiled_with_cuda(), opsmith.get_device(), opsmith.device.synchronize()
packages = ("cupy", "cuda", "numba_cuda", "numba.cuda", "opsmith.runtime.cuda.backend")
print([name for name in sys.modules if name in packages])
"""
ASKING = """
import opsmith
x = opsmith.ones([1])
for ask in (
    x.cuda,
    lambda: x.to("gpu"),
    lambda: opsmith.set_device("gpu"),
    lambda: opsmith.CUDAPlace(0),
    lambda: opsmith.to_tensor(1, place="gpu:0"),
    lambda: opsmith.nn.Layer().to("gpu"),
    lambda: opsmith.static.Executor("gpu"),
    opsmith.device.cuda.synchronize,
):
    try:
        ask()
        print("no error")
    except RuntimeError as error:
        print(str(error).splitlines()[0])
print(opsmith.is_compiled_with_cuda(), opsmith.device.cuda.device_count(), opsmith.get_device())
"""


def printed_by(code):
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_training_on_the_cpu_imports_nothing_of_cuda():
    assert printed_by(TRAINING) == ["[]"]


def test_without_the_extra_the_error_says_how_to_install_it():
    *errors, facts = printed_by("import sys; sys.modules['cupy'] = None" + ASKING)
    assert len(errors) == 8 and all("CuPy" in error and ".[cuda]" in error for error in errors)
    assert facts == "False 0 cpu"


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ("cupy", "numba_cuda"))), reason="needs the cuda extra")
def test_with_the_extra_the_error_says_that_there_is_no_gpu():
    *errors, facts = printed_by(ASKING)
    assert len(errors) == 8 and all("no usable NVIDIA GPU" in error for error in errors)
    assert facts == "True 0 cpu"
