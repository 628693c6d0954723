"""The check's own workings, on made-up stages."""

import re
import subprocess
import sys

import pytest

from tests.gpu_check import __main__ as check
from tests.gpu_check import report, stages
from tests.gpu_check.stages import ROOT, STAGES, Stage

CONFTEST = "def pytest_addoption(parser): parser.addoption('--device')"
TESTS = """
import os, pytest
def test_fails(): assert 1 == 2, "a planted failure"
def test_crashes(): os._exit(3)
def test_passes(): pass
def test_is_skipped(): pytest.skip()
"""


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Makes a stage of one file of tests."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(stages, "MOST_WORKERS", 1)
    monkeypatch.setattr(report, "missing_modules", lambda is_rehearsal: [])
    monkeypatch.setattr(check, "why_no_gpu", lambda: None)
    (tmp_path / "conftest.py").write_text(CONFTEST)

    def write(name, text, **options):
        (path := tmp_path / f"test_{name}.py").write_text(text)
        monkeypatch.setitem(STAGES, name, Stage((str(path),), **options))

    return write


@pytest.mark.slow
def test_it_goes_on_after_a_failure_a_crash_and_a_hang(stage, tmp_path):
    stage("mixed", TESTS)
    stage("hangs", "import time; time.sleep(1000)", seconds=0.5)
    stage("sound", "def test_passes(): pass")
    assert check.main(["mixed", "hangs", "--out", str(tmp_path)]) == 1
    assert check.main(["sound", "--out", str(tmp_path)]) == 0
    text = (tmp_path / "report.md").read_text()
    assert "| mixed | **failed** | 1 | 2 | 1 |" in text and "a planted failure" in text
    assert "| hangs | **failed** |" in text and "stopped at the limit" in text
    assert "| sound | passed | 1 | 0 | 0 |" in text and "| smoke | not run |" in text


def test_a_sample_takes_a_share_and_is_not_mixed_with_a_whole_run(stage, tmp_path):
    stage("many", "import pytest\n@pytest.mark.parametrize('n', range(12))\ndef test_passes(n): pass")
    (tmp_path / "results.json").write_text('{"heading": "another run", "results": {"smoke": {}}}')
    assert check.main(["many", "--sample", "4", "--out", str(tmp_path)]) == 0
    text = (tmp_path / "report.md").read_text()
    assert "one op in 4" in text and "| many | passed | 3 |" in text and "| smoke | not run |" in text


def test_it_names_versions_and_missing_packages_with_only_the_standard_library():
    done = subprocess.run([sys.executable, "-S", "-m", "tests.gpu_check"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and re.search(r"Python 3\.\d+\.\d+, no numpy", done.stdout)
    assert "lacks numpy, numba" in done.stderr and "Traceback" not in done.stderr


def test_without_a_gpu_it_says_why_and_runs_no_stage(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(report, "missing_modules", lambda is_rehearsal: [])
    with pytest.raises(SystemExit, match=r"(?s)NoGpuError.*--emulator"):
        check.main(["--out", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_the_guide_lists_the_stages():
    section = (ROOT / "docs/gpu.md").read_text().partition("| Stage | Runs |")[2].partition("\n\n")[0]
    assert re.findall(r"^\| `([\w-]+)`", section, re.MULTILINE) == list(STAGES)
