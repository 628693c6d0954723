import pytest

from tests.project.test_docs import ROOT, run_page


@pytest.mark.simulator
def test_the_code_of_the_guide_runs(tmp_path):
    run_page(ROOT / "docs/gpu.md", tmp_path, lambda command: " compile " not in command)
