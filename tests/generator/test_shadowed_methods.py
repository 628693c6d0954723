"""A library keeps a method whose name opsmith has too."""

import subprocess
import sys

SPEC = "- {op : twice, args : (Tensor x), output : Tensor(out), invoke : 'add(x, x)', method : %s}"
PROGRAM = """
import opsmith, own.generated
x = opsmith.to_tensor([2.0])
print(x.sinc().item(), opsmith.jit.to_static(lambda x: x.sinc())(x).item(), opsmith.sinc(x * 0).item())
"""


def run(folder, name):
    (folder / "own").mkdir()
    (folder / "own/ops.yaml").write_text(SPEC % name)
    (folder / "main.py").write_text(PROGRAM)
    subprocess.run([sys.executable, "-m", "opsmith", "gen", "own"], cwd=folder, check=True)
    return subprocess.run([sys.executable, "main.py"], cwd=folder, capture_output=True, text=True)


def test_users_get_the_librarys_method(tmp_path):
    assert run(tmp_path, "sinc").stdout == "4.0 4.0 1.0\n"


def test_a_reserved_name_is_refused(tmp_path):
    assert "claims the method 'sum', which is taken" in run(tmp_path, "sum").stderr
