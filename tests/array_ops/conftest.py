import importlib
import shutil
import sys
from pathlib import Path

import pytest

from opsmith.cli import generate


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A generated copy of library/, which can be imported as `whole_array_ops`."""
    folder = tmp_path_factory.mktemp("array_ops") / "whole_array_ops"
    shutil.copytree(Path(__file__).with_name("library"), folder)
    assert generate.gen([folder]) == 0
    sys.path.append(str(folder.parent))
    return folder


@pytest.fixture
def ops(folder):
    return importlib.import_module("whole_array_ops.generated._C_ops")


@pytest.fixture
def bodies(folder):
    return importlib.import_module("whole_array_ops.kernels")
