"""From an edit of one kernel to its first result in a new process. Everything else is cached, on both sides."""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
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
    environment = os.environ | {"PATH": path, "OPSMITH_CACHE_DIR": folder}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def _opsmith() -> Work:
    scratch = tempfile.TemporaryDirectory()
    library = Path(scratch.name, "myops")
    library.mkdir()
    (library / "ops.yaml").write_text(SPEC)

    def edit_and_run() -> None:
        factor = random.randrange(10**6)
        (library / "kernels.py").write_text(KERNEL.format(factor=factor))
        _python(scratch.name, "-m", "opsmith", "gen", "myops")
        _python(scratch.name, "-c", USE.format(factor=factor))

    return edit_and_run


def _torch() -> Work:
    scratch = tempfile.TemporaryDirectory()
    return lambda: _python(scratch.name, "-c", EXTENSION.format(factor=random.randrange(10**6)))


def cases() -> list[Case]:
    return [Case("edit, gen, first result", 3, {"opsmith": _opsmith, "torch:load_inline": _torch})]
