"""The disk cache, forks and threads."""

import contextlib
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
from opsmith.runtime.compiler import cache

USE = """
import sys
import numpy as np
from opsmith.runtime import Context, elementwise, watch_compiles
from opsmith.runtime.backend import get_backend
import helpers

@elementwise
def body(x):
    return helpers.bend(x)

cpu, ctx, compiled = get_backend("cpu"), Context(), []
x = cpu.from_host(np.array([2.0]))
buffer = ctx.parameter(x)
ctx.map(body, buffer, out=buffer)
with watch_compiles(compiled.append):
    cpu.prepare(ctx.finish([]))(x)
print(x.item(), "body (float64)" in compiled, "numba" in sys.modules)
"""


@pytest.fixture
def private_cache(tmp_path):
    """A cache of the test's own, which starts with the runtime's kernels to save time."""
    opsmith.ones([1])
    folder = tmp_path / "cache"
    (folder / "kernels").mkdir(parents=True)
    for path in (cache.cache_folder() / "kernels").glob("*.kernel"):
        with path.open("rb") as file:
            if b'"main"' in file.read(400):
                shutil.copy(path, folder / "kernels")
    return folder


PROGRESS = """
import opsmith
from opsmith.runtime import watch_compiles

x, names = opsmith.to_tensor([[1.0, 2.0, 4.0]], stop_gradient=False), []
out_grad = opsmith.to_tensor([[1.0, 0.0, 0.0]])
with watch_compiles(names.append):
    opsmith.grad(opsmith.nn.functional.layer_norm(x, [3]), x, out_grad)
print(*sorted({name.split(" (")[0] for name in names if name and not name.startswith("the runtime")}))
"""


def test_progress_names_the_op_and_not_its_kernels(python, private_cache):
    assert python(PROGRESS, OPSMITH_CACHE_DIR=str(private_cache)) == "layer_norm layer_norm_grad"


def test_the_cache_follows_callees_and_constants_and_survives_damage(python, tmp_path, private_cache):
    def run(helpers):
        (tmp_path / "helpers.py").write_text(helpers)
        return python(USE, OPSMITH_CACHE_DIR=str(private_cache))

    before = set(private_cache.rglob("*.kernel"))
    assert run("BY = 3\ndef bend(x): return x * BY") == "6.0 True True"
    assert run("# moved down a line\nBY = 3\ndef bend(x): return x * BY") == "6.0 False False"
    assert run("BY = 4\ndef bend(x): return x * BY") == "8.0 True True"
    assert run("BY = 4\ndef bend(x): return x - BY") == "-2.0 True True"
    for path in set(private_cache.rglob("*.kernel")) - before:
        path.write_bytes(path.read_bytes()[:-9])
    assert run("BY = 3\ndef bend(x): return x * BY") == "6.0 True True"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "file"))
    cache.write("key", cache.Artifact(b"code", {}))
    assert cache.read("key") is None


def test_a_cached_kernel_that_allocates_loads_numba_for_it(python):
    script = """
        import numpy as np
        from opsmith.runtime import Context, kernel
        from opsmith.runtime.backend import get_backend

        @kernel
        def ordered(x, out):
            out[:] = np.sort(x * 2)

        cpu, ctx = get_backend("cpu"), Context()
        x, out = cpu.from_host(np.array([3.0, 1.0])), ctx.scratch([2], "float64")
        ctx.launch(ordered, ctx.parameter(x), out=out)
        print(cpu.prepare(ctx.finish([out]), bare=True)(x).tolist())
    """
    assert [python(script), python(script)] == ["[2.0, 6.0]"] * 2


def test_forked_workers_get_right_results(python):
    script = """
        import os, threading, warnings
        import opsmith
        warnings.simplefilter("ignore")
        x = opsmith.ones([2_000_000])

        def fork():
            if (child := os.fork()) == 0:
                os._exit(int((x + x).sum().item() != 4_000_000))
            print(os.waitpid(child, 0)[1], (x + x).sum().item())

        (x + x).sum()
        fork()
        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
    """
    assert python(script, OPSMITH_NUM_THREADS="3").splitlines() == ["0 4000000.0"] * 2


