"""The table that opens docs/paddle.md, and the list behind the errors for missing names, are true."""

from opsmith import gaps
from tests.peers import names


def test_the_table_and_the_listing_are_current():
    found, page, remedy = names.survey(), names.PAGE.read_text(), "run `python -m tests.peers.names`"
    assert gaps.LISTING.read_text() == names.listing(found), remedy
    assert page == names.with_table(page, found), remedy
