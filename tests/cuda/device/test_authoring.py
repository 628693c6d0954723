"""Users' own CUDA kernels."""

import importlib

import numpy as np
import pytest

import opsmith
from opsmith.runtime import SerialLoopWarning
from tests.cuda.library import KERNELS, command, write


def ops_of(folder, monkeypatch):
    assert (done := command("gen", folder)).returncode == 0, done.stderr
    monkeypatch.syspath_prepend(folder.parent)
    return importlib.import_module(f"{folder.name}.generated._C_ops")


@pytest.mark.simulator
def test_each_style_runs_and_a_kernels_error_is_reported(tmp_path, monkeypatch):
    ops, array = ops_of(write(tmp_path / "gpu_styles"), monkeypatch), np.arange(60, dtype="float32").reshape(20, 3)
    x = opsmith.to_tensor(array)
    assert ops.row_energy(x).tolist() == (array * array).sum(1).tolist()
    assert ops.row_first(x.astype("float16")).tolist() == array[:, 0].tolist()
    assert ops.row_last(x.T).tolist() == array[-1].tolist()
    assert ops.row_last(x).tolist() == array[:, -1].tolist()
    x[7, 0] = 101.5
    spoiled = ops.row_first(x)
    x.zero_()
    with pytest.raises(OverflowError, match=r"row_first: row 7 starts with 101\.5"):
        spoiled.numpy()
    assert x[7, 0].item() == 101.5, "a launch after the failure ran"


@pytest.mark.parametrize("threads", [6, 258])
def test_block_sums_take_any_size_of_block(tmp_path, monkeypatch, threads):
    kernels = KERNELS.replace('name="row_energy"', f'name="row_energy", threads={threads}')
    ops = ops_of(write(tmp_path / f"block_of_{threads}", kernels), monkeypatch)
    assert ops.row_energy(opsmith.ones([1, threads])).tolist() == [threads]


@pytest.mark.parametrize(
    ("name", "statement"),
    [("read", "out[row] = x[row][int(x[row, 0])]"), ("atomic", "gpu.atomic_add(out, int(x[row, 0]), x[row, 1])")],
)
def test_an_index_from_data_is_checked(tmp_path, monkeypatch, name, statement):
    ops = ops_of(write(tmp_path / f"gpu_{name}", KERNELS.replace("out[row] = x[row, 0]", statement)), monkeypatch)
    ops.row_first(opsmith.ones([2, 2])).numpy()
    with pytest.raises(IndexError, match="row_first: index 2 is out of range for axis 0 of size 2"):
        ops.row_first(opsmith.full([2, 2], 2.0)).numpy()


def test_a_kernel_with_a_closure_keeps_its_writes(tmp_path, monkeypatch):
    kernels = KERNELS.replace("out[row] = x[row, 0]", "out[int(x[row, 0])] = (lambda value: 2 * value)(x[row, 1])")
    ops = ops_of(write(tmp_path / "gpu_closure", kernels), monkeypatch)
    with pytest.warns(SerialLoopWarning):
        assert ops.row_first(opsmith.to_tensor([[0.0, 3.5]])).tolist() == [7]


def test_dependent_turns_run_on_one_thread(tmp_path, monkeypatch):
    kernels = KERNELS.replace("out[row] = x[row, 0]", "out[row] = x[row, 0] + (out[row - 1] if row else 0)")
    ops = ops_of(write(tmp_path / "gpu_recurrence", kernels), monkeypatch)
    with pytest.warns(SerialLoopWarning, match="row_first runs on one thread"):
        assert ops.row_first(opsmith.ones([30, 1])).tolist() == list(range(1, 31))


def test_an_op_without_a_cuda_kernel_does_not_fall_back(tmp_path, monkeypatch):
    ops = ops_of(write(tmp_path / "cpu_only", KERNELS.replace('(backend="any")', "")), monkeypatch)
    with pytest.raises(NotImplementedError, match=r'row_first: .* on cuda; add a @kernel\(backend="cuda", '):
        ops.row_first(opsmith.ones([2, 2]))


def test_the_test_command_compares_with_the_cpu(tmp_path):
    wrong = write(tmp_path / "gpu_wrong", KERNELS.replace("gpu.block_sum(total)", "total"))
    done = command("test", wrong, "--device", "gpu", "--dtype", "float32", "--op", "row_energy", "--op", "ripple")
    assert done.returncode == 1
    assert "row_energy fails the gpu check" in done.stderr
    assert "1 passed, 1 failed" in done.stdout


@pytest.mark.simulator
def test_the_test_command_fails_a_kernel_that_only_the_simulator_can_run(tmp_path):
    kernels = KERNELS.replace("import math", "import math\n\nimport numpy as np")
    folder = write(tmp_path / "gpu_allocates", kernels.replace("x.dtype.type(0)", "np.zeros(x.shape[1]).sum()"))
    done = command("test", folder, "--device", "gpu", "--dtype", "float32", "--op", "row_energy", "--op", "row_first")
    assert done.returncode == 1 and "1 passed, 1 failed" in done.stdout
    assert "row_energy fails the gpu check" in done.stderr and "for CUDA does not compile" in done.stderr


def test_the_gpus_generator_can_be_seeded_while_cpu_kernels_are_interpreted():
    opsmith.seed(3)
    first = opsmith.rand([2]).tolist()
    with opsmith.runtime.interpret():
        opsmith.seed(3)
    assert opsmith.rand([2]).tolist() == first
