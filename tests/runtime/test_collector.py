import gc
import sys

import pytest

from opsmith.collector import import_module


@pytest.fixture
def large_module(tmp_path, monkeypatch):
    (tmp_path / "large.py").write_text("import gc\npaused = not gc.isenabled()\nmany = [[] for _ in range(5000)]\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "large"
    del sys.modules["large"]


def test_an_import_leaves_the_collector_on_and_nothing_frozen(large_module):
    frozen = gc.get_freeze_count()
    assert import_module(large_module).paused
    assert gc.isenabled() and gc.get_freeze_count() <= frozen


def test_an_import_keeps_what_the_user_has_frozen(large_module):
    gc.freeze()
    try:
        import_module(large_module)
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
