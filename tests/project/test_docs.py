"""Every code block in the README and the docs runs.

A block whose first line is a comment with a path is added to that file. Console blocks are commands, and the other
Python blocks of a page are one script. tests/peers/test_docs.py runs what needs another framework, and the two CUDA
test sets run gpu.md. The README's `make demo` is test_demo.py, and its `make test` is what runs this file.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIRST_PAGES = ("README.md", "adding-an-op.md")  # `make test` runs these, and `make test-slow` the others
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NAMED = re.compile(r"# (\S+\.(?:py|yaml))\n")
PEERS = re.compile(r"^\s*(import|from) (opsmith\.)?torch\b|^\$ python -m benchmarks", re.MULTILINE)


def run(folder, *command):
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    modules = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PATH": path, "PYTHONPATH": modules, "MPIEXEC_TIMEOUT": "600"}
    programs = {"python": [sys.executable], "opsmith": [sys.executable, "-m", "opsmith"]}  # it need not be installed
    command = [*programs.get(command[0], command[:1]), *command[1:]]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=630)
    assert done.returncode == 0, done.stdout + done.stderr


def needs_peers(page):
    return any(PEERS.search(text) for _, text in BLOCK.findall(page.read_text()))


def run_page(page, folder, wanted=lambda command: True):
    """Commands run once every file is written. Returns how many there were."""
    script, commands = "", []
    for language, text in BLOCK.findall(page.read_text()):
        if named := NAMED.match(text):
            path = folder / named[1]
            path.parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(text + "\n")
        elif language == "console":
            commands += filter(wanted, (line.removeprefix("$ ") for line in text.splitlines()))
        elif language == "python":
            script += text
    for command in commands:
        run(folder, *shlex.split(command, comments=True))
    if script and wanted("python page.py"):
        (folder / "page.py").write_text(script)
        run(folder, "python", "page.py")
    return len(commands)


def needs_nothing(page):
    has_code = re.search("^```(python|console)", page.read_text(), re.MULTILINE)
    return has_code and not needs_peers(page) and page.name != "gpu.md"


def in_its_tier(page):
    return pytest.param(page, id=page.name, marks=[] if page.name in FIRST_PAGES else [pytest.mark.slow])


@pytest.mark.parametrize("page", [in_its_tier(page) for page in PAGES if needs_nothing(page)])
def test_the_code_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_no_block_escapes():
    """`text` is for output and for drawings."""
    blocks = [block for page in PAGES for block in BLOCK.findall(page.read_text())]
    left = [
        text for language, text in blocks if language not in ("python", "console", "text") and not NAMED.match(text)
    ]
    assert [shlex.split(line, comments=True) for text in left for line in text.splitlines()] == [
        ["make", "demo"],
        ["make", "test"],
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", BLOCK.sub("", page.read_text()))
    assert [link for link in links if "." in link and not (page.parent / link).exists()] == []
