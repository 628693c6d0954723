"""Packages generated from Paddle's own specs, where a copy of those is at hand."""

import shutil

import pytest

COMMON = ["ops", "backward", "fused_ops", "fused_backward", "op_compat"]
SETS = {
    "ir": [*COMMON, "inconsistent/static_ops", "inconsistent/static_backward", "inconsistent/update_ops"],
    "eager": [*COMMON, "inconsistent/dygraph_ops", "inconsistent/dygraph_backward"],
    "sparse": ["sparse_ops", "sparse_backward"],
    "legacy": ["legacy/static_ops", "legacy/static_backward", "op_compat"],
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.slow
def test_each_set_gives_a_package_that_imports(shared, opsmith, python, name):
    files = [shared / "paddle-specs" / f"{file}.yaml" for file in SETS[name]]
    assert opsmith("gen", *files, "--out", "corpus", "--keep-going")[0] == 0
    result = python("-c", "from corpus import _C_ops, grouped; print(len(_C_ops.__all__))")
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 90


def test_the_example_library_generates(shared, opsmith, tmp_path):
    shutil.copytree(shared / "example-library/myops", tmp_path / "myops", copy_function=shutil.copyfile)
    (tmp_path / "myops").chmod(0o755)
    assert opsmith("gen", "myops")[::2] == (0, "")
