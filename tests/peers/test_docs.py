"""The code in the docs that needs another framework."""

import pytest

from tests.project.test_docs import PAGES, needs_peers, run_page


@pytest.mark.parametrize("page", list(filter(needs_peers, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    run_page(page, tmp_path)
