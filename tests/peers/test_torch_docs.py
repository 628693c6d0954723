"""The code runs on each page that imports torch."""

import pytest

from tests.project.test_docs import PAGES, needs_torch, run_page


@pytest.mark.parametrize("page", list(filter(needs_torch, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    run_page(page, tmp_path)
