"""From an edit of one function to its first result in a new process. opsmith's other kernels are cached."""

from __future__ import annotations

import itertools
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.case import Case, Work

SPEC = """
- op : bend
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : bend
"""
KERNEL = """
import math
from opsmith.runtime import elementwise

@elementwise
def bend(x):
    return math.tanh(x) * {factor}
"""
USE = """
import opsmith
from myops.generated import _C_ops
assert abs(_C_ops.bend(opsmith.to_tensor([50.0])).item() - {factor}) < 0.5
"""
NORM_SPEC = """
- op : norm
  args : (Tensor x, Tensor residual, Tensor weight)
  output : Tensor(out)
  kernel :
    func : norm
  backward : auto
"""
# An edit changes the formula and not only a number, which would be a run-time value and compile nothing.
NORM_KERNEL = """
import numpy as np
from opsmith.runtime import arraywise

@arraywise
def norm(x, residual, weight):
    total = {total}
    return total * weight / np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + 1e-6)
"""
NORM_USE = """
import numpy as np
import opsmith
from myops.generated import _C_ops
shapes = [2000, 768], [2000, 768], [768]
inputs = [opsmith.to_tensor(np.ones(shape, "float32"), stop_gradient=False) for shape in shapes]
_C_ops.norm(*inputs).sum().backward()
assert inputs[2].grad.numpy().all()
"""
NORM_COMPILED = """
import torch

@torch.compile
def norm(x, residual, weight):
    total = {total}
    return total * weight / torch.sqrt(torch.mean(total * total, -1, keepdim=True) + 1e-6)

inputs = [torch.ones(shape, requires_grad=True) for shape in ([2000, 768], [2000, 768], [768])]
norm(*inputs).sum().backward()
assert inputs[2].grad.all()
"""
EXTENSION = '''
import torch
from torch.utils.cpp_extension import load_inline

source = """
#include <cmath>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>
at::Tensor bend(const at::Tensor& x) {{
  auto out = at::empty_like(x);
  const float* from = x.data_ptr<float>();
  float* to = out.data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) to[i] = std::tanh(from[i]) * {factor};
  return out;
}}
TORCH_LIBRARY(myops, m) {{ m.def("bend", bend); }}
"""
load_inline("myops", source, is_python_module=False, no_implicit_headers=True, build_directory=".")
assert abs(torch.ops.myops.bend(torch.tensor([50.0])).item() - {factor}) < 0.5
'''


def _python(folder: str, *arguments: str) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for ninja
    environment = os.environ | {"PATH": path, "OPSMITH_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def _edits_of_norm() -> Iterator[dict[str, object]]:
    for first, second, third in itertools.product("+*/", repeat=3):
        yield {"total": f"((x {first} residual) {second} x) {third} residual"}


def _edits_of_bend() -> Iterator[dict[str, object]]:
    while True:
        yield {"factor": random.randrange(10**6)}


def _opsmith(spec: str, kernel: str, use: str, edits: Iterator[dict[str, object]]) -> Work:
    scratch = tempfile.TemporaryDirectory()
    library = Path(scratch.name, "myops")
    library.mkdir()
    (library / "ops.yaml").write_text(spec)

    def edit_and_run() -> None:
        edit = next(edits)
        (library / "kernels.py").write_text(kernel.format_map(edit))
        _python(scratch.name, "-m", "opsmith", "gen", "myops")
        _python(scratch.name, "-c", use.format_map(edit))

    return edit_and_run


def _extension(edits: Iterator[dict[str, object]]) -> Work:
    scratch = tempfile.TemporaryDirectory()
    return lambda: _python(scratch.name, "-c", EXTENSION.format_map(next(edits)))


def _compiled(edits: Iterator[dict[str, object]]) -> Work:
    def first_call() -> None:
        with tempfile.TemporaryDirectory() as empty:
            _python(empty, "-c", NORM_COMPILED.format_map(next(edits)))

    return first_call


def cases() -> list[Case]:
    elementwise = {
        "opsmith": partial(_opsmith, SPEC, KERNEL, USE, _edits_of_bend()),
        "torch:load_inline": partial(_extension, _edits_of_bend()),
    }
    arraywise = {
        "opsmith": partial(_opsmith, NORM_SPEC, NORM_KERNEL, NORM_USE, _edits_of_norm()),
        "torch:compile": partial(_compiled, _edits_of_norm()),
    }
    return [
        Case("edit, gen, first result", 3, elementwise),
        Case("edit an RMS norm, gen, first result with its gradient", 3, arraywise),
    ]
