"""Atomics and products in CPU kernels, the choice of a processor, and what LLVM would end the process for."""

import platform

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith.runtime import KernelCompileError, gpu, kernel, prange
from opsmith.runtime.compiler.intrinsics import cgutils, intrinsic, ir, types
from opsmith.runtime.cpu import native
from opsmith.runtime.cpu.target import target
from tests.cpu.harness import run

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")


def launch(function, *inputs, out):
    run(lambda ctx, *buffers: ctx.launch(function, *buffers[1:], out=buffers[0]), out, *inputs)
    return out


@kernel(backend="any")
def tally(x, last, out):
    for i in prange(len(x)):
        gpu.atomic_add(out, x[i], 1)
        gpu.atomic_max(last, 0, i)


def test_atomics_lose_no_update_and_check_their_index():
    x, last = np.arange(2_000_000) % 4, np.zeros(1, "int32")
    assert_array_equal(launch(tally, x, last, out=np.zeros((2, 2), "float32")), np.full((2, 2), 500_000))
    assert last.tolist() == [1_999_999]
    with pytest.raises(IndexError):
        launch(tally, np.array([4]), last, out=np.zeros((2, 2), "float32"))


@pytest.mark.parametrize("name", [n for n in gpu.__all__ if n.islower() and not n.startswith("atomic")])
def test_what_needs_a_gpu_is_refused_on_the_cpu(name):
    function = getattr(gpu, name)

    def uses(out):
        out[0] = function()

    with pytest.raises(KernelCompileError, match=r"test_native\.py.*only for backend='cuda'"):
        launch(kernel(uses), out=np.zeros(1))


def multiplies(a, b, out):
    np.dot(a, b.T, out=out)
    out[0] += a @ b[0] + np.matmul(a[:, 0], out) + a[0].dot(b[1])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_products_need_no_blas(dtype):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 3, 37)).astype(dtype)
    multiplies(a, b, want := np.empty((3, 3), dtype))
    with native.recorded() as requests:
        assert_allclose(launch(kernel(multiplies), a, b, out=np.empty((3, 3), dtype)), want)
    (request,) = (request for request in requests.values() if "multiplies" in request.label)
    assert not any("xx" in name for name in native.load(lambda: request).facts["imported"])
    with pytest.raises(ValueError, match="inner sizes of a product differ: 37 and 5"):
        launch(kernel(multiplies), a, b[:, :5].copy(), out=want)


def calling(name):
    @intrinsic
    def call(typing):
        def emit(context, builder, *_):
            kind = ir.FunctionType(ir.IntType(32), [])
            if " " in name:
                return builder.asm(kind, name, "=r", [], side_effect=True)
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

        return types.int32(), emit

    return call


@pytest.mark.parametrize("name", ["absent_symbol", "llvm.absent", "llvm.nvvm.read.ptx.sreg.tid.x", "absent $0"])
def test_what_llvm_cannot_compile_or_link_is_an_error(name):
    call = calling(name)

    def uses(out):
        out[0] = call()

    with pytest.raises(KernelCompileError, match=r"nothing in this process defines|no code for it"):
        launch(kernel(uses), out=np.zeros(1))


@on_x86
@pytest.mark.parametrize(("name", "width"), [("nehalem", 16), ("haswell", 32), ("skylake-avx512", 64)])
def test_features_follow_the_processors_name(monkeypatch, name, width):
    monkeypatch.setenv("NUMBA_CPU_NAME", name)
    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)
    cpu = target.__wrapped__()
    assert (cpu.vector_bytes, "f16c" in cpu.features, "avx512bf16" in cpu.features) == (width, width > 16, False)


@pytest.mark.parametrize("variable", ["NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"])
def test_an_unknown_processor_is_an_error(monkeypatch, variable):
    monkeypatch.setenv(variable, "+unknown")
    with pytest.raises(KernelCompileError, match=f"{variable}.*not a recognized"):
        target.__wrapped__()


@on_x86
def test_code_for_a_named_processor_uses_only_its_instructions(python):
    code = """
        import numba
        numba.njit(lambda: 0)()
        from opsmith.runtime import dtypes, elementwise
        from opsmith.runtime.cpu import loops, native
        lane = loops.Operand("lane", dtypes.float32)
        with native.recorded() as requests:
            loops.compiled_loop(elementwise(lambda x: x * 3), (lane,), (lane,), dtypes.float32)
        print(*(request.assembly() for request in requests.values()))
    """
    text = python(code, NUMBA_CPU_NAME="nehalem")
    assert "\tmulps" in text and "ymm" not in text


def test_disabling_the_jit_points_to_the_interpreter(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(KernelCompileError, match=r"NUMBA_DISABLE_JIT.*OPSMITH_INTERPRET"), native.using_numba():
        pass
