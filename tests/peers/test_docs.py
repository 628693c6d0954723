"""The code in the docs that needs another framework."""

import pytest

import opsmith
from tests.project.test_docs import PAGES, ROOT, needs_peers, run, run_page


@pytest.mark.parametrize("page", list(filter(needs_peers, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_a_checkpoint_of_paddles_is_converted(tmp_path):
    run_page(ROOT / "docs/data.md", tmp_path, lambda command: False)
    run(tmp_path, "python", "-c", "import paddle; paddle.save({'w': paddle.arange(3)}, 'net.pdparams')")
    run(tmp_path, "python", "convert.py")
    assert opsmith.load(tmp_path / "net.safetensors")["w"].tolist() == [0, 1, 2]
