"""Half precision, fused chains, the checks themselves, the command, and the seam to CuPy."""

import inspect
import os
import re
import subprocess
import sys

import numba
import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith.cli import compile as compile_command
from opsmith.runtime import Context, KernelCompileError, elementwise, kernel, prange
from opsmith.runtime.backend import get_backend
from tests.cuda.compiled.inspection import VECTOR, faults
from tests.cuda.library import command, write


def plan(build):
    context = Context("cuda")
    build(context, context.scratch([64], "float32"), context.scratch([64], "float32"))
    get_backend("cuda").prepare(context.finish([]))


def assert_sound(kernels):
    assert kernels
    assert [fault for item in kernels.items() for fault in faults(*item)] == []


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["AdamW", "RMSProp"])
def test_an_update_with_master_weights_moves_vectors_and_has_no_float64(built, dtype, name):
    weight = opsmith.to_tensor(np.ones(8), dtype, stop_gradient=False)
    weight.grad = opsmith.to_tensor(np.ones(8), dtype)
    optimizer = getattr(opsmith.optimizer, name)(0.1, parameters=[weight])
    optimizer._multi_precision = True
    optimizer.step()
    assert_sound(built())
    (ptx,) = (binaries[0].ptx for source, binaries in built().items() if source.label.startswith(name.lower()))
    assert ".f64" not in ptx
    assert len(re.findall(f"ld{VECTOR}", ptx)) >= 5  # the gradient, and two each for the master and a moment


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64", "int8", "uint8", "bool"])
def test_loads_and_stores_of_every_kind(built, dtype):
    for other in ("float32", "float64") if "float16" in dtype else ("float32",):
        opsmith.to_tensor(np.ones(3), other).astype(dtype).astype(other)
    assert_sound(built())


def test_integer_arithmetic_that_can_raise(built):
    x = opsmith.to_tensor([1, 2])
    x // x, x % x, x**x
    assert_sound(built())
    assert all("atom.global.cas" in binaries[0].ptx for binaries in built().values())


def test_a_fused_chain_is_one_kernel(built):
    opsmith.jit.to_static(lambda x: nn.functional.gelu(x * x + 1) * x.tanh())(opsmith.to_tensor([1.0]))
    assert [source.label for source in built()] == ["row kernel (float32)"]
    assert_sound(built())


@kernel(backend="cuda")
def widens(x, out):
    for i in prange(len(x)):
        out[i] = x[i] * 0.1


@kernel(backend="cuda")
def allocates(x, out):
    out[0] = np.zeros(len(x)).sum()


@elementwise
def halve(x):
    return x * 0.1


@elementwise
def clamp_by_returns(x):
    if x > 1:
        return 1
    return -1 if x < -1 else x * x


@elementwise
def sum_by_assignments(x):
    total = 0
    for i in range(3):
        if x > i:
            total += x
    return total


@pytest.mark.parametrize("body", [clamp_by_returns, sum_by_assignments])
def test_an_integer_on_another_path_does_not_widen_a_float(built, body):
    plan(lambda context, x, out: context.map(body, x, out=out))
    ((binary, _),) = built().values()
    assert ".f64" not in binary.ptx


@elementwise
def bucket(x):
    return max((np.uint64(x) * 0x9E3779B97F4A7C15) >> 60, 1)


@kernel(backend="any")
def squared_length(x, out):
    out[0] = x @ x


def test_unsigned_arithmetic_and_inner_products_compile(built):
    plan(lambda context, x, out: context.map(bucket, x, out=out))
    plan(lambda context, x, out: context.launch(squared_length, x, out=out))
    (hashing, _), (summing, _) = built().values()
    assert "shr.u64" in hashing.ptx and "fma.rn.f64" in summing.ptx


def test_the_checks_can_fail(built):
    plan(lambda context, x, out: context.launch(widens, x, out=out))
    assert ["computes in float64" in fault for fault in faults(*built().popitem())] == [True]
    plan(lambda context, x, out: context.map(halve, x, out=out))
    source, binaries = built().popitem()
    assert not list(faults(source, binaries))
    worse = [
        type(b)(b.name, re.sub(r"\.v4", "", b.ptx), b.cubin, b.report.replace("0 bytes spill", "8 bytes spill"))
        for b in binaries
    ]
    assert len(list(faults(source, worse))) == 4


def test_a_kernel_that_does_not_compile_points_at_its_line(built):
    numba.njit(lambda: np.zeros(1))()  # after which the error also quotes Numba's own files
    line = inspect.getsourcelines(allocates.function)[1] + 2
    with pytest.raises(KernelCompileError, match=f"test_toolchain.py:{line}: allocates .* for CUDA does not compile"):
        plan(lambda context, x, out: context.launch(allocates, x, out=out))


def test_the_command_builds_cubins_that_a_later_run_finds(tmp_path):
    folder, env = write(tmp_path / "ahead"), os.environ | {"OPSMITH_CACHE_DIR": str(tmp_path / "cache")}
    counts = []
    for _ in range(2):
        done = command("compile", folder, "--backend", "cuda", "--arch", "sm_90", "--jobs", "1", env=env)
        assert done.returncode == 0, done.stderr
        counts.append(int(re.match(r"(\d+) cubins? compiled for 4 of 4 ops", done.stdout)[1]))
    assert counts[0] >= 5
    assert counts[1] == 0


