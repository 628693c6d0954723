import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.py")}


def test_deleted_generated_code_comes_back_byte_for_byte(tmp_path):
    shutil.copytree(ROOT / "opsmith", tmp_path / "opsmith", ignore=shutil.ignore_patterns("generated*", "__pycache__"))
    for name in ("ops.yaml", "backward.yaml", "op_compat.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "ops", tmp_path / "ops")
    subprocess.run([sys.executable, "-m", "opsmith", "gen", "."], cwd=tmp_path, check=True, capture_output=True)
    assert contents(tmp_path / "opsmith/generated") == contents(ROOT / "opsmith/generated")
    assert contents(tmp_path / "opsmith/nn/layer") == contents(ROOT / "opsmith/nn/layer")
