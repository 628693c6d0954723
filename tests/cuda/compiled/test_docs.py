from tests.project.test_docs import ROOT, run_page


def test_the_guides_library_compiles_with_no_gpu(tmp_path):
    assert run_page(ROOT / "docs/gpu.md", tmp_path, lambda command: " compile " in command) == 1