def test_python_threads_share_the_pool_and_keep_their_own_modes():
    together = threading.Barrier(4)

    def work(index):
        x = opsmith.to_tensor(np.full((300, 300), index, "float32"), stop_gradient=False)
        with opsmith.set_grad_enabled(index % 2):
            together.wait()
            results = [opsmith.matmul(x, x) + x for _ in range(20)]
        return {(y.numpy().min(), y.numpy().max(), y.stop_gradient) for y in results}

    with ThreadPoolExecutor(4) as threads:
        for index, seen in enumerate(threads.map(work, range(4))):
            assert seen == {(300 * index**2 + index, 300 * index**2 + index, index % 2 == 0)}


def test_each_thread_has_its_own_precision_and_program():
    together, static = threading.Barrier(4, timeout=120), opsmith.static

    def work(dtype, builds):
        program = static.Program()
        with contextlib.ExitStack() as modes:
            modes.enter_context(opsmith.amp.auto_cast(dtype == "bfloat16", dtype="bfloat16"))
            if builds:
                modes.enter_context(static.program_guard(program))
            x = static.data("x", [8, 8]) if builds else opsmith.ones([8, 8])
            for _ in range(3):
                together.wait()
                y = x @ x
            together.wait()
        products = sum(op.name() == "pd_op.matmul" for op in program.global_block().ops)
        result = static.Executor().run(program, {"x": np.ones((8, 8), "float32")}, [y])[0] if builds else y.numpy()
        return y.dtype, products, result.astype(float).sum()

    dtypes, builds = ["float32", "bfloat16"] * 2, [False, False, True, True]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, dtypes, builds)) == [(d, 3 * b, 512) for d, b in zip(dtypes, builds, strict=True)]


def test_a_start_imports_ml_dtypes_only_for_bfloat16(python):
    script = """
        import io, sys, opsmith
        x = opsmith.nn.Linear(2, 2)(opsmith.ones([2]))
        opsmith.save(x, io.BytesIO()), opsmith.finfo("float16"), x.detach().__dlpack__()
        print("ml_dtypes" in sys.modules)
        import ml_dtypes, numpy
        print(opsmith.to_tensor(numpy.ones(1, ml_dtypes.bfloat16)).dtype)
    """
    assert python(script).split() == ["False", "bfloat16"]


def test_a_small_training_step_loads_neither_the_tracer_nor_ml_dtypes(python):
    script = """
        import sys, opsmith
        model = opsmith.nn.Linear(2, 3)
        opsmith.nn.functional.cross_entropy(model(opsmith.ones([4, 2])), opsmith.zeros([4], "int64")).backward()
        opsmith.optimizer.SGD(parameters=model.parameters()).step()
        print([name for name in ("ml_dtypes", "opsmith.arraywise.array") if name in sys.modules])
    """
    assert python(script).split() == ["[]"]


def test_results_do_not_depend_on_the_thread_count():
    x, before = opsmith.randn([1000, 700]), opsmith.get_num_threads()
    results = set()
    try:
        for count in (1, 2, 5):
            opsmith.set_num_threads(count)
            results.add((x * x).sum(0).numpy().tobytes())
    finally:
        opsmith.set_num_threads(before)
    assert len(results) == 1
    with pytest.raises(ValueError, match="from 1 to 256, got 0"):
        opsmith.set_num_threads(0)


def test_an_exported_array_keeps_its_memory_out_of_the_pool():
    shared = np.asarray(opsmith.full([100_000], 1.0))
    opsmith.full([100_000], 2.0)
    assert (shared == 1).all()


def test_importing_the_package_loads_nothing(python):
    code = "import sys, opsmith; print([m for m in sys.modules if m.startswith(('opsmith.', 'numpy', 'numba'))])"
    assert python(code) == "[]"


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads the resident size from /proc")  # noqa: PTH110
def test_calls_leak_nothing(python):
    script = """
        import opsmith
        x, bad = opsmith.ones([4, 300]), opsmith.to_tensor([0, 1, 2, 300])

        def resident_pages(calls):
            for _ in range(calls):
                (x * 0.5).sum(0), x.unbind()
                try:
                    opsmith._C_ops.cross_entropy(x, bad)
                except IndexError:
                    pass
            return int(open("/proc/self/statm").read().split()[1])

        before = resident_pages(1000)
        print(resident_pages(30_000) - before)
    """
    assert int(python(script)) < 100
