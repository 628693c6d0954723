"""What the `opsmith` command makes of an `@arraywise` op."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

import opsmith
from opsmith.cli import generate
from opsmith.cli.show import show
from opsmith.loading import load_library
from opsmith.runtime import KernelCompileError
from opsmith.testing import check_op, op_names
from opsmith.testing.trials import binding

HEADER = "import numpy as np\nfrom opsmith.runtime import arraywise, stop_gradient\n"
SPEC = """
- op : scaled
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : scaled}
  samples : [{x : [3]}]
"""
WRITTEN = """
- backward_op : scaled_grad
  forward : scaled (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  kernel : {func : scaled_grad}
"""
_numbers = itertools.count()


@pytest.fixture
def library(tmp_path):
    def write(kernels, more="backward : auto", backward=None):
        folder = tmp_path / f"body_ops_{next(_numbers)}"
        folder.mkdir()
        (folder / "ops.yaml").write_text(f"{SPEC}  {more}\n")
        (folder / "kernels.py").write_text(HEADER + kernels)
        if backward:
            (folder / "backward.yaml").write_text(backward)
        return folder

    return write


@pytest.mark.parametrize(
    ("kernels", "more", "message"),
    [
        ("def scaled(x): return x, x", "", "this returns 2 values, but the outputs are (out)"),
        ("def scaled(x, y): return x", "", "takes (x, y), but is called with 1 argument"),
        ("def scaled(x): return x", "view : (x -> out)", "'view' needs a @view function"),
    ],
)
def test_a_body_that_does_not_fit_its_entry(library, capsys, kernels, more, message):
    assert generate.gen([library(f"@arraywise\n{kernels}", more)]) == 1
    assert message in capsys.readouterr().err


def test_stopped_values_are_held_fixed(folder):
    check_op(folder, "rounded", dtypes=["float64"])


@pytest.mark.slow
def test_every_op_passes(folder):
    for name in op_names(folder):
        check_op(folder, name, dtypes=["float32"])


def test_a_wrong_gradient_fails_although_values_are_stopped(library):
    kernels = "@arraywise\ndef scaled(x): return x * stop_gradient(x)\n"
    kernels += "@arraywise\ndef scaled_grad(x, out_grad): return 2 * x * out_grad"
    with pytest.raises(AssertionError, match="finite differences give"):
        check_op(library(kernels, "backward : scaled_grad", WRITTEN), "scaled", dtypes=["float64"])


def test_the_body_on_numpy_is_the_reference(library):
    kernels = "@arraywise\ndef scaled(x): return x * (2 if type(x) is np.ndarray else 3)"
    with pytest.raises(AssertionError, match="from the reference"):
        check_op(library(kernels), "scaled", dtypes=["float64"])


def test_show_lists_the_launches_for_given_shapes(folder, capsys):
    assert show("standardize", str(folder), shapes=["x=2000,768", "gain=768"]) == 0
    forward, gradient = capsys.readouterr().out.split("Launches for ")[1:]
    assert forward.startswith("x=float32[2000, 768], gain=float32[768]")
    assert re.search(r"fused kernel over \[2000, 768\]: mean \+ subtract .* divide", forward)
    assert gradient.startswith("its gradient")


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("standardize", "x:3", "must be like x=2000,768"),
        ("standardize", "y=3", "the inputs of standardize are x, gain"),
        ("standardize", "gain=4", "do not broadcast"),
        ("unit_rows", "x=3", "only for an @arraywise op"),
    ],
)
def test_show_refuses_a_bad_shape(folder, capsys, name, shape, message):
    assert show(name, str(folder), shapes=[shape]) != 0
    assert message in capsys.readouterr().err


GLOBALS = "FACTOR = 2\ndef helper(x): return x * FACTOR\n@arraywise\ndef scaled(x): return helper(x) + 1"


def test_a_changed_global_never_reaches_only_the_gradient(library):
    folder = library(GLOBALS)
    op = load_library(folder).ops["scaled"]
    out = binding(op)(opsmith.to_tensor([1.0], stop_gradient=False))
    op.implementation()[0].function.__globals__["FACTOR"] = 3
    with pytest.raises(KernelCompileError, match="helper reads FACTOR, which has changed"):
        out.backward()


@pytest.mark.parametrize("change", [{"factor": 3}, {"offset": 1}, {"table": np.zeros(1)}])
def test_a_dictionary_that_is_read_by_a_method_may_not_change(library, change):
    kernels = (
        "import numpy as np\nCONFIG = {'factor': 2, 'table': np.ones(1)}\n@arraywise\n"
        "def scaled(x): return x * CONFIG.get('factor') * (CONFIG.get('table') + CONFIG.get('offset', 0))"
    )
    op = load_library(library(kernels)).ops["scaled"]
    out = binding(op)(opsmith.to_tensor([1.0], stop_gradient=False))
    op.implementation()[0].function.__globals__["CONFIG"].update(change)
    with pytest.raises(KernelCompileError, match="scaled reads CONFIG, which has changed"):
        out.backward()


def test_plain_calls_may_fill_a_bodys_cache(library):
    kernels = (
        "import numpy as np\nRAMPS = {}\n@arraywise\ndef scaled(x):\n"
        "    if len(x) not in RAMPS: RAMPS[len(x)] = np.arange(len(x))\n    return x * RAMPS[len(x)]"
    )
    op = load_library(library(kernels)).ops["scaled"]
    for size in (2, 3):
        wanted = op.implementation()[0].function(np.ones(size))
        assert binding(op)(opsmith.ones([size])).tolist() == wanted.tolist() == list(range(size))


def test_a_body_may_keep_state_of_its_own(library):
    kernels = "SEEN = {}\n@arraywise\ndef scaled(x):\n    SEEN[x.shape] = 2\n    return x * SEEN[x.shape]"
    scaled = binding(load_library(library(kernels)).ops["scaled"])
    assert [scaled(opsmith.ones([size])).sum().item() for size in (2, 3)] == [4, 6]


@pytest.mark.slow
def test_an_edit_shows_in_the_next_process(library):
    folder = library(GLOBALS)
    assert generate.gen([folder]) == 0
    script = f"import opsmith, {folder.name}.generated as g; print(g._C_ops.scaled(opsmith.to_tensor(5.0)).item())"
    for old, new, expected in ("", "", 11), ("= 2", "= 3", 16), ("x * F", "x - F", 3), ("+ 1", "+ 2", 4):
        (folder / "kernels.py").write_text((folder / "kernels.py").read_text().replace(old, new))
        done = subprocess.run([sys.executable, "-B", "-c", script], cwd=folder.parent, capture_output=True, check=True)
        assert float(done.stdout) == expected
