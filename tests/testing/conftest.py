import itertools
import textwrap

import pytest

HEADER = """\
import math
import numpy as np
from opsmith.runtime import Meta, composite, elementwise, infer_meta, kernel, lowering, prange, view
"""
_numbers = itertools.count()


@pytest.fixture
def library(tmp_path):
    """Writes a library under a name that no other test has imported, and gives its folder."""

    def write(specs, kernels):
        folder = tmp_path / f"tested_ops_{next(_numbers)}"
        folder.mkdir()
        (folder / "ops.yaml").write_text(textwrap.dedent(specs))
        (folder / "kernels.py").write_text(HEADER + textwrap.dedent(kernels))
        return folder

    return write
