"""A user's op library with a CUDA kernel in each style."""

import subprocess
import sys

SPECS = """
- op : ripple
  args : (Tensor x, float a = 2.0)
  output : Tensor(out)
  kernel :
    func : ripple
  backward : auto
""" + "".join(
    f"""
- op : {name}
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : RowsInferMeta
  kernel :
    func : {name}
"""
    for name in ("row_energy", "row_first", "row_last")
)

KERNELS = """
import math

from numba import cuda

from opsmith.runtime import Meta, elementwise, gpu, infer_meta, kernel, prange


@elementwise
def ripple(x, a):
    return math.tanh(a * x) if x > 0 else 0.5 * x


@infer_meta
def RowsInferMeta(x):
    if x.ndim != 2 or x.shape[1] == 0:
        raise ValueError("x must be a matrix with columns")
    return Meta(x.shape[:1], x.dtype)


@kernel
def row_energy(x, out):
    for row in prange(len(x)):
        out[row] = (x[row] * x[row]).sum()


@kernel(backend="cuda", name="row_energy")
def row_energy_cuda(x, out):
    for row in gpu.blocks(len(x)):
        total = x.dtype.type(0)
        for i in gpu.threads(x.shape[1]):
            total += x[row, i] * x[row, i]
        total = gpu.block_sum(total)
        if gpu.thread_index() == 0:
            out[row] = total


@kernel(backend="any")
def row_first(x, out):
    for row in prange(len(x)):
        if x[row, 0] > 100:
            raise OverflowError(f"row {row} starts with {x[row, 0]}")
        out[row] = x[row, 0]


@kernel
def row_last(x, out):
    out[:] = x[:, -1]


@kernel(backend="cuda", threads=8, name="row_last")
def row_last_cuda(x, out):
    row = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if row < len(out):
        out[row] = x[row, x.shape[1] - 1]
"""


def write(folder, kernels=KERNELS):
    folder.mkdir()
    (folder / "ops.yaml").write_text(SPECS)
    (folder / "kernels.py").write_text(kernels)
    return folder


def command(*arguments, env=None):
    return subprocess.run([sys.executable, "-m", "opsmith", *arguments], capture_output=True, text=True, env=env)
