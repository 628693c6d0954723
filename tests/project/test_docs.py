"""The code in the README and the docs runs.

A block whose first line is a comment with a path is added to that file. Console blocks are commands, and the other
Python blocks of a page are one script. Pages that import torch are run by tests/peers/test_torch_docs.py, and
gpu.md by tests/cuda/device/test_docs.py.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def needs_torch(page):
    code = "".join(text for language, text in BLOCK.findall(page.read_text()) if language == "python")
    return bool(re.search(r"^\s*(import|from) (opsmith\.)?torch\b", code, re.MULTILINE))


def run_page(page, tmp_path):
    script = ""
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
            path = tmp_path / named[1]
            path.parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(text + "\n")
        elif language == "console":
            for line in text.splitlines():
                run(tmp_path, "-m", *line.removeprefix("$ ").split())
        elif language == "python":
            script += text
    (tmp_path / "page.py").write_text(script)
    run(tmp_path, "page.py")


def needs_nothing(page):
    return "```python" in page.read_text() and not needs_torch(page) and page.name != "gpu.md"


@pytest.mark.parametrize("page", list(filter(needs_nothing, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", BLOCK.sub("", page.read_text()))
    assert [link for link in links if "." in link and not (page.parent / link).exists()] == []