def test_the_command_leaves_out_no_built_in_op(built, offline, monkeypatch, capsys):
    """The search reseeds every generator, and so reaches the GPU once a random op has started its generator."""
    monkeypatch.setattr(offline, "load", lambda source: lambda *_: None)
    monkeypatch.setattr(compile_command, "_compile_only", lambda targets: None)
    opsmith.rand([1])
    opsmith.set_device("cpu")
    assert compile_command.compile("opsmith", None, None, 1, "cuda", ["sm_90"]) == 0
    printed = capsys.readouterr()
    assert re.search(r" for (\d{3}) of \1 ops", printed.out) and not printed.err
    awkward = ["atanh", "log", "index_put", "asgd_step_"]  # some have no finite result in some of these dtypes
    assert compile_command.compile("opsmith", awkward, ["bool", "int64", "float16"], 1, "cuda", ["sm_90"]) == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--backend cuda", "go together"),
        ("--backend cuda --arch 90", "like sm_90"),
        ("--backend cuda --arch sm_11", "cannot build for sm_11"),
    ],
)
def test_the_command_refuses_bad_targets(options, words):
    done = command("compile", *options.split())
    assert done.returncode
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_nan_is_tested_for_on_the_way_to_an_integer(built):
    """PTX's own conversion gives the least int64, where a CPU and the simulator give 0."""
    opsmith.to_tensor([np.nan], "float32").astype("int64")
    ((binary, _),) = built().values()
    assert re.search(r"setp\.(nan|num)\.f32", binary.ptx)


def test_the_seam_fits_cupys_interface():
    """Nothing here can run it, but every name and argument list that it uses can be held against the real CuPy."""
    script = r"""
import importlib.metadata, re
from unittest import mock
import cupy, numpy as np
from cupy.cuda import cublas
from opsmith.runtime import dtypes
from opsmith.runtime.cuda import device, hardware

for path in re.findall(r"\b(?:cupy|runtime)(?:\.\w+)+", open(hardware.__file__).read().partition("_OLDEST")[2]):
    eval(path, vars(hardware))
assert [hardware._DATA_TYPES[n] for n in ("float32", "float64", "float16", "bfloat16")] == [
    getattr(hardware.runtime, f"CUDA_R_{n}") for n in ("32F", "64F", "16F", "16BF")]
assert list(hardware._COMPUTE_TYPES.values()) == [cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_COMPUTE_64F]
assert (cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T, cublas.CUBLAS_GEMM_DEFAULT) == (0, 1, hardware._DEFAULT_ALGORITHM)
names = re.findall(r"(\w+)[,)]", cublas.gemmStridedBatchedEx.__doc__.splitlines()[0])
gemm = device.Gemm((True, False), 2, 3, 4, 5, (6, 7, 8), (9, 10, 11), dtypes.float16, dtypes.float32, True)
cupy.cuda.device.get_cublas_handle = mock.Mock()
modes, during = [cublas.CUBLAS_TENSOR_OP_MATH], []
cublas.getMathMode = mock.create_autospec(cublas.getMathMode, side_effect=lambda handle: modes[-1])
cublas.setMathMode = mock.create_autospec(cublas.setMathMode, side_effect=lambda handle, mode: modes.append(mode))
with mock.patch.object(cublas, "gemmStridedBatchedEx", side_effect=lambda *_: during.append(modes[-1])) as call:
    hardware.Hardware.gemm(None, gemm, 100, 200, 300)
(header,) = (file for file in importlib.metadata.files("nvidia-cublas") if file.name == "cublas_api.h")
full_sums = re.search(r"CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = (\d+)", header.read_text())[1]
assert during == [int(full_sums)] and modes[-1] == modes[0], modes
given = dict(zip(names, call.call_args.args, strict=True))
wanted = dict(transa=1, transb=0, m=2, n=3, k=4, batchCount=5, lda=6, ldb=7, ldc=8, strideA=9, strideB=10, strideC=11)
wanted |= dict(A=100, B=200, C=300, Atype=2, Btype=2, Ctype=0, computeType=68, beta=given["alpha"] + 4)
assert given.items() >= wanted.items(), given
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


TABLE = np.arange(4, dtype="float32")


@kernel(backend="any")
def looks_up(x, out):
    for i in prange(len(x)):
        k = int(x[i])
        out[i] = x[k:][k] + x.flat[k] + x[0]


def test_index_checks_compile(built):
    plan(lambda ctx, x, out: ctx.launch(looks_up, x, out=out))
    plan(lambda ctx, x, out: ctx.map(elementwise(_from_table), x, out=out))
    assert ["atom.global.cas" in (ptx := binaries[0].ptx) or "atom.cas" in ptx for binaries in built().values()] == [
        True
    ] * 2


def _from_table(x):
    return TABLE[int(x)]


def test_kernels_compile_without_the_name_that_numpy_2_5_dropped(tmp_path):
    script = """
import numba.np.arrayobj, numpy, opsmith  # Numba itself looks for the name only in an older NumPy
from opsmith.runtime.cuda import selection, simulator
vars(numpy).pop("row_stack", None)
numpy.__all__ = [name for name in numpy.__all__ if name != "row_stack"]
selection.use_device(device := simulator.Offline([80]))
opsmith.to_tensor([1.0], place="gpu").astype("int32")
assert device.built and not hasattr(numpy, "row_stack")
"""
    env = os.environ | {"OPSMITH_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
