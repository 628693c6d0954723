import pytest

from opsmith.codegen import findings as module
from opsmith.codegen.findings import Findings, nearest
from opsmith.codegen.specs import Location


def test_rendering_reads_a_file_that_was_never_added(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text("import math\ndef fade(x, limt):\n")
    findings = Findings()
    findings.warning(Location(str(path), 1, 8), "unused")
    assert not findings.has_errors
    findings.error(Location(str(path), 2, 13), "no such argument", "limit")
    assert findings.has_errors
    assert findings.render() == (
        f"{path}:2:13: error: no such argument\n"
        "    def fade(x, limt):\n"
        "                ^\n"
        "    did you mean 'limit'?\n"
        f"{path}:1:8: warning: unused\n"
        "    import math\n"
        "           ^\n"
    )


@pytest.mark.parametrize(("before", "indent"), [("\ta", 2), ("大小 ", 5), ("x" * 100_000, 83)], ids=range(3))
def test_the_caret_stands_under_the_mistake(before, indent):
    findings = Findings()
    findings.add_source("f", before + "@" + "y" * 1000)
    findings.error(Location("f", 1, len(before) + 1), "two\nlines \x1b")
    head, source, caret = findings.render().splitlines()
    assert head.endswith("error: two lines ?")
    assert caret == " " * (4 + indent) + "^"
    assert "@" in source
    assert len(source) < 200


@pytest.mark.parametrize(
    ("word", "meant"),
    [("otuput", "output"), ("OUTPUT", "output"), ("outputss", "outputs"), ("y", None), ("zebra", None)],
)
def test_nearest(word, meant):
    assert nearest(word, ["output", "outputs", "x"]) == meant


def test_suggestions_stop_before_they_are_quadratic(load, monkeypatch):
    compared = []
    monkeypatch.setattr(module, "_edit_distance", lambda a, b, limit: compared.append(a) or limit + 1)
    count = 2000
    entries = (f"- {{op : op{i}, args : (), output : , invoke : po{i}()}}\n" for i in range(count))
    _, findings = load("".join(entries))
    assert len(findings.errors) == count
    assert 0 < len(compared) <= 25 * count
