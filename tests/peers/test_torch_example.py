"""The PyTorch example runs and learns."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_a_model_trains_with_a_users_activation_and_optimizer(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    script = tmp_path / "examples" / "digits_torch.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(r"([\d.]+)% of held-out", done.stdout)[1]) > 95
