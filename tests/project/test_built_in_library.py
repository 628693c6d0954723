import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}


def test_deleted_generated_code_comes_back_byte_for_byte(tmp_path):
    shutil.copytree(ROOT / "opsmith", tmp_path / "opsmith", ignore=shutil.ignore_patterns("generated*", "__pycache__"))
    for name in ("ops.yaml", "backward.yaml", "op_compat.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "ops", tmp_path / "ops")
    subprocess.run([sys.executable, "-m", "opsmith", "gen", "."], cwd=tmp_path, check=True, capture_output=True)
    assert contents(tmp_path / "opsmith/generated") == contents(ROOT / "opsmith/generated")
    assert contents(tmp_path / "opsmith/nn/layer") == contents(ROOT / "opsmith/nn/layer")


def test_a_family_is_loaded_when_one_of_its_ops_is_first_called():
    code = """if True:
        import sys, opsmith
        def show(): print(sorted({name.split(".")[3] for name in sys.modules if "generated.families." in name}))
        layer = opsmith.nn.Linear(2, 2)
        opsmith.nn.functional.cross_entropy(layer(opsmith.randn([4, 2])), opsmith.randint(2, shape=[4])).backward()
        opsmith.optimizer.Adam(parameters=layer.parameters()).step(), show()
        opsmith.lgamma(layer.bias), show()
        from opsmith.generated.ir_ops import AllReduceOp
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n['special']\n"
