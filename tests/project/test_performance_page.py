"""The tables of docs/performance.md, their charts, and the benchmarks that they come from stay in step."""

import re
from xml.etree import ElementTree

import pytest

from benchmarks import page
from benchmarks.case import SUITES

TABLES = dict(page.TABLE.findall(page.PAGE.read_text()))


def texts(chart):
    return [node.text for node in ElementTree.parse(chart).findall(".//{*}text")]


def assert_shows(chart, rows):
    shown = "\n".join(texts(chart))
    for column in (0, 3):
        assert "\n".join(page.cells(row)[column] for row in rows) in shown


def test_every_suite_has_a_table():
    assert sorted(TABLES) == sorted([*SUITES, "ranks"]) and all(TABLES.values())


@pytest.mark.parametrize("suite", TABLES)
def test_a_chart_shows_its_table(suite):
    assert_shows(page.PAGE.parent / "charts" / f"{suite}.svg", TABLES[suite].splitlines())


def test_the_readme_quotes_ratios_that_the_page_has():
    speed = (page.PAGE.parents[1] / "README.md").read_text().partition("## Speed")[2].partition("\n## ")[0]
    quoted = set(re.findall(r"\d+\.\d\dx", speed))
    assert quoted and quoted <= {page.cells(row)[3] for table in TABLES.values() for row in table.splitlines()}


def test_recording_some_rows_keeps_the_others(tmp_path):
    old = ["| a | 1 s | p 2 s | 2.00x | 1x |", "| b | 2 s | p 1 s | 0.50x | 1x, missed |"]
    new = ["| b | 1 s | p 3 s | 3.00x | none |"]
    (file := tmp_path / "page.md").write_text("\n".join(["![](charts/s.svg)\n", page.HEADER, *old, "\nAfter.\n"]))
    for whole, expected in ((False, [old[0], *new]), (True, new)):
        page.record("s", new, whole=whole, page=file)
        assert file.read_text().endswith("\n".join([page.HEADER, *expected, "\nAfter.\n"]))
        assert_shows(tmp_path / "charts" / "s.svg", expected)
    with pytest.raises(LookupError, match=r"no table under a chart called other\.svg"):
        page.record("other", new, whole=True, page=file)
