"""Paddle's own spec files and a folder of known mistakes. Neither is in this repository."""

import json
import os
from pathlib import Path

import pytest

from opsmith.codegen.load import load_specs

SHARED = Path(os.environ.get("OPSMITH_SHARED", Path(__file__).resolve().parents[3] / "shared"))
CORPUS, MISTAKES = SHARED / "paddle-specs", SHARED / "spec-mistakes"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="set OPSMITH_SHARED to a folder with paddle-specs/")

COMMON = "ops backward fused_ops fused_backward op_compat"
COMPAT = {"op_compat": [3143, 3414, 4167, 4236, 4378, 4457]}
FUSED = {"fused_ops": [213], "fused_backward": [9]}
IR_ONLY = {"backward": [2474, 2477, 2480]}
# The files of each set, its number of entries, and the lines of its errors.
SETS = {
    "ir": (
        f"{COMMON} inconsistent/static_ops inconsistent/static_backward inconsistent/update_ops",
        1042,
        {
            **COMPAT,
            **FUSED,
            "inconsistent/static_ops": [64, 934],
            "inconsistent/static_backward": [303, 480, 481, 502],
        },
    ),
    "eager": (
        f"{COMMON} inconsistent/dygraph_ops inconsistent/dygraph_backward",
        974,
        {
            **COMPAT,
            **FUSED,
            **IR_ONLY,
            "inconsistent/dygraph_ops": [20],
            "inconsistent/dygraph_backward": [228],
        },
    ),
    "main pair": ("ops backward", 815, {**IR_ONLY, "ops": [394, 1706]}),
    "sparse": ("sparse_ops sparse_backward op_compat", 96, COMPAT),
    "strings": ("strings_ops op_compat", 4, COMPAT),
    "legacy": (
        "legacy/static_ops legacy/static_backward legacy/ops_exclude legacy/backward_exclude op_compat",
        140,
        {**COMPAT, "legacy/static_backward": [363, 370]},
    ),
    "onednn": ("inconsistent/onednn_static inconsistent/onednn_ops_extra op_version", 14, {}),
}


@pytest.mark.parametrize(("files", "count", "lines"), SETS.values(), ids=SETS)
def test_a_set_has_its_known_defects_and_no_others(files, count, lines):
    specs, findings = load_specs(CORPUS / f"{name}.yaml" for name in files.split())
    expected = [(str(CORPUS / f"{name}.yaml"), line) for name, numbers in lines.items() for line in numbers]
    assert sorted(error.location[:2] for error in findings.errors) == sorted(expected)
    assert len(specs.ops) + len(specs.left_out) == count

    sources = {name: (CORPUS / f"{name}.yaml").read_text("utf-8").split("\n") for name in files.split()}
    sources = {str(CORPUS / f"{name}.yaml"): text for name, text in sources.items()}
    for op in specs.ops.values():
        for named in (op, *op.arguments, *(op.kernel.funcs if op.kernel else ())):
            path, line, column = named.location
            assert sources[path][line - 1].startswith(named.name, column - 1)


def test_each_known_mistake_gets_one_error():
    cases = json.loads((MISTAKES / "expected.json").read_text("utf-8"))
    assert cases
    for name, case in cases.items():
        _, findings = load_specs(sorted((MISTAKES / name).glob("*.yaml")))
        assert [e.location[:2] for e in findings.errors] == [(str(MISTAKES / name / case["file"]), case["line"])]
        assert case["mentions"] in findings.errors[0].message, name


@pytest.mark.parametrize(("folder", "count"), [("spec-mistakes/valid", 6), ("example-library/myops", 4)])
def test_valid_specs_get_no_finding(folder, count):
    specs, findings = load_specs(sorted((SHARED / folder).glob("*.yaml")))
    assert (findings.render(), len(specs.ops)) == ("", count)
