"""The examples run, learn and save their plots."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name, folder, *options):
    command = [sys.executable, EXAMPLES / name, "--plot", folder / "loss.png", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    return done.stdout


def test_the_digits_cnn(tmp_path):
    assert float(re.search(r"([\d.]+)% of held-out", run("digits_cnn.py", tmp_path))[1]) > 95


def test_the_mixed_precision_example():
    done = subprocess.run([sys.executable, EXAMPLES / "digits_amp.py"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(r"O2 float16 .* ([\d.]+)% of held-out", done.stdout)[1]) > 95


def test_the_character_transformer(tmp_path):
    (tmp_path / "text").write_text("the quick brown fox jumps over the lazy dog. " * 40)
    output = run("char_transformer.py", tmp_path, "--text", tmp_path / "text", "--steps", "30")
    loss, guessing = map(float, re.search(r"held-out loss ([\d.]+), against ([\d.]+)", output).groups())
    assert loss < guessing / 3
