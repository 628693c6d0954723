"""`torch.compile` keeps graphs on disk, and must not serve one that was traced from other code."""

import os
import subprocess
import sys

from opsmith.cli import generate

OPS = """
- op : triple
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : triple}
  backward : triple_grad

- op : shifted
  args : (Tensor x)
  output : Tensor(out)
  invoke : scale(x, 1.0, %s)
"""
BACKWARD = """
- backward_op : triple_grad
  forward : triple (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  composite : triple_grad(out_grad)
"""
KERNELS = """
from elsewhere import factor
from opsmith.runtime import composite, elementwise

@elementwise
def triple(x):
    return 3 * x

@composite
def triple_grad(ops, out_grad):
    return ops.scale(out_grad, factor())
"""
RUN = """
import concurrent.futures, opsmith.torch, torch
from torch._dynamo.utils import counters

ops = opsmith.torch.register("edited")

def run():
    torch.compiler.config.cache_key_tag = "the user's own"
    x = torch.ones(1, requires_grad=True)
    out = torch.compile(lambda x: ops.shifted(ops.triple(x)))(x)
    out.backward(torch.ones(1))
    print(out.item(), x.grad.item(), counters["aot_autograd"]["autograd_cache_hit"])

concurrent.futures.ThreadPoolExecutor().submit(run).result()
"""


def test_a_graph_is_served_only_to_the_code_that_it_came_from(tmp_path):
    (library := tmp_path / "edited").mkdir()
    (library / "backward.yaml").write_text(BACKWARD)
    (library / "kernels.py").write_text(KERNELS)
    variables = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(shift, factor):
        (library / "ops.yaml").write_text(OPS % shift)
        (tmp_path / "elsewhere.py").write_text(f"def factor():\n    return {factor}\n")
        assert generate.gen([library]) == 0
        command = [sys.executable, "-c", RUN]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    assert run(1.0, 2.0) == "4.0 2.0 0"
    assert run(1.0, 3.0) == "4.0 3.0 0"
    assert run(5.0, 3.0) == "8.0 3.0 0"
    assert run(1.0, 2.0) == "4.0 2.0 1"
