import importlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from opsmith.cli import generate


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The generated package of the library in sample/."""
    root = tmp_path_factory.mktemp("libraries")
    shutil.copytree(Path(__file__).with_name("sample"), root / "sample_ops")
    assert generate.gen([root / "sample_ops"]) == 0
    sys.path.append(str(root))
    importlib.import_module("sample_ops.generated.grouped")
    return importlib.import_module("sample_ops.generated")


@pytest.fixture
def ops(sample):
    return sample._C_ops


@pytest.fixture
def python(tmp_path):
    """python(code, **environment) runs a script in tmp_path, and gives what it printed."""

    def python(code, **environment):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | environment
        done = subprocess.run(
            [sys.executable, "script.py"], cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return python
