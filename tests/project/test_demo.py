import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_demo_reaches_95_percent_in_both_modes():
    # The environment is this one, and `gen` is left out because other tests are reading what it writes.
    command = ["make", "--old-file=gen", "demo", f"BIN={Path(sys.executable).parent}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    scores = dict(re.findall(r"(\w+): ([\d.]+)% of held-out", done.stdout))
    assert list(scores) == ["eager", "program"] and min(map(float, scores.values())) >= 95
