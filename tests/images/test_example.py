import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/digits_cnn.py"


def test_the_digits_cnn_learns_and_saves_its_plot(tmp_path):
    plot = tmp_path / "loss.png"
    done = subprocess.run([sys.executable, EXAMPLE, "--plot", plot], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(r"([\d.]+)% of held-out", done.stdout)[1]) > 95
    assert plot.read_bytes().startswith(b"\x89PNG")
